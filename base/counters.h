/* The process's running totals, as `.pzfs/stats` shows them. */
#ifndef PZ_BASE_COUNTERS_H
#define PZ_BASE_COUNTERS_H

#include <stdint.h>

#define PZ_COUNTERS(X)                                                                             \
    X(BYTES_SERVED, "bytes_served")                                                                \
    X(BYTES_FETCHED, "bytes_fetched")                                                              \
    X(BYTES_DECODED, "bytes_decoded")                                                              \
    X(BYTES_DECODED_BY_WORKERS, "bytes_decoded_by_workers")                                        \
    X(BYTES_DECODED_ON_GPU, "bytes_decoded_on_gpu")                                                \
    X(GPU_BATCHES, "gpu_batches")                                                                  \
    X(GPU_CHUNKS_COMPARED, "gpu_chunks_compared")                                                  \
    X(GPU_CHUNKS_TAKEN_BACK, "gpu_chunks_taken_back")                                              \
    X(CHUNKS_DECODED, "chunks_decoded")                                                            \
    X(CACHE_HITS, "cache_hits")                                                                    \
    X(CACHE_MISSES, "cache_misses")                                                                \
    X(CACHE_EVICTIONS, "cache_evictions")                                                          \
    X(PREFETCHES, "prefetches")                                                                    \
    X(HDF5_OPENS, "hdf5_opens")                                                                    \
    X(GROUPS_LISTED, "groups_listed")                                                              \
    X(RECORD_REQUESTS, "record_requests")                                                          \
    X(DATASETS_OPENED, "datasets_opened")                                                          \
    X(WORKER_STARTS, "worker_starts")                                                              \
    X(ERRORS, "errors")

#define PZ_COUNTER_CONSTANT(constant, name) PZ_##constant,
enum pz_counter { PZ_COUNTERS(PZ_COUNTER_CONSTANT) PZ_COUNTER_COUNT };

void pz_count(enum pz_counter counter, uint64_t amount);
uint64_t pz_counter_value(enum pz_counter counter);
const char *pz_counter_name(enum pz_counter counter);

#endif
