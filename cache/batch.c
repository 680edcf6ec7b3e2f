#include "cache/batch.h"

#include "base/counters.h"
#include "cache/internal.h"

/* A reader of small chunks is woken once for this many bytes of them, and not for each. */
#define WAKE_BYTES PZ_MIB
/* Enough to keep the team busy while a reader starts its next batch. */
#define BATCH_BYTES (32 * PZ_MIB)
enum { ENTRIES_PER_THREAD = 8 };

bool pz_batch_has_room(const struct pz_cache *cache, const struct pz_batch *batch, size_t bytes)
{
    uint64_t enough =
        pz_max(BATCH_BYTES, (uint64_t)ENTRIES_PER_THREAD * pz_cache_threads(cache) * bytes);
    /* What is pinned cannot be evicted, so readers share a quarter of the cache. */
    uint64_t share = cache->budget / 4 / (1 + cache->batch_count);

    return batch->count == 0 ||
           (batch->count < PZ_BATCH_MAX && batch->bytes + bytes <= pz_min(enough, share));
}

static void release_up_to(struct pz_cache *cache, struct pz_batch *batch, size_t end)
{
    for (; batch->released < end; batch->released++)
        pz_entry_unpin(cache, batch->entries[batch->released]);
}

enum pz_status pz_batch_start(struct pz_cache *cache, struct pz_batch *batch, struct pz_error *err)
{
    size_t pinned = 0, misses = 0;

    batch->woken = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    batch->released = batch->started = batch->short_since_ms = 0;
    batch->waiting = batch->interrupted = false;
    pthread_mutex_lock(&cache->lock);
    for (struct pz_entry *entry;
         pinned < batch->count && (entry = pz_entry_get(cache, &batch->wants[pinned])); pinned++) {
        batch->entries[pinned] = entry;
        misses += entry->state == PZ_ENTRY_QUEUED && entry->pins == 1;
    }
    if (pinned == batch->count) {
        pz_list_push_back(&cache->batches, &batch->link);
        cache->batch_count++;
        if (misses)
            pz_loads_wake(cache);
    } else {
        release_up_to(cache, batch, pinned);
    }
    pz_cache_unlock(cache);
    pz_count(PZ_CACHE_MISSES, misses);
    pz_count(PZ_CACHE_HITS, pinned - misses);
    return pinned < batch->count ? pz_fail_memory(err) : PZ_OK;
}

static bool has_bytes(const struct pz_entry *entry, size_t bytes)
{
    return pz_entry_is_loaded(entry) || entry->final_bytes >= bytes;
}

static enum pz_status result_for(const struct pz_entry *entry, size_t bytes, struct pz_error *err)
{
    return entry->final_bytes >= bytes ? PZ_OK : pz_entry_result(entry, err);
}

enum pz_status pz_batch_await(struct pz_cache *cache, struct pz_batch *batch, size_t index,
                              size_t bytes, struct pz_error *err)
{
    struct pz_entry *entry = batch->entries[index];

    if (has_bytes(entry, bytes))
        return result_for(entry, bytes, err);
    struct pz_entry *last = batch->entries[pz_min(
        index + WAKE_BYTES / (batch->wants[index].bytes + 1), batch->count - 1)];

    pthread_mutex_lock(&cache->lock);
    release_up_to(cache, batch, index);
    batch->waiting = true;
    while (!batch->interrupted) {
        struct pz_entry *awaited =
            cache->short_of_memory || pz_entry_is_loaded(last) ? entry : last;
        size_t enough = awaited == entry ? bytes : SIZE_MAX;
        if (has_bytes(awaited, enough))
            break;
        /* Also after each slice of waiting, since a load in the way may have stalled by then. */
        if (entry->state == PZ_ENTRY_QUEUED || cache->short_of_memory)
            pz_loads_wake(cache);
        batch->interrupted = !pz_entry_wait(cache, awaited, enough, &batch->woken);
        if (has_bytes(entry, bytes))
            break;
    }
    batch->waiting = false;
    pz_cache_unlock(cache);
    return result_for(entry, bytes, err);
}

const uint8_t *pz_batch_peek(const struct pz_batch *batch, size_t index)
{
    return batch->entries[index]->state == PZ_ENTRY_READY ? batch->entries[index]->bytes : NULL;
}

struct pz_entry *pz_batch_keep(struct pz_cache *cache, struct pz_batch *batch, size_t index)
{
    pthread_mutex_lock(&cache->lock);
    pz_entry_pin(cache, batch->entries[index]);
    pthread_mutex_unlock(&cache->lock);
    return batch->entries[index];
}

void pz_batch_finish(struct pz_cache *cache, struct pz_batch *batch)
{
    pthread_mutex_lock(&cache->lock);
    release_up_to(cache, batch, batch->count);
    pz_list_remove(&batch->link);
    cache->batch_count--;
    if (batch->interrupted)
        pz_loads_cancel(cache, batch->run);
    pz_loads_wake(cache);
    pz_cache_unlock(cache);
    pthread_cond_destroy(&batch->woken);
}

void pz_batch_prefetch(struct pz_cache *cache, const struct pz_batch *batch)
{
    uint64_t queued = 0;

    pthread_mutex_lock(&cache->lock);
    for (const struct pz_want *want = batch->wants; want < batch->wants + batch->count; want++) {
        struct pz_entry *entry = pz_entry_find(cache, want) ? NULL : pz_entry_new(cache, want);
        if (entry && pz_entry_device(cache, entry)->prefetch_bytes >= cache->budget) {
            pz_entry_forget(cache, entry);
            break;
        }
        if (entry) {
            pz_entry_queue_prefetch(cache, entry, batch->run);
            pz_offload_offer(cache, entry);
        }
        queued += entry != NULL;
    }
    pz_loads_wake(cache);
    pz_cache_unlock(cache);
    pz_count(PZ_PREFETCHES, queued);
}
