/* LC and PFPL as codecs: upstream's streams, damaged streams and round trips. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "codecs/lc/samples.h"
#include "codecs/lc/stream.h"
#include "formats/pzc/container.h"
#include "tests/support/buffers.h"

struct bytes {
    uint8_t *data; /* for guarded_free() */
    size_t length;
};

static struct pz_error err;
static const struct pz_filter no_values = {0};

/* The samples 100 to 116, and sixteen of 1.5, sixteen of 1.51 and -0.0 at a bound of 1e-3. */
static const uint8_t lc_example[] = {0x22, 0,    0,    0, 0,    0,    0,    0,    0x15, 0,    0,
                                     0x80, 0,    0x80, 0, 0x80, 0xFF, 0x7F, 2,    0,    0x53, 1,
                                     0,    0x0E, 0,    3, 0,    3,    0,    0x22, 0};
static const uint8_t pfpl_example[] = {
    0x84, 0,    0,    0,    0,    0,    0,    0,    0x6F, 0x12, 0x83, 0x3A, 0,    0,    0,
    0,    0x1B, 0,    0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x07, 0x0C, 0x80, 0,    0xA8,
    0x28, 0x80, 0x03, 0,    0xEC, 0x03, 0,    0x0E, 0,    0x03, 0,    0,    0,    0x84, 0};

/* Parts in reverse order stand in for threads. */
static unsigned four_wide(const struct pz_parallel *self)
{
    (void)self;
    return 4;
}

static size_t parts_run;

static enum pz_status run_backwards(const struct pz_parallel *self, size_t count, pz_part_fn *part,
                                    void *arg, struct pz_error *error)
{
    (void)self;
    parts_run += count;
    while (count-- > 0)
        PZ_TRY(part(arg, count, error));
    return PZ_OK;
}

/* On failure `data` is NULL and `err` says why. */
static struct bytes run(enum pz_status (*code)(struct pz_coding *, struct pz_error *),
                        const struct pz_filter *filter, const void *in, size_t in_bytes,
                        size_t capacity)
{
    static const struct pz_parallel parallel = {four_wide, run_backwards};
    struct pz_coding coding = {.filter = filter,
                               .in = guarded_input(in, in_bytes),
                               .in_bytes = in_bytes,
                               .out = guarded_new(capacity),
                               .out_capacity = capacity,
                               .parallel = &parallel};
    enum pz_status status = code(&coding, &err);

    guarded_free(coding.in);
    if (status == PZ_OK)
        return (struct bytes){coding.out, coding.out_bytes};
    guarded_free(coding.out);
    return (struct bytes){0};
}

static struct bytes encode(const struct pz_codec *codec, const struct pz_filter *filter,
                           const void *in, size_t length)
{
    return run(codec->encode, filter, in, length, codec->encode_bound(filter, length));
}

/* Frees `actual`. */
static void expect_bytes(struct bytes actual, const void *expected, size_t length)
{
    if (!actual.data)
        fail_msg("%s", err.text);
    assert_int_equal(actual.length, length);
    assert_memory_equal(actual.data, expected, length);
    guarded_free(actual.data);
}

static void expect_failure(struct bytes result, enum pz_status status, const char *words)
{
    assert_null(result.data);
    assert_int_equal(err.status, status);
    if (!strstr(err.text, words))
        fail_msg("\"%s\" lacks \"%s\"", err.text, words);
}

static void worked_examples_decode(void **state)
{
    uint16_t samples[17];
    uint32_t floats[33] = {0};

    (void)state;
    for (size_t i = 0; i < 17; i++)
        samples[i] = (uint16_t)(100 + i);
    for (size_t i = 0; i < 32; i++)
        floats[i] = i < 16 ? 0x3FC000C0 : 0x3FC14880;
    expect_bytes(run(pz_codec_lc.decode, &no_values, lc_example, sizeof lc_example, 34), samples,
                 34);
    expect_bytes(run(pz_codec_pfpl.decode, &no_values, pfpl_example, sizeof pfpl_example, 132),
                 floats, 132);
    assert_int_equal(pz_codec_lc.declared_bytes(&no_values, lc_example, 8), 34);
    assert_int_equal(pz_codec_lc.declared_bytes(&no_values, lc_example, 7), 0);
    assert_int_equal(pz_float_bits(pz_pfpl_step(1e-1F)), 0x3E4CCCD0);
    assert_int_equal(pz_float_bits(pz_pfpl_step(1e-5F)), 0x37A80000);
}

/* What the format promises of each sample, whether its block is coded or raw. */
static void expect_within(const uint8_t *original, struct bytes decoded, float bound,
                          float threshold)
{
    assert_non_null(decoded.data);
    for (size_t i = 0; i < decoded.length; i += 4) {
        uint32_t before = pz_load_le32(original + i), after = pz_load_le32(decoded.data + i);
        float x = pz_bits_float(before), y = pz_bits_float(after);

        if (before == after)
            continue;
        if (x == 0 || isnan(x)) {
            assert_int_equal(after, before & ~PZ_FLOAT_SIGN);
            continue;
        }
        assert_true(isnormal(x) && fabsf(x) < threshold && !signbit(x) == !signbit(y));
        assert_true(fabsf(y) >= fabsf(x) / (1 + bound) && fabsf(y) <= fabsf(x) * (1 + bound));
    }
    guarded_free(decoded.data);
}

static void check_vector(const char *path)
{
    struct pz_pzc_meta meta;
    size_t file_bytes, text_bytes, length;
    uint8_t *file = guarded_file(path, &file_bytes), *input;

    assert_int_equal(pz_pzc_parse_prefix(file, file_bytes, &text_bytes, &err), PZ_OK);
    assert_int_equal(pz_pzc_parse_metadata(file + 12, text_bytes, &meta, &err), PZ_OK);
    const struct pz_codec *codec = meta.codec == PZ_PZC_LC ? &pz_codec_lc : &pz_codec_pfpl;
    struct pz_filter filter = {codec->id, meta.param_count, meta.params};
    struct bytes payload = {file + 12 + text_bytes, file_bytes - 12 - text_bytes};
    struct bytes decoded =
        run(codec->decode, &filter, payload.data, payload.length, pz_array_bytes(&meta.array));

    if (meta.codec == PZ_PZC_LC) {
        input = decoded.data;
        length = decoded.length;
    } else {
        const char *name = strrchr(path, '/') + 1;
        char input_path[200];

        (void)snprintf(input_path, sizeof input_path, "tests/data/pfpl/inputs/%.*s.f32",
                       (int)strlen(name) - 4, name);
        input = guarded_file(input_path, &length);
        expect_within(input, decoded, pz_bits_float(meta.params[1]), pz_bits_float(meta.params[2]));
    }
    assert_int_equal(length, pz_array_bytes(&meta.array));
    expect_bytes(encode(codec, &filter, input, length), payload.data, payload.length);
    guarded_free(input);
    guarded_free(file);
}

static void encoders_write_upstreams_bytes(void **state)
{
    glob_t found;

    (void)state;
    assert_int_equal(glob("tests/data/{lc,pfpl}/*.pzc", GLOB_BRACE, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 35);
    for (size_t i = 0; i < found.gl_pathc; i++)
        check_vector(found.gl_pathv[i]);
    globfree(&found);
}

struct damage {
    size_t at;
    uint8_t value;
    const char *words;
};

static void expect_damages(const struct pz_codec *codec, const uint8_t *stream, size_t length,
                           const struct damage *damages, size_t count)
{
    uint8_t copy[64];

    for (size_t i = 0; i < count; i++) {
        memcpy(copy, stream, length);
        copy[damages[i].at] = damages[i].value;
        expect_failure(run(codec->decode, &no_values, copy, length, 256), PZ_DAMAGED,
                       damages[i].words);
    }
    for (size_t cut = 0; cut < length; cut++)
        expect_failure(run(codec->decode, &no_values, stream, cut, 256), PZ_DAMAGED, "truncated");
    expect_failure(run(codec->decode, &no_values, stream, length, stream[0] - 1U), PZ_DAMAGED,
                   "more than");
}

static void damage_is_named(void **state)
{
    static const struct damage lc[] = {
        {7, 0x80, "truncated"},
        {8, 0, "table"},
        {8, 35, "table"},
        {8, 1, "length"},
        {29, 0x20, "length"},
        {0, 0x24, "length"},
        {27, 0xFF, "do not fit"},
        {21, 2, "past its end"},
        {22, 1, "past its end"},
        {20, 0x57, "bytes of items"},
        {20, 0x52, "bytes of items"},
    };
    static const struct damage pfpl[] = {
        {0, 0x85, "whole floats"}, {11, 0xBA, "error bound"},  {11, 0x7F, "error bound"},
        {11, 0x40, "bin outside"}, {32, 0x11, "past its end"},
    };

    (void)state;
    expect_damages(&pz_codec_lc, lc_example, sizeof lc_example, lc, PZ_COUNT(lc));
    expect_damages(&pz_codec_pfpl, pfpl_example, sizeof pfpl_example, pfpl, PZ_COUNT(pfpl));
}

static void harmless_oddities_decode(void **state)
{
    static const uint8_t zeros[34], empty[8];
    /* A top bitmap with nothing below it, and a byte after the last block. */
    static const uint8_t stream[] = {34, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0, 34, 0, 0xEE};

    (void)state;
    expect_bytes(run(pz_codec_lc.decode, &no_values, stream, sizeof stream, 34), zeros, 34);
    expect_bytes(run(pz_codec_lc.decode, &no_values, empty, 8, 0), zeros, 0);
    expect_bytes(encode(&pz_codec_lc, &no_values, zeros, 0), empty, 8);
}

static void bad_values_are_refused(void **state)
{
    const uint32_t bound = pz_float_bits(1e-3F), samples[2] = {0};
    struct pz_filter mode = {0, 2, (uint32_t[]){1, bound}}, good = {0, 2, (uint32_t[]){0, bound}};
    struct pz_filter threshold = {0, 3, (uint32_t[]){0, bound, 1}};

    (void)state;
    assert_int_equal(pz_codec_pfpl.check(&mode, &err), PZ_UNSUPPORTED);
    expect_failure(run(pz_codec_pfpl.decode, &mode, pfpl_example, sizeof pfpl_example, 132),
                   PZ_UNSUPPORTED, "mode 1");
    expect_failure(encode(&pz_codec_pfpl, &no_values, samples, 8), PZ_USAGE, "error bound");
    expect_failure(encode(&pz_codec_pfpl, &threshold, samples, 8), PZ_USAGE, "threshold");
    expect_failure(encode(&pz_codec_pfpl, &good, samples, 7), PZ_USAGE, "whole floats");
    for (size_t capacity = 0; capacity < 20; capacity++)
        expect_failure(run(pz_codec_pfpl.encode, &good, samples, 8, capacity), PZ_TOO_LARGE, "fit");
}

/* A random walk whose roughness changes now and then, from flat to noise. */
static void fill_walk(struct rng *rng, uint8_t *out, size_t length, size_t width)
{
    uint64_t value = rng_below(rng, 2) ? rng_next(rng) : 0, reach = 1;

    for (size_t i = 0; i < length; i += width) {
        if (rng_below(rng, 3000) == 0)
            reach = (uint64_t)1 << rng_below(rng, 8 * width + 1);
        value += rng_below(rng, reach) - reach / 2;
        memcpy(out + i, &value, pz_min(width, length - i));
    }
}

static void round_trip(struct rng *rng, const struct pz_codec *codec, size_t length)
{
    float bound = ldexpf(1 + (float)rng_below(rng, 100) / 100, (int)rng_below(rng, 32) - 26);
    struct pz_filter filter = {codec->id, 2, (uint32_t[]){0, pz_float_bits(bound)}};
    uint8_t *original = guarded_new(length);

    fill_walk(rng, original, length, codec == &pz_codec_lc ? 2 : 4);
    struct bytes stream = encode(codec, &filter, original, length);
    CHECK(stream.data, "%s", err.text);
    struct bytes decoded = run(codec->decode, &filter, stream.data, stream.length, length);
    if (codec == &pz_codec_lc)
        expect_bytes(decoded, original, length);
    else
        expect_within(original, decoded, bound, INFINITY);

    /* Whatever a changed byte does, it stays inside the guard pages. */
    for (size_t i = 0; i < 4; i++) {
        stream.data[stream.length - 1 - rng_below(rng, pz_min(stream.length, 300))] ^= 1 << 2 * i;
        guarded_free(run(codec->decode, &filter, stream.data, stream.length, length).data);
    }
    guarded_free(stream.data);
    guarded_free(original);
}

static void streams_round_trip(void **state)
{
    struct rng rng = {4};

    (void)state;
    for (size_t round = 0; round < 300; round++) {
        size_t length = round % 2 ? round : rng_below(&rng, (size_t)3 * PZ_LC_BLOCK_BYTES);

        round_trip(&rng, &pz_codec_lc, length);
        round_trip(&rng, &pz_codec_pfpl, length / 4 * 4);
    }
}

static void large_streams_are_split(void **state)
{
    struct rng rng = {5};

    (void)state;
    parts_run = 0;
    round_trip(&rng, &pz_codec_lc, 70 * PZ_LC_BLOCK_BYTES + 1);
    round_trip(&rng, &pz_codec_pfpl, 33 * PZ_LC_BLOCK_BYTES - 4);
    assert_true(parts_run > 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(worked_examples_decode),  cmocka_unit_test(encoders_write_upstreams_bytes),
        cmocka_unit_test(damage_is_named),         cmocka_unit_test(harmless_oddities_decode),
        cmocka_unit_test(bad_values_are_refused),  cmocka_unit_test(streams_round_trip),
        cmocka_unit_test(large_streams_are_split),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
