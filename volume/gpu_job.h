/*
 * A job is one chunk on its way through the card. The scheduler's threads fetch and plan many jobs
 * at once, and the card downloads each result into a buffer of the cache. The chunk's ordinary load
 * then either adopts that buffer, or takes the chunk back and decodes it itself.
 */
#ifndef PZ_VOLUME_GPU_JOB_H
#define PZ_VOLUME_GPU_JOB_H

#include "cache/offload.h"
#include "gpu/queue.h"
#include "volume/gpu_balance.h"

enum { PZ_GPU_HUNG_MS = 30000 }; /* `cuda` then gives up a driver that has not answered at all */

enum pz_gpu_stage { PZ_GPU_JOB_PENDING, PZ_GPU_JOB_DECODED, PZ_GPU_JOB_FAILED };

struct pz_gpu_job {
    struct pz_ref ref;
    struct pz_gpu_offload *offload;
    struct pz_list link; /* while it is unfetched */
    struct pz_want want; /* the loader is held by the entry, and by the fetch */
    _Atomic enum pz_gpu_stage stage;
    struct pz_gpu_request request;
    bool is_reserved, was_used;
    uint64_t offered_ns, stake_ns;
    _Atomic uint64_t host_ns;
};

struct pz_gpu_offload {
    struct pz_offloader hook;
    struct pz_gpu_client client;
    struct pz_cache *cache;
    struct pz_gpu_queue *queue;
    struct pz_task fetch_task;
    uint64_t batch_bytes;
    atomic_bool is_installed, stopping, is_distrusted;
    atomic_uint results;
    _Atomic uint64_t useful_ms; /* when the card last gained anything */
    int64_t pinned_bytes;       /* charged to the cache; the queue's thread's own */

    pthread_mutex_t lock; /* may be taken under the cache's, and so never the other way round */
    pthread_cond_t job_ended;
    struct pz_list unfetched;
    unsigned fetchers;
    uint64_t job_bytes;
    struct pz_gpu_balance balance;
    double latest_ns_per_byte;    /* stands in for a dataset that has no rate yet */
    uint64_t warm_ns, warm_up_ns; /* of decoding since the card was left, and enough to return */
    int64_t stay_gain_ns;         /* since it was taken, less the cost of taking it */
};

/* These two need the lock. The caller gets one reference, and must enqueue the job or fetch it. */
struct pz_gpu_job *pz_gpu_job_new(struct pz_gpu_offload *offload, const struct pz_want *want);
void pz_gpu_job_enqueue(struct pz_gpu_job *job);

/*
 * Reads and plans a job that is on no list, and submits it. If that fails, the CPU loads the chunk
 * and says what is wrong. `is_loading` if the entry's load has begun, and so counts its memory.
 */
void pz_gpu_job_fetch(struct pz_gpu_job *job, bool is_loading);

/* For `fetch_task` and for `client`. */
void pz_gpu_jobs_fetch_next(struct pz_task *task);
void pz_gpu_job_finished(struct pz_gpu_client *client, struct pz_gpu_request *request,
                         enum pz_gpu_outcome outcome, uint64_t cpu_ns);

/* Fails the jobs that are unfetched, and waits for the fetches that have begun. */
void pz_gpu_jobs_stop(struct pz_gpu_offload *offload);

#endif
