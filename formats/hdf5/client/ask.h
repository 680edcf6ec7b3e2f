/* Puts one question to whichever worker suits it. Any thread may call. */
#ifndef PZ_FORMATS_HDF5_CLIENT_ASK_H
#define PZ_FORMATS_HDF5_CLIENT_ASK_H

#include "formats/hdf5/protocol/replies.h"

struct pz_workers;

struct pz_question {
    struct pz_file *file;
    const char *path;
    const char *member;        /* if it is about just one of that group; otherwise NULL */
    struct pz_request request; /* `version` and `path` are filled in on the way */
    const uint8_t *input;      /* for the shared memory, before the request */
    size_t input_bytes;
    uint8_t *output; /* from the shared memory, after a successful reply */
    size_t output_bytes;
};

/*
 * Success means that the file kept its version throughout. A worker that dies or stops is
 * replaced and the question is put once more. `reply` may be NULL if no body is expected.
 */
enum pz_status pz_workers_ask(struct pz_workers *workers, const struct pz_question *question,
                              struct pz_reply *reply, struct pz_error *err);

#endif
