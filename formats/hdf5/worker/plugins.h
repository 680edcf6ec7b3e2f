/*
 * Filters for libhdf5: the built-in codecs, and native plugins. pzfs finds and loads plugins
 * itself, to keep them out of the source tree and to say why one would not load.
 */
#ifndef PZ_FORMATS_HDF5_WORKER_PLUGINS_H
#define PZ_FORMATS_HDF5_WORKER_PLUGINS_H

#include "formats/hdf5/worker/dataset.h"

/* `folders` ends with NULL. They and `source` are absolute, and are borrowed for good. */
bool pz_plugins_init(const char *source, char *const *folders);

/* Fails unless someone can decode the filter. `stored_name` is what the file calls it. */
enum pz_status pz_plugins_need(uint32_t id, const char *stored_name, struct pz_error *err);

/* Gets every filter ready for an H5Dread() of the dataset. */
enum pz_status pz_plugins_prepare(const struct pz_h5_dataset *dataset, struct pz_error *err);

#endif
