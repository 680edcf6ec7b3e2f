/*
 * An array that can copy any box of itself into a strided buffer. A volume either is stored in
 * chunks or maps boxes onto other volumes. It never changes, and threads share it freely.
 */
#ifndef PZ_VOLUME_VOLUME_H
#define PZ_VOLUME_VOLUME_H

#include "base/ref.h"
#include "volume/array.h"

struct pz_gather;

/*
 * Element (i, j, ...) of the box is the volume's (start + i * step, ...), and belongs at
 * `offset` + i * stride + ... in the gather's buffer.
 */
struct pz_span {
    uint64_t start, step, count; /* `step` and `count` are at least 1 */
    int64_t stride;              /* in bytes, of either sign */
};

struct pz_box {
    int64_t offset;
    /*
     * When the chunks that a flat read returns to cannot all stay in the cache, each is kept in
     * `cut_parts` slices along `cut_axis`, one at a time. 0 or 1 keeps chunks whole.
     */
    unsigned cut_axis;
    uint32_t cut_parts;
    struct pz_span spans[PZ_RANK_MAX];
};

struct pz_volume {
    struct pz_ref ref;
    struct pz_array array;
    /* The extent of a typical chunk along each axis (at least 1), and its memory. For planning. */
    uint64_t grain[PZ_RANK_MAX];
    uint64_t grain_bytes;
    uint64_t overdraw;    /* at most this many hidden elements are visited along with any one */
    uint64_t table_bytes; /* about the memory of a mosaic's tiles and of what they hold */
    /* Hands every element of `box`, which lies inside the volume, to the gather (gather.h). */
    enum pz_status (*visit)(struct pz_volume *volume, const struct pz_box *box,
                            struct pz_gather *gather, struct pz_error *err);
};

/*
 * Visits elements [first, first + count) in C order, as a handful of boxes. They belong from
 * `like->offset` on, `stride` bytes apart. The cut comes from `like` too.
 */
enum pz_status pz_volume_visit_flat(struct pz_volume *volume, uint64_t first, uint64_t count,
                                    const struct pz_box *like, int64_t stride,
                                    struct pz_gather *gather, struct pz_error *err);

#endif
