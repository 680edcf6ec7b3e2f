#include "gpu/plan.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/grow.h"

#define TASK_BYTES(constant, name, task, threads) sizeof(struct task),
static const size_t task_bytes[] = {PZ_GPU_KERNELS(TASK_BYTES)};

void pz_gpu_plan_init(struct pz_gpu_plan *plan, const struct pz_room *room, uint8_t *in)
{
    *plan = (struct pz_gpu_plan){.room = *room, .in = in};
    pz_gpu_plan_clear(plan);
}

void pz_gpu_plan_destroy(struct pz_gpu_plan *plan)
{
    for (size_t kernel = 0; kernel < PZ_KERNEL_COUNT; kernel++)
        free(plan->tasks[kernel]);
}

void pz_gpu_plan_clear(struct pz_gpu_plan *plan)
{
    /* Each kernel's tasks may need padding before them. */
    plan->now = plan->committed = (struct pz_gpu_plan_extent){
        .used.bytes[PZ_AREA_CONTROL] = (size_t)PZ_KERNEL_COUNT * PZ_GPU_ALIGN,
    };
}

static enum pz_status take(struct pz_gpu_plan *plan, enum pz_area area, uint64_t bytes,
                           struct pz_error *err)
{
    uint64_t end;
    if (!pz_add(plan->now.used.bytes[area], bytes, &end) || end > plan->room.bytes[area])
        return pz_fail(err, PZ_TOO_LARGE, "the batch is full");
    plan->now.used.bytes[area] = end;
    return PZ_OK;
}

struct pz_job pz_gpu_plan_begin(struct pz_gpu_plan *plan)
{
    return (struct pz_job){.plan = plan, .index = plan->now.jobs};
}

enum pz_status pz_gpu_plan_end(struct pz_gpu_plan *plan, enum pz_status status,
                               struct pz_error *err)
{
    if (status == PZ_OK)
        status = take(plan, PZ_AREA_CONTROL, sizeof(uint32_t), err);
    plan->now.jobs++;
    if (status == PZ_OK)
        plan->committed = plan->now;
    else
        plan->now = plan->committed;
    return status;
}

enum pz_status pz_gpu_plan_reserve(struct pz_gpu_plan *plan, enum pz_area area, uint64_t bytes,
                                   uint32_t *at, struct pz_error *err)
{
    *at = (uint32_t)plan->now.used.bytes[area];
    return take(plan, area, pz_round_up(pz_min(bytes, UINT32_MAX), PZ_GPU_ALIGN), err);
}

enum pz_status pz_job_reserve(struct pz_job *job, uint64_t bytes, struct pz_error *err)
{
    job->bytes = (uint32_t)bytes;
    return pz_gpu_plan_reserve(job->plan, PZ_AREA_OUT, bytes, &job->out, err);
}

enum pz_status pz_gpu_plan_copy_in(struct pz_gpu_plan *plan, const void *from, size_t bytes,
                                   uint32_t *at, struct pz_error *err)
{
    PZ_TRY(pz_gpu_plan_reserve(plan, PZ_AREA_IN, bytes, at, err));
    memcpy(plan->in + *at, from, bytes);
    return PZ_OK;
}

enum pz_status pz_gpu_plan_add_task(struct pz_gpu_plan *plan, enum pz_kernel kernel,
                                    const void *task, struct pz_error *err)
{
    size_t count = plan->now.tasks[kernel], size = task_bytes[kernel];
    PZ_TRY(take(plan, PZ_AREA_CONTROL, size, err));
    if (!PZ_GROW(plan->tasks[kernel], plan->capacity[kernel], (count + 1) * size))
        return pz_fail_memory(err);
    memcpy(plan->tasks[kernel] + count * size, task, size);
    plan->now.tasks[kernel]++;
    return PZ_OK;
}

/* Where a job's regions begin in a larger plan, and its number there. */
struct shift {
    uint32_t job, in, work, out;
};

static void move_task(enum pz_kernel kernel, void *task, struct shift by)
{
    struct pz_lc_task *lc = task;
    struct pz_bitshuffle_task *bitshuffle = task;
    struct pz_rans_task *rans = task;
    struct pz_fse_task *fse = task;
    struct pz_adm_task *adm = task;

    switch (kernel) {
    case PZ_KERNEL_LC:
    case PZ_KERNEL_PFPL:
        lc->job = by.job;
        lc->in += by.in;
        lc->out += by.out;
        break;
    case PZ_KERNEL_BITSHUFFLE:
        bitshuffle->job = by.job;
        bitshuffle->in += by.in;
        bitshuffle->work += by.work;
        bitshuffle->out += by.out;
        break;
    case PZ_KERNEL_RANS:
        rans->job = by.job;
        rans->slots += by.in;
        rans->states += by.in;
        rans->directory += by.in;
        rans->words += by.in;
        rans->to += rans->to_out ? by.out : by.work;
        break;
    case PZ_KERNEL_FSE:
        fse->job = by.job;
        fse->counts += by.in;
        fse->in += by.in;
        fse->to += fse->to_out ? by.out : by.work;
        break;
    case PZ_KERNEL_ADM:
        adm->job = by.job;
        adm->offsets += by.work;
        adm->centers += by.work;
        adm->flags += by.work;
        adm->codes += by.work;
        adm->signals += by.work;
        adm->out += by.out;
        break;
    case PZ_KERNEL_DELTA:
        ((struct pz_delta_task *)task)->out += by.out;
        break;
    case PZ_KERNEL_COUNT:
        break;
    }
}

static enum pz_status copy_job(struct pz_gpu_plan *plan, const struct pz_gpu_plan *from,
                               struct shift *by, struct pz_error *err)
{
    const size_t *used = from->now.used.bytes;
    PZ_TRY(pz_gpu_plan_reserve(plan, PZ_AREA_IN, used[PZ_AREA_IN], &by->in, err));
    PZ_TRY(pz_gpu_plan_reserve(plan, PZ_AREA_WORK, used[PZ_AREA_WORK], &by->work, err));
    PZ_TRY(pz_gpu_plan_reserve(plan, PZ_AREA_OUT, used[PZ_AREA_OUT], &by->out, err));
    for (size_t kernel = 0; kernel < PZ_KERNEL_COUNT; kernel++) {
        size_t size = task_bytes[kernel];
        for (size_t i = 0; i < from->now.tasks[kernel]; i++) {
            PZ_TRY(pz_gpu_plan_add_task(plan, kernel, from->tasks[kernel] + i * size, err));
            move_task(kernel, plan->tasks[kernel] + (plan->now.tasks[kernel] - 1) * size, *by);
        }
    }
    return PZ_OK;
}

enum pz_status pz_gpu_plan_adopt(struct pz_gpu_plan *plan, struct pz_job *job, uint8_t **in,
                                 struct pz_error *err)
{
    struct shift by = {.job = plan->now.jobs};
    PZ_TRY(pz_gpu_plan_end(plan, copy_job(plan, job->plan, &by, err), err));
    *job = (struct pz_job){plan, by.job, job->out + by.out, job->bytes};
    *in = plan->in + by.in;
    return PZ_OK;
}

void pz_gpu_plan_seal(const struct pz_gpu_plan *plan, uint8_t *control, struct pz_sealed *out)
{
    out->bytes = plan->now.jobs * sizeof(uint32_t);
    memset(control, 0, out->bytes);
    for (size_t kernel = 0; kernel < PZ_KERNEL_COUNT; kernel++) {
        size_t bytes = plan->now.tasks[kernel] * task_bytes[kernel];
        out->tasks_at[kernel] = pz_round_up(out->bytes, PZ_GPU_ALIGN);
        out->bytes = out->tasks_at[kernel] + bytes;
        if (bytes > 0)
            memcpy(control + out->tasks_at[kernel], plan->tasks[kernel], bytes);
    }
}
