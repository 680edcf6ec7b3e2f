/* What a worker reports about a virtual dataset. None of it makes libhdf5 open a source. */
#ifndef PZ_FORMATS_HDF5_WORKER_MAPPINGS_H
#define PZ_FORMATS_HDF5_WORKER_MAPPINGS_H

#include "formats/hdf5/worker/library.h"
#include "formats/wire.h"

/*
 * Stands in for H5Dget_space(): the extent as it is stored, for H5Sclose(), or a negative value.
 * `open_ended` says whether the real extent depends on the sources.
 */
hid_t pz_worker_virtual_space(hid_t dataset, hid_t dcpl, bool *open_ended);

/* As formats/mapping.h describes them. */
enum pz_status pz_put_mappings(hid_t dcpl, struct pz_wire_writer *body, struct pz_error *err);

#endif
