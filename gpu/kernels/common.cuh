/* Unaligned loads and prefix sums. Every warp operation in the kernels involves all 32 lanes. */
#ifndef PZ_GPU_KERNELS_COMMON_CUH
#define PZ_GPU_KERNELS_COMMON_CUH

#include "gpu/tasks.h"

#define DEVICE static __device__ __forceinline__

constexpr uint32_t LANES = 32;
constexpr uint32_t ALL_LANES = 0xFFFFFFFF;

DEVICE uint32_t lane_index()
{
    return threadIdx.x % LANES;
}

/* Of the lanes in `mask`, how many come before the caller. */
DEVICE uint32_t lanes_before(uint32_t mask)
{
    return __popc(mask & ((1U << lane_index()) - 1));
}

DEVICE void report_damage(const pz_launch &launch, uint32_t job)
{
    atomicOr(&launch.damaged[job], 1U);
}

/* These take any `at` from an aligned `area`, and read one aligned unit more than they need. */

DEVICE uint32_t load4(const uint8_t *area, uint32_t at)
{
    const uint32_t *words = (const uint32_t *)area + at / 4;
    return __funnelshift_r(words[0], words[1], 8 * at);
}

DEVICE uint2 load8(const uint8_t *area, uint32_t at)
{
    const uint32_t *words = (const uint32_t *)area + at / 4;
    uint32_t middle = words[1];
    return make_uint2(__funnelshift_r(words[0], middle, 8 * at),
                      __funnelshift_r(middle, words[2], 8 * at));
}

DEVICE uint4 load16(const uint8_t *area, uint32_t at)
{
    const uint4 *vectors = (const uint4 *)area + at / 16;
    uint4 low = vectors[0], high = vectors[1];
    uint32_t words[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    /* Constant indices keep the words in registers. */
#pragma unroll
    for (int i = 0; i < 6; i++)
        words[i] = at & 8 ? words[i + 2] : words[i];
#pragma unroll
    for (int i = 0; i < 5; i++)
        words[i] = at & 4 ? words[i + 1] : words[i];
#pragma unroll
    for (int i = 0; i < 4; i++)
        words[i] = __funnelshift_r(words[i], words[i + 1], 8 * at);
    return make_uint4(words[0], words[1], words[2], words[3]);
}

/* The whole block copies `bytes`, rounded up to 16. */
template <uint32_t THREADS>
DEVICE void copy_vectors(uint4 *to, const uint8_t *area, uint32_t at, uint32_t bytes)
{
    for (uint32_t i = threadIdx.x; 16 * i < bytes; i += THREADS)
        to[i] = load16(area, at + 16 * i);
}

/* The sum over this lane and those before it. */
DEVICE uint32_t warp_scan(uint32_t value)
{
#pragma unroll
    for (uint32_t by = 1; by < LANES; by *= 2) {
        uint32_t other = __shfl_up_sync(ALL_LANES, value, by);
        value += lane_index() >= by ? other : 0;
    }
    return value;
}

struct block_sum {
    uint32_t before, total;
};

/* A barrier must pass before `sums` is used again. Only the first `threads` may have a value. */
template <uint32_t THREADS>
DEVICE block_sum block_scan(uint32_t value, uint32_t (&sums)[THREADS / LANES],
                            uint32_t threads = THREADS)
{
    uint32_t warp = threadIdx.x / LANES;
    uint32_t through = warp * LANES < threads ? warp_scan(value) : 0;
    if (lane_index() == LANES - 1)
        sums[warp] = through;
    __syncthreads();
    block_sum sum = {through - value, 0};
#pragma unroll
    for (uint32_t other = 0; other * LANES < threads; other++) {
        uint32_t part = sums[other];
        sum.before += other < warp ? part : 0;
        sum.total += part;
    }
    return sum;
}

#endif
