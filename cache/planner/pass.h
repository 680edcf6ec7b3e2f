/* The geometry of a pass: which passes a view belongs to, and how one meets the chunks. */
#ifndef PZ_CACHE_PLANNER_PASS_H
#define PZ_CACHE_PLANNER_PASS_H

#include "cache/planner/planner.h"

/* The view on its own. Views that give the same elements in the same order get one identity. */
void pz_pass_of_view(const struct pz_grid *grid, const struct pz_selection *view,
                     struct pz_pass *out);
/* How a loop moves its selection from one turn to the next. */
struct pz_loop_move {
    unsigned axis;     /* of the source */
    uint64_t distance; /* 0 for the selection's own length; less than that if they overlap */
};

/* The pass that such a loop makes, and where `single` begins in it. False if it cannot move so. */
bool pz_pass_of_loop(const struct pz_grid *grid, const struct pz_pass *single,
                     struct pz_loop_move move, struct pz_pass *out, uint64_t *offset);

struct pz_layer {
    struct pz_range bytes;              /* of the pass, while it stays in the layer */
    uint64_t plane_bytes;               /* of the pass, for one round of the layer's chunks */
    uint64_t memory;                    /* of those chunks */
    unsigned axis;                      /* of the pass */
    struct pz_range cells[PZ_RANK_MAX]; /* the chunks' bounds in the grid, by source axis */
};

/*
 * Layers nest, since a pass may return to chunks along several axes. This is the outermost one at
 * `position` whose axis is `first_axis` or later. False if there is none further in.
 */
bool pz_pass_layer(const struct pz_grid *grid, const struct pz_pass *pass, uint64_t position,
                   unsigned first_axis, struct pz_layer *out);
/* The fraction of `a` that `b` covers. Both are of one dataset. */
double pz_layer_overlap(const struct pz_layer *a, const struct pz_layer *b, unsigned rank);

/* Whether a read takes so little from each chunk that finding it costs more than copying it. */
bool pz_pass_is_scattered(const struct pz_grid *grid, const struct pz_pass *pass,
                          uint64_t view_bytes);

#endif
