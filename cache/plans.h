/* The planner, as readers use it: under a lock, and with the cache told what it has decided. */
#ifndef PZ_CACHE_PLANS_H
#define PZ_CACHE_PLANS_H

#include "cache/cache.h"
#include "cache/planner/planner.h"

/* Sets the time of `access`. On success, pz_cache_end_plan() must follow. */
enum pz_status pz_cache_plan(struct pz_cache *cache, struct pz_access *access, struct pz_plan *plan,
                             struct pz_error *err);
void pz_cache_end_plan(struct pz_cache *cache, struct pz_plan *plan, bool succeeded);

/* A slab is the entry with index 0 and this origin. */
struct pz_origin pz_slab_origin(const struct pz_slab *slab);

#endif
