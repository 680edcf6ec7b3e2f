/*
 * The arithmetic of LC and PFPL, one sample at a time. It defines the right bits, and the vector
 * kernels use it for their tails. Each float operation is rounded alone: none may be fused.
 */
#ifndef PZ_CODECS_LC_SAMPLES_H
#define PZ_CODECS_LC_SAMPLES_H

#include <float.h>
#include <math.h>

#include "base/arith.h"

#define PZ_FLOAT_SIGN 0x80000000U
#define PZ_FLOAT_INFINITY 0x7F800000U
#define PZ_FLOAT_ONE 0x3F800000U
#define PZ_FLOAT_FRACTION 0x007FFFFFU

/*
 * PFPL quantises a sample's logarithm to a whole number, its bin. A code is 1 for zero. Codes up to
 * PZ_FLOAT_FRACTION hold a bin and a sign. Any other is the sample itself, xor this.
 */
#define PZ_PFPL_VERBATIM 0xFF800000U
#define PZ_PFPL_NEGABINARY 0xAAAAAAAAU
#define PZ_PFPL_BIN_LIMIT 2097150.5F /* bins of 2^21 - 1 and up fit no code */
#define PZ_PFPL_EXPONENT_MAX 254U

struct pz_pfpl_bins {
    float growth; /* 1 + the error bound */
    float step, inverse_step;
    float threshold;
};

static inline uint32_t pz_float_bits(float value)
{
    return pz_load_le32(&value);
}

static inline float pz_bits_float(uint32_t bits)
{
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

/* These loops do samples [from, count). `previous` is the sum of the differences so far. */
static inline void pz_lc_encode_samples(const uint8_t *in, size_t from, size_t count,
                                        uint16_t previous, uint8_t *out)
{
    for (size_t i = from; i < count; i++) {
        uint16_t sample = pz_load_le16(in + 2 * i), difference = sample - previous;

        pz_store_le16(out + 2 * i, (uint16_t)(difference << 1 ^ -(difference >> 15)));
        previous = sample;
    }
}

static inline void pz_lc_decode_samples(uint8_t *words, size_t from, size_t count,
                                        uint16_t previous)
{
    for (size_t i = from; i < count; i++) {
        uint16_t zigzag = pz_load_le16(words + 2 * i);

        previous += zigzag >> 1 ^ -(zigzag & 1);
        pz_store_le16(words + 2 * i, previous);
    }
}

/* The format's piecewise-linear log2 of a positive normal float. */
static inline float pz_pfpl_log(uint32_t bits)
{
    return pz_bits_float(PZ_FLOAT_ONE | (bits & PZ_FLOAT_FRACTION)) +
           (float)((int32_t)(bits >> 23) - 128);
}

/* Its inverse, as bits. `exponent` passes PZ_PFPL_EXPONENT_MAX for a bin that no encoder keeps. */
static inline uint32_t pz_pfpl_magnitude(int32_t bin, float step, uint32_t *exponent)
{
    float scaled = (float)bin * step;
    float biased = scaled + 127;
    int32_t whole = (int32_t)biased;

    *exponent = (uint32_t)whole;
    return *exponent << 23 | (pz_float_bits(biased - (float)(whole - 1)) & PZ_FLOAT_FRACTION);
}

static inline uint32_t pz_pfpl_quantise(const struct pz_pfpl_bins *bins, uint32_t sample)
{
    uint32_t bits = sample & ~PZ_FLOAT_SIGN, exponent;
    float size = pz_bits_float(bits);

    if (bits == 0)
        return 1;
    if (bits > PZ_FLOAT_INFINITY) /* the codes of negative NaNs stand for bins */
        return bits ^ PZ_PFPL_VERBATIM;

    float position = pz_pfpl_log(bits) * bins->inverse_step;
    if (bits > PZ_FLOAT_FRACTION && size < bins->threshold && fabsf(position) < PZ_PFPL_BIN_LIMIT) {
        int32_t bin = (int32_t)roundf(position);
        float result = pz_bits_float(pz_pfpl_magnitude(bin, bins->step, &exponent));

        if (result > 0 && result <= FLT_MAX && result >= size / bins->growth &&
            result <= size * bins->growth)
            return 2 * (uint32_t)(bin < 0 ? -2 * bin : 2 * bin + 1) + (sample >> 31);
    }
    return sample ^ PZ_PFPL_VERBATIM;
}

/* Here and below, `previous` is the code before sample `from`: 1 at the start of a block. */
static inline void pz_pfpl_encode_samples(const struct pz_pfpl_bins *bins, const uint8_t *in,
                                          size_t from, size_t count, uint32_t previous,
                                          uint8_t *out)
{
    for (size_t i = from; i < count; i++) {
        uint32_t code = pz_pfpl_quantise(bins, pz_load_le32(in + 4 * i));

        pz_store_le32(out + 4 * i, (code - previous + PZ_PFPL_NEGABINARY) ^ PZ_PFPL_NEGABINARY);
        previous = code;
    }
}

static inline bool pz_pfpl_decode_samples(float step, uint8_t *words, size_t from, size_t count,
                                          uint32_t previous)
{
    bool sound = true;

    for (size_t i = from; i < count; i++) {
        uint32_t difference =
            (pz_load_le32(words + 4 * i) ^ PZ_PFPL_NEGABINARY) - PZ_PFPL_NEGABINARY;
        uint32_t code = previous + difference, exponent = 0;
        uint32_t sample = code == 1 ? 0 : code ^ PZ_PFPL_VERBATIM;

        if (code >= 2 && code <= PZ_FLOAT_FRACTION) {
            int32_t zigzag = (int32_t)(code / 2 - 1);

            sample = pz_pfpl_magnitude(zigzag >> 1 ^ -(zigzag & 1), step, &exponent) ^ code << 31;
        }
        sound &= exponent <= PZ_PFPL_EXPONENT_MAX;
        pz_store_le32(words + 4 * i, sample);
        previous = code;
    }
    return sound;
}

#endif
