/* The second program, pzfs-hdf5. It alone links libhdf5, whose libraries are slow to load. */
#ifndef PZ_FORMATS_HDF5_CLIENT_PROGRAM_H
#define PZ_FORMATS_HDF5_CLIENT_PROGRAM_H

#include <limits.h>

#include "base/error.h"

/* A checksum of all the code, which make computes. A worker serves only a daemon with its own. */
extern const char pz_build_stamp[];

/* Exit statuses of a worker that could not begin. The second is the dynamic loader's. */
enum { PZ_WORKER_MISMATCHED = 78, PZ_WORKER_UNLINKED = 127 };

/* It lies beside this program where it was built, and in ../libexec/pzfs once installed. */
enum pz_status pz_hdf5_program_find(char path[PATH_MAX], struct pz_error *err);

#endif
