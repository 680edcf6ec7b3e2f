/* One worker process, as the daemon sees it. One thread at a time may use it. */
#ifndef PZ_FORMATS_HDF5_CLIENT_PROCESS_H
#define PZ_FORMATS_HDF5_CLIENT_PROCESS_H

#include <sys/types.h>

#include "formats/hdf5/client/ask.h"

/* Starts zeroed. */
struct pz_process {
    pid_t pid; /* 0 for none */
    bool running;
    int socket, shared, lifeline;
    uint64_t shared_bytes;
};

enum { PZ_PROCESS_DESCRIPTORS = 3 };

enum pz_fate {
    PZ_FATE_ANSWERED,
    PZ_FATE_UNASKED, /* the question did not reach it, and it is as it was */
    /* After these it is no longer running. */
    PZ_FATE_ABANDONED,
    PZ_FATE_LOST,    /* killed or stopped from outside */
    PZ_FATE_CRASHED, /* or answered nonsense */
    PZ_FATE_STUCK,
};

/*
 * pzfs-hdf5, held open from the daemon's start. So its workers still match it after the files have
 * been upgraded or deleted.
 */
struct pz_program {
    int fd;
    struct pz_error absence; /* why `fd` is negative */
    char **arguments;
};

/* A failure shows only when a worker is needed. */
void pz_program_open(struct pz_program *program);

/* Does nothing if it is running. */
enum pz_status pz_process_start(struct pz_process *process, const struct pz_program *program,
                                struct pz_error *err);
/* Kills it if need be. Returns its wait status, or -1. */
int pz_process_end(struct pz_process *process);

/*
 * Gives up when `cancelled` is set or the thread is interrupted. An answer may report a failure.
 * For every other fate `err` is set.
 */
enum pz_fate pz_process_ask(struct pz_process *process, const struct pz_question *question,
                            const atomic_bool *cancelled, struct pz_reply_header *header,
                            struct pz_reply *reply, struct pz_error *err);

#endif
