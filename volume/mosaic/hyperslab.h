/* Selections of any form, and how one is laid onto another: element by element, in C order. */
#ifndef PZ_VOLUME_MOSAIC_HYPERSLAB_H
#define PZ_VOLUME_MOSAIC_HYPERSLAB_H

#include "volume/mosaic/bounds.h"
#include "volume/mosaic/mosaic.h"

/* Along the first `block_rank` axes it is a union of disjoint blocks, and along the rest stripes.
 */
struct pz_hyperslab {
    unsigned rank, block_rank;
    size_t block_count;      /* 0 if `block_rank` is */
    struct pz_range *blocks; /* `block_rank` ranges each, none empty */
    struct pz_stripe axes[PZ_RANK_MAX];
};

/* Sticks at UINT64_MAX. */
uint64_t pz_hyperslab_elements(const struct pz_hyperslab *slab);
/* Just past the last index along `axis`. The selection must not be empty. */
uint64_t pz_hyperslab_end(const struct pz_hyperslab *slab, unsigned axis);

struct pz_paste {
    struct pz_mosaic *mosaic;
    const void *fill; /* as the mosaic's; it stands in for what lies outside the source */
    const struct pz_hyperslab *to, *from; /* with equally many elements */
    struct pz_volume *source;
    size_t *pieces_left; /* counts down, to bound the work for a whole mosaic */
};

/* Adds as many tiles as it takes. */
enum pz_status pz_hyperslab_paste(const struct pz_paste *paste, struct pz_error *err);

#endif
