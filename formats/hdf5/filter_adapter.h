/* The built-in codecs as filters of libhdf5, for the workers, `pack` and the plugins. */
#ifndef PZ_FORMATS_HDF5_FILTER_ADAPTER_H
#define PZ_FORMATS_HDF5_FILTER_ADAPTER_H

#include <hdf5.h>

#include "codecs/codec.h"

/* Registers every built-in codec but those that libhdf5 has itself. They win over plugins. */
enum pz_status pz_hdf5_register_codecs(struct pz_error *err);

/*
 * NULL for a filter that is not built in. The class takes a dataset's type and values on trust.
 * Like libhdf5 itself, these two are for one thread at a time.
 */
const H5Z_class2_t *pz_hdf5_filter_class(uint32_t id);

/*
 * The body of an H5Z_func_t, with its arguments and its result: the new length, or 0 with `err`
 * set. It calls nothing in libhdf5, so that a plugin can serve whichever version loads it.
 */
size_t pz_hdf5_run_codec(const struct pz_codec *codec, unsigned flags, size_t value_count,
                         const unsigned values[], size_t bytes, size_t *capacity, void **buffer,
                         struct pz_error *err);

#endif
