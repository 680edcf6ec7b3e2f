/* Limits what a worker can do, should a hostile file take libhdf5 over. */
#ifndef PZ_FORMATS_HDF5_WORKER_SANDBOX_H
#define PZ_FORMATS_HDF5_WORKER_SANDBOX_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arith.h"

/* A worker may allocate this much, and so many times the chunk that it is decoding. */
#define PZ_WORKER_MEMORY (4 * PZ_GIB)
enum { PZ_WORKER_MEMORY_CHUNKS = 16 };

/*
 * From here on the process dies with the daemon, leaves no core, gains no privilege, and can
 * neither change a file nor reach the network or another process.
 */
bool pz_sandbox_enter(uint64_t largest_chunk);
void pz_sandbox_limit_memory(uint64_t chunk_bytes);

#endif
