#include "volume/gpu_job.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/wait.h"
#include "volume/stored.h"

enum {
    LANE_WAIT_MS = 10, /* between looks at whether the job is still wanted; exit waits as long */
    FETCHES_WAITING = PZ_SCHED_WAITING / 2, /* on storage at once; the loads need their share */
};

static void destroy_job(struct pz_ref *ref)
{
    struct pz_gpu_job *job = PZ_CONTAINER(ref, struct pz_gpu_job, ref);
    struct pz_gpu_offload *offload = job->offload;

    pz_cache_return_buffer(offload->cache, job->request.to);
    if (job->is_reserved)
        pz_cache_unreserve(offload->cache, job->want.bytes);
    pthread_mutex_lock(&offload->lock);
    offload->job_bytes -= job->want.bytes;
    int64_t gain_ns =
        pz_gpu_balance_settle(&offload->balance, job->stake_ns, job->host_ns, job->was_used);
    offload->stay_gain_ns += gain_ns;
    if (gain_ns > 0)
        offload->useful_ms = pz_now_ms();
    pthread_mutex_unlock(&offload->lock);
    free(job);
}

struct pz_gpu_job *pz_gpu_job_new(struct pz_gpu_offload *offload, const struct pz_want *want)
{
    struct pz_gpu_job *job = malloc(sizeof *job);

    if (!job)
        return NULL;
    *job = (struct pz_gpu_job){.offload = offload, .want = *want, .offered_ns = pz_now_ns()};
    pz_ref_init(&job->ref, destroy_job);
    pz_ref_take(&job->ref); /* for the work, until end_job() */
    pz_ref_take(&want->loader->ref);
    pz_list_init(&job->link);
    offload->job_bytes += want->bytes;
    if (offload->hook.takes_all)
        offload->useful_ms = pz_now_ms();
    return job;
}

static void end_job(struct pz_gpu_job *job, enum pz_gpu_stage stage)
{
    struct pz_gpu_offload *offload = job->offload;
    uint64_t turnaround_ns = pz_now_ns() - job->offered_ns;

    pthread_mutex_lock(&offload->lock);
    job->stage = stage;
    /* A job that was too late to go at all shows only that the turnaround is no shorter. */
    if (stage == PZ_GPU_JOB_DECODED || turnaround_ns > offload->balance.turnaround_ns)
        pz_gpu_balance_add_turnaround(&offload->balance, turnaround_ns);
    pthread_cond_broadcast(&offload->job_ended);
    pthread_mutex_unlock(&offload->lock);
    PZ_DROP(job);
}

static bool is_unwanted(void *arg)
{
    const struct pz_gpu_job *job = arg;

    /* Two references are the fetch's own, so the entry has let go. */
    return job->ref.count <= 2 || job->offload->stopping;
}

static enum pz_status submit(struct pz_gpu_job *job, bool is_loading, struct pz_error *err)
{
    struct pz_gpu_offload *offload = job->offload;
    struct pz_cache *cache = offload->cache;

    if (job->request.job.bytes > job->want.bytes)
        return pz_fail(err, PZ_UNSUPPORTED, "the stored type is wider than the entry's");
    job->is_reserved = !is_loading && pz_cache_reserve(cache, job->want.bytes);
    if ((!is_loading && !job->is_reserved) ||
        !(job->request.to = pz_cache_take_buffer(cache, job->want.bytes)))
        return pz_fail_memory(err);

    enum pz_gpu_answer answer = pz_gpu_queue_submit(offload->queue, &job->request, 0);
    if (answer == PZ_GPU_NOT_YET) {
        uint64_t end_ms = pz_now_ms() + PZ_GPU_HUNG_MS;
        pz_sched_pause();
        while (answer == PZ_GPU_NOT_YET && pz_now_ms() < end_ms && !pz_interrupted())
            answer = pz_gpu_queue_submit(offload->queue, &job->request, LANE_WAIT_MS);
        pz_sched_resume();
    }
    return answer == PZ_GPU_TAKEN ? PZ_OK : pz_fail(err, PZ_IO, "the card takes no work");
}

static enum pz_status plan_and_submit(struct pz_gpu_job *job, size_t in_bytes, bool is_loading,
                                      struct pz_error *err)
{
    struct pz_cache *cache = job->offload->cache;
    struct pz_load load = {.cache = cache, .want = job->want};
    struct pz_room room = job->offload->client.room;
    struct pz_gpu_plan plan;
    uint8_t *in = pz_cache_alloc(cache, in_bytes);

    if (!in)
        return pz_fail_memory(err);
    room.bytes[PZ_AREA_IN] = in_bytes;
    pz_gpu_plan_init(&plan, &room, in);
    job->request.job = pz_gpu_plan_begin(&plan);
    enum pz_status status =
        pz_gpu_plan_end(&plan, pz_stored_plan_job(&load, &job->request.job, err), err);
    if (status == PZ_OK)
        status = submit(job, is_loading, err);
    pz_gpu_plan_destroy(&plan);
    pz_cache_release(cache, in, in_bytes);
    return status;
}

void pz_gpu_job_fetch(struct pz_gpu_job *job, bool is_loading)
{
    /* A piece of a stream brings whole blocks along, and a 3D MANS piece sometimes far more. */
    size_t most = job->offload->client.room.bytes[PZ_AREA_IN];
    size_t usual = pz_min(job->want.bytes + 64 * PZ_KIB, most);
    uint64_t start_ns = pz_thread_cpu_ns();
    struct pz_error err;

    pz_ref_take(&job->ref); /* the card may end the job before this returns */
    enum pz_status status =
        pz_interrupted() ? PZ_INTERRUPTED : plan_and_submit(job, usual, is_loading, &err);
    if (status == PZ_TOO_LARGE && usual < most)
        status = plan_and_submit(job, most, is_loading, &err);
    PZ_DROP(job->want.loader);
    job->host_ns += pz_thread_cpu_ns() - start_ns;
    if (status != PZ_OK)
        end_job(job, PZ_GPU_JOB_FAILED);
    PZ_DROP(job);
}

/* The lock is held. */
static void wake_fetcher(struct pz_gpu_offload *offload)
{
    if (!pz_list_is_empty(&offload->unfetched) && !offload->stopping &&
        offload->fetchers < pz_cache_threads(offload->cache) + FETCHES_WAITING)
        pz_sched_submit(pz_cache_sched(offload->cache), &offload->fetch_task);
}

/* The lock is held. */
static struct pz_gpu_job *next_unfetched(struct pz_gpu_offload *offload)
{
    if (pz_list_is_empty(&offload->unfetched))
        return NULL;
    struct pz_gpu_job *job = PZ_CONTAINER(offload->unfetched.next, struct pz_gpu_job, link);
    pz_list_remove(&job->link);
    return job;
}

void pz_gpu_jobs_fetch_next(struct pz_task *task)
{
    struct pz_gpu_offload *offload = PZ_CONTAINER(task, struct pz_gpu_offload, fetch_task);

    pthread_mutex_lock(&offload->lock);
    struct pz_gpu_job *job = next_unfetched(offload);
    offload->fetchers++;
    wake_fetcher(offload);
    pthread_mutex_unlock(&offload->lock);
    if (job) {
        pz_set_interrupt_check(is_unwanted, job);
        pz_gpu_job_fetch(job, false);
        pz_set_interrupt_check(NULL, NULL);
    }
    pthread_mutex_lock(&offload->lock);
    offload->fetchers--;
    wake_fetcher(offload);
    pthread_mutex_unlock(&offload->lock);
}

void pz_gpu_job_enqueue(struct pz_gpu_job *job)
{
    pz_list_push_back(&job->offload->unfetched, &job->link);
    wake_fetcher(job->offload);
}

void pz_gpu_job_finished(struct pz_gpu_client *client, struct pz_gpu_request *request,
                         enum pz_gpu_outcome outcome, uint64_t cpu_ns)
{
    struct pz_gpu_job *job = PZ_CONTAINER(request, struct pz_gpu_job, request);

    (void)client;
    job->host_ns += cpu_ns;
    if (outcome == PZ_GPU_LOST) {
        request->to = NULL;
        job->is_reserved = false; /* so that the buffer goes on counting */
    }
    end_job(job, outcome == PZ_GPU_DECODED ? PZ_GPU_JOB_DECODED : PZ_GPU_JOB_FAILED);
}

void pz_gpu_jobs_stop(struct pz_gpu_offload *offload)
{
    pthread_mutex_lock(&offload->lock);
    offload->stopping = true;
    pthread_cond_broadcast(&offload->job_ended);
    for (struct pz_gpu_job *job; (job = next_unfetched(offload));) {
        pthread_mutex_unlock(&offload->lock);
        PZ_DROP(job->want.loader);
        end_job(job, PZ_GPU_JOB_FAILED);
        pthread_mutex_lock(&offload->lock);
    }
    pthread_mutex_unlock(&offload->lock);
    pz_sched_finish(pz_cache_sched(offload->cache), &offload->fetch_task);
}
