#include "cache/batch.h"

#include "base/counters.h"
#include "base/wait.h"
#include "cache/internal.h"

bool pz_batch_has_room(const struct pz_cache *cache, const struct pz_batch *batch, size_t bytes)
{
    uint64_t enough = pz_max(32 * PZ_MIB, 8 * (uint64_t)cache->threads * bytes);

    return batch->count == 0 || (batch->count < PZ_BATCH_MAX &&
                                 batch->bytes + bytes <= pz_min(enough, cache->budget / 4));
}

/* Pins the entry for a reader, and queues it if need be. NULL when out of memory. */
static struct pz_entry *demand(struct pz_cache *cache, const struct pz_want *want, uint64_t *misses)
{
    struct pz_entry *entry = pz_entry_find(cache, want);
    bool is_new = !entry;

    if (is_new && !(entry = pz_entry_new(cache, want)))
        return NULL;
    pz_entry_pin(cache, entry);
    if (is_new || entry->unread) {
        if (entry->state == PZ_ENTRY_QUEUED) {
            pz_entry_dequeue(cache, entry);
            pz_list_push_back(&cache->demands, &entry->link);
            ++*misses;
        }
        entry->unread = false;
    }
    return entry;
}

/* The entry is pinned, and so on no list. */
static void choose_list(struct pz_cache *cache, struct pz_entry *entry,
                        const struct pz_reader *reader, bool to_the_end)
{
    bool is_own = entry->keeper == 0 || entry->keeper == reader->run;

    if (!reader->passing)
        entry->keeper = is_own ? reader->run : UINT64_MAX;
    entry->home = is_own && reader->orderly && to_the_end ? &cache->spent
                  : is_own && reader->passing             ? &cache->passed
                                                          : &cache->recent;
}

static void finish(struct pz_cache *cache, struct pz_batch *batch, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (batch->entries[i])
            pz_entry_unpin(cache, batch->entries[i]);
    cache->batch_bytes -= batch->bytes;
    pthread_cond_broadcast(&cache->batch_finished);
    pz_scheduler_wake(cache);
}

enum pz_status pz_batch_start(struct pz_cache *cache, struct pz_batch *batch, struct pz_error *err)
{
    uint64_t misses = 0;
    size_t pinned = 0;

    pthread_mutex_lock(&cache->lock);
    /* Readers hold nothing while they wait here, so those admitted can always finish. */
    while (cache->batch_bytes && cache->batch_bytes + batch->bytes > cache->budget / 2) {
        if (!pz_wait(&cache->batch_finished, &cache->lock)) {
            pthread_mutex_unlock(&cache->lock);
            return pz_fail(err, PZ_INTERRUPTED, "interrupted");
        }
    }
    cache->batch_bytes += batch->bytes;
    for (; pinned < batch->count &&
           (batch->entries[pinned] = demand(cache, &batch->wants[pinned], &misses));
         pinned++)
        choose_list(cache, batch->entries[pinned], &batch->reader, batch->to_the_end[pinned]);
    if (pinned < batch->count)
        finish(cache, batch, pinned);
    pz_scheduler_wake(cache);
    pthread_mutex_unlock(&cache->lock);

    pz_count(PZ_CACHE_MISSES, misses);
    pz_count(PZ_CACHE_HITS, pinned - misses);
    return pinned < batch->count ? pz_fail_memory(err) : PZ_OK;
}

enum pz_status pz_batch_await(struct pz_cache *cache, struct pz_entry *entry, struct pz_error *err)
{
    if (entry->state < PZ_ENTRY_READY) {
        pthread_mutex_lock(&cache->lock);
        pz_entry_wait(cache, entry, true);
        pthread_mutex_unlock(&cache->lock);
    }
    return pz_entry_result(entry, err);
}

void pz_batch_finish(struct pz_cache *cache, struct pz_batch *batch)
{
    pthread_mutex_lock(&cache->lock);
    finish(cache, batch, batch->count);
    pthread_mutex_unlock(&cache->lock);
}

void pz_batch_prefetch(struct pz_cache *cache, const struct pz_batch *batch)
{
    uint64_t queued = 0;

    pthread_mutex_lock(&cache->lock);
    for (size_t i = 0; i < batch->count && cache->prefetch_bytes < cache->budget; i++) {
        const struct pz_want *want = &batch->wants[i];
        struct pz_entry *entry = pz_entry_find(cache, want) ? NULL : pz_entry_new(cache, want);
        if (entry) {
            entry->unread = true;
            pz_list_push_back(&cache->prefetches, &entry->link);
            cache->prefetch_bytes += want->bytes;
            queued++;
        }
    }
    pz_scheduler_wake(cache);
    pthread_mutex_unlock(&cache->lock);
    pz_count(PZ_PREFETCHES, queued);
}
