#include "codecs/simd/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define VECTOR_BYTES 32
#define TARGET PZ_TARGET_AVX2
#define KERNEL(name) name##_avx2
#define NARROWER pz_byte_kernels_c
#include "codecs/simd/vector.h"

INLINE void zip(vector pair[2], vector a, vector b)
{
    __m256i low = _mm256_unpacklo_epi8((__m256i)a, (__m256i)b);
    __m256i high = _mm256_unpackhi_epi8((__m256i)a, (__m256i)b);

    pair[0] = (vector)_mm256_permute2x128_si256(low, high, 0x20);
    pair[1] = (vector)_mm256_permute2x128_si256(low, high, 0x31);
}

INLINE vector reorder(vector bytes, vector order)
{
    return (vector)_mm256_shuffle_epi8((__m256i)bytes, (__m256i)order);
}
#endif
