/* Slices of an array, with its axes in any order. */
#ifndef PZ_BASE_SELECTION_H
#define PZ_BASE_SELECTION_H

#include "base/table.h"

enum { PZ_RANK_MAX = 32, PZ_NEW_AXIS = PZ_RANK_MAX };

/* Index i along an axis of the result is origin + i * step along `source_axis`. */
struct pz_select_axis {
    unsigned source_axis; /* PZ_NEW_AXIS adds an axis of length 1 */
    int64_t step;         /* not 0 */
    uint64_t count;
};

/* A source axis that is not named stays at its origin. */
struct pz_selection {
    uint64_t origin[PZ_RANK_MAX]; /* by source axis */
    unsigned rank;
    struct pz_select_axis axes[PZ_RANK_MAX];
};

static inline uint64_t pz_select_axis_pace(const struct pz_select_axis *axis)
{
    return axis->step < 0 ? -(uint64_t)axis->step : axis->step > 0 ? (uint64_t)axis->step : 1;
}

static inline uint64_t pz_select_axis_hash(uint64_t seed, const struct pz_select_axis *axis)
{
    uint64_t words[] = {axis->source_axis, (uint64_t)axis->step, axis->count};
    return pz_hash(seed, words, sizeof words);
}

#endif
