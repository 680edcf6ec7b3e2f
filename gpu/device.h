/* The card, and batches of work for it. Several threads may share a card, but not a batch. */
#ifndef PZ_GPU_DEVICE_H
#define PZ_GPU_DEVICE_H

#include "gpu/plan.h"

struct pz_gpu;
struct pz_gpu_batch;

/* Whether this build has the kernels and the machine a driver. It does not start CUDA. */
bool pz_gpu_may_exist(void);

/*
 * Starts CUDA on the first visible card, so the process must not fork() afterwards. PZ_NOT_FOUND
 * if there is none. A card that serves one process at a time is refused unless `may_claim`.
 */
enum pz_status pz_gpu_open(bool may_claim, struct pz_gpu **out, struct pz_error *err);
void pz_gpu_close(struct pz_gpu *gpu); /* After its batches. Accepts NULL. */
const char *pz_gpu_name(const struct pz_gpu *gpu);

/* A batch has its own stream. It takes all of `room` on the card, and pins all but `work`. */
enum pz_status pz_gpu_batch_new(struct pz_gpu *gpu, const struct pz_room *room,
                                struct pz_gpu_batch **out, struct pz_error *err);
void pz_gpu_batch_free(struct pz_gpu_batch *batch); /* Accepts NULL. */

/* Must be left alone from a start until the wait. */
struct pz_gpu_plan *pz_gpu_batch_plan(struct pz_gpu_batch *batch);

/* The steps of a batch. Only benchmarks run fewer than all three. */
enum { PZ_GPU_UPLOAD = 1, PZ_GPU_DECODE = 2, PZ_GPU_DOWNLOAD = 4, PZ_GPU_ALL_STEPS = 7 };

/* If any of these fails, the batch can only be freed. Waiting sleeps; it does not spin. */
enum pz_status pz_gpu_batch_start(struct pz_gpu_batch *batch, unsigned steps, struct pz_error *err);
enum pz_status pz_gpu_batch_wait(struct pz_gpu_batch *batch, struct pz_error *err);
/* Gives up after that long, and then takes the whole card for stuck: its memory is never freed. */
enum pz_status pz_gpu_batch_wait_for(struct pz_gpu_batch *batch, unsigned seconds,
                                     struct pz_error *err);

/* A job's bytes, until the plan is cleared. NULL if a kernel found its stream damaged. */
const uint8_t *pz_gpu_batch_result(const struct pz_gpu_batch *batch, const struct pz_job *job);

#endif
