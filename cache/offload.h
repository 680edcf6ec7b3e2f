/*
 * Lets a device take queued prefetches in batches. It takes them from the far end of the queue
 * while the processors take from the near end, so each side does as much as it is able to.
 */
#ifndef PZ_CACHE_OFFLOAD_H
#define PZ_CACHE_OFFLOAD_H

#include "cache/cache.h"

enum { PZ_OFFLOAD_LANES_MAX = 8, PZ_OFFLOAD_LOADS_MAX = 1024 };

struct pz_offloader {
    unsigned lanes;                   /* batches in flight at once */
    uint64_t least_bytes, most_bytes; /* of output in one batch */
    /* It takes prefetches from the near end instead, and the loads of waiting readers singly. */
    bool takes_all;
    /* Runs under the cache's lock, so it only looks. */
    bool (*accepts)(struct pz_offloader *self, const struct pz_want *want);
    /*
     * Runs on a spare thread of the team that holds no processor. It sets `done` for each load
     * whose output it has filled; the others go back to the processors.
     */
    void (*load)(struct pz_offloader *self, const struct pz_load *loads, bool *done, size_t count);
};

/* NULL removes it. It must outlive the cache. While it accepts work, prefetches go further. */
void pz_cache_set_offloader(struct pz_cache *cache, struct pz_offloader *offloader);

#endif
