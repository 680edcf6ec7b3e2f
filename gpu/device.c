#include "gpu/device.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/arith.h"
#include "gpu/driver.h"

/* From embed.S. Empty in a build without nvcc. */
extern const uint8_t pz_gpu_image[];
extern const uint64_t pz_gpu_image_bytes;

#define DESCRIBE_KERNEL(constant, name, task, threads) {"pz_" #name, threads},
static const struct {
    const char *name;
    unsigned threads;
} kernels[] = {PZ_GPU_KERNELS(DESCRIBE_KERNEL)};

struct pz_gpu {
    struct pz_driver cu;
    int device;
    char name[128];
    struct CUctx_st *context;
    struct CUmod_st *module;
    struct CUfunc_st *functions[PZ_KERNEL_COUNT];
    atomic_bool is_stuck; /* if so nothing is freed, since the driver would wait for the card */
};

struct pz_gpu_batch {
    struct pz_gpu *gpu;
    struct pz_gpu_plan plan;
    struct CUstream_st *stream;
    struct CUevent_st *finished;
    /* Separate allocations, so that a sanitizer sees a kernel leave any of them. */
    pz_cu_address card[PZ_AREA_COUNT];
    void *host[PZ_AREA_COUNT];
    struct pz_sealed sealed;
    uint64_t polls; /* since the last start */
};

#define TRY_CU(gpu, ...) PZ_TRY(PZ_CU(&(gpu)->cu, err, __VA_ARGS__))

bool pz_gpu_has_kernels(void)
{
    return pz_gpu_image_bytes > 0;
}

static enum pz_status find_card(struct pz_gpu *gpu, bool may_claim, struct pz_error *err)
{
    if (!pz_gpu_has_kernels())
        return pz_fail(err, PZ_NOT_FOUND, "this pzfs was built without nvcc");
    PZ_TRY(pz_driver_load(&gpu->cu, err));
    pz_cu_result started = gpu->cu.cuInit(0);
    if (started == PZ_CU_ERROR_NO_DEVICE || started == PZ_CU_ERROR_STUB_LIBRARY)
        return pz_fail(err, PZ_NOT_FOUND, "the NVIDIA driver shows no card");
    PZ_TRY(pz_driver_check(&gpu->cu, "cuInit", started, err));
    int mode = 0;
    TRY_CU(gpu, cuDeviceGet, &gpu->device, 0);
    TRY_CU(gpu, cuDeviceGetName, gpu->name, sizeof gpu->name - 1, gpu->device);
    TRY_CU(gpu, cuDeviceGetAttribute, &mode, PZ_CU_ATTRIBUTE_COMPUTE_MODE, gpu->device);
    if (mode != PZ_CU_COMPUTE_MODE_SHARED && !may_claim)
        return pz_fail(err, PZ_DENIED, "%s is not open to several processes at once", gpu->name);
    return PZ_OK;
}

static enum pz_status load_kernels(struct pz_gpu *gpu, struct pz_error *err)
{
    TRY_CU(gpu, cuDevicePrimaryCtxRetain, &gpu->context, gpu->device);
    TRY_CU(gpu, cuCtxSetCurrent, gpu->context);
    TRY_CU(gpu, cuModuleLoadData, &gpu->module, pz_gpu_image);
    for (size_t i = 0; i < PZ_KERNEL_COUNT; i++)
        TRY_CU(gpu, cuModuleGetFunction, &gpu->functions[i], gpu->module, kernels[i].name);
    return PZ_OK;
}

enum pz_status pz_gpu_open(bool may_claim, struct pz_gpu **out, struct pz_error *err)
{
    struct pz_gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu)
        return pz_fail_memory(err);
    if (find_card(gpu, may_claim, err) != PZ_OK || load_kernels(gpu, err) != PZ_OK) {
        pz_gpu_close(gpu);
        return pz_error_status(err);
    }
    *out = gpu;
    return PZ_OK;
}

void pz_gpu_close(struct pz_gpu *gpu)
{
    if (gpu && gpu->context && !gpu->is_stuck) {
        gpu->cu.cuCtxSetCurrent(gpu->context);
        if (gpu->module)
            gpu->cu.cuModuleUnload(gpu->module);
        gpu->cu.cuCtxSetCurrent(NULL);
        gpu->cu.cuDevicePrimaryCtxRelease(gpu->device);
    }
    free(gpu);
}

const char *pz_gpu_name(const struct pz_gpu *gpu)
{
    return gpu->name;
}

bool pz_gpu_is_stuck(const struct pz_gpu *gpu)
{
    return gpu->is_stuck;
}

enum pz_status pz_gpu_memory(struct pz_gpu *gpu, size_t *free_bytes, size_t *total_bytes,
                             struct pz_error *err)
{
    TRY_CU(gpu, cuCtxSetCurrent, gpu->context);
    return PZ_CU(&gpu->cu, err, cuMemGetInfo, free_bytes, total_bytes);
}

enum pz_status pz_gpu_pin_memory(struct pz_gpu *gpu, void *start, size_t bytes,
                                 struct pz_error *err)
{
    TRY_CU(gpu, cuCtxSetCurrent, gpu->context);
    return PZ_CU(&gpu->cu, err, cuMemHostRegister, start, bytes, 0);
}

void pz_gpu_unpin_memory(struct pz_gpu *gpu, void *start)
{
    if (gpu->is_stuck)
        return;
    gpu->cu.cuCtxSetCurrent(gpu->context);
    gpu->cu.cuMemHostUnregister(start);
}

static enum pz_status equip(struct pz_gpu_batch *batch, const struct pz_room *room,
                            struct pz_error *err)
{
    struct pz_gpu *gpu = batch->gpu;
    TRY_CU(gpu, cuCtxSetCurrent, gpu->context);
    TRY_CU(gpu, cuStreamCreate, &batch->stream, PZ_CU_STREAM_NON_BLOCKING);
    /* The host polls this event, because waiting on the stream would keep a CPU busy. */
    TRY_CU(gpu, cuEventCreate, &batch->finished,
           PZ_CU_EVENT_BLOCKING_SYNC | PZ_CU_EVENT_DISABLE_TIMING);
    for (size_t area = 0; area < PZ_AREA_COUNT; area++) {
        if (room->bytes[area] > PZ_AREA_BYTES_MAX)
            return pz_fail(err, PZ_TOO_LARGE, "a batch for the GPU is too large");
        size_t bytes = room->bytes[area];
        TRY_CU(gpu, cuMemAlloc, &batch->card[area], bytes + PZ_GPU_SLACK);
        if (area == PZ_AREA_IN || area == PZ_AREA_CONTROL)
            TRY_CU(gpu, cuMemHostAlloc, &batch->host[area], bytes + PZ_SLACK, 0);
    }
    pz_gpu_plan_init(&batch->plan, room, batch->host[PZ_AREA_IN]);
    return PZ_OK;
}

enum pz_status pz_gpu_batch_new(struct pz_gpu *gpu, const struct pz_room *room,
                                struct pz_gpu_batch **out, struct pz_error *err)
{
    struct pz_gpu_batch *batch = calloc(1, sizeof *batch);
    if (!batch)
        return pz_fail_memory(err);
    batch->gpu = gpu;
    if (equip(batch, room, err) != PZ_OK) {
        pz_gpu_batch_free(batch);
        return pz_error_status(err);
    }
    *out = batch;
    return PZ_OK;
}

static void unequip(struct pz_gpu_batch *batch)
{
    const struct pz_driver *cu = &batch->gpu->cu;
    cu->cuCtxSetCurrent(batch->gpu->context);
    if (batch->stream) {
        cu->cuStreamSynchronize(batch->stream); /* a start that failed may have left copies on it */
        cu->cuStreamDestroy(batch->stream);
    }
    if (batch->finished)
        cu->cuEventDestroy(batch->finished);
    for (size_t area = 0; area < PZ_AREA_COUNT; area++) {
        if (batch->card[area])
            cu->cuMemFree(batch->card[area]);
        if (batch->host[area])
            cu->cuMemFreeHost(batch->host[area]);
    }
}

void pz_gpu_batch_free(struct pz_gpu_batch *batch)
{
    if (!batch)
        return;
    if (!batch->gpu->is_stuck)
        unequip(batch);
    pz_gpu_plan_destroy(&batch->plan);
    free(batch);
}

struct pz_gpu_plan *pz_gpu_batch_plan(struct pz_gpu_batch *batch)
{
    return &batch->plan;
}

static enum pz_status upload(struct pz_gpu_batch *batch, enum pz_area area, size_t bytes,
                             struct pz_error *err)
{
    return PZ_CU(&batch->gpu->cu, err, cuMemcpyHtoDAsync, batch->card[area], batch->host[area],
                 bytes, batch->stream);
}

static enum pz_status download(struct pz_gpu_batch *batch, enum pz_area area, size_t bytes,
                               struct pz_error *err)
{
    return PZ_CU(&batch->gpu->cu, err, cuMemcpyDtoHAsync, batch->host[area], batch->card[area],
                 bytes, batch->stream);
}

static enum pz_status launch(struct pz_gpu_batch *batch, enum pz_kernel kernel,
                             struct pz_error *err)
{
    size_t tasks = batch->plan.now.tasks[kernel];
    if (tasks == 0)
        return PZ_OK;
    const pz_cu_address *card = batch->card;
    struct pz_launch argument = {
        .tasks = (const void *)(card[PZ_AREA_CONTROL] + batch->sealed.tasks_at[kernel]),
        .in = (const uint8_t *)card[PZ_AREA_IN],
        .work = (uint8_t *)card[PZ_AREA_WORK],
        .out = (uint8_t *)card[PZ_AREA_OUT],
        .damaged = (uint32_t *)card[PZ_AREA_CONTROL],
    };
    void *arguments[] = {&argument};
    return PZ_CU(&batch->gpu->cu, err, cuLaunchKernel, batch->gpu->functions[kernel], tasks, 1, 1,
                 kernels[kernel].threads, 1, 1, 0, batch->stream, arguments, NULL);
}

enum pz_status pz_gpu_batch_start(struct pz_gpu_batch *batch, unsigned steps, struct pz_error *err)
{
    const struct pz_gpu_plan_extent *extent = &batch->plan.now;
    TRY_CU(batch->gpu, cuCtxSetCurrent, batch->gpu->context);
    if (extent->jobs > 0 && steps & PZ_GPU_UPLOAD) {
        pz_gpu_plan_seal(&batch->plan, batch->host[PZ_AREA_CONTROL], &batch->sealed);
        PZ_TRY(upload(batch, PZ_AREA_CONTROL, batch->sealed.bytes, err));
        PZ_TRY(upload(batch, PZ_AREA_IN, extent->used.bytes[PZ_AREA_IN], err));
    }
    for (size_t kernel = 0; kernel < PZ_KERNEL_COUNT && steps & PZ_GPU_DECODE; kernel++)
        PZ_TRY(launch(batch, kernel, err));
    if (extent->jobs > 0 && steps & PZ_GPU_DOWNLOAD) {
        if (!batch->host[PZ_AREA_OUT])
            TRY_CU(batch->gpu, cuMemHostAlloc, &batch->host[PZ_AREA_OUT],
                   batch->plan.room.bytes[PZ_AREA_OUT], 0);
        PZ_TRY(download(batch, PZ_AREA_OUT, extent->used.bytes[PZ_AREA_OUT], err));
    }
    if (extent->jobs > 0 && steps & PZ_GPU_REPORT)
        PZ_TRY(download(batch, PZ_AREA_CONTROL, extent->jobs * sizeof(uint32_t), err));
    batch->polls = 0;
    return PZ_CU(&batch->gpu->cu, err, cuEventRecord, batch->finished, batch->stream);
}

enum pz_status pz_gpu_batch_download(struct pz_gpu_batch *batch, const struct pz_job *job,
                                     uint8_t *to, struct pz_error *err)
{
    return PZ_CU(&batch->gpu->cu, err, cuMemcpyDtoHAsync, to, batch->card[PZ_AREA_OUT] + job->out,
                 job->bytes, batch->stream);
}

enum pz_status pz_gpu_batch_wait(struct pz_gpu_batch *batch, struct pz_error *err)
{
    TRY_CU(batch->gpu, cuCtxSetCurrent, batch->gpu->context);
    return PZ_CU(&batch->gpu->cu, err, cuEventSynchronize, batch->finished);
}

/* It counts polls, not time, so that a process that was suspended does not blame the card. */
enum pz_status pz_gpu_batch_poll(struct pz_gpu_batch *batch, unsigned seconds, bool *is_done,
                                 struct pz_error *err)
{
    struct pz_gpu *gpu = batch->gpu;
    *is_done = false;
    TRY_CU(gpu, cuCtxSetCurrent, gpu->context);
    pz_cu_result result = gpu->cu.cuEventQuery(batch->finished);
    *is_done = result == 0;
    if (result != PZ_CU_ERROR_NOT_READY)
        return pz_driver_check(&gpu->cu, "cuEventQuery", result, err);
    if (++batch->polls * PZ_GPU_POLL_NS < seconds * UINT64_C(1000000000))
        return PZ_OK;
    gpu->is_stuck = true;
    return pz_fail(err, PZ_IO, "%s has not finished a batch in %u seconds", gpu->name, seconds);
}

bool pz_gpu_batch_is_damaged(const struct pz_gpu_batch *batch, const struct pz_job *job)
{
    return ((const uint32_t *)batch->host[PZ_AREA_CONTROL])[job->index];
}

const uint8_t *pz_gpu_batch_result(const struct pz_gpu_batch *batch, const struct pz_job *job)
{
    const uint8_t *out = batch->host[PZ_AREA_OUT];
    return pz_gpu_batch_is_damaged(batch, job) ? NULL : out + job->out;
}
