#include "cache/plans.h"

#include "base/wait.h"
#include "cache/internal.h"
#include "store/file.h"

/* Storage that has kept nobody waiting for this long is no reason to prefetch further. */
enum { STORAGE_IDLE_MS = 3000 };

struct pz_origin pz_slab_origin(const struct pz_slab *slab)
{
    return (struct pz_origin){
        .file.device = slab->device, .object = slab->number, .table = PZ_TABLE_SLAB};
}

static struct pz_resources resources_of(const struct pz_cache *cache,
                                        const struct pz_access *access)
{
    uint64_t now_ms = access->now_ms, taken = cache->outside_bytes + access->grid.shared_bytes;
    const struct pz_offloader *offloader = cache->offloader;
    unsigned threads = pz_cache_threads(cache);

    return (struct pz_resources){.memory = cache->budget - pz_min(taken, cache->budget / 2),
                                 .threads = threads,
                                 .reads_are_instant =
                                     pz_files_waited_ms() + STORAGE_IDLE_MS < now_ms,
                                 .loads = threads + PZ_SCHED_WAITING,
                                 .ahead_bytes = offloader ? offloader->ahead_bytes : 0};
}

static void forget_slabs(struct pz_cache *cache, struct pz_list *slabs)
{
    while (!pz_list_is_empty(slabs)) {
        struct pz_slab *slab = PZ_CONTAINER(slabs->next, struct pz_slab, link);
        struct pz_loader loader = {.origin = pz_slab_origin(slab)};
        pz_cache_forget(cache, &(struct pz_want){.loader = &loader, .bytes = slab->bytes});
        pz_list_remove(&slab->link);
        PZ_DROP(slab);
    }
}

enum pz_status pz_cache_plan(struct pz_cache *cache, struct pz_access *access, struct pz_plan *plan,
                             struct pz_error *err)
{
    pthread_mutex_lock(&cache->planner_lock);
    access->now_ms = pz_now_ms();
    pz_planner_begin(cache->planner, access, plan);
    do {
        access->now_ms = pz_now_ms();
        struct pz_resources resources = resources_of(cache, access);
        pz_planner_decide(cache->planner, access, &resources, plan);
    } while (plan->wait && pz_sched_wait(&cache->slab_read, &cache->planner_lock));
    cache->working_set = plan->working_set;
    cache->slab_bytes = plan->slab_bytes;
    pthread_mutex_unlock(&cache->planner_lock);

    forget_slabs(cache, &plan->dropped);
    if (!plan->wait)
        return PZ_OK;
    pz_cache_end_plan(cache, plan, false);
    return pz_fail(err, PZ_INTERRUPTED, "interrupted");
}

void pz_cache_end_plan(struct pz_cache *cache, struct pz_plan *plan, bool succeeded)
{
    pthread_mutex_lock(&cache->planner_lock);
    if (plan->slab && !plan->slab->ready)
        pthread_cond_broadcast(&cache->slab_read);
    pz_planner_end(plan, pz_now_ms(), succeeded);
    pthread_mutex_unlock(&cache->planner_lock);
}
