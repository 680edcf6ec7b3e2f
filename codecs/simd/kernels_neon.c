#include "codecs/simd/kernels.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#define VECTOR_BYTES 16
#define TARGET
#define KERNEL(name) name##_neon
#define NARROWER pz_byte_kernels_c
#include "codecs/simd/vector.h"

INLINE void zip(vector pair[2], vector a, vector b)
{
    pair[0] = (vector)vzip1q_u8((uint8x16_t)a, (uint8x16_t)b);
    pair[1] = (vector)vzip2q_u8((uint8x16_t)a, (uint8x16_t)b);
}

INLINE vector reorder(vector bytes, vector order)
{
    return (vector)vqtbl1q_u8((uint8x16_t)bytes, (uint8x16_t)order);
}
#endif
