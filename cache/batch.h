/* How readers use the cache: many entries at a time, loaded by the team while the reader waits. */
#ifndef PZ_CACHE_BATCH_H
#define PZ_CACHE_BATCH_H

#include "cache/cache.h"

enum { PZ_BATCH_MAX = 256 };

struct pz_batch {
    uint64_t run; /* whose prefetches these are; the same for all reads of one pass, and never 0 */
    size_t count;
    uint64_t bytes; /* the sum over `wants` */

    /* The cache's own, from pz_batch_start() on */
    struct pz_list link;
    pthread_cond_t woken;
    size_t released, started; /* the entries before these are unpinned, and are past the queue */
    uint64_t short_since_ms;  /* since when it has waited for memory; 0 if it does not */
    bool waiting, interrupted;

    struct pz_want wants[PZ_BATCH_MAX];
    struct pz_entry *entries[PZ_BATCH_MAX];
};

/* Whether one more entry may join. An empty batch takes any. */
bool pz_batch_has_room(const struct pz_cache *cache, const struct pz_batch *batch, size_t bytes);

/* Pins every entry and has the missing ones loaded. On success, pz_batch_finish() must follow. */
enum pz_status pz_batch_start(struct pz_cache *cache, struct pz_batch *batch, struct pz_error *err);
/*
 * Waits until the first `bytes` of entry `index` may be read; SIZE_MAX waits for its load to end.
 * The reader is done with the entries before it, which may be unpinned.
 */
enum pz_status pz_batch_await(struct pz_cache *cache, struct pz_batch *batch, size_t index,
                              size_t bytes, struct pz_error *err);
/* The bytes of an entry that has not been passed yet, if it is loaded. Otherwise NULL. */
const uint8_t *pz_batch_peek(const struct pz_batch *batch, size_t index);
/* A further pin on an entry that has been awaited, for pz_cache_put(). */
struct pz_entry *pz_batch_keep(struct pz_cache *cache, struct pz_batch *batch, size_t index);
/* Loads that nobody else wants are cancelled, and after an interruption the run's prefetches too.
 */
void pz_batch_finish(struct pz_cache *cache, struct pz_batch *batch);

/* Queues the missing entries behind all that readers wait for. Pins nothing and never waits. */
void pz_batch_prefetch(struct pz_cache *cache, const struct pz_batch *batch);

#endif
