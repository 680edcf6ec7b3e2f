#include "cache/offload.h"

#include <stdlib.h>

#include "base/wait.h"
#include "cache/internal.h"

struct offload {
    size_t count;
    struct pz_entry *entries[PZ_OFFLOAD_LOADS_MAX];
    struct pz_load loads[PZ_OFFLOAD_LOADS_MAX];
    bool done[PZ_OFFLOAD_LOADS_MAX];
};

void pz_cache_set_offloader(struct pz_cache *cache, struct pz_offloader *offloader)
{
    cache->offloader = offloader;
}

void pz_cache_charge(struct pz_cache *cache, int64_t bytes)
{
    pthread_mutex_lock(&cache->lock);
    cache->outside_bytes += (uint64_t)bytes;
    pz_entries_make_room(cache, 0, 0);
    pthread_mutex_unlock(&cache->lock);
    pz_pool_trim(cache->pool);
}

bool pz_offload_claims(struct pz_cache *cache, const struct pz_entry *entry)
{
    struct pz_offloader *offloader = cache->offloader;

    return offloader && offloader->takes_all && !entry->declined &&
           offloader->accepts(offloader, &entry->want);
}

/* As a rule the last prefetch, unless the processors are about to take it. */
static struct pz_entry *candidate(struct pz_cache *cache, struct pz_offloader *offloader,
                                  uint64_t spare_bytes)
{
    if (pz_list_is_empty(&cache->prefetches))
        return NULL;

    struct pz_list *end =
        offloader->takes_all ? cache->prefetches.next : cache->prefetches.previous;
    struct pz_entry *entry = PZ_CONTAINER(end, struct pz_entry, link);
    if (entry->declined || !offloader->accepts(offloader, &entry->want))
        return NULL;
    cache->offload_wanted_ms = pz_now_ms();

    uint64_t near_bytes = 2 * (uint64_t)cache->threads * entry->want.bytes;
    bool is_far = cache->prefetch_bytes >= near_bytes + pz_max(spare_bytes, entry->want.bytes);
    return is_far || offloader->takes_all ? entry : NULL;
}

bool pz_offload_has_work(struct pz_cache *cache)
{
    struct pz_offloader *offloader = cache->offloader;

    return offloader && cache->offloads_in_flight < offloader->lanes &&
           candidate(cache, offloader, offloader->least_bytes);
}

/* Fills the arrays from their ends, so that the loads stand in the order of the queue. */
static void gather(struct pz_cache *cache, struct pz_offloader *offloader, struct offload *batch)
{
    uint64_t bytes = 0;
    struct pz_entry *entry;

    while (batch->count < PZ_OFFLOAD_LOADS_MAX && (entry = candidate(cache, offloader, 0)) &&
           (bytes += entry->want.bytes) <= offloader->most_bytes &&
           pz_entries_make_room(cache, entry->want.bytes, 0)) {
        pz_entry_begin(cache, entry);
        struct pz_entry **place = &batch->entries[PZ_OFFLOAD_LOADS_MAX - ++batch->count];
        if (offloader->takes_all) {
            memmove(place, place + 1, (batch->count - 1) * sizeof(struct pz_entry *));
            place += batch->count - 1;
        }
        *place = entry;
    }
}

static void run(struct pz_cache *cache, struct pz_offloader *offloader, struct offload *batch)
{
    size_t first = PZ_OFFLOAD_LOADS_MAX - batch->count;

    for (size_t i = first; i < PZ_OFFLOAD_LOADS_MAX; i++) {
        struct pz_entry *entry = batch->entries[i];
        entry->bytes = pz_pool_take(cache->pool, entry->want.bytes);
        if (!entry->bytes)
            return;
        batch->loads[i] =
            (struct pz_load){.cache = cache, .want = entry->want, .out = entry->bytes};
    }
    offloader->load(offloader, batch->loads + first, batch->done + first, batch->count);
    for (size_t i = first; i < PZ_OFFLOAD_LOADS_MAX; i++)
        if (batch->done[i])
            PZ_DROP(batch->loads[i].want.loader);
}

bool pz_offload_work(struct pz_cache *cache)
{
    struct pz_offloader *offloader = cache->offloader;
    struct offload *batch =
        offloader && pz_offload_has_work(cache) ? calloc(1, sizeof *batch) : NULL;

    if (batch)
        gather(cache, offloader, batch);
    if (!batch || batch->count == 0) {
        free(batch);
        return false;
    }

    cache->offloads_in_flight++;
    pz_scheduler_wake(cache);
    pthread_mutex_unlock(&cache->lock);
    run(cache, offloader, batch);
    pthread_mutex_lock(&cache->lock);
    cache->offloads_in_flight--;

    for (size_t i = PZ_OFFLOAD_LOADS_MAX - batch->count; i < PZ_OFFLOAD_LOADS_MAX; i++) {
        batch->entries[i]->declined = !batch->done[i];
        if (batch->done[i])
            pz_entry_settle(cache, batch->entries[i], NULL);
        else
            pz_entry_requeue(cache, batch->entries[i]);
    }
    free(batch);
    return true;
}
