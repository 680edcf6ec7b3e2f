/* The table of entries, their life cycle, and the choice of which to evict. */
#include <malloc.h>
#include <stdlib.h>

#include "base/counters.h"
#include "base/wait.h"
#include "cache/internal.h"

/* How far the pool's half-used arenas may take it past the budget before they cause evictions. */
#define FRAGMENTATION_MAX (4 * PZ_MIB)
/* The entry itself, with its share of the hash table and of malloc's headers. */
#define ENTRY_OVERHEAD (sizeof(struct pz_entry) + 32)

enum {
    UNREAD_MS = 1000, /* a prefetch that is still unread after this has lost its reader */
    TRIM_STEP = 8192, /* entries freed, about 2 MiB, before the heap is trimmed */
};

static uint64_t hash_of_origin(const struct pz_origin *origin, uint64_t part)
{
    uint64_t words[] = {origin->file.inode ^ (uint64_t)origin->file.changed_ns << 8,
                        origin->object ^ origin->table << 48, part};
    return pz_hash(0, words, sizeof words);
}

static uint64_t key_of(const struct pz_origin *origin, const struct pz_want *want)
{
    return hash_of_origin(origin, want->part) + want->index;
}

/* Indices are often evenly spaced, and the table uses only the lowest bits. */
static uint64_t hash_of(const struct pz_want *want)
{
    uint64_t mixed = key_of(&want->loader->origin, want) * UINT64_C(0x9e3779b97f4a7c15);
    return mixed ^ mixed >> 32;
}

size_t pz_cache_charge_for(size_t bytes)
{
    return pz_pool_size(bytes) + ENTRY_OVERHEAD;
}

bool pz_cache_has_seen(struct pz_cache *cache, const struct pz_want *want)
{
    uint64_t key = key_of(&want->loader->origin, want);
    bool seen = pz_history_has(cache->history, key);

    if (!seen)
        pz_history_add(cache->history, key, want->bytes);
    return seen;
}

void pz_cache_unlock(struct pz_cache *cache)
{
    struct pz_list *link = cache->discarded.next;
    /* The heap keeps the room of small chunks' entries after large chunks have replaced them. */
    bool trim = cache->entries.count + TRIM_STEP < cache->most_entries;

    if (trim || cache->entries.count > cache->most_entries)
        cache->most_entries = cache->entries.count;
    pz_list_init(&cache->discarded);
    pthread_mutex_unlock(&cache->lock);
    while (link != &cache->discarded) {
        struct pz_entry *entry = PZ_CONTAINER(link, struct pz_entry, link);
        link = link->next;
        if (!pz_entry_is_loaded(entry))
            PZ_DROP(entry->want.loader);
        if (entry->job)
            pz_ref_drop(entry->job);
        free(entry->error);
        free(entry);
    }
    if (trim)
        malloc_trim(0);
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
    struct pz_entry *entry = malloc(sizeof *entry);

    if (!entry)
        return NULL;
    *entry = (struct pz_entry){.origin = want->loader->origin, .want = *want};
    entry->want.passing =
        want->passing && !pz_history_has(cache->history, key_of(&entry->origin, want));
    pz_ref_take(&want->loader->ref);
    pz_list_init(&entry->link);
    pz_table_add(&cache->entries, &entry->by_key, hash_of(want));
    return entry;
}

static void set_charge(struct pz_cache *cache, struct pz_entry *entry, size_t charge)
{
    cache->entry_bytes += charge - entry->charge;
    entry->charge = charge;
}

static void drop_bytes(struct pz_cache *cache, struct pz_entry *entry, size_t charge)
{
    if (entry->bytes)
        pz_pool_return(cache->pool, entry->bytes);
    entry->bytes = NULL;
    set_charge(cache, entry, charge);
}

/* An unread prefetch waits among the recent entries, where a long pass will not reuse it. */
static bool is_passed(const struct pz_entry *entry)
{
    return entry->want.passing && !entry->prefetched_for;
}

static uint64_t *listed_bytes(struct pz_cache *cache, const struct pz_entry *entry)
{
    return is_passed(entry) ? &cache->passed_bytes : &cache->recent_bytes;
}

/* Takes an entry that is not loading off its queue or its eviction list, if it is on one. */
static void unlist(struct pz_cache *cache, struct pz_entry *entry)
{
    if (pz_list_is_empty(&entry->link))
        return;
    if (pz_entry_is_loaded(entry))
        *listed_bytes(cache, entry) -= entry->charge;
    else
        entry->device->prefetch_bytes -= entry->want.bytes;
    if (entry->job)
        entry->device->offloaded_bytes -= entry->want.bytes;
    pz_list_remove(&entry->link);
}

static void leave_table(struct pz_cache *cache, struct pz_entry *entry)
{
    if (entry->forgotten)
        return;
    pz_table_remove(&cache->entries, &entry->by_key);
    cache->leaving += entry->pins > 0;
    entry->forgotten = true;
}

static void discard(struct pz_cache *cache, struct pz_entry *entry)
{
    unlist(cache, entry);
    leave_table(cache, entry);
    drop_bytes(cache, entry, 0);
    pz_list_push_back(&cache->discarded, &entry->link);
}

/* What becomes of an entry that nobody pins. */
static void let_go(struct pz_cache *cache, struct pz_entry *entry)
{
    if (entry->state == PZ_ENTRY_LOADING) {
        entry->cancelled = true;
    } else if (entry->state == PZ_ENTRY_QUEUED || entry->forgotten) {
        discard(cache, entry);
    } else {
        pz_list_push_front(is_passed(entry) ? &cache->passed : &cache->recent, &entry->link);
        *listed_bytes(cache, entry) += entry->charge;
        entry->turn = ++cache->turns;
    }
}

void pz_entry_forget(struct pz_cache *cache, struct pz_entry *entry)
{
    leave_table(cache, entry);
    if (entry->pins == 0)
        let_go(cache, entry);
}

void pz_entry_pin(struct pz_cache *cache, struct pz_entry *entry)
{
    if (entry->pins++ == 0 && entry->state != PZ_ENTRY_LOADING)
        unlist(cache, entry);
    entry->prefetched_for = 0;
}

void pz_entry_unpin(struct pz_cache *cache, struct pz_entry *entry)
{
    if (--entry->pins > 0)
        return;
    cache->leaving -= entry->forgotten;
    let_go(cache, entry);
}

struct pz_entry *pz_entry_get(struct pz_cache *cache, const struct pz_want *want)
{
    struct pz_entry *entry = pz_entry_find(cache, want);

    if (!entry && !(entry = pz_entry_new(cache, want)))
        return NULL;
    pz_entry_pin(cache, entry);
    entry->want.passing &= want->passing;
    return entry;
}

struct pz_device *pz_entry_device(struct pz_cache *cache, const struct pz_entry *entry)
{
    struct pz_device *end = cache->devices + cache->device_count, *idle = NULL;

    for (struct pz_device *device = cache->devices; device < end; device++) {
        if (device->number == entry->origin.file.device)
            return device;
        if (device->loads == 0 && pz_list_is_empty(&device->prefetches))
            idle = device;
    }
    if (!idle && cache->device_count == PZ_DEVICES_MAX)
        return end - 1; /* any further devices share the last place */
    if (!idle)
        idle = &cache->devices[cache->device_count++];
    idle->number = entry->origin.file.device;
    pz_list_init(&idle->prefetches);
    return idle;
}

void pz_entry_queue_prefetch(struct pz_cache *cache, struct pz_entry *entry, uint64_t run)
{
    entry->prefetched_for = run;
    entry->device = pz_entry_device(cache, entry);
    entry->device->prefetch_bytes += entry->want.bytes;
    pz_list_push_back(&entry->device->prefetches, &entry->link);
}

/* A running load counts as what it was promised, until it takes more than that. */
static uint64_t used_with(const struct pz_cache *cache, size_t bytes, size_t scratch_bytes)
{
    return cache->entry_bytes + cache->outside_bytes + (bytes ? pz_cache_charge_for(bytes) : 0) +
           pz_max(cache->scratch_taken, cache->scratch_promised + scratch_bytes);
}

bool pz_entries_can_fit(const struct pz_cache *cache, size_t bytes, size_t scratch_bytes)
{
    return used_with(cache, bytes, scratch_bytes) - cache->recent_bytes - cache->passed_bytes <=
           cache->budget;
}

static size_t evict_from(struct pz_cache *cache, struct pz_list *list)
{
    struct pz_entry *entry = PZ_CONTAINER(list->previous, struct pz_entry, link);
    size_t charge = entry->charge;

    if (entry->want.passing)
        pz_history_add(cache->history, key_of(&entry->origin, &entry->want), entry->want.bytes);
    discard(cache, entry);
    pz_count(PZ_CACHE_EVICTIONS, 1);
    return charge;
}

static bool has_left_behind(const struct pz_cache *cache)
{
    return cache->passed_bytes > cache->working_set;
}

static const struct pz_entry *oldest_of(const struct pz_list *list)
{
    return PZ_CONTAINER(list->previous, struct pz_entry, link);
}

static struct pz_list *list_to_evict_from(struct pz_cache *cache)
{
    if (has_left_behind(cache) || pz_list_is_empty(&cache->recent))
        return &cache->passed;
    if (pz_list_is_empty(&cache->passed))
        return &cache->recent;
    const struct pz_entry *oldest = oldest_of(&cache->recent);
    bool is_due = oldest->prefetched_for && pz_now_ms() - oldest->since_ms < UNREAD_MS;
    return is_due || oldest_of(&cache->passed)->turn < oldest->turn ? &cache->passed
                                                                    : &cache->recent;
}

bool pz_entries_make_room(struct pz_cache *cache, size_t bytes, size_t scratch_bytes)
{
    /* A long pass reuses what it has left behind, however much of the budget is free. */
    for (size_t freed = 0; freed < bytes && has_left_behind(cache);)
        freed += evict_from(cache, &cache->passed);
    while (used_with(cache, bytes, scratch_bytes) > cache->budget ||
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
    unlist(cache, entry);
    entry->state = PZ_ENTRY_LOADING;
    entry->since_ms = pz_now_ms();
    pz_list_push_back(&cache->loading, &entry->link);
    set_charge(cache, entry, pz_cache_charge_for(entry->want.bytes));
}

static void end_load(struct pz_entry *entry, enum pz_entry_state state)
{
    pz_list_remove(&entry->link);
    entry->since_ms = pz_now_ms();
    entry->state = state;
    for (struct pz_waiter *waiter = entry->waiters; waiter; waiter = waiter->next)
        pthread_cond_signal(waiter->woken);
}

void pz_entry_advance(struct pz_entry *entry, size_t final_bytes)
{
    entry->final_bytes = pz_max(entry->final_bytes, final_bytes);
    for (struct pz_waiter *waiter = entry->waiters; waiter; waiter = waiter->next)
        if (waiter->bytes <= final_bytes)
            pthread_cond_signal(waiter->woken);
}

void pz_entry_requeue(struct pz_cache *cache, struct pz_entry *entry)
{
    bool was_cancelled = atomic_exchange(&entry->cancelled, false);

    drop_bytes(cache, entry, 0);
    end_load(entry, PZ_ENTRY_QUEUED);
    if (entry->prefetched_for && !was_cancelled)
        pz_entry_queue_prefetch(cache, entry, entry->prefetched_for);
    else if (entry->pins == 0)
        discard(cache, entry);
    for (struct pz_list *at = cache->batches.next; at != &cache->batches; at = at->next) {
        struct pz_batch *batch = PZ_CONTAINER(at, struct pz_batch, link);
        batch->started = batch->released;
    }
}

void pz_entry_settle(struct pz_cache *cache, struct pz_entry *entry, const struct pz_error *err)
{
    if (err) {
        if (entry->final_bytes == 0) /* otherwise a reader may be using them */
            drop_bytes(cache, entry, sizeof *err + ENTRY_OVERHEAD);
        entry->error = malloc(sizeof *err);
        if (entry->error)
            *entry->error = *err;
        if (!entry->error || !pz_status_is_lasting(err->status))
            leave_table(cache, entry);
    }
    end_load(entry, err ? PZ_ENTRY_FAILED : PZ_ENTRY_READY);
    if (entry->pins == 0)
        let_go(cache, entry);
}

/*
 * Nothing tells a reader that its program has gone, and a load can decode 10 MB a millisecond for
 * it. So it looks that often while anything is being decoded, and less often while storage stalls.
 */
static bool wait_as_reader(struct pz_cache *cache, pthread_cond_t *woken)
{
    enum { BUSY_NS = 1000000, STALLED_NS = 8 * BUSY_NS };
    static _Thread_local uint64_t seen;
    uint64_t decoded = pz_counter_value(PZ_BYTES_DECODED);

    pz_wait_ns(woken, &cache->lock, decoded == seen ? STALLED_NS : BUSY_NS);
    seen = decoded;
    pthread_mutex_unlock(&cache->lock);
    bool patient = !pz_interrupted();
    pthread_mutex_lock(&cache->lock);
    return patient;
}

bool pz_entry_wait(struct pz_cache *cache, struct pz_entry *entry, size_t bytes,
                   pthread_cond_t *woken)
{
    struct pz_waiter self = {woken, bytes, entry->waiters}, **at = &entry->waiters;

    *at = &self;
    bool patient = pz_sched_is_computing(cache->sched) ? pz_sched_wait(woken, &cache->lock)
                                                       : wait_as_reader(cache, woken);
    while (*at != &self)
        at = &(*at)->next;
    *at = self.next;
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
