/* Chooses the chunks that go to the card, and checks what comes back. */
#include "volume/gpu_offload.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/counters.h"
#include "base/log.h"
#include "base/wait.h"
#include "volume/gpu_job.h"
#include "volume/stored.h"

enum {
    CACHE_SHARE = 32,                /* a batch gives at most this fraction of the cache ... */
    BATCH_BYTES_MAX = 80 << 20,      /* ... and no more than the largest detector frames need */
    JOB_BATCHES = 2 * PZ_GPU_LANES,  /* of jobs at once: those on the card, and as many results */
    AHEAD_BATCHES = JOB_BATCHES + 2, /* with a backlog for the processors; 1/4 of the cache */
    /*
     * `auto` starts CUDA once the busy processors have decoded for this long for each byte of a
     * batch: 4 s with the largest. That is meant to be several times what a start costs.
     */
    WARM_UP_NS_PER_BYTE = 48,
    IDLE_MS = 3000,   /* outlasts the gap between files, and is a few times a start of CUDA */
    GAINING_MS = 100, /* after a gain prefetching stays deep, though a processor may be idle */
    CHECK_EVERY = 64, /* results; comparing one costs as much as decoding it on the CPU */
};

#define NOT_USED "the GPU is not used, so the CPU decodes everything"

/* What the cache calls */

/* NULL if the card cannot have the chunk. */
static struct pz_gpu_history *history_of(const struct pz_gpu_offload *offload,
                                         const struct pz_want *want)
{
    bool may_go = want->bytes <= offload->batch_bytes && !offload->stopping &&
                  pz_gpu_queue_state(offload->queue) != PZ_GPU_OFF;

    /* The card decodes all of a chunk, where the CPU stops at the dataset's edge. */
    return may_go ? pz_stored_gpu_history(want, offload->hook.takes_all ? 0 : want->bytes / 2)
                  : NULL;
}

/* While a processor is idle, it is storage or the reader that sets the pace. */
static bool is_needed(const struct pz_gpu_offload *offload)
{
    return pz_sched_idle(pz_cache_sched(offload->cache)) == 0;
}

/* The lock is held. Returns the stake if `auto` gives the card this chunk, and else 0. */
static uint64_t weigh(struct pz_gpu_offload *offload, const struct pz_gpu_history *history,
                      size_t bytes, uint64_t backlog)
{
    struct pz_gpu_balance *balance = &offload->balance;
    double rate = history->ns_per_byte > 0 ? history->ns_per_byte : offload->latest_ns_per_byte;
    double team_rate = rate / pz_cache_threads(offload->cache);
    uint64_t ahead = AHEAD_BATCHES * offload->batch_bytes;
    uint64_t stake_ns = 1 + (uint64_t)(rate * (double)bytes);

    if (offload->warm_ns >= offload->warm_up_ns)
        pz_gpu_queue_wake(offload->queue);
    bool may_gain = pz_gpu_queue_state(offload->queue) == PZ_GPU_RUNNING && is_needed(offload) &&
                    balance->credit_ns > 0 &&
                    pz_gpu_balance_is_in_time(balance, (uint64_t)(team_rate * (double)ahead));
    offload->hook.ahead_bytes =
        may_gain || pz_now_ms() < offload->useful_ms + GAINING_MS ? ahead : 0;
    return may_gain &&
                   pz_gpu_balance_is_in_time(balance, (uint64_t)(team_rate * (double)backlog)) &&
                   pz_gpu_balance_stake(balance, stake_ns)
               ? stake_ns
               : 0;
}

static struct pz_ref *offer(struct pz_offloader *hook, const struct pz_want *want, uint64_t backlog)
{
    struct pz_gpu_offload *offload = PZ_CONTAINER(hook, struct pz_gpu_offload, hook);
    const struct pz_gpu_history *history = history_of(offload, want);
    struct pz_gpu_job *job = NULL;

    if (!history) {
        hook->ahead_bytes = 0;
        return NULL;
    }
    if (offload->hook.takes_all)
        hook->ahead_bytes = JOB_BATCHES * offload->batch_bytes;
    pthread_mutex_lock(&offload->lock);
    if (!offload->stopping &&
        offload->job_bytes + want->bytes <= JOB_BATCHES * offload->batch_bytes) {
        uint64_t stake_ns =
            offload->hook.takes_all ? 0 : weigh(offload, history, want->bytes, backlog);
        if ((stake_ns || offload->hook.takes_all) && (job = pz_gpu_job_new(offload, want))) {
            job->stake_ns = stake_ns;
            pz_gpu_job_enqueue(job);
        }
    }
    pthread_mutex_unlock(&offload->lock);
    return job ? &job->ref : NULL;
}

static void turn_off(struct pz_gpu_offload *offload, struct pz_error *why)
{
    pz_gpu_queue_turn_off(offload->queue);
    pz_error_prefix(why, NOT_USED);
    pz_log_aloud(why);
}

/* For backend=cuda: has the card decode the chunk now, and waits. `job` may be NULL. */
static struct pz_gpu_job *await_job(struct pz_gpu_offload *offload, struct pz_gpu_job *job,
                                    const struct pz_want *want)
{
    uint64_t start_ms = pz_now_ms();
    struct pz_error err;

    pthread_mutex_lock(&offload->lock);
    bool is_unfetched = !job || !pz_list_is_empty(&job->link);
    if (job)
        pz_list_remove(&job->link);
    else
        job = pz_gpu_job_new(offload, want);
    pthread_mutex_unlock(&offload->lock);
    if (!job)
        return NULL;
    if (is_unfetched)
        pz_gpu_job_fetch(job, true);

    pthread_mutex_lock(&offload->lock);
    while (job->stage == PZ_GPU_JOB_PENDING && !offload->stopping &&
           pz_now_ms() - start_ms < PZ_GPU_HUNG_MS &&
           pz_sched_wait(&offload->job_ended, &offload->lock))
        continue;
    pthread_mutex_unlock(&offload->lock);
    if (pz_now_ms() - start_ms >= PZ_GPU_HUNG_MS &&
        pz_gpu_queue_is_hung(offload->queue, PZ_GPU_HUNG_MS / 2)) {
        (void)pz_fail(&err, PZ_IO, "the NVIDIA driver does not answer");
        turn_off(offload, &err);
    }
    return job;
}

/* Compares a dataset's first result, and a sample of the rest, with the CPU's. */
static bool is_sound(struct pz_gpu_offload *offload, const struct pz_gpu_job *job,
                     struct pz_gpu_history *history, const struct pz_want *want)
{
    struct pz_load load = {.cache = offload->cache, .want = *want};
    struct pz_error err;
    bool is_equal = false;

    if (history->is_verified && ++offload->results % CHECK_EVERY != 0)
        return true;
    pz_count(PZ_GPU_CHUNKS_COMPARED, 1);
    if (pz_stored_compare_job(&load, job->request.to, job->request.job.bytes, &is_equal, &err) !=
        PZ_OK)
        return false; /* nothing was learnt about the card */
    if (is_equal) {
        history->is_verified = true;
    } else if (!atomic_exchange(&offload->is_distrusted, true)) {
        pz_error_prefix(&err,
                        "the card gave wrong bytes, so what was read before may be wrong too");
        turn_off(offload, &err);
        pz_cache_purge(offload->cache);
    }
    return is_equal;
}

static uint8_t *collect(struct pz_offloader *hook, struct pz_ref *ref, const struct pz_want *want)
{
    struct pz_gpu_offload *offload = PZ_CONTAINER(hook, struct pz_gpu_offload, hook);
    struct pz_gpu_history *history =
        ref || offload->hook.takes_all ? history_of(offload, want) : NULL;
    struct pz_gpu_job *job = ref ? PZ_CONTAINER(ref, struct pz_gpu_job, ref) : NULL;
    uint8_t *result = NULL;

    if (history && offload->hook.takes_all)
        job = await_job(offload, job, want);
    if (!job)
        return NULL;
    uint64_t start_ns = pz_thread_cpu_ns();
    job->was_used = history && job->stage == PZ_GPU_JOB_DECODED &&
                    is_sound(offload, job, history, want) && !offload->is_distrusted;
    if (job->was_used) {
        result = job->request.to;
        job->request.to = NULL;
    }
    job->host_ns += pz_thread_cpu_ns() - start_ns;
    pz_count(PZ_GPU_CHUNKS_TAKEN_BACK, !result);
    PZ_DROP(job);
    return result;
}

/* What other threads did of a split load is missed, which errs toward the CPU. */
static void loaded(struct pz_offloader *hook, const struct pz_load *load, size_t count,
                   uint64_t cpu_ns)
{
    struct pz_gpu_offload *offload = PZ_CONTAINER(hook, struct pz_gpu_offload, hook);
    struct pz_gpu_history *history = history_of(offload, &load->want);
    double rate = (double)cpu_ns / (double)(count * load->want.bytes);

    if (!history)
        return;
    pthread_mutex_lock(&offload->lock);
    if (load->is_decoded) {
        pz_gpu_balance_add_finishing(&offload->balance, cpu_ns);
    } else {
        /* A running mean of the last eight or so. */
        history->ns_per_byte += (rate - history->ns_per_byte) / (history->ns_per_byte > 0 ? 8 : 1);
        offload->latest_ns_per_byte = history->ns_per_byte;
        offload->warm_ns += is_needed(offload) ? cpu_ns : 0;
        pz_gpu_balance_add_cpu_load(&offload->balance, cpu_ns);
    }
    pthread_mutex_unlock(&offload->lock);
}

/* What the card's queue calls */

static struct pz_gpu_offload *offload_of(struct pz_gpu_client *client)
{
    return PZ_CONTAINER(client, struct pz_gpu_offload, client);
}

static void changed(struct pz_gpu_client *client, bool is_held, uint64_t cpu_ns,
                    const struct pz_error *why)
{
    struct pz_gpu_offload *offload = offload_of(client);
    const size_t *room = client->room.bytes;
    int64_t pinned =
        is_held ? PZ_GPU_LANES * (int64_t)(room[PZ_AREA_IN] + room[PZ_AREA_CONTROL]) : 0;

    pz_cache_charge(offload->cache, pinned - offload->pinned_bytes);
    offload->pinned_bytes = pinned;
    offload->useful_ms = pz_now_ms();
    offload->hook.ahead_bytes = 0;

    pthread_mutex_lock(&offload->lock);
    offload->stay_gain_ns -= (int64_t)cpu_ns;
    if (!is_held) {
        /* A card that did not repay its start is tried ever less often. */
        offload->warm_up_ns = offload->stay_gain_ns > 0 ? WARM_UP_NS_PER_BYTE * offload->batch_bytes
                                                        : 2 * offload->warm_up_ns;
        offload->warm_ns = offload->stay_gain_ns = 0;
    }
    pthread_mutex_unlock(&offload->lock);
    /* `auto` on a machine without a card is no failure, and a failed mount tells its own reason. */
    if (why && why->status != PZ_NOT_FOUND && offload->is_installed) {
        struct pz_error err = *why;
        pz_error_prefix(&err, NOT_USED);
        pz_log_aloud(&err);
    }
}

static bool is_idle(struct pz_gpu_client *client)
{
    return pz_now_ms() > offload_of(client)->useful_ms + IDLE_MS;
}

static struct pz_range hold(struct pz_gpu_client *client, uint8_t *to)
{
    return pz_cache_hold_arena(offload_of(client)->cache, to);
}

static void let_go(struct pz_gpu_client *client, struct pz_range block)
{
    pz_cache_let_go_of_arena(offload_of(client)->cache, block);
}

enum pz_status pz_gpu_offload_new(struct pz_cache *cache, enum pz_backend backend,
                                  struct pz_gpu_offload **out, struct pz_error *err)
{
    *out = NULL;
    if (backend == PZ_BACKEND_CPU || (backend == PZ_BACKEND_AUTO && !pz_gpu_has_kernels()))
        return PZ_OK;
    struct pz_gpu_offload *offload = malloc(sizeof *offload);
    if (!offload)
        return pz_fail_memory(err);
    size_t bytes = pz_min(pz_cache_budget(cache) / CACHE_SHARE, BATCH_BYTES_MAX);
    *offload = (struct pz_gpu_offload){
        .hook = {.offer = offer,
                 .collect = collect,
                 .loaded = loaded,
                 .takes_all = backend == PZ_BACKEND_CUDA},
        /* Pieces of a stream bring whole blocks along. What compresses badly fills a batch early.
         */
        .client = {.room.bytes = {[PZ_AREA_IN] = bytes / 2,
                                  [PZ_AREA_WORK] = bytes + 2 * PZ_MIB,
                                  [PZ_AREA_OUT] = bytes + bytes / 16,
                                  [PZ_AREA_CONTROL] = bytes / 64},
                   .pinned_max = AHEAD_BATCHES * bytes,
                   .is_guest = backend == PZ_BACKEND_AUTO,
                   .finished = pz_gpu_job_finished,
                   .changed = changed,
                   .is_idle = is_idle,
                   .hold = hold,
                   .let_go = let_go},
        .cache = cache,
        /* It is brief, and the card is idle until it is done. */
        .fetch_task = {.run = pz_gpu_jobs_fetch_next, .priority = PZ_PRIORITY_AWAITED},
        .batch_bytes = bytes,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .job_ended = PTHREAD_COND_INITIALIZER,
        .warm_up_ns = WARM_UP_NS_PER_BYTE * bytes,
    };
    pz_list_init(&offload->unfetched);
    if (!(offload->queue = pz_gpu_queue_new(&offload->client))) {
        free(offload);
        return pz_fail_memory(err);
    }
    *out = offload;
    if (offload->hook.takes_all && pz_gpu_queue_start(offload->queue, err) != PZ_OK)
        return pz_fail_in(err, "backend=cuda");
    offload->is_installed = true;
    pz_cache_set_offloader(cache, &offload->hook);
    return PZ_OK;
}

void pz_gpu_offload_stop(struct pz_gpu_offload *offload)
{
    if (!offload)
        return;
    pz_gpu_jobs_stop(offload);
    pz_gpu_queue_stop(offload->queue);
}

void pz_gpu_offload_free(struct pz_gpu_offload *offload)
{
    if (offload)
        pz_gpu_queue_free(offload->queue);
    free(offload);
}

const char *pz_gpu_offload_device(const struct pz_gpu_offload *offload)
{
    return offload ? pz_gpu_queue_device(offload->queue) : NULL;
}
