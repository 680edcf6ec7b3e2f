/*
 * A file driver with which libhdf5 writes to a descriptor. Its own drivers need a name, which a
 * temporary file lacks, and the library cannot close a file once a write has failed. So this
 * driver keeps a failure to itself, for the caller to find.
 */
#ifndef PZ_PACK_HDF5_DRIVER_H
#define PZ_PACK_HDF5_DRIVER_H

#include <hdf5.h>

#include "pack/io.h"

struct pz_hdf5_output {
    struct pz_pack_output output; /* an empty file that can be read too */
    struct pz_error error;        /* starts zeroed; the first failure */
};

/* As H5Fcreate(). `target` must outlive the file. */
hid_t pz_hdf5_output_create(struct pz_hdf5_output *target);

#endif
