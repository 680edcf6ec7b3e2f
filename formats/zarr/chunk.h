/* From the file of a chunk to its elements. Any thread may call any function. */
#ifndef PZ_FORMATS_ZARR_CHUNK_H
#define PZ_FORMATS_ZARR_CHUNK_H

#include "formats/zarr/array.h"
#include "store/file.h"
#include "volume/stored.h"

/* `file` holds the chunk or its shard, and is NULL if that is absent. */
enum pz_status pz_zarr_chunk_load(const struct pz_zarr_array *array, struct pz_file *file,
                                  const struct pz_chunk_load *load, struct pz_error *err);

/* About what that takes from the cache. */
size_t pz_zarr_chunk_scratch_bytes(const struct pz_zarr_array *array);

#endif
