/* The kernels in plain C: the reference for the others, which also leave their tails to these. */
#include "codecs/simd/kernels.h"

#include "base/arith.h"

static void unshuffle_c(uint8_t *out, const struct pz_planes *planes, size_t count)
{
    enum { TILE = 256 }; /* elements at a time, so that they stay in L1 for all planes */
    size_t width = planes->width;

    for (size_t first = 0; first < count; first += TILE) {
        size_t end = pz_min(first + TILE, count);

        for (size_t byte = 0; byte < width; byte++) {
            const uint8_t *plane = planes->first + (byte ^ planes->flip) * planes->stride;

            for (size_t i = first; i < end; i++)
                out[i * width + byte] = plane[i];
        }
    }
}

/* Exchanges the bits in `mask` with those `distance` above them. */
static uint64_t exchange_bits(uint64_t word, uint64_t mask, unsigned distance)
{
    uint64_t differing = (word ^ word >> distance) & mask;

    return word ^ differing ^ differing << distance;
}

static void join_bits_c(uint8_t *out, const uint8_t *rows, size_t stride, size_t row_bytes)
{
    for (size_t i = 0; i < row_bytes; i++) {
        uint64_t square = 0;

        for (size_t row = 0; row < 8; row++)
            square |= (uint64_t)rows[row * stride + i] << 8 * row;
        square = exchange_bits(square, 0x00AA00AA00AA00AA, 7);
        square = exchange_bits(square, 0x0000CCCC0000CCCC, 14);
        square = exchange_bits(square, 0x00000000F0F0F0F0, 28);
        pz_store_le64(out + 8 * i, square);
    }
}

static void swap_c(uint8_t *out, const uint8_t *in, size_t bytes, unsigned width)
{
    size_t at = 0;

    for (; at + width <= bytes; at += width) {
        if (width == 2)
            pz_store_le16(out + at, pz_load_be16(in + at));
        else if (width == 4)
            pz_store_le32(out + at, pz_load_be32(in + at));
        else
            pz_store_le64(out + at, pz_load_be64(in + at));
    }
    for (; at < bytes; at++)
        out[at] = in[at];
}

static void sum_c(struct pz_sums *sums, const uint8_t *in, size_t words)
{
    struct pz_sums running = *sums;

    for (size_t i = 0; i < words; i++) {
        running.words += pz_load_le16(in + 2 * i);
        running.totals += running.words;
    }
    *sums = running;
}

const struct pz_byte_kernels pz_byte_kernels_c = {
    .unshuffle = unshuffle_c,
    .join_bits = join_bits_c,
    .swap = swap_c,
    .sum = sum_c,
};
