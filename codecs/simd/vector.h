/*
 * The kernels for any vector width, in the compiler's own vector notation. Each instruction set's
 * file defines VECTOR_BYTES, TARGET, KERNEL(name) and NARROWER, the table for what is too short
 * for its vectors. It then includes this, and defines the two operations that are declared below.
 */
#ifndef PZ_CODECS_SIMD_VECTOR_H
#define PZ_CODECS_SIMD_VECTOR_H

#include "base/arith.h"
#include "base/sanitizer.h"
#include "codecs/simd/kernels.h"

#define INLINE TARGET __attribute__((always_inline)) static inline
/* Unrolling keeps arrays of vectors in registers, but takes minutes to compile with sanitizers. */
#if PZ_SANITIZED
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

typedef uint32_t vector __attribute__((vector_size(VECTOR_BYTES)));

/* Interleaves the bytes of `a` and `b`: pair[0] takes their first halves, pair[1] the rest. */
INLINE void zip(vector pair[2], vector a, vector b);
/* In each 16 bytes, byte i becomes the one at order[i]. */
INLINE vector reorder(vector bytes, vector order);

enum { MOST_ROWS = 16 };

INLINE vector load(const uint8_t *from)
{
    vector value;

    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void store(uint8_t *to, vector value)
{
    memcpy(to, &value, sizeof value);
}

/* Interleaves the first half of the bytes in `count` rows with the second half. */
INLINE void riffle(vector *rows, size_t count)
{
    vector zipped[MOST_ROWS];

    UNROLLED
    for (size_t i = 0; i < count / 2; i++)
        zip(zipped + 2 * i, rows[i], rows[i + count / 2]);
    UNROLLED
    for (size_t i = 0; i < count; i++)
        rows[i] = zipped[i];
}

/* Stores the first byte of each row, then the second and so on. `count` is 2, 4, 8 or 16. */
INLINE void store_columns(uint8_t *out, vector *rows, size_t count)
{
    UNROLLED
    for (int round = 0; round < __builtin_ctzl(count); round++)
        riffle(rows, count);
    UNROLLED
    for (size_t i = 0; i < count; i++)
        store(out + i * VECTOR_BYTES, rows[i]);
}

/* In this loop and the like, the last step overlaps the one before instead of being short. */
INLINE void unshuffle_width(uint8_t *out, struct pz_planes planes, size_t count, size_t width)
{
    for (size_t next = 0; next < count; next += VECTOR_BYTES) {
        size_t at = pz_min(next, count - VECTOR_BYTES);
        vector rows[MOST_ROWS];

        UNROLLED
        for (size_t byte = 0; byte < width; byte++)
            rows[byte] = load(planes.first + (byte ^ planes.flip) * planes.stride + at);
        store_columns(out + at * width, rows, width);
    }
}

TARGET static void KERNEL(unshuffle)(uint8_t *out, const struct pz_planes *planes, size_t count)
{
    switch (count < VECTOR_BYTES ? 0 : planes->width) {
    case 2:
        unshuffle_width(out, *planes, count, 2);
        break;
    case 4:
        unshuffle_width(out, *planes, count, 4);
        break;
    case 8:
        unshuffle_width(out, *planes, count, 8);
        break;
    case 16:
        unshuffle_width(out, *planes, count, 16);
        break;
    default:
        NARROWER.unshuffle(out, planes, count);
    }
}

/* One of the three rounds that transpose the 8 x 8 bits in each column of bytes. */
INLINE void exchange_bits(vector rows[8], uint32_t mask, unsigned distance)
{
    UNROLLED
    for (unsigned row = 0; row < 8; row++) {
        if (row & distance)
            continue;
        vector differing = (rows[row] >> distance ^ rows[row + distance]) & mask;
        rows[row] ^= differing << distance;
        rows[row + distance] ^= differing;
    }
}

TARGET static void KERNEL(join_bits)(uint8_t *out, const uint8_t *in, size_t stride,
                                     size_t row_bytes)
{
    if (row_bytes < VECTOR_BYTES) {
        NARROWER.join_bits(out, in, stride, row_bytes);
        return;
    }
    for (size_t next = 0; next < row_bytes; next += VECTOR_BYTES) {
        size_t at = pz_min(next, row_bytes - VECTOR_BYTES);
        vector rows[8];

        UNROLLED
        for (size_t row = 0; row < 8; row++)
            rows[row] = load(in + row * stride + at);
        exchange_bits(rows, 0x55555555, 1);
        exchange_bits(rows, 0x33333333, 2);
        exchange_bits(rows, 0x0F0F0F0F, 4);
        store_columns(out + 8 * at, rows, 8);
    }
}

TARGET static void KERNEL(swap)(uint8_t *out, const uint8_t *in, size_t bytes, unsigned width)
{
    vector order = {0};
    size_t at = 0;

    UNROLLED
    for (uint32_t lane = 0; lane < VECTOR_BYTES / 4; lane++)
        order[lane] = (0x03020100 + lane % 4 * 0x04040404) ^ (width - 1) * 0x01010101;
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES)
        store(out + at, reorder(load(in + at), order));
    NARROWER.swap(out + at, in + at, bytes - at, width);
}

enum {
    VECTOR_WORDS = VECTOR_BYTES / 2,
    MOST_SUM_STEPS = 360, /* 65535 * (1 + 2 + ... + 360) fits in a lane */
};

/* Each position in the vector keeps its own two sums, which are then weighed together. */
INLINE void sum_steps(struct pz_sums *sums, const uint8_t *in, size_t steps)
{
    vector even = {0}, odd = {0}, even_totals = {0}, odd_totals = {0};

    for (size_t step = 0; step < steps; step++) {
        vector pairs = load(in + step * VECTOR_BYTES);

        even += pairs & 0xFFFF;
        odd += pairs >> 16;
        even_totals += even;
        odd_totals += odd;
    }
    sums->totals += sums->words * steps * VECTOR_WORDS;
    for (size_t lane = 0; lane < VECTOR_WORDS / 2; lane++) {
        sums->words += (uint64_t)even[lane] + odd[lane];
        sums->totals += ((uint64_t)even_totals[lane] + odd_totals[lane]) * VECTOR_WORDS -
                        2 * lane * even[lane] - (2 * lane + 1) * odd[lane];
    }
}

TARGET static void KERNEL(sum)(struct pz_sums *sums, const uint8_t *in, size_t words)
{
    size_t steps = words / VECTOR_WORDS;

    for (size_t step = 0; step < steps; step += MOST_SUM_STEPS)
        sum_steps(sums, in + step * VECTOR_BYTES, pz_min(MOST_SUM_STEPS, steps - step));
    NARROWER.sum(sums, in + steps * VECTOR_BYTES, words % VECTOR_WORDS);
}

const struct pz_byte_kernels KERNEL(pz_byte_kernels) = {
    .unshuffle = KERNEL(unshuffle),
    .join_bits = KERNEL(join_bits),
    .swap = KERNEL(swap),
    .sum = KERNEL(sum),
};

#endif
