/* The cache's life, and the calls that loaders make. */
#include "cache/cache.h"

#include <stdlib.h>

#include "cache/internal.h"
#include "store/blocks.h"

/* Smaller scratch is too brief and too little to be worth the lock. */
#define UNCOUNTED_SCRATCH (32 * PZ_KIB)
#define POOL_SLACK (4 * PZ_MIB)

enum pz_status pz_cache_new(uint64_t budget, struct pz_sched *sched, struct pz_cache **out,
                            struct pz_error *err)
{
    struct pz_cache *cache = calloc(1, sizeof *cache);

    if (!cache)
        return pz_fail_memory(err);
    cache->budget = pz_min(budget, UINT64_MAX >> 8); /* so that sums of sizes cannot overflow */
    cache->sched = sched;
    /* It is held for far less time than it takes to sleep and be woken. */
    cache->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    pz_list_init(&cache->recent);
    pz_list_init(&cache->passed);
    pz_list_init(&cache->discarded);
    pz_loads_init(cache);
    cache->pool = pz_pool_new(cache->budget + POOL_SLACK);
    /* Whatever fits in half of the cache is kept from its second reading on. */
    cache->history = pz_history_new(cache->budget / 2 + cache->budget / 16);
    cache->planner_lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    cache->slab_read = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    cache->planner = pz_planner_new();
    if (!cache->pool || !cache->history || !cache->planner) {
        pz_cache_free(cache);
        return pz_fail_memory(err);
    }
    /* Counting them all would leave a small cache no room for chunks. */
    pz_blocks_charge_to(&cache->outside_bytes, cache->budget / 8);
    *out = cache;
    return PZ_OK;
}

void pz_cache_free(struct pz_cache *cache)
{
    if (!cache)
        return;
    pz_blocks_charge_to(NULL, 0);
    pthread_mutex_lock(&cache->lock);
    cache->stopping = true;
    pz_loads_cancel(cache, 0);
    pz_cache_unlock(cache);
    pz_sched_finish(cache->sched, &cache->demand_task);
    pz_sched_finish(cache->sched, &cache->prefetch_task);

    pthread_mutex_lock(&cache->lock);
    struct pz_list *lists[] = {&cache->recent, &cache->passed};
    for (size_t i = 0; i < PZ_COUNT(lists); i++)
        while (!pz_list_is_empty(lists[i]))
            pz_entry_forget(cache, PZ_CONTAINER(lists[i]->next, struct pz_entry, link));
    pz_cache_unlock(cache);
    pz_table_clear(&cache->entries, NULL);
    pz_planner_free(cache->planner);
    free(cache->history);
    pz_pool_free(cache->pool);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

struct pz_sched *pz_cache_sched(const struct pz_cache *cache)
{
    return cache->sched;
}

uint64_t pz_cache_budget(const struct pz_cache *cache)
{
    return cache->budget;
}

unsigned pz_cache_threads(const struct pz_cache *cache)
{
    return pz_sched_threads(cache->sched);
}

uint64_t pz_cache_bytes(struct pz_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    uint64_t bytes = cache->entry_bytes + cache->outside_bytes + cache->scratch_taken;
    pz_cache_unlock(cache);
    return bytes;
}

void pz_cache_put(struct pz_cache *cache, struct pz_entry *entry)
{
    pthread_mutex_lock(&cache->lock);
    pz_entry_unpin(cache, entry);
    if (cache->short_of_memory)
        pz_loads_wake(cache);
    pz_cache_unlock(cache);
}

void pz_cache_charge(struct pz_cache *cache, int64_t bytes)
{
    pthread_mutex_lock(&cache->lock);
    cache->outside_bytes += (uint64_t)bytes;
    pz_entries_make_room(cache, 0, 0);
    pz_cache_unlock(cache);
    pz_pool_trim(cache->pool);
}

/* False if the thread was interrupted. */
static bool wait_while_loading(struct pz_cache *cache, struct pz_entry *entry)
{
    pthread_cond_t woken = PTHREAD_COND_INITIALIZER;
    bool patient = true;

    while (patient && entry->state == PZ_ENTRY_LOADING)
        patient = pz_entry_wait(cache, entry, SIZE_MAX, &woken);
    pthread_cond_destroy(&woken);
    return patient;
}

enum pz_status pz_cache_need(struct pz_cache *cache, const struct pz_want *want,
                             struct pz_entry **out, struct pz_error *err)
{
    pthread_mutex_lock(&cache->lock);
    struct pz_entry *entry = pz_entry_get(cache, want);
    if (entry && wait_while_loading(cache, entry) && entry->state == PZ_ENTRY_QUEUED) {
        pz_entries_make_room(cache, want->bytes, want->loader->scratch_bytes);
        pz_loads_run(cache, entry);
        pz_loads_wake(cache);
    }
    enum pz_status status = entry ? pz_entry_result(entry, err) : pz_fail_memory(err);
    if (status == PZ_OK)
        *out = entry;
    else if (entry)
        pz_entry_unpin(cache, entry);
    pz_cache_unlock(cache);
    return status;
}

struct pz_entry *pz_cache_find(struct pz_cache *cache, const struct pz_want *want, bool wait)
{
    pthread_mutex_lock(&cache->lock);
    struct pz_entry *entry = pz_entry_find(cache, want);
    if (entry && entry->state >= (wait ? PZ_ENTRY_LOADING : PZ_ENTRY_READY)) {
        pz_entry_pin(cache, entry);
        wait_while_loading(cache, entry);
        if (entry->state != PZ_ENTRY_READY) {
            pz_entry_unpin(cache, entry);
            entry = NULL;
        }
    } else {
        entry = NULL;
    }
    pz_cache_unlock(cache);
    return entry;
}

void pz_cache_add(struct pz_cache *cache, const struct pz_want *want, const void *bytes)
{
    struct pz_entry *entry = NULL;
    struct pz_error err;

    pthread_mutex_lock(&cache->lock);
    if (!pz_entry_find(cache, want) && pz_entries_make_room(cache, want->bytes, 0))
        entry = pz_entry_new(cache, want);
    if (entry) {
        pz_entry_begin(cache, entry);
        pz_cache_unlock(cache);
        entry->bytes = pz_pool_take(cache->pool, want->bytes);
        if (entry->bytes)
            memcpy(entry->bytes, bytes, want->bytes);
        else
            (void)pz_fail_memory(&err);
        PZ_DROP(want->loader);
        pthread_mutex_lock(&cache->lock);
        pz_entry_settle(cache, entry, entry->bytes ? NULL : &err);
    }
    pz_cache_unlock(cache);
}

void pz_cache_forget(struct pz_cache *cache, const struct pz_want *want)
{
    pthread_mutex_lock(&cache->lock);
    struct pz_entry *entry = pz_entry_find(cache, want);
    if (entry)
        pz_entry_forget(cache, entry);
    pz_cache_unlock(cache);
}

/* Stored sizes vary from chunk to chunk. Coarse steps let one buffer serve many of them. */
static size_t scratch_size(size_t bytes)
{
    return pz_round_up(bytes + PZ_SLACK, (size_t)1 << (61 - __builtin_clzl(bytes)));
}

static void count_scratch(struct pz_cache *cache, int64_t bytes)
{
    pthread_mutex_lock(&cache->lock);
    cache->scratch_taken += (uint64_t)bytes;
    if (bytes > 0)
        pz_entries_make_room(cache, 0, 0);
    pz_cache_unlock(cache);
}

uint8_t *pz_cache_alloc(struct pz_cache *cache, size_t bytes)
{
    if (bytes <= UNCOUNTED_SCRATCH)
        return malloc(bytes + PZ_SLACK);
    if (bytes > SIZE_MAX / 8)
        return NULL;

    size_t size = scratch_size(bytes);
    count_scratch(cache, (int64_t)size);
    uint8_t *memory = pz_pool_take(cache->pool, size);
    if (!memory)
        count_scratch(cache, -(int64_t)size);
    return memory;
}

void pz_cache_release(struct pz_cache *cache, uint8_t *memory, size_t bytes)
{
    if (!memory || bytes <= UNCOUNTED_SCRATCH) {
        free(memory);
        return;
    }
    pz_pool_return(cache->pool, memory);
    count_scratch(cache, -(int64_t)scratch_size(bytes));
    pz_pool_trim(cache->pool);
}
