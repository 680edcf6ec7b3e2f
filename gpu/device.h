/* The card, and batches of work for it. Several threads may share a card, but not a batch. */
#ifndef PZ_GPU_DEVICE_H
#define PZ_GPU_DEVICE_H

#include "gpu/plan.h"

struct pz_gpu;
struct pz_gpu_batch;

bool pz_gpu_has_kernels(void); /* False in a build without nvcc. */

/*
 * Starts CUDA on the first visible card, so the process must not fork() afterwards. PZ_NOT_FOUND
 * if there is none. A card that serves one process at a time is refused unless `may_claim`.
 */
enum pz_status pz_gpu_open(bool may_claim, struct pz_gpu **out, struct pz_error *err);
void pz_gpu_close(struct pz_gpu *gpu); /* After its batches. Accepts NULL. */
const char *pz_gpu_name(const struct pz_gpu *gpu);
bool pz_gpu_is_stuck(const struct pz_gpu *gpu);
/* Of the whole card, whoever holds the rest. */
enum pz_status pz_gpu_memory(struct pz_gpu *gpu, size_t *free_bytes, size_t *total_bytes,
                             struct pz_error *err);

/* Whole pages of ordinary memory, for pz_gpu_batch_download(). They must stay mapped meanwhile. */
enum pz_status pz_gpu_pin_memory(struct pz_gpu *gpu, void *start, size_t bytes,
                                 struct pz_error *err);
void pz_gpu_unpin_memory(struct pz_gpu *gpu, void *start);

/* A batch has its own stream. It takes all of `room` on the card, and pins what it uploads. */
enum pz_status pz_gpu_batch_new(struct pz_gpu *gpu, const struct pz_room *room,
                                struct pz_gpu_batch **out, struct pz_error *err);
void pz_gpu_batch_free(struct pz_gpu_batch *batch); /* Accepts NULL. */

/* Must be left alone from a start until the wait. */
struct pz_gpu_plan *pz_gpu_batch_plan(struct pz_gpu_batch *batch);

enum {
    PZ_GPU_UPLOAD = 1,
    PZ_GPU_DECODE = 2,
    PZ_GPU_DOWNLOAD = 4, /* every result, into a buffer of the batch's own */
    PZ_GPU_REPORT = 8,   /* which jobs are damaged */
    PZ_GPU_ALL_STEPS = 15,
};
enum { PZ_GPU_POLL_NS = 250 * 1000 }; /* adds little to a batch's time, and takes little CPU */

/* Each queues work behind that of earlier calls. After a failure the batch can only be freed. */
enum pz_status pz_gpu_batch_start(struct pz_gpu_batch *batch, unsigned steps, struct pz_error *err);
enum pz_status pz_gpu_batch_download(struct pz_gpu_batch *batch, const struct pz_job *job,
                                     uint8_t *to, struct pz_error *err);

/* These wait for all up to the last pz_gpu_batch_start(). Waiting sleeps; it does not spin. */
enum pz_status pz_gpu_batch_wait(struct pz_gpu_batch *batch, struct pz_error *err);
/*
 * To be called every PZ_GPU_POLL_NS. After `seconds` it takes the whole card for stuck, and its
 * memory is never freed.
 */
enum pz_status pz_gpu_batch_poll(struct pz_gpu_batch *batch, unsigned seconds, bool *is_done,
                                 struct pz_error *err);

bool pz_gpu_batch_is_damaged(const struct pz_gpu_batch *batch, const struct pz_job *job);
/* After PZ_GPU_DOWNLOAD: a job's bytes, until the plan is cleared. NULL if it is damaged. */
const uint8_t *pz_gpu_batch_result(const struct pz_gpu_batch *batch, const struct pz_job *job);

#endif
