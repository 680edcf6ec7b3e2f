#include "cache/offload.h"

#include "cache/internal.h"

void pz_cache_set_offloader(struct pz_cache *cache, struct pz_offloader *offloader)
{
    cache->offloader = offloader;
}

void pz_offload_offer(struct pz_cache *cache, struct pz_entry *entry)
{
    struct pz_offloader *offloader = cache->offloader;
    struct pz_device *device = entry->device;

    if (!offloader)
        return;
    entry->job =
        offloader->offer(offloader, &entry->want,
                         device->prefetch_bytes - device->offloaded_bytes - entry->want.bytes);
    if (entry->job)
        device->offloaded_bytes += entry->want.bytes;
}

bool pz_cache_reserve(struct pz_cache *cache, size_t bytes)
{
    pthread_mutex_lock(&cache->lock);
    bool fits = pz_entries_can_fit(cache, bytes, 0) && pz_entries_make_room(cache, bytes, 0);
    if (fits)
        cache->entry_bytes += pz_cache_charge_for(bytes);
    pz_cache_unlock(cache);
    return fits;
}

void pz_cache_unreserve(struct pz_cache *cache, size_t bytes)
{
    pthread_mutex_lock(&cache->lock);
    cache->entry_bytes -= pz_cache_charge_for(bytes);
    if (cache->short_of_memory)
        pz_loads_wake(cache);
    pz_cache_unlock(cache);
}

uint8_t *pz_cache_take_buffer(struct pz_cache *cache, size_t bytes)
{
    return pz_pool_take(cache->pool, bytes);
}

void pz_cache_return_buffer(struct pz_cache *cache, uint8_t *buffer)
{
    if (buffer)
        pz_pool_return(cache->pool, buffer);
}

struct pz_range pz_cache_hold_arena(struct pz_cache *cache, const uint8_t *buffer)
{
    return pz_pool_hold_arena(cache->pool, buffer);
}

void pz_cache_let_go_of_arena(struct pz_cache *cache, struct pz_range arena)
{
    pz_pool_let_go_of_arena(cache->pool, arena);
    pz_pool_trim(cache->pool);
}

static void forget(struct pz_table_link *link, void *cache)
{
    pz_entry_forget(cache, PZ_CONTAINER(link, struct pz_entry, by_key));
}

void pz_cache_purge(struct pz_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    cache->was_purged = true;
    pz_table_visit(&cache->entries, forget, cache);
    pz_cache_unlock(cache);
}

bool pz_cache_was_purged(const struct pz_cache *cache)
{
    return cache->was_purged;
}
