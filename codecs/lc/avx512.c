/* What the generic kernels need from AVX-512, and zero elimination with its own instructions. */
#include "codecs/lc/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define KERNEL(name) name##_avx512
#define TARGET PZ_TARGET_AVX512

typedef __m512i vec;
enum { LANES = 4 };

#define TO_FLOAT(integers) ((f32v)_mm512_cvtepi32_ps((vec)(integers)))
#define TRUNCATE(floats) ((i32v)_mm512_cvttps_epi32(floats))

static inline TARGET vec zip_low(vec a, vec b)
{
    return _mm512_unpacklo_epi8(a, b);
}

static inline TARGET vec zip_high(vec a, vec b)
{
    return _mm512_unpackhi_epi8(a, b);
}

static inline TARGET void transpose_lanes(vec square[LANES])
{
    vec even01 = _mm512_shuffle_i64x2(square[0], square[1], 0x88);
    vec odd01 = _mm512_shuffle_i64x2(square[0], square[1], 0xDD);
    vec even23 = _mm512_shuffle_i64x2(square[2], square[3], 0x88);
    vec odd23 = _mm512_shuffle_i64x2(square[2], square[3], 0xDD);

    square[0] = _mm512_shuffle_i64x2(even01, even23, 0x88);
    square[1] = _mm512_shuffle_i64x2(odd01, odd23, 0x88);
    square[2] = _mm512_shuffle_i64x2(even01, even23, 0xDD);
    square[3] = _mm512_shuffle_i64x2(odd01, odd23, 0xDD);
}

/* Moves `v` up by a number of 32-bit words, with zeros below. */
#define RAISE(v, words) _mm512_alignr_epi32(v, _mm512_setzero_si512(), 16 - (words))

static inline TARGET vec scan16(vec v)
{
    v = _mm512_add_epi16(v, _mm512_slli_epi32(v, 16));

    /* The totals of the pairs before each pair, in both its halves. */
    vec before = RAISE(
        _mm512_shuffle_epi8(v, _mm512_set4_epi32(0x0F0E0F0E, 0x0B0A0B0A, 0x07060706, 0x03020302)),
        1);
    before = _mm512_add_epi16(before, RAISE(before, 1));
    before = _mm512_add_epi16(before, RAISE(before, 2));
    before = _mm512_add_epi16(before, RAISE(before, 4));
    before = _mm512_add_epi16(before, RAISE(before, 8));
    return _mm512_add_epi16(v, before);
}

static inline TARGET vec scan32(vec v)
{
    v = _mm512_add_epi32(v, RAISE(v, 1));
    v = _mm512_add_epi32(v, RAISE(v, 2));
    v = _mm512_add_epi32(v, RAISE(v, 4));
    return _mm512_add_epi32(v, RAISE(v, 8));
}

static inline TARGET vec last16(vec v)
{
    return _mm512_permutexvar_epi16(_mm512_set1_epi16(31), v);
}

static inline TARGET vec last32(vec v)
{
    return _mm512_permutexvar_epi32(_mm512_set1_epi32(15), v);
}

#include "codecs/lc/simd_planes.h"
#include "codecs/lc/simd_samples.h"

/* These expand and compress in registers: the forms that touch memory are slow on Zen 4. */
static TARGET void expand_bytes_avx512(const uint8_t *flags, size_t flag_bytes,
                                       const uint8_t *packed, uint8_t *out)
{
    for (size_t i = 0; i < flag_bytes; i += 8) {
        uint64_t run = pz_load_le64(flags + i);

        store(out + 8 * i, _mm512_maskz_expand_epi8(run, load(packed)));
        packed += __builtin_popcountll(run);
    }
}

static TARGET void expand_words_avx512(const uint8_t *flags, size_t flag_bytes,
                                       const uint8_t *packed, uint8_t *out)
{
    for (size_t i = 0; i < flag_bytes; i += 4) {
        uint32_t run = pz_load_le32(flags + i);

        store(out + 16 * i, _mm512_maskz_expand_epi16(run, load(packed)));
        packed += 2 * (size_t)__builtin_popcount(run);
    }
}

static TARGET size_t pack_bytes_avx512(const uint8_t *in, const uint8_t *unless, uint8_t *flags,
                                       size_t flag_bytes, uint8_t *packed)
{
    size_t length = 0;

    for (size_t i = 0; i < flag_bytes; i += 8) {
        vec bytes = load(in + 8 * i);
        uint64_t run = _mm512_cmpneq_epi8_mask(bytes, load(unless + 8 * i));

        pz_store_le64(flags + i, run);
        store(packed + length, _mm512_maskz_compress_epi8(run, bytes));
        length += (size_t)__builtin_popcountll(run);
    }
    return length;
}

static TARGET size_t pack_words_avx512(const uint8_t *in, uint8_t *flags, size_t flag_bytes,
                                       uint8_t *packed)
{
    size_t length = 0;

    for (size_t i = 0; i < flag_bytes; i += 4) {
        vec words = load(in + 16 * i);
        uint32_t run = _mm512_test_epi16_mask(words, words);

        pz_store_le32(flags + i, run);
        store(packed + length, _mm512_maskz_compress_epi16(run, words));
        length += 2 * (size_t)__builtin_popcount(run);
    }
    return length;
}

void pz_lc_kernels_use_avx512(struct pz_lc_kernels *kernels)
{
    kernels->expand_bytes = expand_bytes_avx512;
    kernels->expand_words = expand_words_avx512;
    kernels->pack_bytes = pack_bytes_avx512;
    kernels->pack_words = pack_words_avx512;
    use_plane_kernels(kernels);
    use_sample_kernels(kernels);
}
#endif
