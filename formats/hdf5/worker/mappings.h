/* What a worker reports about a virtual dataset. None of it makes libhdf5 open a source. */
#ifndef PZ_FORMATS_HDF5_WORKER_MAPPINGS_H
#define PZ_FORMATS_HDF5_WORKER_MAPPINGS_H

#include <hdf5.h>
#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

/*
 * Stands in for H5Dget_space(): the extent as it is stored, for H5Sclose(), or a negative value.
 * `open_ended` says whether the real extent depends on the sources.
 */
hid_t pz_worker_virtual_space(hid_t dataset, hid_t dcpl, bool *open_ended);

/* The mappings, for pz_hdf5_virtual_open(). NULL on failure. */
json_t *pz_worker_mappings(hid_t dcpl, struct pz_error *err);

/* pz_opened.type_print for a dataset of any layout whose stored type is `type`. */
uint64_t pz_worker_type_print(hid_t type);

#endif
