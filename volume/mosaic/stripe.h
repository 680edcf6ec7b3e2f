/* Evenly spaced blocks of indices along one axis: one axis of an HDF5 hyperslab. */
#ifndef PZ_VOLUME_MOSAIC_STRIPE_H
#define PZ_VOLUME_MOSAIC_STRIPE_H

#include "base/arith.h"

/* 1 <= `block` <= `stride`. `length` counts indices, so the last block may be cut short. */
struct pz_stripe {
    uint64_t start, stride, block, length;
};

static inline struct pz_stripe pz_stripe_dense(uint64_t start, uint64_t length)
{
    return (struct pz_stripe){start, 1, 1, length};
}

/* Where index number `i` lies. */
static inline uint64_t pz_stripe_at(const struct pz_stripe *stripe, uint64_t i)
{
    return stripe->start + i / stripe->block * stripe->stride + i % stripe->block;
}

/* Just past the last index. The stripe must not be empty. */
static inline uint64_t pz_stripe_end(const struct pz_stripe *stripe)
{
    return pz_stripe_at(stripe, stripe->length - 1) + 1;
}

/* How many of its indices lie below `place`. */
static inline uint64_t pz_stripe_below(const struct pz_stripe *stripe, uint64_t place)
{
    if (place <= stripe->start)
        return 0;
    uint64_t span = place - stripe->start;
    return pz_min(stripe->length, span / stripe->stride * stripe->block +
                                      pz_min(span % stripe->stride, stripe->block));
}

#endif
