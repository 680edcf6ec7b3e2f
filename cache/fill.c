/* The part of loading that needs no lock: taking buffers, and calling the loader. */
#include "cache/internal.h"

static void raise_watermark(struct pz_watermark *watermark, size_t bytes)
{
    struct pz_group *group = PZ_CONTAINER(watermark, struct pz_group, watermark);

    pthread_mutex_lock(&group->cache->lock);
    pz_entry_advance(group->entries[0], bytes);
    pthread_mutex_unlock(&group->cache->lock);
}

static enum pz_status load_one(void *arg, size_t index, struct pz_error *err)
{
    struct pz_group *group = arg;
    const struct pz_load *load = &group->loads[index];
    enum pz_status status = load->out ? load->want.loader->load(load, err) : pz_fail_memory(err);

    group->done[index] = status == PZ_OK;
    return status;
}

enum pz_status pz_group_fill(struct pz_group *group, struct pz_error *err)
{
    struct pz_cache *cache = group->cache;
    struct pz_load *loads = group->loads;
    bool has_buffers = true;

    group->watermark.raise = raise_watermark;
    for (size_t i = 0; i < group->count; i++) {
        loads[i].out = group->entries[i]->bytes = pz_pool_take(cache->pool, loads[i].want.bytes);
        loads[i].watermark = group->count == 1 ? &group->watermark : NULL;
        group->done[i] = false;
        has_buffers &= loads[i].out != NULL;
    }
    if (has_buffers && group->offloader) {
        pz_sched_pause();
        group->offloader->load(group->offloader, loads, group->done, 1);
        pz_sched_resume();
    } else if (has_buffers && group->count > 1 &&
               loads->want.loader->load_together(loads, group->count)) {
        memset(group->done, true, group->count);
    }
    if (group->done[0])
        return PZ_OK;
    /* In parallel, so that their waits for storage overlap as they would outside a group. */
    return pz_parallel_for(pz_sched_parallel(cache->sched), group->count, load_one, group, err);
}
