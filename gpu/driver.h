/*
 * The part of the CUDA driver API that pzfs calls. The library is loaded at run time, and declared
 * here so that building needs no toolkit. A test holds these declarations against cuda.h.
 */
#ifndef PZ_GPU_DRIVER_H
#define PZ_GPU_DRIVER_H

#include <stddef.h>

#include "base/error.h"

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUmod_st;
struct CUstream_st;

typedef unsigned pz_cu_result; /* 0 for success */
typedef unsigned long long pz_cu_address;

enum {
    PZ_CU_ERROR_OUT_OF_MEMORY = 2,
    PZ_CU_ERROR_STUB_LIBRARY = 34,
    PZ_CU_ERROR_NO_DEVICE = 100,
    PZ_CU_ERROR_NOT_READY = 600,
    PZ_CU_ATTRIBUTE_COMPUTE_MODE = 20,
    PZ_CU_COMPUTE_MODE_SHARED = 0,
    PZ_CU_STREAM_NON_BLOCKING = 1,
    PZ_CU_EVENT_BLOCKING_SYNC = 1,
    PZ_CU_EVENT_DISABLE_TIMING = 2,
};

/* For each function: its name, the suffix of its versioned symbol, and its parameters. */
#define PZ_CU_FUNCTIONS(X)                                                                         \
    X(cuInit, , unsigned flags)                                                                    \
    X(cuGetErrorString, , pz_cu_result result, const char **text)                                  \
    X(cuDeviceGet, , int *device, int ordinal)                                                     \
    X(cuDeviceGetName, , char *name, int length, int device)                                       \
    X(cuDeviceGetAttribute, , int *value, unsigned attribute, int device)                          \
    X(cuDevicePrimaryCtxRetain, , struct CUctx_st **context, int device)                           \
    X(cuDevicePrimaryCtxRelease, _v2, int device)                                                  \
    X(cuCtxSetCurrent, , struct CUctx_st *context)                                                 \
    X(cuModuleLoadData, , struct CUmod_st **module, const void *image)                             \
    X(cuModuleUnload, , struct CUmod_st *module)                                                   \
    X(cuModuleGetFunction, , struct CUfunc_st **function, struct CUmod_st *module,                 \
      const char *name)                                                                            \
    X(cuMemGetInfo, _v2, size_t *free_bytes, size_t *total_bytes)                                  \
    X(cuMemHostRegister, _v2, void *memory, size_t bytes, unsigned flags)                          \
    X(cuMemHostUnregister, , void *memory)                                                         \
    X(cuMemAlloc, _v2, pz_cu_address *address, size_t bytes)                                       \
    X(cuMemFree, _v2, pz_cu_address address)                                                       \
    X(cuMemHostAlloc, , void **memory, size_t bytes, unsigned flags)                               \
    X(cuMemFreeHost, , void *memory)                                                               \
    X(cuMemcpyHtoDAsync, _v2, pz_cu_address to, const void *from, size_t bytes,                    \
      struct CUstream_st *stream)                                                                  \
    X(cuMemcpyDtoHAsync, _v2, void *to, pz_cu_address from, size_t bytes,                          \
      struct CUstream_st *stream)                                                                  \
    X(cuLaunchKernel, , struct CUfunc_st *function, unsigned blocks_x, unsigned blocks_y,          \
      unsigned blocks_z, unsigned threads_x, unsigned threads_y, unsigned threads_z,               \
      unsigned shared_bytes, struct CUstream_st *stream, void **arguments, void **extra)           \
    X(cuStreamCreate, , struct CUstream_st **stream, unsigned flags)                               \
    X(cuStreamSynchronize, , struct CUstream_st *stream)                                           \
    X(cuStreamDestroy, _v2, struct CUstream_st *stream)                                            \
    X(cuEventCreate, , struct CUevent_st **event, unsigned flags)                                  \
    X(cuEventRecord, , struct CUevent_st *event, struct CUstream_st *stream)                       \
    X(cuEventQuery, , struct CUevent_st *event)                                                    \
    X(cuEventSynchronize, , struct CUevent_st *event)                                              \
    X(cuEventDestroy, _v2, struct CUevent_st *event)

#define PZ_CU_MEMBER(name, suffix, ...) pz_cu_result (*name)(__VA_ARGS__);
struct pz_driver {
    PZ_CU_FUNCTIONS(PZ_CU_MEMBER)
};

/* Loads the library, for good, but does not start it. PZ_NOT_FOUND if there is none. */
enum pz_status pz_driver_load(struct pz_driver *out, struct pz_error *err);

enum pz_status pz_driver_check(const struct pz_driver *driver, const char *name,
                               pz_cu_result result, struct pz_error *err);
#define PZ_CU(driver, err, name, ...)                                                              \
    pz_driver_check(driver, #name, (driver)->name(__VA_ARGS__), err)

#endif
