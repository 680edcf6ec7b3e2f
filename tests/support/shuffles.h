/* HDF5's shuffles and checksum as their definitions state them, one bit or byte at a time. */
#ifndef PZ_TESTS_SUPPORT_SHUFFLES_H
#define PZ_TESTS_SUPPORT_SHUFFLES_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline void reference_shuffle(uint8_t *out, const uint8_t *in, size_t bytes, size_t width)
{
    size_t count = bytes / width;

    for (size_t at = 0; at < bytes; at++)
        out[at < count * width ? at % width * count + at / width : at] = in[at];
}

/* One block of a multiple of 8 elements. */
static inline void reference_shuffle_bits(uint8_t *out, const uint8_t *in, size_t count,
                                          size_t width)
{
    memset(out, 0, count * width);
    for (size_t element = 0; element < count; element++)
        for (size_t bit = 0; bit < 8 * width; bit++)
            out[(bit * count + element) / 8] |= (in[element * width + bit / 8] >> bit % 8 & 1)
                                                << element % 8;
}

static inline void reference_swap(uint8_t *out, const uint8_t *in, size_t bytes, size_t width)
{
    for (size_t at = 0; at < bytes; at++)
        out[at] = in[at < bytes / width * width ? at - at % width + width - 1 - at % width : at];
}

static inline uint32_t reference_fletcher32(const uint8_t *in, size_t bytes)
{
    uint32_t words = 0, totals = 0;

    for (size_t at = 0; at < bytes; at += 2) {
        words += in[at] << 8 | (at + 1 < bytes ? in[at + 1] : 0);
        words = (words & 0xFFFF) + (words >> 16);
        totals += words;
        totals = (totals & 0xFFFF) + (totals >> 16);
    }
    return totals << 16 | words;
}

#endif
