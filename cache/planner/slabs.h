/* The slabs that exist: which bytes each holds, and which must give way to a new one. */
#ifndef PZ_CACHE_PLANNER_SLABS_H
#define PZ_CACHE_PLANNER_SLABS_H

#include "cache/planner/runs.h"

struct pz_slabs {
    struct pz_list all;
    uint64_t made, bytes;
};

/* A run that reads through slabs, and the memory that is its due. */
struct pz_claim {
    const struct pz_run *run;
    uint64_t share;
};

struct pz_claims {
    uint64_t room; /* for all slabs together */
    unsigned count;
    struct pz_claim items[PZ_RUNS_MAX];
};

/* The window that holds a byte of a pass, or NULL. */
const struct pz_slab_window *pz_slabs_find(const struct pz_slabs *slabs, const struct pz_pass *pass,
                                           uint64_t position, struct pz_slab **out);
/* The memory of slabs that readers are waiting for, on this device or on all the others. */
uint64_t pz_slabs_pending(const struct pz_slabs *slabs, uint64_t device, bool others);

/* An empty slab with room for the windows of this many runs. NULL when out of memory. */
struct pz_slab *pz_slab_new(unsigned runs);
void pz_slab_add(struct pz_slab *slab, const struct pz_pass *pass, struct pz_range bytes);
/* Adds what the run will read next within its layer: `share` bytes at most, but one element at
 * least. */
void pz_slab_add_run(struct pz_slab *slab, const struct pz_run *run, uint64_t share,
                     uint64_t element_bytes);
/* Takes over a new slab. Those that it replaces, or needs the room of, move to `dropped`. */
void pz_slabs_admit(struct pz_slabs *slabs, struct pz_slab *successor,
                    const struct pz_claims *claims, struct pz_list *dropped);
/* Drops the oldest until they take `room` at most. */
void pz_slabs_trim(struct pz_slabs *slabs, uint64_t room, struct pz_list *dropped);

#endif
