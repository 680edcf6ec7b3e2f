/* What the generic kernels need from AVX2. */
#include "codecs/lc/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define KERNEL(name) name##_avx2
#define TARGET PZ_TARGET_AVX2

typedef __m256i vec;
enum { LANES = 2 };

#define TO_FLOAT(integers) ((f32v)_mm256_cvtepi32_ps((vec)(integers)))
#define TRUNCATE(floats) ((i32v)_mm256_cvttps_epi32(floats))

static inline TARGET vec zip_low(vec a, vec b)
{
    return _mm256_unpacklo_epi8(a, b);
}

static inline TARGET vec zip_high(vec a, vec b)
{
    return _mm256_unpackhi_epi8(a, b);
}

static inline TARGET void transpose_lanes(vec square[LANES])
{
    vec low = _mm256_permute2x128_si256(square[0], square[1], 0x20);

    square[1] = _mm256_permute2x128_si256(square[0], square[1], 0x31);
    square[0] = low;
}

/* Moves the low 16 bytes to the high half, and zeroes the low half. */
static inline TARGET vec raise_lane(vec v)
{
    return _mm256_permute2x128_si256(v, v, 0x08);
}

static inline TARGET vec lane_last16(vec v)
{
    return _mm256_shuffle_epi8(v, _mm256_set1_epi16(0x0F0E));
}

static inline TARGET vec scan16(vec v)
{
    vec fourth_in_upper_half = _mm256_broadcastsi128_si256(_mm_set_epi64x(0x0706070607060706, -1));

    v = _mm256_add_epi16(v, _mm256_slli_epi64(v, 16));
    v = _mm256_add_epi16(v, _mm256_slli_epi64(v, 32));
    v = _mm256_add_epi16(v, _mm256_shuffle_epi8(v, fourth_in_upper_half));
    return _mm256_add_epi16(v, raise_lane(lane_last16(v)));
}

static inline TARGET vec scan32(vec v)
{
    v = _mm256_add_epi32(v, _mm256_slli_si256(v, 4));
    v = _mm256_add_epi32(v, _mm256_slli_si256(v, 8));
    return _mm256_add_epi32(v, raise_lane(_mm256_shuffle_epi32(v, 0xFF)));
}

static inline TARGET vec last16(vec v)
{
    return _mm256_permute4x64_epi64(lane_last16(v), 0xFF);
}

static inline TARGET vec last32(vec v)
{
    return _mm256_permutevar8x32_epi32(v, _mm256_set1_epi32(7));
}

static inline TARGET __m128i load_part(const uint8_t *from, size_t bytes)
{
    return bytes == 8 ? _mm_loadl_epi64((const void *)from) : _mm_loadu_si128((const void *)from);
}

static inline TARGET void shuffle(const uint8_t *in, size_t in_bytes, const uint8_t *picks,
                                  uint8_t *out, size_t out_bytes)
{
    __m128i picked = _mm_shuffle_epi8(load_part(in, in_bytes), load_part(picks, out_bytes));

    memcpy(out, &picked, out_bytes);
}

#include "codecs/lc/simd_planes.h"
#include "codecs/lc/simd_samples.h"

static inline TARGET uint64_t clear_bytes(vec low, vec high)
{
    return ~((uint64_t)(uint32_t)_mm256_movemask_epi8(high) << 32 |
             (uint32_t)_mm256_movemask_epi8(low));
}

static inline TARGET uint64_t differing_bytes(const uint8_t *a, const uint8_t *b)
{
    return clear_bytes(_mm256_cmpeq_epi8(load(a), load(b)),
                       _mm256_cmpeq_epi8(load(a + 32), load(b + 32)));
}

/* A byte of ones for each zero among 32 words. */
static inline TARGET vec zero_words(const uint8_t *words)
{
    vec bytes =
        /* Packing saturates, so no word turns zero. */
        _mm256_packs_epi16(load(words), load(words + 32));

    return _mm256_cmpeq_epi8(_mm256_permute4x64_epi64(bytes, 0xD8), _mm256_setzero_si256());
}

static inline TARGET uint64_t nonzero_words(const uint8_t *words)
{
    return clear_bytes(zero_words(words), zero_words(words + 64));
}

#include "codecs/lc/simd_zeros.h"

void pz_lc_kernels_use_avx2(struct pz_lc_kernels *kernels)
{
    use_zero_kernels(kernels);
    use_plane_kernels(kernels);
    use_sample_kernels(kernels);
}
#endif
