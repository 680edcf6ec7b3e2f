/* Finds inner chunks through the indexes of their shards. Any thread may call any function. */
#ifndef PZ_FORMATS_ZARR_SHARD_H
#define PZ_FORMATS_ZARR_SHARD_H

#include "cache/cache.h"
#include "formats/zarr/array.h"
#include "store/file.h"

/* The bytes of the indexes that one chunk needs. Fails if the cache is too small for them. */
enum pz_status pz_zarr_index_bytes(const struct pz_zarr_layout *layout,
                                   const struct pz_cache *cache, size_t *out, struct pz_error *err);

/*
 * For a load: where in its file the chunk at `corner` lies, which without sharding is all of it.
 * Indexes are cached.
 */
enum pz_status pz_zarr_locate(struct pz_cache *cache, const struct pz_zarr_array *array,
                              struct pz_file *file, const uint64_t *corner, bool *is_present,
                              struct pz_range *out, struct pz_error *err);

#endif
