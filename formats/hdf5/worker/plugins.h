/*
 * Filters for libhdf5: the built-in codecs, and native plugins. pzfs finds and loads plugins
 * itself, so that none comes from among the sources unasked, and to say why one would not load.
 */
#ifndef PZ_FORMATS_HDF5_WORKER_PLUGINS_H
#define PZ_FORMATS_HDF5_WORKER_PLUGINS_H

#include "formats/hdf5/worker/dataset.h"

/* `folders` ends with NULL. They and `source` are absolute, and are borrowed for good. */
bool pz_plugins_init(const char *source, char *const *folders);

/*
 * Refuses a dataset whose filter `index` cannot be undone, unless the first chunks all skip it, as
 * they do an optional filter that the writer lacked or could not apply. A later chunk fails alone.
 */
enum pz_status pz_plugins_check(const struct pz_h5_dataset *dataset, unsigned index,
                                const struct pz_h5_filter *stored, struct pz_error *err);

/* Gets the filters ready for an H5Dread() of `count` elements from the start of one chunk. */
enum pz_status pz_plugins_prepare(const struct pz_h5_dataset *dataset, const hsize_t *corner,
                                  const hsize_t *count, struct pz_error *err);

#endif
