#include "volume/gpu_offload.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/counters.h"
#include "base/log.h"
#include "base/wait.h"
#include "cache/offload.h"
#include "gpu/samples.h"
#include "volume/stored.h"

enum {
    LANES = 4,        /* enough for one to fill and one to empty while two are on the card */
    CACHE_SHARE = 32, /* a batch gives at most this fraction of the cache ... */
    BATCH_BYTES_MAX = 80 << 20, /* ... and no more than the largest detector frames need */
    WARM_UP_BATCHES = 16,       /* `auto` starts CUDA once the CPU has decoded this much */
    BATCH_SECONDS_MAX = 2,      /* readers may be waiting, and the CPU would long have finished */
};

enum state { IDLE, STARTING, RUNNING, OFF };

struct pz_gpu_offload {
    struct pz_offloader hook;
    struct pz_cache *cache;
    struct pz_room room;
    _Atomic enum state state; /* changes under the mutex */
    char device[128];

    pthread_mutex_t mutex;
    pthread_cond_t lane_freed;
    bool has_starter;
    pthread_t starter;
    struct pz_gpu *gpu;
    struct pz_gpu_batch *free_lanes[LANES];
    unsigned lane_count, free_count;
};

static int64_t pinned_bytes(const struct pz_gpu_offload *offload)
{
    const size_t *bytes = offload->room.bytes;
    return (int64_t)(bytes[PZ_AREA_IN] + bytes[PZ_AREA_OUT] + bytes[PZ_AREA_CONTROL]);
}

/* Frees what is not in use. The mutex is held, or no other thread has a reason to take it. */
static void retire(struct pz_gpu_offload *offload)
{
    for (; offload->free_count > 0; offload->lane_count--) {
        pz_gpu_batch_free(offload->free_lanes[--offload->free_count]);
        pz_cache_charge(offload->cache, -pinned_bytes(offload));
    }
    if (offload->lane_count == 0) {
        pz_gpu_close(offload->gpu);
        offload->gpu = NULL;
    }
}

static enum pz_status open_card(struct pz_gpu_offload *offload, struct pz_error *err)
{
    PZ_TRY(pz_gpu_open(offload->hook.takes_all, &offload->gpu, err));
    snprintf(offload->device, sizeof offload->device, "%s", pz_gpu_name(offload->gpu));
    PZ_TRY(pz_gpu_self_test(offload->gpu, err));
    for (; offload->lane_count < LANES; offload->free_count = ++offload->lane_count) {
        PZ_TRY(pz_gpu_batch_new(offload->gpu, &offload->room,
                                &offload->free_lanes[offload->lane_count], err));
        pz_cache_charge(offload->cache, pinned_bytes(offload));
    }
    return PZ_OK;
}

static enum pz_status start(struct pz_gpu_offload *offload, struct pz_error *err)
{
    enum pz_status status = open_card(offload, err);
    if (status != PZ_OK)
        retire(offload);
    pthread_mutex_lock(&offload->mutex);
    offload->state = status == PZ_OK ? RUNNING : OFF;
    pthread_mutex_unlock(&offload->mutex);
    return status;
}

static void log_failure(struct pz_error *err)
{
    pz_error_prefix(err, "the GPU is not used, so the CPU decodes everything");
    pz_log(err);
}

static void *start_in_background(void *arg)
{
    struct pz_error err;
    if (start(arg, &err) != PZ_OK && err.status != PZ_NOT_FOUND)
        log_failure(&err);
    return NULL;
}

/* NULL unless the card is running. Starting it takes a while, for which no load is held up. */
static struct pz_gpu_batch *take_lane(struct pz_gpu_offload *offload)
{
    struct pz_gpu_batch *lane = NULL;
    pthread_mutex_lock(&offload->mutex);
    if (offload->state == IDLE) {
        offload->has_starter = !pz_start_thread(&offload->starter, start_in_background, offload);
        offload->state = offload->has_starter ? STARTING : OFF;
    }
    while (offload->state == RUNNING && offload->free_count == 0)
        pthread_cond_wait(&offload->lane_freed, &offload->mutex);
    if (offload->state == RUNNING)
        lane = offload->free_lanes[--offload->free_count];
    pthread_mutex_unlock(&offload->mutex);
    return lane;
}

/* `failure` is NULL if the card is still sound. */
static void return_lane(struct pz_gpu_offload *offload, struct pz_gpu_batch *lane,
                        struct pz_error *failure)
{
    pthread_mutex_lock(&offload->mutex);
    offload->free_lanes[offload->free_count++] = lane;
    if (failure && offload->state == RUNNING) {
        offload->state = OFF;
        log_failure(failure);
    }
    if (offload->state == OFF)
        retire(offload);
    pthread_cond_broadcast(&offload->lane_freed);
    pthread_mutex_unlock(&offload->mutex);
}

/*
 * Plans as many loads as fit, and returns how many it has dealt with. One that cannot be planned
 * gets a job of no bytes; if it is damaged, the CPU will say how.
 */
static size_t plan_loads(struct pz_gpu_plan *plan, const struct pz_load *loads, struct pz_job *jobs,
                         size_t count)
{
    pz_gpu_plan_clear(plan);
    for (size_t i = 0; i < count; i++) {
        struct pz_error err;
        jobs[i] = pz_gpu_plan_begin(plan);
        enum pz_status status = pz_stored_plan_job(&loads[i], &jobs[i], &err);
        status = pz_gpu_plan_end(plan, status, &err);
        if (status == PZ_TOO_LARGE && plan->now.jobs > 0)
            return i;
        if (status != PZ_OK)
            jobs[i].bytes = 0;
    }
    return count;
}

static enum pz_status run_loads(struct pz_gpu_batch *lane, const struct pz_load *loads, bool *done,
                                size_t count, struct pz_error *err)
{
    struct pz_gpu_plan *plan = pz_gpu_batch_plan(lane);
    struct pz_job jobs[PZ_OFFLOAD_LOADS_MAX];
    for (size_t first = 0, planned; first < count; first += planned) {
        planned = plan_loads(plan, loads + first, jobs, count - first);
        if (plan->now.jobs == 0)
            continue;
        PZ_TRY(pz_gpu_batch_start(lane, PZ_GPU_ALL_STEPS, err));
        PZ_TRY(pz_gpu_batch_wait_for(lane, BATCH_SECONDS_MAX, err));
        pz_count(PZ_GPU_BATCHES, 1);
        for (size_t i = 0; i < planned; i++) {
            const uint8_t *result = jobs[i].bytes ? pz_gpu_batch_result(lane, &jobs[i]) : NULL;
            done[first + i] = result && pz_stored_receive(&loads[first + i], result);
        }
    }
    return PZ_OK;
}

static void load(struct pz_offloader *hook, const struct pz_load *loads, bool *done, size_t count)
{
    struct pz_gpu_offload *offload = PZ_CONTAINER(hook, struct pz_gpu_offload, hook);
    struct pz_gpu_batch *lane = take_lane(offload);
    struct pz_error err;
    if (lane)
        return_lane(offload, lane,
                    run_loads(lane, loads, done, count, &err) == PZ_OK ? NULL : &err);
}

static bool accepts(struct pz_offloader *hook, const struct pz_want *want)
{
    enum state state = PZ_CONTAINER(hook, struct pz_gpu_offload, hook)->state;
    bool is_due =
        state == IDLE && pz_counter_value(PZ_BYTES_DECODED) >= WARM_UP_BATCHES * hook->most_bytes;
    return (state == RUNNING || is_due) && want->bytes <= hook->most_bytes &&
           pz_stored_suits_gpu(want);
}

enum pz_status pz_gpu_offload_new(struct pz_cache *cache, enum pz_backend backend,
                                  struct pz_gpu_offload **out, struct pz_error *err)
{
    *out = NULL;
    if (backend == PZ_BACKEND_CPU || (backend == PZ_BACKEND_AUTO && !pz_gpu_may_exist()))
        return PZ_OK;
    struct pz_gpu_offload *offload = malloc(sizeof *offload);
    if (!offload)
        return pz_fail_memory(err);
    size_t bytes = pz_min(pz_cache_budget(cache) / CACHE_SHARE, BATCH_BYTES_MAX);
    *offload = (struct pz_gpu_offload){
        .hook = {.lanes = LANES,
                 .least_bytes = bytes / 4,
                 .most_bytes = bytes,
                 .takes_all = backend == PZ_BACKEND_CUDA,
                 .accepts = accepts,
                 .load = load},
        .cache = cache,
        /* Pieces of a stream bring whole blocks along. What compresses badly takes two rounds. */
        .room.bytes = {[PZ_AREA_IN] = bytes / 2,
                       [PZ_AREA_WORK] = bytes + 2 * PZ_MIB,
                       [PZ_AREA_OUT] = bytes + bytes / 16,
                       [PZ_AREA_CONTROL] = bytes / 64},
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .lane_freed = PTHREAD_COND_INITIALIZER,
    };
    if (backend == PZ_BACKEND_CUDA && start(offload, err) != PZ_OK) {
        free(offload);
        return pz_fail_in(err, "backend=cuda");
    }
    pz_cache_set_offloader(cache, &offload->hook);
    *out = offload;
    return PZ_OK;
}

void pz_gpu_offload_stop(struct pz_gpu_offload *offload)
{
    if (!offload)
        return;
    pthread_mutex_lock(&offload->mutex);
    if (offload->has_starter) {
        pthread_mutex_unlock(&offload->mutex);
        pthread_join(offload->starter, NULL);
        pthread_mutex_lock(&offload->mutex);
    }
    offload->state = OFF;
    pthread_cond_broadcast(&offload->lane_freed);
    for (retire(offload); offload->lane_count > 0;)
        pthread_cond_wait(&offload->lane_freed, &offload->mutex);
    pthread_mutex_unlock(&offload->mutex);
}

void pz_gpu_offload_free(struct pz_gpu_offload *offload)
{
    free(offload);
}

const char *pz_gpu_offload_device(const struct pz_gpu_offload *offload)
{
    return offload && offload->state == RUNNING ? offload->device : NULL;
}
