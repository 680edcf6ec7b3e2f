/*
 * Square tiles of 16-byte vectors, which every x86-64 and AArch64 processor has. Memory sets the
 * pace here, so wider vectors would gain little.
 */
#include "volume/read/transpose.h"

#include <string.h>

#include "base/arith.h"
#include "base/cpu.h"

enum {
    VECTOR_BYTES = 16,
    /* So many source rows are swept together. Their current lines then stay in the L1 cache. */
    BAND_ROWS = 128,
};

#ifdef __x86_64__
#include <emmintrin.h>
typedef __m128i vector;
#define ZIP(bits, is_high, a, b)                                                                   \
    ((is_high) ? _mm_unpackhi_epi##bits(a, b) : _mm_unpacklo_epi##bits(a, b))
#else
#include <arm_neon.h>
typedef uint8x16_t vector;
#define LANES(bits, v) ((__typeof__(vdupq_n_u##bits(0)))(v))
#define ZIP(bits, is_high, a, b)                                                                   \
    (vector)((is_high) ? vzip2q_u##bits(LANES(bits, a), LANES(bits, b))                            \
                       : vzip1q_u##bits(LANES(bits, a), LANES(bits, b)))
#endif

/* Interleaves the elements of the low halves of two vectors, or of the high ones. */
PZ_INLINE vector zip(size_t size, bool is_high, vector a, vector b)
{
    return size == 1   ? ZIP(8, is_high, a, b)
           : size == 2 ? ZIP(16, is_high, a, b)
           : size == 4 ? ZIP(32, is_high, a, b)
                       : ZIP(64, is_high, a, b);
}

/* Each round rotates the bits of an element's place in the tile by one. */
PZ_INLINE void transpose_tile(size_t size, const uint8_t *from, int64_t from_pitch, uint8_t *to,
                              int64_t to_pitch)
{
    const int side = (int)(VECTOR_BYTES / size);
    vector rows[VECTOR_BYTES], zipped[VECTOR_BYTES];

#pragma GCC unroll 16
    for (int i = 0; i < side; i++)
        memcpy(&rows[i], from + i * from_pitch, VECTOR_BYTES);
#pragma GCC unroll 4
    for (int round = 1; round < side; round *= 2) {
#pragma GCC unroll 16
        for (int i = 0; i < side; i++)
            zipped[i] = zip(size, i % 2, rows[i / 2], rows[i / 2 + side / 2]);
#pragma GCC unroll 16
        for (int i = 0; i < side; i++)
            rows[i] = zipped[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < side; i++)
        memcpy(to + i * to_pitch, &rows[i], VECTOR_BYTES);
}

/* A last tile that would pass the edge is moved back, and copies some elements again. */
PZ_INLINE void transpose_tiles(size_t size, struct pz_transpose matrix, const uint8_t *from,
                               uint8_t *to)
{
    const uint64_t side = VECTOR_BYTES / size;

    for (uint64_t band = 0; band < matrix.rows; band += BAND_ROWS)
        for (uint64_t x = 0; x < matrix.columns; x += side)
            for (uint64_t y = band; y < pz_min(band + BAND_ROWS, matrix.rows); y += side) {
                int64_t row = (int64_t)pz_min(y, matrix.rows - side);
                int64_t column = (int64_t)pz_min(x, matrix.columns - side);
                transpose_tile(size, from + row * matrix.from_pitch + column * (int64_t)size,
                               matrix.from_pitch,
                               to + column * matrix.to_pitch + row * (int64_t)size,
                               matrix.to_pitch);
            }
}

bool pz_transpose_suits(const struct pz_transpose *matrix)
{
    size_t size = matrix->element_bytes;

    return size <= 8 && (size & (size - 1)) == 0 &&
           pz_min(matrix->rows, matrix->columns) * size >= VECTOR_BYTES;
}

void pz_transpose(const struct pz_transpose *matrix, const uint8_t *from, uint8_t *to)
{
    if (matrix->element_bytes == 1)
        transpose_tiles(1, *matrix, from, to);
    else if (matrix->element_bytes == 2)
        transpose_tiles(2, *matrix, from, to);
    else if (matrix->element_bytes == 4)
        transpose_tiles(4, *matrix, from, to);
    else
        transpose_tiles(8, *matrix, from, to);
}
