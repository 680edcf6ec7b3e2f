/* The cache's life, and the calls that loaders make. */
#include "cache/cache.h"

#include <stdlib.h>

#include "cache/internal.h"

/* Smaller scratch is too brief and too little to be worth the lock. */
#define UNCOUNTED_SCRATCH (32 * PZ_KIB)
#define POOL_SLACK (4 * PZ_MIB)

static void release(struct pz_cache *cache)
{
    pz_table_clear(&cache->entries, NULL);
    pz_prefetcher_free(cache->prefetcher);
    pz_pool_free(cache->pool);
    pthread_cond_destroy(&cache->batch_finished);
    pthread_cond_destroy(&cache->processor_freed);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

enum pz_status pz_cache_new(uint64_t budget, unsigned threads, struct pz_cache **out,
                            struct pz_error *err)
{
    struct pz_cache *cache = calloc(1, sizeof *cache);

    if (!cache)
        return pz_fail_memory(err);
    cache->budget = pz_min(budget, UINT64_MAX >> 8);
    cache->threads = threads ? threads : 1;
    /* It is held for far less time than it takes to sleep and be woken. */
    cache->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    pthread_cond_init(&cache->batch_finished, NULL);
    pthread_cond_init(&cache->processor_freed, NULL);
    pz_list_init(&cache->recent);
    pz_list_init(&cache->passed);
    pz_list_init(&cache->spent);
    pz_list_init(&cache->demands);
    pz_list_init(&cache->prefetches);
    pz_list_init(&cache->sleepers);
    pz_split_init(cache);
    cache->pool = pz_pool_new(cache->budget + POOL_SLACK);
    cache->prefetcher = pz_prefetcher_new();

    enum pz_status status =
        cache->pool && cache->prefetcher ? pz_scheduler_start(cache, err) : pz_fail_memory(err);
    if (status == PZ_OK)
        *out = cache;
    else
        release(cache);
    return status;
}

void pz_cache_free(struct pz_cache *cache)
{
    if (!cache)
        return;
    pz_scheduler_stop(cache);

    struct pz_list *lists[] = {&cache->demands, &cache->prefetches, &cache->recent, &cache->passed,
                               &cache->spent};
    for (size_t i = 0; i < PZ_COUNT(lists); i++)
        while (!pz_list_is_empty(lists[i]))
            pz_entry_discard(cache, PZ_CONTAINER(lists[i]->next, struct pz_entry, link));
    release(cache);
}

uint64_t pz_cache_budget(const struct pz_cache *cache)
{
    return cache->budget;
}

unsigned pz_cache_threads(const struct pz_cache *cache)
{
    return cache->threads;
}

uint64_t pz_cache_bytes(struct pz_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    uint64_t bytes = pz_entries_used(cache);
    pthread_mutex_unlock(&cache->lock);
    return bytes;
}

void pz_cache_put(struct pz_cache *cache, struct pz_entry *entry)
{
    pthread_mutex_lock(&cache->lock);
    pz_entry_unpin(cache, entry);
    pz_scheduler_wake(cache);
    pthread_mutex_unlock(&cache->lock);
}

/* Called and left with the lock held. False if the thread was interrupted. */
static bool wait_paused(struct pz_cache *cache, struct pz_entry *entry)
{
    pthread_mutex_unlock(&cache->lock);
    pz_cache_pause();
    pthread_mutex_lock(&cache->lock);
    bool patient = pz_entry_wait(cache, entry, false);
    pthread_mutex_unlock(&cache->lock);
    pz_cache_resume();
    pthread_mutex_lock(&cache->lock);
    return patient;
}

enum pz_status pz_cache_need(struct pz_cache *cache, const struct pz_want *want,
                             struct pz_entry **out, struct pz_error *err)
{
    pthread_mutex_lock(&cache->lock);
    struct pz_entry *entry = pz_entry_find(cache, want);
    if (!entry && !(entry = pz_entry_new(cache, want))) {
        pthread_mutex_unlock(&cache->lock);
        return pz_fail_memory(err);
    }
    pz_entry_pin(cache, entry);
    for (bool patient = true; patient && entry->state < PZ_ENTRY_READY;) {
        if (entry->state == PZ_ENTRY_LOADING) {
            patient = wait_paused(cache, entry);
        } else {
            pz_entries_make_room(cache, want->bytes, want->loader->scratch_bytes);
            pz_scheduler_load(cache, entry);
        }
    }

    enum pz_status status = pz_entry_result(entry, err);
    if (status == PZ_OK)
        *out = entry;
    else
        pz_entry_unpin(cache, entry);
    pthread_mutex_unlock(&cache->lock);
    return status;
}

struct pz_entry *pz_cache_find(struct pz_cache *cache, const struct pz_want *want, bool wait)
{
    pthread_mutex_lock(&cache->lock);
    struct pz_entry *entry = pz_entry_find(cache, want);
    if (entry && entry->state >= (wait ? PZ_ENTRY_LOADING : PZ_ENTRY_READY)) {
        pz_entry_pin(cache, entry);
        if (entry->state == PZ_ENTRY_LOADING)
            wait_paused(cache, entry);
        if (entry->state != PZ_ENTRY_READY) {
            pz_entry_unpin(cache, entry);
            entry = NULL;
        }
    } else {
        entry = NULL;
    }
    pthread_mutex_unlock(&cache->lock);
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
        pthread_mutex_unlock(&cache->lock);
        entry->bytes = pz_pool_take(cache->pool, want->bytes);
        if (entry->bytes)
            memcpy(entry->bytes, bytes, want->bytes);
        else
            (void)pz_fail_memory(&err);
        PZ_DROP(want->loader);
        pthread_mutex_lock(&cache->lock);
        pz_entry_settle(cache, entry, entry->bytes ? NULL : &err);
    }
    pthread_mutex_unlock(&cache->lock);
}

void pz_cache_forget(struct pz_cache *cache, const struct pz_want *want)
{
    pthread_mutex_lock(&cache->lock);
    struct pz_entry *entry = pz_entry_find(cache, want);
    if (entry && entry->state == PZ_ENTRY_READY && entry->pins == 0)
        pz_entry_discard(cache, entry);
    pthread_mutex_unlock(&cache->lock);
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
    pthread_mutex_unlock(&cache->lock);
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
