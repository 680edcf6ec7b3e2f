/* The raw array that `pzfs pack` reads and the file that it writes. Failures name the file. */
#ifndef PZ_PACK_IO_H
#define PZ_PACK_IO_H

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/error.h"

/* One thread uses it at a time. */
struct pz_pack_input {
    int fd;
    const char *name;
    uint64_t bytes; /* what it must hold */
    bool seekable;  /* otherwise it must be read in order */
    uint64_t start; /* where the array starts in a seekable file */
    struct stat st;
};

struct pz_pack_output {
    int fd;
    const char *name;
};

/* Borrows `fd` and `name`. Refuses a file of another size at once. */
enum pz_status pz_pack_input_open(int fd, const char *name, uint64_t bytes,
                                  struct pz_pack_input *out, struct pz_error *err);
enum pz_status pz_pack_read(struct pz_pack_input *input, void *out, size_t length, uint64_t offset,
                            struct pz_error *err);
/* Once all is read: fails if more follows, or if the file has changed meanwhile. */
enum pz_status pz_pack_input_finish(struct pz_pack_input *input, struct pz_error *err);
/* Copies an input that is not seekable to the empty file `spool`, and reads that from now on. */
enum pz_status pz_pack_input_spool(struct pz_pack_input *input, const struct pz_pack_output *spool,
                                   struct pz_error *err);

enum pz_status pz_pack_write(const struct pz_pack_output *output, const void *bytes, size_t length,
                             uint64_t offset, struct pz_error *err);

#endif
