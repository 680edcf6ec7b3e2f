/* Kernels with one mistake each, which the emulator must catch: `faults NAME`. */
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/intrinsics.cuh"

static void no_block_barrier(uint32_t *out)
{
    __shared__ uint32_t words[64];
    words[threadIdx.x] = 1;
    __syncwarp();
    if (threadIdx.x >= 32)
        out[64 * blockIdx.x + threadIdx.x] = words[threadIdx.x - 32];
}

static void shuffle_as_barrier(uint32_t *out)
{
    __shared__ uint32_t words[64];
    words[threadIdx.x] = threadIdx.x;
    uint32_t first = __shfl_sync(UINT32_MAX, threadIdx.x, 0);
    out[64 * blockIdx.x + threadIdx.x] = words[first];
}

static void write_after_read(uint32_t *out)
{
    __shared__ uint32_t words[64];
    words[threadIdx.x] = threadIdx.x;
    __syncthreads();
    out[64 * blockIdx.x + threadIdx.x] = words[63];
    if (threadIdx.x == 63)
        words[63] = 0;
}

static void blocks_collide(uint32_t *out)
{
    out[threadIdx.x] = blockIdx.x;
}

static void unwritten(uint32_t *out)
{
    __shared__ uint32_t words[64];
    if (blockIdx.x == 1)
        words[threadIdx.x] = 1;
    __syncthreads();
    out[64 * blockIdx.x + threadIdx.x] = words[threadIdx.x];
}

static void misaligned(uint32_t *out)
{
    if (threadIdx.x + blockIdx.x == 0)
        *(uint4 *)(out + 2) = make_uint4(1U, 2U, 3U, 4U);
}

static void divergent(uint32_t *)
{
    if (threadIdx.x != 5)
        __ballot_sync(UINT32_MAX, true);
}

static void early_return(uint32_t *)
{
    if (threadIdx.x < 32)
        __syncthreads();
}

static void partial_mask(uint32_t *)
{
    __ballot_sync(0xFFFF, true);
}

static void shared_overflow(uint32_t *out)
{
    __shared__ uint32_t words[63];
    uint32_t *volatile unbounded = words;
    unbounded[threadIdx.x] = 1;
    out[64 * blockIdx.x + threadIdx.x] = 0;
}

static void global_overflow(uint32_t *out)
{
    out[64 * blockIdx.x + threadIdx.x + 1] = 0;
}

static void sound(uint32_t *out)
{
    __shared__ uint32_t words[64];
    words[threadIdx.x] = threadIdx.x;
    __syncthreads();
    out[64 * blockIdx.x + threadIdx.x] = words[63 - threadIdx.x];
}

#define FAULT(name)                                                                                \
    {                                                                                              \
#name, [](const void *out) { name((uint32_t *)out); }, 64                                  \
    }
static const emu_kernel faults[] = {
    FAULT(no_block_barrier), FAULT(shuffle_as_barrier), FAULT(write_after_read),
    FAULT(blocks_collide),   FAULT(unwritten),          FAULT(misaligned),
    FAULT(divergent),        FAULT(early_return),       FAULT(partial_mask),
    FAULT(shared_overflow),  FAULT(global_overflow),    FAULT(sound)};

int main(int argc, char **argv)
{
    void *out = calloc(128, sizeof(uint32_t));
    for (const emu_kernel &fault : faults)
        if (argc == 2 && strcmp(argv[1], fault.name) == 0)
            emu_launch(fault.run, out, 2, fault.threads);
    free(out);
}
