/*
 * One OpenMP team runs every load. It has more threads than processors, and only `threads` of them
 * compute at once: a load that waits for storage hands its processor to another thread. So loads
 * are plain blocking code, yet reads overlap and no processor idles behind one.
 */
#include <malloc.h>
#include <omp.h>

#include "base/machine.h"
#include "base/wait.h"
#include "cache/internal.h"

/* This many loads can wait for storage while all processors stay busy. */
enum { SPARE_THREADS = 32 };

struct sleeper {
    struct pz_list link;
    pthread_cond_t woken;
};

static _Thread_local struct pz_cache *own_cache; /* while this thread is meant to compute */
static _Thread_local unsigned pause_depth;

static bool has_free_processor(const struct pz_cache *cache)
{
    return cache->computing + cache->resuming < cache->threads;
}

/* The next entry to load, memory permitting. */
static struct pz_entry *first_queued(struct pz_cache *cache)
{
    bool demanded = !pz_list_is_empty(&cache->demands);
    struct pz_list *queue = demanded ? &cache->demands : &cache->prefetches;

    if (pz_list_is_empty(queue))
        return NULL;
    /* Prefetches from stalled storage must leave threads for readers of other files. */
    if (!demanded && cache->loads_in_flight >= cache->threads + SPARE_THREADS * 3 / 4)
        return NULL;

    /*
     * Loads that only wait must not crowd chunks out of a small cache. Even a reader is held back
     * if it wants a part, whose load takes a whole chunk at a time when memory is already short.
     */
    struct pz_entry *entry = PZ_CONTAINER(queue->next, struct pz_entry, link);
    uint64_t scratch = pz_max(cache->scratch_taken, cache->scratch_promised);
    bool crowding = cache->loads_in_flight >= cache->threads &&
                    scratch + entry->want.loader->scratch_bytes > cache->budget / 8;
    if (demanded)
        return crowding && entry->want.part ? NULL : entry;
    return crowding || pz_offload_claims(cache, entry) ? NULL : entry;
}

void pz_scheduler_wake(struct pz_cache *cache)
{
    if (pz_list_is_empty(&cache->sleepers))
        return;
    if ((has_free_processor(cache) && (!pz_list_is_empty(&cache->splits) || first_queued(cache))) ||
        pz_offload_has_work(cache)) {
        /* The thread that slept last has the warmest stack and decoder state. */
        struct sleeper *sleeper = PZ_CONTAINER(cache->sleepers.next, struct sleeper, link);
        pthread_cond_signal(&sleeper->woken);
    }
}

static void give_up_processor(struct pz_cache *cache)
{
    cache->computing--;
    if (cache->resuming)
        pthread_cond_signal(&cache->processor_freed);
}

void pz_cache_pause(void)
{
    struct pz_cache *cache = own_cache;

    if (!cache || pause_depth++ > 0)
        return;
    pthread_mutex_lock(&cache->lock);
    give_up_processor(cache);
    pz_scheduler_wake(cache);
    pthread_mutex_unlock(&cache->lock);
}

void pz_cache_resume(void)
{
    struct pz_cache *cache = own_cache;

    if (!cache || --pause_depth > 0)
        return;
    pthread_mutex_lock(&cache->lock);
    /* The wait is bounded, in case a thread that computes needs something that this one holds. */
    uint64_t deadline = pz_now_ms() + 5 * (uint64_t)PZ_WAIT_SLICE_MS;
    cache->resuming++;
    while (cache->computing >= cache->threads && pz_now_ms() < deadline)
        pz_wait(&cache->processor_freed, &cache->lock);
    cache->resuming--;
    cache->computing++;
    pthread_mutex_unlock(&cache->lock);
}

static enum pz_status run_load(const struct pz_load *load, struct pz_offloader *offloader,
                               struct pz_error *err)
{
    bool done = false;

    if (offloader) {
        pz_cache_pause();
        offloader->load(offloader, load, &done, 1);
        pz_cache_resume();
    }
    return done ? PZ_OK : load->want.loader->load(load, err);
}

/* Entries live on the heap, which keeps their room after large chunks have replaced small ones. */
static bool should_trim_heap(struct pz_cache *cache)
{
    enum { ENTRIES_FREED = 8192 };
    size_t count = cache->entries.count;
    bool should = count + ENTRIES_FREED < cache->most_entries;

    if (should || count > cache->most_entries)
        cache->most_entries = count;
    return should;
}

void pz_scheduler_load(struct pz_cache *cache, struct pz_entry *entry)
{
    struct pz_load load = {.cache = cache, .want = entry->want, .parallel = &cache->parallel};
    struct pz_loader *loader = entry->want.loader;
    size_t scratch_bytes = loader->scratch_bytes;
    struct pz_offloader *offloader = pz_offload_claims(cache, entry) ? cache->offloader : NULL;
    struct pz_error err;

    pz_entry_begin(cache, entry);
    cache->scratch_promised += scratch_bytes;
    cache->loads_in_flight++;
    pz_scheduler_wake(cache);
    bool trim = should_trim_heap(cache);
    pthread_mutex_unlock(&cache->lock);

    if (trim)
        malloc_trim(0);
    entry->bytes = load.out = pz_pool_take(cache->pool, load.want.bytes);
    enum pz_status status = load.out ? run_load(&load, offloader, &err) : pz_fail_memory(&err);
    PZ_DROP(loader);

    pthread_mutex_lock(&cache->lock);
    cache->loads_in_flight--;
    cache->scratch_promised -= scratch_bytes;
    pz_entry_settle(cache, entry, status == PZ_OK ? NULL : &err);
}

static struct pz_entry *admit(struct pz_cache *cache)
{
    for (struct pz_entry *entry; (entry = first_queued(cache));) {
        if (pz_entries_make_room(cache, entry->want.bytes, entry->want.loader->scratch_bytes))
            return entry;
        if (cache->loads_in_flight)
            return NULL;
        /* Nothing will free memory, and a reader must be served even so. */
        if (!entry->unread)
            return entry;
        pz_entry_discard(cache, entry);
    }
    return NULL;
}

static bool compute(struct pz_cache *cache)
{
    if (!has_free_processor(cache))
        return false;

    bool help = pz_list_is_empty(&cache->demands) && !pz_list_is_empty(&cache->splits);
    struct pz_entry *entry = help ? NULL : admit(cache);
    if (!entry && pz_list_is_empty(&cache->splits))
        return false;

    cache->computing++;
    own_cache = cache;
    if (entry)
        pz_scheduler_load(cache, entry);
    else
        pz_split_help(cache);
    own_cache = NULL;
    give_up_processor(cache);
    return true;
}

static void work(struct pz_cache *cache)
{
    struct sleeper self = {.woken = PTHREAD_COND_INITIALIZER};

    pz_machine_unpin();
    pthread_setname_np(pthread_self(), "pzfs-decode");
    pthread_mutex_lock(&cache->lock);
    cache->team_started = true;
    pthread_cond_signal(&cache->batch_finished);
    while (!cache->stopping) {
        if (compute(cache) || pz_offload_work(cache))
            continue;
        pz_list_push_front(&cache->sleepers, &self.link);
        pthread_cond_wait(&self.woken, &cache->lock);
        pz_list_remove(&self.link);
    }
    pthread_mutex_unlock(&cache->lock);
    pthread_cond_destroy(&self.woken);
}

static void *lead(void *arg)
{
    struct pz_cache *cache = arg;

    omp_set_dynamic(0);
#pragma omp parallel num_threads(cache->threads + SPARE_THREADS)
    work(cache);
    return NULL;
}

enum pz_status pz_scheduler_start(struct pz_cache *cache, struct pz_error *err)
{
    int error = pz_start_thread(&cache->leader, lead, cache);

    if (error)
        return pz_fail_errno(err, error, "cannot start the decode threads");
    /* OpenMP ends the process if it cannot have its threads. That must come before any mount. */
    pthread_mutex_lock(&cache->lock);
    while (!cache->team_started)
        pthread_cond_wait(&cache->batch_finished, &cache->lock);
    pthread_mutex_unlock(&cache->lock);
    return PZ_OK;
}

void pz_scheduler_stop(struct pz_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    cache->stopping = true;
    for (struct pz_list *at = cache->sleepers.next; at != &cache->sleepers; at = at->next)
        pthread_cond_signal(&PZ_CONTAINER(at, struct sleeper, link)->woken);
    pthread_mutex_unlock(&cache->lock);
    pthread_join(cache->leader, NULL);
}
