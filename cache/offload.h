/*
 * Lets a device decode queued prefetches ahead of the processors. The device never owns an entry:
 * each keeps its place in the queue, and is loaded when its turn comes or a reader asks for it.
 * That load uses the device's result if there is one by then. So nobody has to wait for the device.
 */
#ifndef PZ_CACHE_OFFLOAD_H
#define PZ_CACHE_OFFLOAD_H

#include "base/range.h"
#include "cache/cache.h"

struct pz_offloader {
    /*
     * Runs under the cache's lock for each new prefetch. `backlog` is the bytes that the processors
     * must decode before it. Returns NULL, or a reference to a job that stays with the entry.
     */
    struct pz_ref *(*offer)(struct pz_offloader *self, const struct pz_want *want,
                            uint64_t backlog);
    /*
     * Runs as a single load begins, and takes over `job`, which may be NULL. Returns NULL, or a
     * buffer from pz_cache_take_buffer() that holds the result. The entry then owns it, and the
     * loader finds it as `out`, with `is_decoded` set.
     */
    uint8_t *(*collect)(struct pz_offloader *self, struct pz_ref *job, const struct pz_want *want);
    /* Tells the processor time that `count` like loads have taken on their own thread. */
    void (*loaded)(struct pz_offloader *self, const struct pz_load *load, size_t count,
                   uint64_t cpu_ns);
    bool takes_all; /* it collects loads that have no job too, so none may be grouped */
    _Atomic uint64_t ahead_bytes; /* how far to prefetch at least */
};

/* It must outlive the cache. */
void pz_cache_set_offloader(struct pz_cache *cache, struct pz_offloader *offloader);

/* Counts an entry that is not loading yet toward the budget. False if there is no room for it. */
bool pz_cache_reserve(struct pz_cache *cache, size_t bytes);
void pz_cache_unreserve(struct pz_cache *cache, size_t bytes);

/* Memory for an entry, which a reservation or its load already counts. NULL on failure. */
uint8_t *pz_cache_take_buffer(struct pz_cache *cache, size_t bytes);
void pz_cache_return_buffer(struct pz_cache *cache, uint8_t *buffer); /* Accepts NULL. */

/* Keeps the arena around a buffer mapped until it is let go, and gives its addresses. */
struct pz_range pz_cache_hold_arena(struct pz_cache *cache, const uint8_t *buffer);
void pz_cache_let_go_of_arena(struct pz_cache *cache, struct pz_range arena);

/* For a device that has proved wrong: forgets every entry, since any may derive from its results.
 */
void pz_cache_purge(struct pz_cache *cache);
bool pz_cache_was_purged(const struct pz_cache *cache);

#endif
