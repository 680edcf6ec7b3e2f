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

bool pz_offload_claims(struct pz_cache *cache, const struct pz_entry *entry)
{
    struct pz_offloader *offloader = cache->offloader;

    return offloader && offloader->takes_all && !entry->declined &&
           offloader->accepts(offloader, &entry->want);
}

/* As a rule the last prefetch, unless the processors are about to take it. */
static struct pz_entry *candidate_on(struct pz_cache *cache, struct pz_device *device,
                                     struct pz_offloader *offloader, uint64_t spare_bytes)
{
    if (pz_list_is_empty(&device->prefetches))
        return NULL;

    struct pz_list *end =
        offloader->takes_all ? device->prefetches.next : device->prefetches.previous;
    struct pz_entry *entry = PZ_CONTAINER(end, struct pz_entry, link);
    if (entry->declined || !offloader->accepts(offloader, &entry->want))
        return NULL;
    cache->offload_wanted_ms = pz_now_ms();

    uint64_t near_bytes = 2 * (uint64_t)pz_cache_threads(cache) * entry->want.bytes;
    bool is_far = device->prefetch_bytes >= near_bytes + pz_max(spare_bytes, entry->want.bytes);
    return is_far || offloader->takes_all ? entry : NULL;
}

static struct pz_entry *candidate(struct pz_cache *cache, struct pz_offloader *offloader,
                                  uint64_t spare_bytes)
{
    struct pz_entry *entry = NULL;

    for (unsigned i = 0; !entry && i < cache->device_count; i++)
        entry = candidate_on(cache, &cache->devices[i], offloader, spare_bytes);
    return entry;
}

static bool has_work(struct pz_cache *cache)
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

static void run_batch(struct pz_task *task)
{
    struct pz_cache *cache = PZ_CONTAINER(task, struct pz_cache, offload_task);
    struct pz_offloader *offloader = cache->offloader;
    struct offload *batch = calloc(1, sizeof *batch);

    if (!batch)
        return;
    pthread_mutex_lock(&cache->lock);
    if (has_work(cache))
        gather(cache, offloader, batch);
    if (batch->count == 0) {
        pz_cache_unlock(cache);
        free(batch);
        return;
    }
    cache->offloads_in_flight++;
    pz_loads_wake(cache);
    pz_cache_unlock(cache);
    pz_sched_pause();
    run(cache, offloader, batch);
    pz_sched_resume();
    pthread_mutex_lock(&cache->lock);
    cache->offloads_in_flight--;

    for (size_t i = PZ_OFFLOAD_LOADS_MAX - batch->count; i < PZ_OFFLOAD_LOADS_MAX; i++) {
        batch->entries[i]->declined = !batch->done[i];
        if (batch->done[i])
            pz_entry_settle(cache, batch->entries[i], NULL);
        else
            pz_entry_requeue(cache, batch->entries[i]);
    }
    pz_loads_wake(cache);
    pz_cache_unlock(cache);
    free(batch);
}

void pz_offload_init(struct pz_cache *cache)
{
    cache->offload_task = (struct pz_task){.run = run_batch, .priority = PZ_PRIORITY_AWAITED};
}

void pz_offload_wake(struct pz_cache *cache)
{
    if (has_work(cache))
        pz_sched_submit(cache->sched, &cache->offload_task);
}
