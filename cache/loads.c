/* Chooses which entry to load next, as far as memory allows, and loads it on the scheduler. */
#include "base/wait.h"
#include "cache/internal.h"

enum {
    LEAVING_MS = 100, /* the longest wait for a forgotten entry to be unpinned */
    /* Nobody is made to wait for a load that has taken this long, since it may never end. */
    STALLED_MS = 500,
    /* Of the loads that may wait on one device, prefetches leave this many to readers. */
    KEPT_FOR_READERS = PZ_SCHED_WAITING / 4,
};

/* While stalled loads hold all the memory, each other device may still have one load this large. */
#define RESERVE_BYTES (16 * PZ_MIB)
/* One request of the kernel's. Decoding it outweighs the locks and system calls around it. */
#define GROUP_BYTES (128 * PZ_KIB)
/* The prefetch window may hold too few such chunks to give each thread one. */
#define LARGE_CHUNK (4 * PZ_MIB)

static size_t scratch_of(const struct pz_entry *entry)
{
    return entry->want.loader->scratch_bytes;
}

/* When the oldest running load began. UINT64_MAX if there is none. */
static uint64_t oldest_load_ms(const struct pz_cache *cache)
{
    return pz_list_is_empty(&cache->loading)
               ? UINT64_MAX
               : PZ_CONTAINER(cache->loading.next, struct pz_entry, link)->since_ms;
}

static bool has_stalled_load(const struct pz_cache *cache)
{
    return oldest_load_ms(cache) < pz_now_ms() - STALLED_MS;
}

static bool device_has_room(struct pz_cache *cache, const struct pz_entry *entry, unsigned waiting)
{
    const struct pz_device *device = pz_entry_device(cache, entry);
    unsigned threads = pz_sched_threads(cache->sched);
    /* Scratch must not crowd out the chunks that readers will return to. */
    uint64_t room = cache->budget - pz_min(cache->working_set + cache->slab_bytes, cache->budget);

    /* Loads beyond one for each processor only overlap their waits, which is worth less. */
    if (device->loads >= threads)
        room = pz_min(room, cache->budget / 8);
    return device->loads == 0 ||
           (device->loads < threads + waiting && device->scratch_bytes + scratch_of(entry) <= room);
}

static bool make_room(struct pz_cache *cache, const struct pz_entry *entry)
{
    return pz_entries_can_fit(cache, entry->want.bytes, scratch_of(entry)) &&
           pz_entries_make_room(cache, entry->want.bytes, scratch_of(entry));
}

static struct pz_entry *next_queued(struct pz_batch *batch)
{
    batch->started = pz_max(batch->started, batch->released);
    while (batch->started < batch->count &&
           batch->entries[batch->started]->state != PZ_ENTRY_QUEUED)
        batch->started++;
    return batch->started < batch->count ? batch->entries[batch->started] : NULL;
}

/* Whether its reader can do nothing, and let go of nothing, until another entry is loaded. */
static bool is_stuck(const struct pz_batch *batch)
{
    return batch->waiting && !pz_entry_is_loaded(batch->entries[batch->released]);
}

/* Has readers let go of what they can. True if any will. */
static bool hurry_readers(struct pz_cache *cache)
{
    bool any = false;

    for (struct pz_list *at = cache->batches.next; at != &cache->batches; at = at->next) {
        struct pz_batch *batch = PZ_CONTAINER(at, struct pz_batch, link);
        if (!is_stuck(batch)) {
            pthread_cond_signal(&batch->woken);
            any = true;
        }
    }
    return any;
}

/* Whether an entry that a stuck reader needs must be loaded although there is no room for it. */
static bool may_pass_budget(struct pz_cache *cache, const struct pz_batch *batch,
                            const struct pz_entry *entry)
{
    /* A program can ask for the next slab before the thread that sent the last one lets go of it.
     */
    if (cache->leaving &&
        (!batch->short_since_ms || pz_now_ms() - batch->short_since_ms < LEAVING_MS))
        return false;
    if (pz_list_is_empty(&cache->loading))
        return !hurry_readers(cache);
    return has_stalled_load(cache) && pz_entry_device(cache, entry)->loads == 0 &&
           entry->want.bytes + scratch_of(entry) <= RESERVE_BYTES;
}

/*
 * Later readers may overtake one that is waiting for memory, but only while it would have to wait
 * anyway. Once the loads that were in its way have ended, they are held back until it has its turn.
 */
static bool holds_others_back(const struct pz_cache *cache, struct pz_batch *batch)
{
    if (!batch->short_since_ms)
        batch->short_since_ms = pz_now_ms();
    return oldest_load_ms(cache) > batch->short_since_ms && !has_stalled_load(cache);
}

static struct pz_entry *next_demand(struct pz_cache *cache, bool *held_back)
{
    bool is_short = false;

    for (struct pz_list *at = cache->batches.next; at != &cache->batches; at = at->next) {
        struct pz_batch *batch = PZ_CONTAINER(at, struct pz_batch, link);
        struct pz_entry *entry = next_queued(batch);
        bool is_awaited = batch->waiting && batch->started == batch->released;
        if (!entry || !(device_has_room(cache, entry, PZ_SCHED_WAITING) ||
                        (is_awaited && has_stalled_load(cache))))
            continue;
        if ((!*held_back && make_room(cache, entry)) ||
            (is_awaited && may_pass_budget(cache, batch, entry))) {
            pz_entries_make_room(cache, entry->want.bytes, scratch_of(entry));
            batch->short_since_ms = 0;
            pz_list_remove(at);
            pz_list_push_back(&cache->batches, at);
            return entry;
        }
        is_short = true;
        *held_back |= is_awaited && holds_others_back(cache, batch);
    }
    cache->short_of_memory = is_short || *held_back;
    if (is_short)
        hurry_readers(cache);
    return NULL;
}

static struct pz_entry *next_prefetch(struct pz_cache *cache)
{
    for (unsigned i = 0; i < cache->device_count; i++) {
        struct pz_device *device = &cache->devices[++cache->device_turn % cache->device_count];
        if (pz_list_is_empty(&device->prefetches))
            continue;
        struct pz_entry *entry = PZ_CONTAINER(device->prefetches.next, struct pz_entry, link);
        if (!device_has_room(cache, entry, PZ_SCHED_WAITING - KEPT_FOR_READERS))
            continue;
        if (make_room(cache, entry))
            return entry;
        /* Nothing is going to free memory for it, and it must not block the queue. */
        if (pz_list_is_empty(&cache->loading) && pz_list_is_empty(&cache->batches))
            pz_loads_cancel(cache, entry->prefetched_for);
    }
    return NULL;
}

void pz_loads_wake(struct pz_cache *cache)
{
    bool has_demands = false, has_prefetches = false;

    for (struct pz_list *at = cache->batches.next; !has_demands && at != &cache->batches;
         at = at->next)
        has_demands = next_queued(PZ_CONTAINER(at, struct pz_batch, link));
    for (unsigned i = 0; i < cache->device_count; i++)
        has_prefetches |= !pz_list_is_empty(&cache->devices[i].prefetches);
    if (cache->stopping)
        return;
    if (has_demands)
        pz_sched_submit(cache->sched, &cache->demand_task);
    else if (has_prefetches)
        pz_sched_submit(cache->sched, &cache->prefetch_task);
}

static void join(struct pz_group *group, struct pz_entry *entry)
{
    struct pz_cache *cache = group->cache;
    /* Sharing a modest chunk among threads costs wake-ups, and gains only if someone is waiting. */
    bool may_split = !entry->prefetched_for || entry->want.bytes > LARGE_CHUNK;

    group->entries[group->count] = entry;
    group->loads[group->count++] =
        (struct pz_load){.cache = cache,
                         .want = entry->want,
                         .parallel = may_split ? pz_sched_parallel(cache->sched) : NULL};
    pz_entry_begin(cache, entry);
    cache->scratch_promised += scratch_of(entry);
}

static void start_group(struct pz_group *group, struct pz_cache *cache, struct pz_entry *entry)
{
    group->cache = cache;
    group->job = entry->job;
    group->count = 0;
    join(group, entry);
    entry->job = NULL;
}

/* Adds the queued entries that follow the first, if they are small and there is room. */
static void add_neighbours(struct pz_group *group)
{
    struct pz_want want = group->loads->want;
    const struct pz_offloader *offloader = group->cache->offloader;
    size_t most = want.loader->load_together && !group->job && !(offloader && offloader->takes_all)
                      ? pz_min(GROUP_BYTES / want.bytes, PZ_GROUP_MAX)
                      : 1;

    for (want.index++; group->count < most; want.index++) {
        struct pz_entry *entry = pz_entry_find(group->cache, &want);
        if (!entry || entry->state != PZ_ENTRY_QUEUED || entry->want.loader != want.loader ||
            entry->job || !make_room(group->cache, entry))
            break;
        join(group, entry);
    }
}

static void run_group(struct pz_group *group)
{
    struct pz_cache *cache = group->cache;
    struct pz_device *device = pz_entry_device(cache, group->entries[0]);
    size_t scratch_bytes = group->count * scratch_of(group->entries[0]), failed = 0;
    struct pz_error err;

    device->scratch_bytes += scratch_bytes;
    device->loads++;
    pz_loads_wake(cache);
    pz_cache_unlock(cache);

    bool has_failed = pz_group_fill(group, &err) != PZ_OK;
    while (failed < group->count && group->done[failed])
        failed++;
    /* Someone else may have come to want it meanwhile, and must not be given an interruption. */
    if (has_failed && pz_interrupted() && group->entries[failed]->final_bytes == 0)
        failed = group->count;
    for (size_t i = 0; i < group->count; i++)
        if (group->done[i] || i == failed)
            PZ_DROP(group->loads[i].want.loader);

    pthread_mutex_lock(&cache->lock);
    cache->scratch_promised -= scratch_bytes;
    device->scratch_bytes -= scratch_bytes;
    device->loads--;
    for (size_t i = 0; i < group->count; i++) {
        if (group->done[i] || i == failed)
            pz_entry_settle(cache, group->entries[i], i == failed ? &err : NULL);
        else
            pz_entry_requeue(cache, group->entries[i]);
    }
}

void pz_loads_run(struct pz_cache *cache, struct pz_entry *entry)
{
    struct pz_group group;

    start_group(&group, cache, entry);
    run_group(&group);
}

static bool is_cancelled(void *arg)
{
    const struct pz_group *group = arg;

    for (size_t i = 0; i < group->count; i++)
        if (!group->entries[i]->cancelled)
            return false;
    return true;
}

/* Both tasks load whatever is most urgent. They differ only in what other work they give way to. */
static void keep_loading(struct pz_cache *cache, const struct pz_task *task)
{
    pthread_mutex_lock(&cache->lock);
    for (bool first = true; !cache->stopping; first = false) {
        if (!first && pz_sched_should_yield(cache->sched, task)) {
            pz_loads_wake(cache);
            break;
        }
        bool held_back = false;
        struct pz_entry *entry = next_demand(cache, &held_back);
        if (!entry && !held_back)
            entry = next_prefetch(cache);
        if (!entry)
            break;
        task = entry->prefetched_for ? &cache->prefetch_task : &cache->demand_task;
        struct pz_group group;
        start_group(&group, cache, entry);
        add_neighbours(&group);
        pz_set_interrupt_check(is_cancelled, &group);
        run_group(&group);
        pz_set_interrupt_check(NULL, NULL);
    }
    pz_cache_unlock(cache);
}

static void run_demands(struct pz_task *task)
{
    keep_loading(PZ_CONTAINER(task, struct pz_cache, demand_task), task);
}

static void run_prefetches(struct pz_task *task)
{
    keep_loading(PZ_CONTAINER(task, struct pz_cache, prefetch_task), task);
}

void pz_loads_init(struct pz_cache *cache)
{
    pz_list_init(&cache->batches);
    pz_list_init(&cache->loading);
    cache->demand_task = (struct pz_task){.run = run_demands, .priority = PZ_PRIORITY_AWAITED};
    cache->prefetch_task = (struct pz_task){.run = run_prefetches, .priority = PZ_PRIORITY_AHEAD};
}

static void cancel_in(struct pz_cache *cache, struct pz_list *list, uint64_t run)
{
    for (struct pz_list *at = list->next, *next; at != list; at = next) {
        struct pz_entry *entry = PZ_CONTAINER(at, struct pz_entry, link);
        next = at->next;
        if (entry->prefetched_for && (!run || entry->prefetched_for == run))
            pz_entry_forget(cache, entry);
    }
}

void pz_loads_cancel(struct pz_cache *cache, uint64_t run)
{
    for (unsigned i = 0; i < cache->device_count; i++)
        cancel_in(cache, &cache->devices[i].prefetches, run);
    cancel_in(cache, &cache->loading, run);
}
