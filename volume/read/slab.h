/* Makes the bytes of a slab that the planner has laid out. */
#ifndef PZ_VOLUME_READ_SLAB_H
#define PZ_VOLUME_READ_SLAB_H

#include "cache/plans.h"
#include "volume/volume.h"

/* The slab as a cache entry. The caller drops its loader, which is NULL when out of memory. */
struct pz_want pz_slab_want(struct pz_slab *slab, struct pz_volume *dataset, bool passing);

/* Visits a range of a pass through `dataset`. Its bytes belong from `offset` on. */
enum pz_status pz_pass_visit(struct pz_volume *dataset, const struct pz_pass *pass,
                             struct pz_range bytes, uint64_t offset, struct pz_visitor *visitor,
                             struct pz_error *err);

#endif
