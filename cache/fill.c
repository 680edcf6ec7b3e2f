/* The part of loading that needs no lock: taking buffers, and calling the loader. */
#include "base/wait.h"
#include "cache/internal.h"

static void raise_watermark(struct pz_watermark *watermark, size_t bytes)
{
    struct pz_group *group = PZ_CONTAINER(watermark, struct pz_group, watermark);

    pthread_mutex_lock(&group->cache->lock);
    pz_entry_advance(group->entries[0], bytes);
    pthread_mutex_unlock(&group->cache->lock);
}

/* Loads are timed only for an offloader, since that costs two system calls. */
static uint64_t start_timing(const struct pz_cache *cache)
{
    return cache->offloader ? pz_thread_cpu_ns() : 0;
}

static void end_timing(const struct pz_load *loads, size_t count, uint64_t start_ns)
{
    struct pz_offloader *offloader = loads->cache->offloader;

    if (offloader)
        offloader->loaded(offloader, loads, count, pz_thread_cpu_ns() - start_ns);
}

static enum pz_status load_one(void *arg, size_t index, struct pz_error *err)
{
    struct pz_group *group = arg;
    const struct pz_load *load = &group->loads[index];
    uint64_t start_ns = start_timing(group->cache);
    enum pz_status status = load->out ? load->want.loader->load(load, err) : pz_fail_memory(err);

    group->done[index] = status == PZ_OK;
    if (status == PZ_OK)
        end_timing(load, 1, start_ns);
    return status;
}

enum pz_status pz_group_fill(struct pz_group *group, struct pz_error *err)
{
    struct pz_cache *cache = group->cache;
    struct pz_load *loads = group->loads;
    struct pz_offloader *offloader = group->count == 1 ? cache->offloader : NULL;
    uint8_t *result = offloader ? offloader->collect(offloader, group->job, &loads->want) : NULL;
    bool has_buffers = true;

    group->watermark.raise = raise_watermark;
    loads->is_decoded = result != NULL;
    for (size_t i = 0; i < group->count; i++) {
        loads[i].out = group->entries[i]->bytes =
            result ? result : pz_pool_take(cache->pool, loads[i].want.bytes);
        loads[i].watermark = group->count == 1 ? &group->watermark : NULL;
        group->done[i] = false;
        has_buffers &= loads[i].out != NULL;
    }
    if (has_buffers && group->count > 1) {
        uint64_t start_ns = start_timing(cache);
        if (loads->want.loader->load_together(loads, group->count)) {
            end_timing(loads, group->count, start_ns);
            memset(group->done, true, group->count);
            return PZ_OK;
        }
    }
    /* In parallel, so that their waits for storage overlap as they would outside a group. */
    return pz_parallel_for(pz_sched_parallel(cache->sched), group->count, load_one, group, err);
}
