/* Finds inner chunks through the indexes of their shards. Any thread may call any function. */
#ifndef PZ_FORMATS_ZARR_SHARD_H
#define PZ_FORMATS_ZARR_SHARD_H

#include "cache/cache.h"
#include "formats/zarr/array.h"
#include "store/file.h"

struct pz_zarr_place {
    bool is_present;
    struct pz_range range;
};

/* The bytes of the indexes that one chunk needs. Fails if the cache is too small for them. */
enum pz_status pz_zarr_index_bytes(const struct pz_zarr_layout *layout,
                                   const struct pz_cache *cache, size_t *out, struct pz_error *err);

/*
 * Where in its file the load at `corner` has its bytes, which without sharding is all of it.
 * Indexes are cached.
 */
enum pz_status pz_zarr_locate(struct pz_cache *cache, const struct pz_zarr_array *array,
                              struct pz_file *file, const uint64_t *corner,
                              struct pz_zarr_place *out, struct pz_error *err);

/* `corner` is within the shard, and `bytes` is NULL for an absent chunk. */
typedef enum pz_status pz_zarr_visit(void *arg, const uint64_t *corner, const uint8_t *bytes,
                                     size_t length, struct pz_error *err);

/* Visits every inner chunk of an innermost shard that is in memory. */
enum pz_status pz_zarr_shard_visit(struct pz_cache *cache, const struct pz_zarr_array *array,
                                   const uint8_t *bytes, size_t length, pz_zarr_visit *visit,
                                   void *arg, struct pz_error *err);

#endif
