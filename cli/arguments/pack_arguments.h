/* The command line of `pzfs pack`. */
#ifndef PZ_CLI_ARGUMENTS_PACK_ARGUMENTS_H
#define PZ_CLI_ARGUMENTS_PACK_ARGUMENTS_H

#include "pack/job.h"

struct pz_pack_arguments {
    const char *raw, *out;
    bool hdf5, force;
    struct pz_pack_job
        job; /* which its writer has accepted; without files, scheduler or progress */
};

enum pz_status pz_pack_arguments_parse(int argc, char **argv, struct pz_pack_arguments *out,
                                       struct pz_error *err);

#endif
