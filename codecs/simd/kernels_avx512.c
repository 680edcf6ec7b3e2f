#include "codecs/simd/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define VECTOR_BYTES 64
#define TARGET PZ_TARGET_AVX512
#define KERNEL(name) name##_avx512
#define NARROWER pz_byte_kernels_avx2
#include "codecs/simd/vector.h"

INLINE void zip(vector pair[2], vector a, vector b)
{
    /* The bytes 0, 64, 1, 65 and so on, where those from 64 up belong to `b`. */
    vector order =
        (vector){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x02020202 + 0x41014000;

    pair[0] = (vector)_mm512_permutex2var_epi8((__m512i)a, (__m512i)order, (__m512i)b);
    order += 0x20202020;
    pair[1] = (vector)_mm512_permutex2var_epi8((__m512i)a, (__m512i)order, (__m512i)b);
}

INLINE vector reorder(vector bytes, vector order)
{
    return (vector)_mm512_shuffle_epi8((__m512i)bytes, (__m512i)order);
}
#endif
