/* What the generic kernels need from NEON. */
#include "codecs/lc/kernels.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#define KERNEL(name) name##_neon
#define TARGET

typedef uint8x16_t vec;
enum { LANES = 1 };

#define TO_FLOAT(integers) ((f32v)vcvtq_f32_s32((int32x4_t)(integers)))
#define TRUNCATE(floats) ((i32v)vcvtq_s32_f32((float32x4_t)(floats)))

static inline vec zip_low(vec a, vec b)
{
    return vzip1q_u8(a, b);
}

static inline vec zip_high(vec a, vec b)
{
    return vzip2q_u8(a, b);
}

static inline void transpose_lanes(const vec square[LANES])
{
    (void)square;
}

/* Moves `v` up by a number of bytes, with zeros below. */
#define RAISE(v, bytes) vextq_u8(vdupq_n_u8(0), (vec)(v), 16 - (bytes))

static inline vec scan16(vec v)
{
    uint16x8_t sums = (uint16x8_t)v + (uint16x8_t)RAISE(v, 2);

    sums += (uint16x8_t)RAISE(sums, 4);
    return (vec)(sums + (uint16x8_t)RAISE(sums, 8));
}

static inline vec scan32(vec v)
{
    uint32x4_t sums = (uint32x4_t)v + (uint32x4_t)RAISE(v, 4);

    return (vec)(sums + (uint32x4_t)RAISE(sums, 8));
}

static inline vec last16(vec v)
{
    return (vec)vdupq_laneq_u16((uint16x8_t)v, 7);
}

static inline vec last32(vec v)
{
    return (vec)vdupq_laneq_u32((uint32x4_t)v, 3);
}

static inline void shuffle(const uint8_t *in, size_t in_bytes, const uint8_t *picks, uint8_t *out,
                           size_t out_bytes)
{
    if (in_bytes == 8)
        vst1_u8(out, vtbl1_u8(vld1_u8(in), vld1_u8(picks)));
    else if (out_bytes == 8)
        vst1_u8(out, vqtbl1_u8(vld1q_u8(in), vld1_u8(picks)));
    else
        vst1q_u8(out, vqtbl1q_u8(vld1q_u8(in), vld1q_u8(picks)));
}

/* One bit for each of 64 bytes that are all ones or all zeros. */
static inline uint64_t gather_flags(const vec bytes[4])
{
    vec bits = (vec)vdupq_n_u64(0x8040201008040201);
    vec sums = vpaddq_u8(vpaddq_u8(bytes[0] & bits, bytes[1] & bits),
                         vpaddq_u8(bytes[2] & bits, bytes[3] & bits));

    return vgetq_lane_u64((uint64x2_t)vpaddq_u8(sums, sums), 0);
}

static inline uint64_t differing_bytes(const uint8_t *a, const uint8_t *b)
{
    vec equal[4];

    for (size_t i = 0; i < 4; i++)
        equal[i] = vceqq_u8(vld1q_u8(a + 16 * i), vld1q_u8(b + 16 * i));
    return ~gather_flags(equal);
}

static inline uint64_t nonzero_words(const uint8_t *words)
{
    vec zero[4];

    for (size_t i = 0; i < 4; i++) {
        uint8x16x2_t halves = vld2q_u8(words + 32 * i);

        zero[i] = vceqzq_u8(halves.val[0] | halves.val[1]);
    }
    return ~gather_flags(zero);
}

#include "codecs/lc/simd_planes.h"
#include "codecs/lc/simd_samples.h"
#include "codecs/lc/simd_zeros.h"

void pz_lc_kernels_use_neon(struct pz_lc_kernels *kernels)
{
    use_zero_kernels(kernels);
    use_plane_kernels(kernels);
    use_sample_kernels(kernels);
}
#endif
