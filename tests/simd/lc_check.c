/* Every LC and PFPL kernel against its plain C version, in buffers that end at a guard page. */
#include <stdio.h>

#include "codecs/lc/block.h"
#include "tests/support/buffers.h"

enum { ROUNDS = 150 };

static struct rng rng = {32771};
static const struct pz_lc_kernels *plain, *fast;

/* Short lengths, where the tails are, as often as long ones. */
static size_t some_length(size_t limit)
{
    switch (rng_below(&rng, 4)) {
    case 0:
        return limit;
    case 1:
        return rng_below(&rng, limit + 1);
    default:
        return rng_below(&rng, pz_min(limit, 80) + 1);
    }
}

/* Runs of zeros, of noise, and of a mixture. */
static uint8_t *patchy_bytes(size_t length)
{
    uint8_t *bytes = guarded_new(length);

    rng_fill(&rng, bytes, length);
    for (size_t i = 0, zeros = 0; i < length; i++) {
        if (rng_below(&rng, 100) == 0)
            zeros = rng_below(&rng, 5);
        if (rng_below(&rng, 4) < zeros)
            bytes[i] = 0;
    }
    return bytes;
}

/* Frees both. */
static void expect_same(const char *kernel, uint8_t *expected, uint8_t *actual, size_t length)
{
    CHECK(memcmp(expected, actual, length) == 0, "%s, %zu bytes", kernel, length);
    guarded_free(expected);
    guarded_free(actual);
}

static void check_expand(const char *name, pz_lc_expand_fn *reference, pz_lc_expand_fn *kernel,
                         size_t item_bytes)
{
    size_t flag_bytes = 8 * some_length(128), length = 8 * flag_bytes * item_bytes;
    uint8_t *flags = patchy_bytes(flag_bytes);
    size_t count = plain->count_flags(flags, flag_bytes);
    uint8_t *packed = patchy_bytes(1 + count * item_bytes + PZ_SLACK);
    uint8_t *expected = guarded_new(length), *actual = guarded_new(length);

    CHECK(fast->count_flags(flags, flag_bytes) == count, "%zu bytes of flags", flag_bytes);
    reference(flags, flag_bytes, packed + 1, expected);
    kernel(flags, flag_bytes, packed + 1, actual);
    expect_same(name, expected, actual, length);
    guarded_free(flags);
    guarded_free(packed);
}

static void check_pack(size_t item_bytes)
{
    size_t flag_bytes = 8 * some_length(128), length = 8 * flag_bytes * item_bytes, packed_bytes[2];
    uint8_t *in = patchy_bytes(length), *unless = patchy_bytes(length), *flags[2], *packed[2];

    for (size_t i = 0; i < 2; i++) {
        const struct pz_lc_kernels *kernels = i ? fast : plain;

        flags[i] = guarded_new(flag_bytes);
        packed[i] = guarded_new((i ? packed_bytes[0] : length) + PZ_SLACK);
        packed_bytes[i] = item_bytes == 1
                              ? kernels->pack_bytes(in, unless, flags[i], flag_bytes, packed[i])
                              : kernels->pack_words(in, flags[i], flag_bytes, packed[i]);
    }
    CHECK(packed_bytes[0] == packed_bytes[1], "packing items of %zu", item_bytes);
    expect_same("flags", flags[0], flags[1], flag_bytes);
    expect_same("packed items", packed[0], packed[1], packed_bytes[0]);
    guarded_free(in);
    guarded_free(unless);
}

static void check_pure(const char *name, pz_lc_transpose_fn *reference, pz_lc_transpose_fn *kernel,
                       size_t unit_bytes)
{
    size_t count = some_length(PZ_LC_BLOCK_BYTES / unit_bytes), length = count * unit_bytes;
    uint8_t *in = patchy_bytes(length);
    uint8_t *expected = guarded_new(length), *actual = guarded_new(length);

    reference(in, count, expected);
    kernel(in, count, actual);
    expect_same(name, expected, actual, length);
    guarded_free(in);
}

static void check_decode_lc(void)
{
    size_t count = some_length(PZ_LC_BLOCK_BYTES / 2);
    uint8_t *expected = patchy_bytes(2 * count), *actual = guarded_copy(expected, 2 * count);

    plain->decode_lc(expected, count);
    fast->decode_lc(actual, count);
    expect_same("decode_lc", expected, actual, 2 * count);
}

/* Any bit pattern, with many zeros, denormals, infinities, NaNs and round numbers. */
static uint32_t some_float(void)
{
    uint32_t bits = (uint32_t)rng_next(&rng);
    uint64_t kind = rng_below(&rng, 8);

    if (kind < 2)
        bits = kind ? bits | PZ_FLOAT_INFINITY : bits & ~PZ_FLOAT_INFINITY;
    return rng_below(&rng, 3) ? bits : bits & UINT32_MAX << (12 + rng_below(&rng, 12));
}

static uint32_t moderate_float(uint32_t binades)
{
    uint32_t exponent = 128 - (binades + 1) / 2 + (uint32_t)rng_below(&rng, binades);
    uint32_t bits = ((uint32_t)rng_next(&rng) & ~PZ_FLOAT_INFINITY) | exponent << 23;

    return rng_below(&rng, 10) ? bits : 0;
}

static void check_pfpl(void)
{
    static const float bounds[] = {1e-3F, 0x1p-10F, 0.1F, 1e-5F, 1e-7F, 1e-9F, 1, 3, 1e6F, FLT_MAX};
    struct pz_lc_header header = {PZ_KIND_PFPL, 0, bounds[rng_below(&rng, PZ_COUNT(bounds))],
                                  rng_below(&rng, 4) ? INFINITY : 100};
    struct pz_pfpl_bins bins = pz_lc_coder_new(&header).bins;
    size_t count = some_length(PZ_LC_BLOCK_BYTES / 4), length = 4 * count;
    uint8_t *in = guarded_new(length);
    uint8_t *expected = guarded_new(length), *actual = guarded_new(length);

    /* Blocks of only zeros and moderate numbers have a path of their own. */
    uint32_t binades = rng_below(&rng, 2) ? 1 + (uint32_t)rng_below(&rng, 254) : 0;
    for (size_t i = 0; i < count; i++)
        pz_store_le32(in + 4 * i, binades ? moderate_float(binades) : some_float());
    plain->encode_pfpl(&bins, in, count, expected);
    fast->encode_pfpl(&bins, in, count, actual);
    CHECK(memcmp(expected, actual, length) == 0, "encode_pfpl at %g", header.bound);

    bool damaged = count > 0 && rng_below(&rng, 2);
    if (damaged) {
        size_t at = rng_below(&rng, length);

        actual[at] = expected[at] = (uint8_t)rng_next(&rng);
    }
    bool sound = plain->decode_pfpl(bins.step, expected, count);
    CHECK(sound || damaged, "a bin of the encoder's was refused at %g", header.bound);
    CHECK(fast->decode_pfpl(bins.step, actual, count) == sound, "verdict at %g", header.bound);
    expect_same("decode_pfpl", expected, actual, sound ? length : 0);
    guarded_free(in);
}

/* Bin 2003 at a bound of 1e-3 is one whose bits a fused multiply-add would change. */
static void check_unfused(void)
{
    uint32_t words[64] = {((4 * 2003 + 1) + PZ_PFPL_NEGABINARY) ^ PZ_PFPL_NEGABINARY};

    CHECK(fast->decode_pfpl(pz_pfpl_step(1e-3F), (uint8_t *)words, 63), "bin 2003 was refused");
    CHECK(words[0] == 0x4180CB00 && words[62] == 0x4180CB00, "%08x, %08x", words[0], words[62]);
}

int main(void)
{
    plain = pz_lc_kernels_for(PZ_ISA_C);
    for (enum pz_isa isa = PZ_ISA_C; isa < PZ_ISA_COUNT; isa++) {
        if (!pz_cpu_has(isa))
            continue;
        fast = pz_lc_kernels_for(isa);
        check_unfused();
        for (unsigned round = 0; isa != PZ_ISA_C && round < ROUNDS; round++) {
            check_expand("expand_bytes", plain->expand_bytes, fast->expand_bytes, 1);
            check_expand("expand_words", plain->expand_words, fast->expand_words, 2);
            check_expand("expand_repeats", plain->expand_repeats, fast->expand_repeats, 1);
            check_pack(1);
            check_pack(2);
            check_pure("to_planes16", plain->to_planes16, fast->to_planes16, 32);
            check_pure("to_planes32", plain->to_planes32, fast->to_planes32, 128);
            check_pure("from_planes16", plain->from_planes16, fast->from_planes16, 32);
            check_pure("from_planes32", plain->from_planes32, fast->from_planes32, 128);
            check_pure("encode_lc", plain->encode_lc, fast->encode_lc, 2);
            check_decode_lc();
            check_pfpl();
        }
        printf("lc: %s passes\n", pz_isa_name(isa));
    }
    return 0;
}
