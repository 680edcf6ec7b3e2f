/*
 * The arithmetic of samples.h, for any vector width. The including file defines KERNEL(), TARGET
 * and vec as for simd_planes.h, and:
 *
 *   TO_FLOAT(), TRUNCATE()   from i32v to f32v, and back
 *   scan16(), scan32()       the running sums of a vector's words
 *   last16(), last32()       its last word, in every position
 */
#include "codecs/lc/kernels.h"
#include "codecs/lc/stream.h"

typedef uint16_t u16v __attribute__((vector_size(sizeof(vec))));
typedef uint32_t u32v __attribute__((vector_size(sizeof(vec))));
typedef int16_t i16v __attribute__((vector_size(sizeof(vec))));
typedef int32_t i32v __attribute__((vector_size(sizeof(vec))));
typedef float f32v __attribute__((vector_size(sizeof(vec))));

enum { WORDS16 = sizeof(vec) / 2, WORDS32 = sizeof(vec) / 4 };

/* A block's last stage works within the cache, so it prefetches the next block's output. */
#define PREFETCH_NEXT_BLOCK(at) __builtin_prefetch((at) + PZ_LC_BLOCK_BYTES, 1, 2)

static inline TARGET vec load(const uint8_t *from)
{
    vec value;

    memcpy(&value, from, sizeof value);
    return value;
}

static inline TARGET void store(uint8_t *to, vec value)
{
    memcpy(to, &value, sizeof value);
}

/* A comparison gives all ones or all zeros in each position. */
static inline TARGET u32v choose(i32v condition, u32v yes, u32v no)
{
    return (yes & (u32v)condition) | (no & ~(u32v)condition);
}

static TARGET void KERNEL(encode_lc)(const uint8_t *in, size_t count, uint8_t *out)
{
    size_t i = pz_min(count, 1);

    pz_lc_encode_samples(in, 0, i, 0, out);
    for (; i + WORDS16 <= count; i += WORDS16) {
        u16v difference = (u16v)load(in + 2 * i) - (u16v)load(in + 2 * i - 2);

        store(out + 2 * i, (vec)(difference << 1 ^ (u16v)((i16v)difference >> 15)));
    }
    if (i < count)
        pz_lc_encode_samples(in, i, count, pz_load_le16(in + 2 * i - 2), out);
}

static TARGET void KERNEL(decode_lc)(uint8_t *words, size_t count)
{
    u16v previous = {0};
    size_t i = 0;

    for (; i + WORDS16 <= count; i += WORDS16) {
        u16v zigzag = (u16v)load(words + 2 * i);
        vec sums = scan16((vec)(zigzag >> 1 ^ -(zigzag & 1)));

        store(words + 2 * i, (vec)((u16v)sums + previous));
        previous += (u16v)last16(sums); /* so one addition is all that the next step waits for */
        PREFETCH_NEXT_BLOCK(words + 2 * i);
    }
    pz_lc_decode_samples(words, i, count, previous[0]);
}

static inline TARGET u32v magnitudes(i32v bin, float step, u32v *exponent)
{
    f32v scaled = TO_FLOAT(bin) * step;
    f32v biased = scaled + 127.0F;
    i32v whole = TRUNCATE(biased);

    *exponent = (u32v)whole;
    return *exponent << 23 | ((u32v)(biased - TO_FLOAT(whole - 1)) & PZ_FLOAT_FRACTION);
}

static inline TARGET u32v quantise(const struct pz_pfpl_bins *bins, u32v sample)
{
    u32v bits = sample & ~PZ_FLOAT_SIGN, exponent;
    f32v size = (f32v)bits;
    f32v log =
        (f32v)((bits & PZ_FLOAT_FRACTION) | PZ_FLOAT_ONE) + TO_FLOAT((i32v)(bits >> 23) - 128);
    f32v position = log * bins->inverse_step;
    i32v binned = (size >= FLT_MIN) & (size < bins->threshold) &
                  ((f32v)((u32v)position & ~PZ_FLOAT_SIGN) < PZ_PFPL_BIN_LIMIT);

    /* To round halves away from zero, add twice the fraction, which is exact, truncated. */
    position = (f32v)((i32v)position & binned);
    i32v bin = TRUNCATE(position);
    bin += TRUNCATE((position - TO_FLOAT(bin)) * 2.0F);

    f32v result = (f32v)magnitudes(bin, bins->step, &exponent);
    binned &= (result > 0.0F) & (result <= FLT_MAX) & (result >= size / bins->growth) &
              (result <= size * bins->growth);

    u32v zigzag = (u32v)bin << 1 ^ (u32v)(bin >> 31);
    u32v verbatim =
        choose((i32v)bits > (int32_t)PZ_FLOAT_INFINITY, bits, sample) ^ PZ_PFPL_VERBATIM;
    return choose(binned, (zigzag + 1) << 1 | sample >> 31, choose(bits == 0, bits + 1, verbatim));
}

static TARGET void KERNEL(encode_pfpl)(const struct pz_pfpl_bins *bins, const uint8_t *in,
                                       size_t count, uint8_t *out)
{
    const struct pz_pfpl_bins constants = *bins;
    size_t whole = count - count % WORDS32;

    if (whole == 0) {
        pz_pfpl_encode_samples(bins, in, 0, count, 1, out);
        return;
    }
    for (size_t i = 0; i < whole; i += WORDS32)
        store(out + 4 * i, (vec)quantise(&constants, (u32v)load(in + 4 * i)));
    pz_pfpl_encode_samples(bins, in, whole, count, pz_load_le32(out + 4 * (whole - 1)), out);

    /* Backwards, so that each step still finds the code before it. */
    for (size_t i = whole - WORDS32; i > 0; i -= WORDS32) {
        u32v difference = (u32v)load(out + 4 * i) - (u32v)load(out + 4 * i - 4);

        store(out + 4 * i, (vec)((difference + PZ_PFPL_NEGABINARY) ^ PZ_PFPL_NEGABINARY));
    }
    pz_pfpl_encode_samples(bins, in, 0, WORDS32, 1, out);
}

/* Turns differences into codes. Returns an upper bound on code - 1, for choosing the fast path. */
static inline TARGET uint32_t sum_codes(uint8_t *words, size_t count)
{
    u32v previous = {0}, any = {0};
    uint32_t bits = 0;

    for (size_t i = 0; i < count; i += WORDS32) {
        u32v difference = ((u32v)load(words + 4 * i) ^ PZ_PFPL_NEGABINARY) - PZ_PFPL_NEGABINARY;
        vec sums = scan32((vec)difference);
        u32v total = (u32v)sums + previous;

        store(words + 4 * i, (vec)(total + 1));
        any |= total;
        previous += (u32v)last32(sums);
    }
    for (size_t j = 0; j < WORDS32; j++)
        bits |= any[j];
    return bits;
}

static inline TARGET bool dequantise(float step, uint8_t *words, size_t count)
{
    i32v excess = {0};
    bool sound = true;

    for (size_t i = 0; i < count; i += WORDS32) {
        u32v code = (u32v)load(words + 4 * i), exponent;

        /* Zeros and verbatim samples are given bin 0, which passes the range check. */
        i32v binned = ((i32v)code > 1) & ((i32v)code <= (int32_t)PZ_FLOAT_FRACTION);
        i32v zigzag = ((i32v)(code >> 1) - 1) & binned;
        u32v magnitude = magnitudes(zigzag >> 1 ^ -(zigzag & 1), step, &exponent);
        u32v verbatim = (code ^ PZ_PFPL_VERBATIM) & ~(u32v)(code == 1);

        store(words + 4 * i, (vec)choose(binned, magnitude ^ code << 31, verbatim));
        excess |= (i32v)(exponent | (PZ_PFPL_EXPONENT_MAX - exponent));
    }
    for (size_t j = 0; j < WORDS32; j++)
        sound &= excess[j] >= 0;
    return sound;
}

/*
 * The usual block holds only zeros and bins that give normal floats. Their bits are simply
 * (bin * step + 127) * 2^23, and that factor can go on the constants without changing any rounding.
 * A bin's size is its code over 4, and it is positive if bit 1 is set.
 */
static inline TARGET void dequantise_normal(float step, uint8_t *words, size_t count)
{
    for (size_t i = 0; i < count; i += WORDS32) {
        u32v code = (u32v)load(words + 4 * i);
        f32v size = TO_FLOAT((i32v)(code >> 2)) * (step * 0x1p23F);
        f32v negated = (f32v)((u32v)size ^ (code << 30 & PZ_FLOAT_SIGN));
        u32v magnitude = (u32v)TRUNCATE(127 * 0x1p23F - negated);

        store(words + 4 * i, (vec)((magnitude | code << 31) & ~(u32v)(code == 1)));
        PREFETCH_NEXT_BLOCK(words + 4 * i);
    }
}

static TARGET bool KERNEL(decode_pfpl)(float step, uint8_t *words, size_t count)
{
    size_t whole = count - count % WORDS32;
    uint64_t largest = (uint64_t)sum_codes(words, whole) + 1;
    uint32_t previous = whole > 0 ? pz_load_le32(words + 4 * (whole - 1)) : 1;

    if (largest <= PZ_FLOAT_FRACTION && (float)(largest >> 2) * step <= 126)
        dequantise_normal(step, words, whole);
    else if (!dequantise(step, words, whole))
        return false;
    return pz_pfpl_decode_samples(step, words, whole, count, previous);
}

static void use_sample_kernels(struct pz_lc_kernels *kernels)
{
    kernels->encode_lc = KERNEL(encode_lc);
    kernels->decode_lc = KERNEL(decode_lc);
    kernels->encode_pfpl = KERNEL(encode_pfpl);
    kernels->decode_pfpl = KERNEL(decode_pfpl);
}
