/* As much of CUDA C++ as the kernels use, for clang on the CPU. */
#ifndef PZ_TESTS_GPU_INTRINSICS_CUH
#define PZ_TESTS_GPU_INTRINSICS_CUH

#include "tests/gpu/emulator.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

/* Vectors, so that each is moved by one access, whose alignment is checked. */
typedef uint32_t uint2 __attribute__((ext_vector_type(2)));
typedef uint32_t uint4 __attribute__((ext_vector_type(4)));
#define make_uint2(...) (uint2{__VA_ARGS__})
#define make_uint4(...) (uint4{__VA_ARGS__})

struct emu_index {
    unsigned x;
};
#define threadIdx (emu_index{emu_thread()})
#define blockIdx (emu_index{emu_block()})

#define __syncthreads() emu_sync_block(__LINE__)
#define __syncwarp() emu_sync_warp(UINT32_MAX, __LINE__)
#define __shfl_sync(mask, value, lane) emu_shuffle(mask, value, (lane) % EMU_LANES, __LINE__)
#define __shfl_up_sync(mask, value, by) emu_shuffle(mask, value, emu_lane_below(by), __LINE__)
#define __ballot_sync(mask, vote) emu_match(mask, (vote) != 0, 1, __LINE__)
#define __match_any_sync(mask, value) emu_match(mask, value, value, __LINE__)
#define atomicOr emu_atomic_or

static inline unsigned emu_lane_below(unsigned by)
{
    unsigned lane = emu_thread() % EMU_LANES;
    return lane < by ? lane : lane - by;
}

/* Both arguments must have one type: CUDA's mixed overloads convert to unsigned. */
template <typename T> static inline T min(T a, T b)
{
    return a < b ? a : b;
}

template <typename T> static inline T max(T a, T b)
{
    return a > b ? a : b;
}

static inline int __popc(uint32_t x)
{
    return __builtin_popcount(x);
}

static inline int __clz(uint32_t x)
{
    return x ? __builtin_clz(x) : 32;
}

static inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t by)
{
    return (uint32_t)(((uint64_t)high << 32 | low) >> (by & 31));
}

static inline uint32_t __funnelshift_l(uint32_t low, uint32_t high, uint32_t by)
{
    return (uint32_t)((((uint64_t)high << 32 | low) << (by & 31)) >> 32);
}

static inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selector)
{
    uint64_t bytes = (uint64_t)high << 32 | low;
    uint32_t result = 0;
    for (unsigned i = 0; i < 4; i++)
        result |= (uint32_t)(uint8_t)(bytes >> 8 * (selector >> 4 * i & 7)) << 8 * i;
    return result;
}

/* The build passes -ffp-contract=off. */
static inline float __fmul_rn(float a, float b)
{
    return a * b;
}

static inline float __fadd_rn(float a, float b)
{
    return a + b;
}

#define __float_as_uint(x) __builtin_bit_cast(uint32_t, x)

#endif
