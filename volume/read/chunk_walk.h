/* Cuts a box of a stored volume along its chunks. */
#ifndef PZ_VOLUME_READ_CHUNK_WALK_H
#define PZ_VOLUME_READ_CHUNK_WALK_H

#include "volume/read/strided.h"

/* A grid of equal cells, as a rule the chunks, and how the elements of one lie in memory. */
struct pz_cells {
    unsigned rank;
    size_t unit; /* the size of an element; 1 counts elements instead of bytes */
    uint64_t shape[PZ_RANK_MAX], pitch[PZ_RANK_MAX];
};

void pz_cells_of(const struct pz_volume *volume, size_t unit, struct pz_cells *out);

/* How many cells the box touches. */
uint64_t pz_box_cell_count(const struct pz_cells *cells, const struct pz_span *spans);
/* The place in the grid of the `n`th of them, in C order. */
void pz_box_cell(const struct pz_cells *cells, const struct pz_span *spans, uint64_t n,
                 uint64_t cell[PZ_RANK_MAX]);

/* A copy out of a cell. */
struct pz_chunk_copy {
    uint64_t from;
    int64_t to; /* from the box's offset */
    struct pz_strided plan;
};

/* The part of the box that lies in a cell; false if none does. The plan needs room for its loops.
 */
bool pz_box_clip(const struct pz_cells *cells, const struct pz_span *spans, const uint64_t *cell,
                 struct pz_chunk_copy *out);

#endif
