/* HDF5's dimension scales, as far as it takes libhdf5 to read them. */
#ifndef PZ_FORMATS_HDF5_WORKER_SCALES_H
#define PZ_FORMATS_HDF5_WORKER_SCALES_H

#include <jansson.h>

#include "formats/hdf5/worker/dataset.h"

/* Whether it is what netCDF writes for a dimension that has no coordinates. */
bool pz_scales_is_placeholder(const struct pz_h5_dataset *dataset);

/*
 * Adds "dimension_scales" if the dataset has them: for each axis a list of paths, with null for a
 * scale that cannot be found. The request is about its group. False when out of memory.
 */
bool pz_scales_add(json_t *details, const struct pz_h5_dataset *dataset,
                   const struct pz_request *request);

void pz_scales_release(void);

#endif
