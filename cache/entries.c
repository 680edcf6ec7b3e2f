/* The table of entries, their life cycle, and the choice of which to evict. */
#include <stdlib.h>

#include "base/counters.h"
#include "base/wait.h"
#include "cache/internal.h"

/* How far half-used slabs may take the pool past the budget before they cause evictions. */
#define FRAGMENTATION_MAX (4 * PZ_MIB)
#define ENTRY_OVERHEAD (sizeof(struct pz_entry) + 32)

enum { AWAITED_MS = 1000 };

struct pz_waiter {
    pthread_cond_t settled;
    struct pz_waiter *next;
};

static uint64_t hash_of(const struct pz_want *want)
{
    const struct pz_origin *origin = &want->loader->origin;
    uint64_t words[] = {origin->file.inode ^ (uint64_t)origin->file.changed_ns << 8,
                        origin->object ^ origin->table << 48, want->index, want->part};

    return pz_hash(0, words, sizeof words);
}

struct pz_entry *pz_entry_find(struct pz_cache *cache, const struct pz_want *want)
{
    uint64_t hash = hash_of(want);

    PZ_TABLE_EACH (link, &cache->entries, hash) {
        struct pz_entry *entry = PZ_CONTAINER(link, struct pz_entry, by_key);
        if (entry->want.index == want->index && entry->want.part == want->part &&
            entry->want.bytes == want->bytes &&
            memcmp(&entry->origin, &want->loader->origin, sizeof entry->origin) == 0)
            return entry;
    }
    return NULL;
}

struct pz_entry *pz_entry_new(struct pz_cache *cache, const struct pz_want *want)
{
    struct pz_entry *entry = calloc(1, sizeof *entry);

    if (!entry)
        return NULL;
    entry->origin = want->loader->origin;
    entry->want = *want;
    entry->home = &cache->recent;
    pz_ref_take(&want->loader->ref);
    pz_list_init(&entry->link);
    pz_table_add(&cache->entries, &entry->by_key, hash_of(want));
    return entry;
}

static bool is_loaded(const struct pz_entry *entry)
{
    return entry->state >= PZ_ENTRY_READY;
}

static void set_charge(struct pz_cache *cache, struct pz_entry *entry, size_t charge)
{
    cache->entry_bytes += charge - entry->charge;
    entry->charge = charge;
}

void pz_entry_dequeue(struct pz_cache *cache, struct pz_entry *entry)
{
    if (entry->unread && !pz_list_is_empty(&entry->link))
        cache->prefetch_bytes -= entry->want.bytes;
    pz_list_remove(&entry->link);
}

static void unlist(struct pz_cache *cache, struct pz_entry *entry)
{
    if (entry->home == &cache->passed && !pz_list_is_empty(&entry->link))
        cache->passed_bytes -= entry->charge;
    pz_list_remove(&entry->link);
}

static void list_or_discard(struct pz_cache *cache, struct pz_entry *entry)
{
    if (entry->forgotten) {
        pz_entry_discard(cache, entry);
        return;
    }
    pz_list_push_front(entry->home, &entry->link);
    if (entry->home == &cache->passed)
        cache->passed_bytes += entry->charge;
}

void pz_entry_discard(struct pz_cache *cache, struct pz_entry *entry)
{
    if (is_loaded(entry)) {
        unlist(cache, entry);
    } else {
        pz_entry_dequeue(cache, entry);
        PZ_DROP(entry->want.loader);
    }
    if (!entry->forgotten)
        pz_table_remove(&cache->entries, &entry->by_key);
    if (entry->bytes)
        pz_pool_return(cache->pool, entry->bytes);
    set_charge(cache, entry, 0);
    free(entry->error);
    free(entry);
}

void pz_entry_pin(struct pz_cache *cache, struct pz_entry *entry)
{
    if (entry->pins++ == 0 && is_loaded(entry))
        unlist(cache, entry);
}

void pz_entry_unpin(struct pz_cache *cache, struct pz_entry *entry)
{
    if (--entry->pins > 0)
        return;
    if (is_loaded(entry))
        list_or_discard(cache, entry);
    else if (entry->state == PZ_ENTRY_QUEUED)
        pz_entry_discard(cache, entry); /* its readers gave up */
}

/* A running load counts as what it was promised, until it takes more than that. */
static uint64_t used_with(const struct pz_cache *cache, size_t promised)
{
    return cache->entry_bytes + cache->outside_bytes +
           pz_max(cache->scratch_taken, cache->scratch_promised + promised);
}

uint64_t pz_entries_used(const struct pz_cache *cache)
{
    return cache->entry_bytes + cache->outside_bytes + cache->scratch_taken;
}

static size_t evict_from(struct pz_cache *cache, struct pz_list *list)
{
    struct pz_entry *entry = PZ_CONTAINER(list->previous, struct pz_entry, link);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): discarding takes an entry off its list */
    size_t charge = entry->charge;

    pz_entry_discard(cache, entry);
    pz_count(PZ_CACHE_EVICTIONS, 1);
    return charge;
}

/* The list of what long passes have left behind, or NULL if there is nothing. */
static struct pz_list *left_behind(struct pz_cache *cache)
{
    if (!pz_list_is_empty(&cache->spent))
        return &cache->spent;
    return cache->passed_bytes > cache->passed_in_use ? &cache->passed : NULL;
}

static struct pz_list *list_to_evict_from(struct pz_cache *cache)
{
    if (left_behind(cache))
        return left_behind(cache);
    if (pz_list_is_empty(&cache->recent))
        return &cache->passed;

    /* A prefetch is about to be read, unless its reader has gone away. */
    const struct pz_entry *oldest = PZ_CONTAINER(cache->recent.previous, struct pz_entry, link);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): as above */
    bool awaited = oldest->unread && pz_now_ms() - oldest->loaded_ms < AWAITED_MS;
    return awaited && !pz_list_is_empty(&cache->passed) ? &cache->passed : &cache->recent;
}

bool pz_entries_make_room(struct pz_cache *cache, size_t bytes, size_t scratch_bytes)
{
    size_t needed = bytes ? pz_pool_size(bytes) + ENTRY_OVERHEAD : 0;

    /* A long pass reuses what it has left behind, however much of the budget is free. */
    for (size_t freed = 0; freed < needed && left_behind(cache);)
        freed += evict_from(cache, left_behind(cache));

    while (used_with(cache, scratch_bytes) + needed > cache->budget ||
           pz_pool_held(cache->pool) > cache->budget + FRAGMENTATION_MAX) {
        struct pz_list *list = list_to_evict_from(cache);
        if (pz_list_is_empty(list))
            return false;
        evict_from(cache, list);
    }
    return true;
}

void pz_entry_begin(struct pz_cache *cache, struct pz_entry *entry)
{
    pz_entry_dequeue(cache, entry);
    entry->state = PZ_ENTRY_LOADING;
    set_charge(cache, entry, pz_pool_size(entry->want.bytes) + ENTRY_OVERHEAD);
}

static void drop_bytes(struct pz_cache *cache, struct pz_entry *entry, size_t charge)
{
    if (entry->bytes)
        pz_pool_return(cache->pool, entry->bytes);
    entry->bytes = NULL;
    set_charge(cache, entry, charge);
}

static void wake_waiters(struct pz_entry *entry)
{
    for (struct pz_waiter *waiter = entry->waiters; waiter; waiter = waiter->next)
        pthread_cond_signal(&waiter->settled);
}

void pz_entry_requeue(struct pz_cache *cache, struct pz_entry *entry)
{
    drop_bytes(cache, entry, 0);
    entry->state = PZ_ENTRY_QUEUED;
    pz_list_push_back(entry->unread ? &cache->prefetches : &cache->demands, &entry->link);
    if (entry->unread)
        cache->prefetch_bytes += entry->want.bytes;
    wake_waiters(entry);
}

void pz_entry_settle(struct pz_cache *cache, struct pz_entry *entry, const struct pz_error *err)
{
    if (err) {
        drop_bytes(cache, entry, sizeof *err + ENTRY_OVERHEAD);
        entry->error = malloc(sizeof *err);
        if (entry->error)
            *entry->error = *err;
        entry->forgotten = !entry->error || !pz_status_is_lasting(err->status);
        if (entry->forgotten)
            pz_table_remove(&cache->entries, &entry->by_key);
    }
    entry->loaded_ms = pz_now_ms();
    entry->state = err ? PZ_ENTRY_FAILED : PZ_ENTRY_READY;
    wake_waiters(entry);
    if (entry->pins == 0)
        list_or_discard(cache, entry);
}

bool pz_entry_wait(struct pz_cache *cache, struct pz_entry *entry, bool also_queued)
{
    struct pz_waiter self = {PTHREAD_COND_INITIALIZER, entry->waiters};
    bool patient = true;

    entry->waiters = &self;
    while (patient && (also_queued ? !is_loaded(entry) : entry->state == PZ_ENTRY_LOADING))
        patient = pz_wait(&self.settled, &cache->lock);

    struct pz_waiter **at = &entry->waiters;
    while (*at != &self)
        at = &(*at)->next;
    *at = self.next;
    pthread_cond_destroy(&self.settled);
    return patient;
}

enum pz_status pz_entry_result(const struct pz_entry *entry, struct pz_error *err)
{
    enum pz_entry_state state = entry->state;

    if (state == PZ_ENTRY_READY)
        return PZ_OK;
    if (state != PZ_ENTRY_FAILED)
        return pz_fail(err, PZ_INTERRUPTED, "interrupted");
    if (!entry->error)
        return pz_fail_memory(err);
    *err = *entry->error;
    return pz_error_status(err);
}

const uint8_t *pz_entry_bytes(const struct pz_entry *entry)
{
    return entry->bytes;
}
