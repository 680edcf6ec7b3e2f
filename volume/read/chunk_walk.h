/* Cuts a box of a stored volume along its chunks. A *cell* is a chunk's place in the grid. */
#ifndef PZ_VOLUME_READ_CHUNK_WALK_H
#define PZ_VOLUME_READ_CHUNK_WALK_H

#include "volume/read/strided.h"

/* How many chunks the box touches. */
uint64_t pz_box_chunk_count(const struct pz_volume *volume, const struct pz_span *spans);
/* The cell of the `n`th of them, in C order. Returns that chunk's index in the whole grid. */
uint64_t pz_box_chunk(const struct pz_volume *volume, const struct pz_span *spans, uint64_t n,
                      uint64_t cell[PZ_RANK_MAX]);

/* A copy out of a chunk. */
struct pz_chunk_copy {
    uint64_t from;
    int64_t to; /* from the box's offset */
    struct pz_strided plan;
};

/*
 * The part of the box that lies in a cell; false if there is none. The plan's `loops` must have
 * room for the rank. A `unit` of 1 in place of the element's size counts elements.
 */
bool pz_box_clip(const struct pz_volume *volume, const struct pz_span *spans, const uint64_t *cell,
                 size_t unit, struct pz_chunk_copy *out);

#endif
