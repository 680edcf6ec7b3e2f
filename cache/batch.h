/* How readers use the cache: many entries at a time, loaded by the team while the reader waits. */
#ifndef PZ_CACHE_BATCH_H
#define PZ_CACHE_BATCH_H

#include "cache/cache.h"

enum { PZ_BATCH_MAX = 256 };

/* Who is reading, as far as eviction cares. */
struct pz_reader {
    uint64_t run; /* the same for all reads of one run, and never 0 */
    bool passing; /* it is on a long pass: what only it has read goes before all else */
    bool orderly; /* it never returns to an entry once it has read that to the end */
};

struct pz_batch {
    struct pz_reader reader;
    size_t count;
    uint64_t bytes; /* the sum over `wants` */
    struct pz_want wants[PZ_BATCH_MAX];
    bool to_the_end[PZ_BATCH_MAX];
    struct pz_entry *entries[PZ_BATCH_MAX];
};

/* Whether one more entry may join. An empty batch takes any. */
bool pz_batch_has_room(const struct pz_cache *cache, const struct pz_batch *batch, size_t bytes);

/*
 * Pins every entry and queues the missing ones, after waiting until other readers pin few enough.
 * On success, pz_batch_finish() must follow before this thread starts another batch.
 */
enum pz_status pz_batch_start(struct pz_cache *cache, struct pz_batch *batch, struct pz_error *err);
enum pz_status pz_batch_await(struct pz_cache *cache, struct pz_entry *entry, struct pz_error *err);
/* Unpins those of `entries` that are not NULL; the others are the caller's to pz_cache_put(). */
void pz_batch_finish(struct pz_cache *cache, struct pz_batch *batch);

/* Queues the missing entries behind all that readers wait for. Pins nothing and never waits. */
void pz_batch_prefetch(struct pz_cache *cache, const struct pz_batch *batch);

#endif
