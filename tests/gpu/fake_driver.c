/*
 * A stand-in for libcuda.so.1 that runs kernels in the emulator. It is as unhelpful as CUDA may be:
 * nothing on a stream happens until someone waits for it, and new memory holds junk. Misuse aborts.
 *
 *   FAKE_CUDA_LOG=FILE                gets a line for each call, and for each variant that runs
 *   FAKE_CUDA_EXCLUSIVE=1             the card serves one process at a time
 *   FAKE_CUDA_FREE=FILE               holds how many of the card's 16,384 MiB are free
 *   FAKE_CUDA_INSTANT=1               repeated LC blocks take next to no time
 *
 * These are faults:
 *
 *   FAKE_CUDA_FAIL=cuLaunchKernel:3   that function fails from its third call, then all others too
 *   FAKE_CUDA_ERROR=100               with this code instead of 999
 *   FAKE_CUDA_HANG=cuInit             that function never returns
 *   FAKE_CUDA_SLOW=500                each batch takes that many milliseconds
 *   FAKE_CUDA_STUCK=1                 the card finishes nothing
 *   FAKE_CUDA_WRONG=adm-4-2d          that variant (see variants.c) changes one bit of its output
 *   FAKE_CUDA_FROM=5                  the faults begin with the fifth chunk after the self-test
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

#include "base/arith.h"
#include "gpu/driver.h"
#include "tests/gpu/variants.h"

#define DECLARE(name, suffix, ...)                                                                 \
    __attribute__((visibility("default"))) pz_cu_result name(__VA_ARGS__) __asm__(#name #suffix);
PZ_CU_FUNCTIONS(DECLARE)

#define REQUIRE(condition) ((condition) ? (void)0 : emu_fault("%s needs %s", __func__, #condition))

enum {
    FATBIN_MAGIC = 0xBA55ED50U,
    ERROR_UNKNOWN = 999,
    COMPUTE_MODE_EXCLUSIVE = 3,
    CARD_MIB = 16384
};

struct allocation {
    LIST_ENTRY(allocation) link;
    uint8_t *start;
    size_t bytes;
    bool is_pinned;     /* otherwise it is on the card */
    bool is_registered; /* the caller's own memory */
    unsigned downloads; /* that are queued */
};

struct operation {
    STAILQ_ENTRY(operation) link;
    struct allocation *target; /* of a download */
    void *to;
    const void *from;
    size_t count; /* of bytes, or of a kernel's blocks */
    const struct emu_kernel *kernel;
    struct pz_launch argument;
};

struct CUstream_st {
    STAILQ_HEAD(, operation) pending;
    uint64_t queued, finished;
};

struct CUevent_st {
    struct CUstream_st *stream;
    uint64_t queued, due_ms;
    bool was_queried;
};

struct CUctx_st {
    unsigned users, objects;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, allocation) allocations;
static struct CUctx_st context;
/* LeakSanitizer can crash on thread-local storage that is allocated after dlopen(). */
static _Thread_local struct CUctx_st *current __attribute__((tls_model("initial-exec")));
static pid_t started_in;
static pz_cu_result sticky_error;
static bool is_stuck;
static unsigned long chunks; /* downloads into registered memory */

/* The value of a fault's variable, once faults have begun. */
static const char *fault(const char *name)
{
    const char *from = getenv("FAKE_CUDA_FROM");
    return from && chunks < strtoul(from, NULL, 10) ? NULL : getenv(name);
}

static bool is_fault(const char *name, const char *value)
{
    const char *wish = fault(name);
    return wish && strcmp(wish, value) == 0;
}

static uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static void log_line(const char *line)
{
    const char *path = getenv("FAKE_CUDA_LOG");
    FILE *log = path ? fopen(path, "ae") : NULL;
    if (log) {
        fprintf(log, "%s\n", line);
        fclose(log);
    }
}

/* A driver's exit handler may wait for a call that is in progress, so this one does. */
__attribute__((destructor)) static void unload(void)
{
    pthread_mutex_lock(&lock);
}

static pz_cu_result injected_error(const char *function)
{
    static unsigned long calls;
    const char *wish = fault("FAKE_CUDA_FAIL"), *code = getenv("FAKE_CUDA_ERROR");
    size_t length = strlen(function);
    if (!wish || strncmp(wish, function, length) != 0 || wish[length] != ':' ||
        ++calls < strtoul(wish + length + 1, NULL, 10))
        return 0;
    return code ? strtoul(code, NULL, 10) : ERROR_UNKNOWN;
}

static pz_cu_result enter(const char *function)
{
    pthread_mutex_lock(&lock);
    REQUIRE(started_in == getpid());
    log_line(function);
    while (is_fault("FAKE_CUDA_HANG", function))
        pause();
    if (!sticky_error)
        sticky_error = injected_error(function);
    return sticky_error;
}

static void leave(const pz_cu_result *result)
{
    (void)result;
    pthread_mutex_unlock(&lock);
}

/* Functions that release something go on after a failure, so that leaks still show. */
#define ENTER_ANYWAY() __attribute__((cleanup(leave))) pz_cu_result result = enter(__func__)
#define ENTER()                                                                                    \
    ENTER_ANYWAY();                                                                                \
    if (result)                                                                                    \
    return result
#define ENTER_CONTEXT()                                                                            \
    ENTER();                                                                                       \
    REQUIRE(current == &context && context.users > 0)

static void *new_object(size_t bytes)
{
    void *object = calloc(1, bytes);
    REQUIRE(object);
    context.objects++;
    return object;
}

static void free_object(void *object)
{
    REQUIRE(object && current == &context);
    context.objects--;
    free(object);
}

pz_cu_result cuInit(unsigned flags)
{
    if (!started_in)
        started_in = getpid();
    ENTER();
    REQUIRE(flags == 0);
    return 0;
}

pz_cu_result cuGetErrorString(pz_cu_result result, const char **text)
{
    *text = result ? "injected failure" : "no error";
    return 0;
}

pz_cu_result cuDeviceGet(int *device, int ordinal)
{
    ENTER();
    *device = ordinal;
    return 0;
}

pz_cu_result cuDeviceGetName(char *name, int length, int device)
{
    ENTER();
    snprintf(name, length, "Emulated GPU %d", device);
    return 0;
}

pz_cu_result cuDeviceGetAttribute(int *value, unsigned attribute, int device)
{
    ENTER();
    REQUIRE(attribute == PZ_CU_ATTRIBUTE_COMPUTE_MODE && device == 0);
    *value = getenv("FAKE_CUDA_EXCLUSIVE") ? COMPUTE_MODE_EXCLUSIVE : PZ_CU_COMPUTE_MODE_SHARED;
    return 0;
}

pz_cu_result cuDevicePrimaryCtxRetain(struct CUctx_st **out, int device)
{
    ENTER();
    REQUIRE(device == 0);
    context.users++;
    *out = &context;
    return 0;
}

pz_cu_result cuDevicePrimaryCtxRelease(int device)
{
    ENTER_ANYWAY();
    REQUIRE(device == 0 && context.users > 0);
    context.users--;
    REQUIRE(context.users > 0 || context.objects == 0);
    return result;
}

pz_cu_result cuCtxSetCurrent(struct CUctx_st *chosen)
{
    ENTER_ANYWAY();
    current = chosen;
    return result;
}

pz_cu_result cuModuleLoadData(struct CUmod_st **module, const void *image)
{
    ENTER_CONTEXT();
    REQUIRE((uintptr_t)image % 8 == 0 && pz_load_le32(image) == FATBIN_MAGIC);
    *module = new_object(1);
    return 0;
}

pz_cu_result cuModuleUnload(struct CUmod_st *module)
{
    ENTER_ANYWAY();
    free_object(module);
    return result;
}

pz_cu_result cuModuleGetFunction(struct CUfunc_st **function, struct CUmod_st *module,
                                 const char *name)
{
    ENTER_CONTEXT();
    const struct emu_kernel *kernel = emu_kernels;
    while (kernel->name && strcmp(kernel->name, name) != 0)
        kernel++;
    REQUIRE(module && kernel->name);
    *function = (struct CUfunc_st *)kernel;
    return 0;
}

pz_cu_result cuMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    ENTER_CONTEXT();
    const char *path = getenv("FAKE_CUDA_FREE");
    FILE *file = path ? fopen(path, "re") : NULL;
    char text[32];
    *free_bytes = *total_bytes = CARD_MIB * PZ_MIB;
    if (file && fgets(text, sizeof text, file))
        *free_bytes = strtoul(text, NULL, 10) * PZ_MIB;
    if (file)
        fclose(file);
    return 0;
}

static struct allocation *add_allocation(uint8_t *start, size_t bytes, bool is_pinned)
{
    for (struct allocation *each = LIST_FIRST(&allocations); each; each = LIST_NEXT(each, link))
        REQUIRE(start + bytes <= each->start || each->start + each->bytes <= start);
    struct allocation *allocation = new_object(sizeof *allocation);
    *allocation = (struct allocation){.start = start, .bytes = bytes, .is_pinned = is_pinned};
    LIST_INSERT_HEAD(&allocations, allocation, link);
    return allocation;
}

static void *allocate(size_t bytes, bool is_pinned)
{
    void *start = NULL;
    REQUIRE(bytes > 0 && posix_memalign(&start, 256, bytes) == 0);
    memset(start, 0xA5, bytes);
    return add_allocation(start, bytes, is_pinned)->start;
}

static struct allocation *holder(const void *start, size_t bytes, bool is_pinned)
{
    for (struct allocation *each = LIST_FIRST(&allocations); each; each = LIST_NEXT(each, link)) {
        size_t offset = (uintptr_t)start - (uintptr_t)each->start;
        if (each->is_pinned == is_pinned && offset < each->bytes && bytes <= each->bytes - offset)
            return each;
    }
    emu_fault("%zu bytes at %p are not %s", bytes, start, is_pinned ? "pinned" : "on the card");
}

static void release(void *start, bool is_pinned, bool is_registered)
{
    struct allocation *allocation = holder(start, 1, is_pinned);
    REQUIRE(!is_stuck); /* it would wait for ever */
    REQUIRE(allocation->start == start && allocation->is_registered == is_registered);
    REQUIRE(allocation->downloads == 0);
    LIST_REMOVE(allocation, link);
    if (!is_registered)
        free(start);
    free_object(allocation);
}

pz_cu_result cuMemHostRegister(void *memory, size_t bytes, unsigned flags)
{
    ENTER_CONTEXT();
    REQUIRE(flags == 0 && ((uintptr_t)memory | bytes) % getpagesize() == 0);
    add_allocation(memory, bytes, true)->is_registered = true;
    return 0;
}

pz_cu_result cuMemHostUnregister(void *memory)
{
    ENTER_ANYWAY();
    REQUIRE(msync(memory, 1, MS_ASYNC) == 0); /* still mapped */
    release(memory, true, true);
    return result;
}

pz_cu_result cuMemAlloc(pz_cu_address *address, size_t bytes)
{
    ENTER_CONTEXT();
    *address = (pz_cu_address)allocate(bytes, false);
    return 0;
}

pz_cu_result cuMemFree(pz_cu_address address)
{
    ENTER_ANYWAY();
    release((void *)address, false, false);
    return result;
}

pz_cu_result cuMemHostAlloc(void **memory, size_t bytes, unsigned flags)
{
    ENTER_CONTEXT();
    REQUIRE(flags == 0);
    *memory = allocate(bytes, true);
    return 0;
}

pz_cu_result cuMemFreeHost(void *memory)
{
    ENTER_ANYWAY();
    release(memory, true, false);
    return result;
}

static pz_cu_result enqueue(struct CUstream_st *stream, struct operation operation)
{
    REQUIRE(stream && operation.count > 0);
    struct operation *queued = new_object(sizeof *queued);
    *queued = operation;
    STAILQ_INSERT_TAIL(&stream->pending, queued, link);
    stream->queued++;
    return 0;
}

static void perform(const struct operation *operation)
{
    const struct emu_kernel *kernel = operation->kernel;
    if (!kernel) {
        memcpy(operation->to, operation->from, operation->count);
        return;
    }
    enum pz_kernel which = (enum pz_kernel)(kernel - emu_kernels);
    if (which == PZ_KERNEL_LC && getenv("FAKE_CUDA_INSTANT"))
        launch_lc_from_memory(&operation->argument, operation->count);
    else
        emu_launch(kernel->run, &operation->argument, operation->count, kernel->threads);
    struct variant last = {0};
    for (size_t task = 0; task < operation->count; task++) {
        struct variant variant = variant_of(which, &operation->argument, task);
        if (strcmp(variant.name, last.name) != 0)
            log_line(variant.name);
        if (variant.output != last.output && is_fault("FAKE_CUDA_WRONG", variant.name))
            *variant.output ^= 1;
        last = variant;
    }
}

static void *run_event(void *arg)
{
    const struct CUevent_st *event = arg;
    struct CUstream_st *stream = event->stream;
    current = &context;
    for (; stream->finished < event->queued; stream->finished++) {
        struct operation *operation = STAILQ_FIRST(&stream->pending);
        STAILQ_REMOVE_HEAD(&stream->pending, link);
        if (!sticky_error)
            perform(operation);
        if (operation->target)
            operation->target->downloads--;
        free_object(operation);
    }
    return NULL;
}

/* pzfs measures its own threads' processor time, so an instant card works on another. */
static void run_until(struct CUstream_st *stream, uint64_t queued)
{
    struct CUevent_st event = {.stream = stream, .queued = queued};
    pthread_t card;
    REQUIRE(!is_stuck);
    if (getenv("FAKE_CUDA_INSTANT"))
        REQUIRE(!pthread_create(&card, NULL, run_event, &event) && !pthread_join(card, NULL));
    else
        run_event(&event);
}

pz_cu_result cuMemcpyHtoDAsync(pz_cu_address to, const void *from, size_t bytes,
                               struct CUstream_st *stream)
{
    ENTER_CONTEXT();
    REQUIRE(holder((void *)to, bytes, false) && holder(from, bytes, true));
    return enqueue(stream, (struct operation){.to = (void *)to, .from = from, .count = bytes});
}

pz_cu_result cuMemcpyDtoHAsync(void *to, pz_cu_address from, size_t bytes,
                               struct CUstream_st *stream)
{
    ENTER_CONTEXT();
    struct allocation *target = holder(to, bytes, true);
    REQUIRE(holder((void *)from, bytes, false));
    target->downloads++;
    chunks += target->is_registered;
    return enqueue(stream, (struct operation){
                               .target = target, .to = to, .from = (void *)from, .count = bytes});
}

pz_cu_result cuLaunchKernel(struct CUfunc_st *function, unsigned blocks_x, unsigned blocks_y,
                            unsigned blocks_z, unsigned threads_x, unsigned threads_y,
                            unsigned threads_z, unsigned shared_bytes, struct CUstream_st *stream,
                            void **arguments, void **extra)
{
    ENTER_CONTEXT();
    const struct emu_kernel *kernel = (const struct emu_kernel *)function;
    const struct pz_launch *launch = arguments[0];
    REQUIRE(blocks_x <= INT32_MAX && blocks_y == 1 && blocks_z == 1);
    REQUIRE(threads_x == kernel->threads && threads_y == 1 && threads_z == 1);
    REQUIRE(shared_bytes == 0 && !extra);
    const void *areas[] = {launch->tasks, launch->in, launch->work, launch->out, launch->damaged};
    for (size_t i = 0; i < PZ_COUNT(areas); i++)
        holder(areas[i], 1, false);
    return enqueue(stream,
                   (struct operation){.count = blocks_x, .kernel = kernel, .argument = *launch});
}

pz_cu_result cuStreamCreate(struct CUstream_st **stream, unsigned flags)
{
    ENTER_CONTEXT();
    REQUIRE(flags == PZ_CU_STREAM_NON_BLOCKING);
    *stream = new_object(sizeof **stream);
    STAILQ_INIT(&(*stream)->pending);
    return 0;
}

pz_cu_result cuStreamSynchronize(struct CUstream_st *stream)
{
    ENTER_ANYWAY();
    run_until(stream, stream->queued);
    return result;
}

pz_cu_result cuStreamDestroy(struct CUstream_st *stream)
{
    ENTER_ANYWAY();
    REQUIRE(STAILQ_EMPTY(&stream->pending));
    free_object(stream);
    return result;
}

pz_cu_result cuEventCreate(struct CUevent_st **event, unsigned flags)
{
    ENTER_CONTEXT();
    REQUIRE(flags & PZ_CU_EVENT_BLOCKING_SYNC);
    *event = new_object(sizeof **event);
    return 0;
}

pz_cu_result cuEventRecord(struct CUevent_st *event, struct CUstream_st *stream)
{
    ENTER_CONTEXT();
    const char *slow = fault("FAKE_CUDA_SLOW");
    *event = (struct CUevent_st){stream, stream->queued,
                                 slow ? now_ms() + strtoul(slow, NULL, 10) : 0, false};
    return 0;
}

pz_cu_result cuEventQuery(struct CUevent_st *event)
{
    ENTER_CONTEXT();
    REQUIRE(event->stream);
    is_stuck = fault("FAKE_CUDA_STUCK");
    bool is_first = !event->was_queried;
    event->was_queried = true;
    if (is_first || is_stuck || now_ms() < event->due_ms)
        return PZ_CU_ERROR_NOT_READY;
    run_until(event->stream, event->queued);
    return 0;
}

pz_cu_result cuEventSynchronize(struct CUevent_st *event)
{
    ENTER_CONTEXT();
    REQUIRE(event->stream);
    run_until(event->stream, event->queued);
    return 0;
}

pz_cu_result cuEventDestroy(struct CUevent_st *event)
{
    ENTER_ANYWAY();
    free_object(event);
    return result;
}
