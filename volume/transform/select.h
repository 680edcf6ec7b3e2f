/* Slices of a volume, with its axes in any order. */
#ifndef PZ_VOLUME_TRANSFORM_SELECT_H
#define PZ_VOLUME_TRANSFORM_SELECT_H

#include "volume/volume.h"

enum { PZ_NEW_AXIS = PZ_RANK_MAX };

/* Index i along an axis of the result is origin + i * step along `source_axis`. */
struct pz_select_axis {
    unsigned source_axis; /* each at most once; PZ_NEW_AXIS adds an axis of length 1 */
    int64_t step;         /* not 0 */
    uint64_t count;
};

/* A source axis that is not named stays at its origin. */
struct pz_selection {
    uint64_t origin[PZ_RANK_MAX]; /* by source axis */
    unsigned rank;
    struct pz_select_axis axes[PZ_RANK_MAX];
};

void pz_selection_all(const struct pz_array *source, struct pz_selection *out);
void pz_selection_array(const struct pz_selection *selection, struct pz_dtype dtype,
                        struct pz_array *out);

/* `selection` must lie inside `source`, of which the result takes its own reference. */
enum pz_status pz_select_new(struct pz_volume *source, const struct pz_selection *selection,
                             struct pz_volume **out, struct pz_error *err);

#endif
