/*
 * A plan turns stored streams into work for the kernels, without calling CUDA. A job is all that
 * decodes one chunk, a task is the work of one thread block, and a batch runs one plan. Headers and
 * framing are checked here, by the same code that the CPU's decoders use.
 */
#ifndef PZ_GPU_PLAN_H
#define PZ_GPU_PLAN_H

#include "codecs/codec.h"
#include "gpu/tasks.h"

/*
 * A batch has four buffers on the card: stored bytes, intermediate results, decoded bytes, and
 * control, which holds a damage flag for each job and then the tasks.
 */
enum pz_area { PZ_AREA_IN, PZ_AREA_WORK, PZ_AREA_OUT, PZ_AREA_CONTROL, PZ_AREA_COUNT };
enum { PZ_AREA_BYTES_MAX = 1 << 30 };

/* The size of each area. */
struct pz_room {
    size_t bytes[PZ_AREA_COUNT];
};

struct pz_gpu_plan_extent {
    struct pz_room used;
    size_t tasks[PZ_KERNEL_COUNT];
    uint32_t jobs;
};

struct pz_gpu_plan {
    struct pz_room room;
    uint8_t *in; /* the host's side of PZ_AREA_IN, followed by PZ_SLACK bytes; borrowed */
    struct pz_gpu_plan_extent now, committed; /* with the job being planned, and without it */
    uint8_t *tasks[PZ_KERNEL_COUNT];
    size_t capacity[PZ_KERNEL_COUNT]; /* of each of those, in bytes */
};

struct pz_job {
    struct pz_gpu_plan *plan;
    uint32_t index;
    uint32_t out, bytes; /* its result within PZ_AREA_OUT */
};

void pz_gpu_plan_init(struct pz_gpu_plan *plan, const struct pz_room *room, uint8_t *in);
void pz_gpu_plan_destroy(struct pz_gpu_plan *plan);
void pz_gpu_plan_clear(struct pz_gpu_plan *plan);

/*
 * Between these two, the functions of jobs.h plan the job. It is undone unless `status`, which is
 * returned, is PZ_OK. PZ_TOO_LARGE from any of them means that the plan has no room for it.
 */
struct pz_job pz_gpu_plan_begin(struct pz_gpu_plan *plan);
enum pz_status pz_gpu_plan_end(struct pz_gpu_plan *plan, enum pz_status status,
                               struct pz_error *err);

/* Makes room for the job's result. */
enum pz_status pz_job_reserve(struct pz_job *job, uint64_t bytes, struct pz_error *err);

/* Each gives the position of a new region. */
enum pz_status pz_gpu_plan_reserve(struct pz_gpu_plan *plan, enum pz_area area, uint64_t bytes,
                                   uint32_t *at, struct pz_error *err);
enum pz_status pz_gpu_plan_copy_in(struct pz_gpu_plan *plan, const void *from, size_t bytes,
                                   uint32_t *at, struct pz_error *err);

/* `task` has the type that PZ_GPU_KERNELS gives for the kernel. */
enum pz_status pz_gpu_plan_add_task(struct pz_gpu_plan *plan, enum pz_kernel kernel,
                                    const void *task, struct pz_error *err);

/*
 * Moves a job that is alone in its plan to this one, so that many threads can plan for one batch.
 * The caller then copies the other plan's `in` to `*in`.
 */
enum pz_status pz_gpu_plan_adopt(struct pz_gpu_plan *plan, struct pz_job *job, uint8_t **in,
                                 struct pz_error *err);

struct pz_sealed {
    size_t tasks_at[PZ_KERNEL_COUNT];
    size_t bytes;
};

/* Writes the control area. */
void pz_gpu_plan_seal(const struct pz_gpu_plan *plan, uint8_t *control, struct pz_sealed *out);

#endif
