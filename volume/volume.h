/*
 * An array that can say where any box of itself is stored. A volume either is stored in chunks or
 * maps boxes onto other volumes. It never changes, and threads share it freely.
 */
#ifndef PZ_VOLUME_VOLUME_H
#define PZ_VOLUME_VOLUME_H

#include "base/range.h"
#include "base/ref.h"
#include "volume/array.h"

struct pz_cache;
struct pz_volume;

/*
 * Element (i, j, ...) of the box is the volume's (start + i * step, ...), and belongs at
 * `offset` + i * stride + ... in the visitor's buffer.
 */
struct pz_span {
    uint64_t start, step, count; /* `step` and `count` are at least 1 */
    int64_t stride;              /* in bytes, of either sign */
};

static inline struct pz_range pz_span_bounds(const struct pz_span *span)
{
    return (struct pz_range){span->start, span->start + (span->count - 1) * span->step + 1};
}

struct pz_box {
    int64_t offset;
    struct pz_span spans[PZ_RANK_MAX];
};

/* Is told what a box consists of. A constant comes before whatever is to cover it. */
struct pz_visitor {
    enum pz_status (*stored)(struct pz_visitor *visitor, struct pz_volume *volume,
                             const struct pz_box *box, struct pz_error *err);
    /* Every element is `value`, which lasts as long as the volume. */
    enum pz_status (*constant)(struct pz_visitor *visitor, const void *value,
                               const struct pz_array *array, const struct pz_box *box,
                               struct pz_error *err);
    /* What follows may cover what came before. NULL for a visitor that copies in order anyway. */
    enum pz_status (*barrier)(struct pz_visitor *visitor, struct pz_error *err);
};

/* How a volume's chunks lie, for planning. Where they differ, these describe a typical one. */
struct pz_chunking {
    struct pz_cache *cache; /* NULL if there are no chunks at all */
    uint64_t device;
    uint64_t shape[PZ_RANK_MAX];        /* at least 1 */
    uint64_t bytes;                     /* of all the chunks within a box of that shape */
    uint64_t load_bytes, scratch_bytes; /* of one chunk, and what loading it takes besides */
    uint64_t shared_bytes;              /* side tables that successive loads must find cached */
    bool is_exact;                      /* these are the very chunks of a stored volume */
    bool is_seekable; /* a part of one costs only that part, as without compression */
    bool has_blocks;  /* a part of one is decoded without the rest, though all is fetched */
};

struct pz_volume {
    struct pz_ref ref;
    struct pz_array array;
    uint64_t identity; /* volumes that share it have the same bytes */
    struct pz_chunking chunking;
    uint64_t overdraw;    /* at most this many hidden elements are visited along with any one */
    uint64_t table_bytes; /* about the memory of a mosaic's tiles and of what they hold */
    /* Hands every element of `box`, which lies inside the volume, to the visitor. */
    enum pz_status (*visit)(struct pz_volume *volume, const struct pz_box *box,
                            struct pz_visitor *visitor, struct pz_error *err);
};

/* Elements [first, first + count) in C order. They belong from `offset` on, `stride` bytes apart.
 */
struct pz_flat_range {
    uint64_t first, count;
    int64_t offset, stride;
};

/* Visits them as a handful of boxes. */
enum pz_status pz_volume_visit_flat(struct pz_volume *volume, struct pz_flat_range range,
                                    struct pz_visitor *visitor, struct pz_error *err);

#endif
