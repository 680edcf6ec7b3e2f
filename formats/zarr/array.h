/* What the metadata of an array says, in one form for Zarr 2, Zarr 3 and N5. */
#ifndef PZ_FORMATS_ZARR_ARRAY_H
#define PZ_FORMATS_ZARR_ARRAY_H

#include "codecs/pipeline.h"
#include "formats/zarr/types.h"

enum pz_zarr_kind { PZ_ZARR_3, PZ_ZARR_2, PZ_N5, PZ_ZARR_KINDS };

enum { PZ_ZARR_SHARDINGS_MAX = 4 }; /* within each other; writers stop at two */

/* Of a shard's index: an offset and a length, both UINT64_MAX for an absent chunk. */
enum { PZ_ZARR_ENTRY_BYTES = 16 };

/* How a shard is cut into inner chunks. */
struct pz_zarr_sharding {
    uint64_t inner[PZ_RANK_MAX];
    uint64_t count;             /* of inner chunks */
    uint8_t order[PZ_RANK_MAX]; /* of the index's axes, slowest first */
    bool index_at_start, index_has_checksum, index_is_big_endian;
};

/*
 * Where chunks are and how they decode. Shapes have the axes in the order in which they are shown.
 * It is hashed whole, so its padding stays zero.
 */
struct pz_zarr_layout {
    enum pz_zarr_kind kind;
    uint64_t file_shape[PZ_RANK_MAX]; /* of what one file holds: a chunk or a shard */
    uint64_t chunk[PZ_RANK_MAX];      /* of an innermost chunk */
    uint8_t order[PZ_RANK_MAX];       /* of a stored chunk's axes, slowest first */
    char separator;                   /* of the numbers in a key; 0 if Zarr 2 leaves it out */
    bool has_prefix;                  /* keys start with "c" */
    unsigned sharding_count, step_count;
    unsigned
        shard_step_count; /* so many of the last steps encode each innermost shard as a whole */
    struct pz_zarr_sharding shardings[PZ_ZARR_SHARDINGS_MAX]; /* the outermost first */
    struct pz_zarr_step {
        uint32_t id, values[2]; /* as in pz_filter */
    } steps[PZ_PIPELINE_MAX];   /* in writing order */
};

/* Of what one load gives: a chunk, or a shard that is encoded as a whole. */
static inline const uint64_t *pz_zarr_load_shape(const struct pz_zarr_layout *layout)
{
    if (layout->shard_step_count == 0)
        return layout->chunk;
    return layout->sharding_count > 1 ? layout->shardings[layout->sharding_count - 2].inner
                                      : layout->file_shape;
}

struct pz_zarr_array {
    bool has_array;
    struct pz_array array;
    struct pz_zarr_type type;
    uint8_t *fill; /* one element */
    struct pz_zarr_layout layout;
};

/*
 * Safe on any JSON. `out` is for pz_zarr_array_clear() whatever happens, and after a failure it may
 * still have its array.
 */
enum pz_status pz_zarr_array_parse(enum pz_zarr_kind kind, json_t *metadata,
                                   struct pz_zarr_array *out, struct pz_error *err);
void pz_zarr_array_clear(struct pz_zarr_array *array);

/* Equal for arrays that give the same elements for the same files, whatever their extents. */
uint64_t pz_zarr_array_hash(const struct pz_zarr_array *array);

/* Fails for a key of a Zarr 3 array or group that is unknown and must be understood. */
enum pz_status pz_zarr_check_extensions(json_t *metadata, struct pz_error *err);

#endif
