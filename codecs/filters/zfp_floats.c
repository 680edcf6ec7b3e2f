/*
 * A block has four values along each axis. It is stored as an exponent and then the bit planes of
 * its coefficients, highest first. Only finding those planes is serial. So they are collected for a
 * batch of blocks, in the layout that bitshuffle's kernels turn into integers, and the rest is done
 * with one block in each lane of a vector.
 */
#include "codecs/filters/zfp_floats.h"

#include "base/arith.h"
#include "base/cpu.h"
#include "codecs/simd/kernels.h"

/* With a sanitizer's checks in them, the loops stay scalar, and clang would warn of each. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

enum { LANES = 32, VALUES_MAX = 64 };

/* Where each coefficient belongs in its block, as x + 4y + 16z. Low frequencies come first. */
static const uint8_t places_2d[] = {0, 1, 4, 5, 2, 8, 6, 9, 3, 12, 10, 7, 13, 11, 14, 15};
static const uint8_t places_3d[] = {0,  1,  4,  16, 20, 17, 5,  2,  8,  32, 21, 6,  18, 24, 9,  33,
                                    36, 3,  12, 48, 22, 25, 37, 40, 34, 10, 7,  19, 28, 13, 49, 52,
                                    41, 38, 26, 23, 29, 53, 11, 35, 44, 14, 50, 56, 42, 27, 39, 45,
                                    30, 54, 57, 60, 51, 15, 43, 46, 58, 61, 55, 31, 62, 59, 47, 63};

/* The first holds planes, then coefficients by place and lane, and then values likewise. */
struct batch {
    union {
        uint8_t bytes[sizeof(uint64_t) * VALUES_MAX * LANES];
        uint32_t words32[VALUES_MAX * LANES];
        uint64_t words64[VALUES_MAX * LANES];
    } work, by_block;
    double scales[LANES];
};

/* At least `count` bits from `position` on, the first lowest. */
PZ_INLINE uint64_t peek(const uint8_t *in, size_t position, unsigned count)
{
    uint64_t bits = pz_load_le64(in + position / 8) >> position % 8;

    return count > 57 ? bits | (uint64_t)in[position / 8 + 8] << 1 << (63 - position % 8) : bits;
}

/* Stores `count` planes at most, going down from `row`. Returns where they end in the stream. */
PZ_INLINE size_t read_planes(const uint8_t *in, size_t position, size_t limit, uint8_t *row,
                             size_t count, unsigned values)
{
    const size_t row_bytes = LANES * values / 8;
    size_t known = 0; /* coefficients that have had a set bit, or lie before one that has */

    for (; count > 0 && position < limit; count--, row -= row_bytes) {
        if (known == values && limit - position >= count * values)
            break;
        size_t plain = pz_min(known, limit - position);
        uint64_t plane = plain ? peek(in, position, values) & UINT64_MAX >> (64 - plain) : 0;
        position += plain;
        /* For the others, one bit says that another is set, and a run of zeros says which. */
        while (known < values && position < limit) {
            uint64_t bits = peek(in, position++, values);
            if (!(bits & 1))
                break;
            size_t most = pz_min(values - 1 - known, limit - position);
            size_t zeros = (size_t)__builtin_ctzll(bits >> 1 | (uint64_t)1 << most);
            position += zeros + (zeros < most);
            known += zeros;
            plane |= (uint64_t)1 << known++;
        }
        memcpy(row, &plane, values / 8);
    }
    for (count = position < limit ? count : 0; count > 0; count--, row -= row_bytes) {
        uint64_t plane = peek(in, position, values);
        memcpy(row, &plane, values / 8);
        position += values;
    }
    return position;
}

/* In two steps, since the result may be too small for a normal double. */
PZ_INLINE double power_of_two(int exponent)
{
    uint64_t bits[] = {(uint64_t)(1023 + exponent / 2) << 52,
                       (uint64_t)(1023 + exponent - exponent / 2) << 52};
    double halves[2];

    memcpy(halves, bits, sizeof halves);
    return halves[0] * halves[1];
}

PZ_INLINE size_t read_block(const struct pz_zfp_floats *field, const uint8_t *in, size_t start,
                            size_t end, struct batch *batch, size_t lane, unsigned width,
                            unsigned rank)
{
    const unsigned exponent_bits = width == 4 ? 8 : 11, values = 1U << 2 * rank, top = 8 * width;
    uint64_t head = peek(in, start, 1 + exponent_bits);
    size_t position = start + 1;

    if (head & 1) { /* otherwise all values are zero */
        int exponent =
            (int)(head >> 1 & ((1U << exponent_bits) - 1)) - ((1 << (exponent_bits - 1)) - 1);
        int planes = exponent - field->least_exponent + 2 * ((int)rank + 1);
        batch->scales[lane] = power_of_two(exponent - (int)(top - 2));
        position = read_planes(
            in, position + exponent_bits, pz_min(start + field->most_bits, end),
            batch->work.bytes + ((top - 1) * LANES + lane) * values / 8,
            pz_min(planes > 0 ? (unsigned)planes : 0, pz_min(field->most_planes, top)), values);
    }
    return pz_max(position, start + field->least_bits);
}

/*
 * Defines the step from coefficients to values, for one width. The coefficients are in base -2, and
 * each axis has its own pass of the inverse transform, the slowest first. Sums wrap around.
 */
#define DEFINE_TRANSFORM(bits, real)                                                               \
    PZ_INLINE void transform##bits(struct batch *batch, const uint8_t *places, unsigned values)    \
    {                                                                                              \
        typedef uint##bits##_t word;                                                               \
        const word odd_bits = (word)-1 / 3 * 2;                                                    \
        word *work = batch->work.words##bits;                                                      \
                                                                                                   \
        for (size_t i = 0; i < values; i++) {                                                      \
            word *to = work + (size_t)places[i] * LANES;                                           \
            _Pragma("omp simd") for (size_t lane = 0; lane < LANES; lane++) to[lane] =             \
                (batch->by_block.words##bits[lane * values + i] ^ odd_bits) - odd_bits;            \
        }                                                                                          \
        for (size_t step = (size_t)values / 4 * LANES; step >= LANES; step /= 4) {                 \
            for (word *at = work; at < work + (size_t)values * LANES; at += 4 * step) {            \
                _Pragma("omp simd") for (size_t i = 0; i < step; i++)                              \
                {                                                                                  \
                    word x = at[i], y = at[i + step], z = at[i + 2 * step], w = at[i + 3 * step];  \
                    y += (word)((int##bits##_t)w >> 1);                                            \
                    w -= (word)((int##bits##_t)y >> 1);                                            \
                    at[i] = x - z - (w - y);                                                       \
                    at[i + step] = (y + w) + (x + z);                                              \
                    at[i + 2 * step] = (x + z) - (y + w);                                          \
                    at[i + 3 * step] = x - z + (w - y);                                            \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
        real scales[LANES];                                                                        \
        for (size_t lane = 0; lane < LANES; lane++)                                                \
            scales[lane] = (real)batch->scales[lane];                                              \
        for (word *at = work; at < work + (size_t)values * LANES; at += LANES) {                   \
            _Pragma("omp simd") for (size_t lane = 0; lane < LANES; lane++)                        \
            {                                                                                      \
                union {                                                                            \
                    real value;                                                                    \
                    word raw;                                                                      \
                } result = {scales[lane] * (real)(int##bits##_t)at[lane]};                         \
                at[lane] = result.raw;                                                             \
            }                                                                                      \
        }                                                                                          \
    }

DEFINE_TRANSFORM(32, float)
DEFINE_TRANSFORM(64, double)

/* Writes the part of a block that lies within the field, and moves `corner` on to the next. */
PZ_INLINE void place_block(const size_t *sizes, size_t *corner, const uint8_t *block, uint8_t *out,
                           unsigned width)
{
    size_t left[] = {sizes[0] - corner[0], sizes[1] - corner[1], sizes[2] - corner[2]};

    for (size_t z = 0; z < pz_min(left[2], 4); z++) {
        for (size_t y = 0; y < pz_min(left[1], 4); y++) {
            const uint8_t *from = block + (16 * z + 4 * y) * LANES * width;
            uint8_t *to =
                out + (((corner[2] + z) * sizes[1] + corner[1] + y) * sizes[0] + corner[0]) * width;
#pragma GCC unroll 4
            for (size_t x = 0; x < 4; x++)
                if (x < left[0])
                    memcpy(to + x * width, from + x * LANES * width, width);
        }
    }
    for (unsigned axis = 0; (corner[axis] += 4) >= sizes[axis] && axis < 2; axis++)
        corner[axis] = 0;
}

PZ_INLINE size_t decode(struct pz_zfp_floats field, const uint8_t *in, size_t in_bytes,
                        size_t position, uint8_t *out, unsigned width, unsigned rank)
{
    const unsigned values = 1U << 2 * rank;
    /* One bit too many may be read, so that a cut stream does not look complete. */
    size_t end = 8 * in_bytes + 1, corner[3] = {0}, left = 1;
    _Alignas(64) struct batch batch;

    for (unsigned axis = 0; axis < rank; axis++)
        left *= pz_div_up(field.sizes[axis], 4);
    for (size_t count; (count = pz_min(left, LANES)) > 0; left -= count) {
        memset(batch.work.bytes, 0, (size_t)width * values * LANES);
        memset(batch.scales, 0, sizeof batch.scales);
        for (size_t lane = 0; lane < count; lane++) {
            if (position >= end)
                return position;
            position = read_block(&field, in, position, end, &batch, lane, width, rank);
        }
        pz_unshuffle_bits(pz_byte_kernels(), batch.by_block.bytes, batch.work.bytes,
                          (size_t)values * LANES, width);
        if (width == 4)
            transform32(&batch, rank == 2 ? places_2d : places_3d, values);
        else
            transform64(&batch, rank == 2 ? places_2d : places_3d, values);
        for (size_t lane = 0; lane < count; lane++)
            place_block(field.sizes, corner, batch.work.bytes + lane * width, out, width);
    }
    return position;
}

size_t pz_zfp_decode_floats(const struct pz_zfp_floats *field, const uint8_t *in, size_t in_bytes,
                            size_t position, uint8_t *out)
{
    if (field->width == 4)
        return field->rank == 2 ? decode(*field, in, in_bytes, position, out, 4, 2)
                                : decode(*field, in, in_bytes, position, out, 4, 3);
    return field->rank == 2 ? decode(*field, in, in_bytes, position, out, 8, 2)
                            : decode(*field, in, in_bytes, position, out, 8, 3);
}
