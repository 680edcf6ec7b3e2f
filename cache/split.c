/* Lets idle threads of the team take parts of one load. */
#include "cache/internal.h"

struct split {
    struct pz_list link; /* in the cache's list while parts may remain */
    pz_part_fn *part;
    void *arg;
    size_t count;
    atomic_size_t next;
    size_t failed; /* the lowest part that did, so that the message does not depend on timing */
    struct pz_error *err;
    unsigned helpers;
    pthread_cond_t helpers_left;
};

/* Called and left with the lock held. */
static void run_parts(struct pz_cache *cache, struct split *split)
{
    enum pz_status status = PZ_OK;
    struct pz_error err;
    size_t index = 0;

    pz_scheduler_wake(cache);
    pthread_mutex_unlock(&cache->lock);
    while (status == PZ_OK && (index = split->next++) < split->count)
        status = split->part(split->arg, index, &err);
    pthread_mutex_lock(&cache->lock);

    pz_list_remove(&split->link);
    if (status != PZ_OK && index < split->failed) {
        split->next = split->count;
        split->failed = index;
        *split->err = err;
    }
}

void pz_split_help(struct pz_cache *cache)
{
    struct split *split = PZ_CONTAINER(cache->splits.next, struct split, link);

    split->helpers++;
    run_parts(cache, split);
    if (--split->helpers == 0)
        pthread_cond_signal(&split->helpers_left);
}

static struct pz_cache *cache_of(const struct pz_parallel *parallel)
{
    return PZ_CONTAINER(parallel, struct pz_cache, parallel);
}

static enum pz_status for_each(const struct pz_parallel *parallel, size_t count, pz_part_fn *part,
                               void *arg, struct pz_error *err)
{
    struct pz_cache *cache = cache_of(parallel);
    struct split split = {.part = part,
                          .arg = arg,
                          .count = count,
                          .failed = count,
                          .err = err,
                          .helpers_left = PTHREAD_COND_INITIALIZER};

    pthread_mutex_lock(&cache->lock);
    pz_list_push_back(&cache->splits, &split.link);
    run_parts(cache, &split);
    bool helped = split.helpers > 0;
    pthread_mutex_unlock(&cache->lock);

    if (helped) {
        pz_cache_pause();
        pthread_mutex_lock(&cache->lock);
        while (split.helpers > 0)
            pthread_cond_wait(&split.helpers_left, &cache->lock);
        pthread_mutex_unlock(&cache->lock);
        pz_cache_resume();
    }
    pthread_cond_destroy(&split.helpers_left);
    return split.failed < count ? pz_error_status(err) : PZ_OK;
}

/* While whole loads are queued, they are the cheaper way to use the other threads. */
static unsigned width(const struct pz_parallel *parallel)
{
    struct pz_cache *cache = cache_of(parallel);
    unsigned idle = 0;

    pthread_mutex_lock(&cache->lock);
    if (pz_list_is_empty(&cache->demands) && pz_list_is_empty(&cache->prefetches))
        idle =
            cache->threads - (unsigned)pz_min(cache->computing + cache->resuming, cache->threads);
    pthread_mutex_unlock(&cache->lock);
    return 1 + idle;
}

void pz_split_init(struct pz_cache *cache)
{
    pz_list_init(&cache->splits);
    cache->parallel = (struct pz_parallel){.width = width, .for_each = for_each};
}
