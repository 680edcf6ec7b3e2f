/* What `pzfs pack` asks of a writer. */
#ifndef PZ_PACK_JOB_H
#define PZ_PACK_JOB_H

#include "pack/io.h"
#include "sched/sched.h"
#include "volume/array.h"

enum pz_pack_codec {
    PZ_PACK_LC,
    PZ_PACK_MANS_P,
    PZ_PACK_MANS_R,
    PZ_PACK_PFPL,
    PZ_PACK_ZSTD,
    PZ_PACK_GZIP
};

struct pz_pack_job {
    struct pz_array array; /* not empty, and of a type that the codec takes */
    enum pz_pack_codec codec;
    bool delta;                  /* .pzc */
    uint64_t chunk[PZ_RANK_MAX]; /* .h5, like the next two */
    const char *dataset;
    float error_bound;

    struct pz_pack_input *input;
    struct pz_pack_output output; /* an empty file */
    struct pz_sched *sched;
    /* A further `bytes` of the array are done. Any thread may call it. */
    void (*progress)(void *arg, uint64_t bytes);
    void *progress_arg;
};

#endif
