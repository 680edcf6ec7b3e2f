/* Each third-party filter alone, on streams from its library's own encoder. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <lz4.h>

#include "base/arith.h"
#include "base/list.h"
#include "codecs/filters/filters.h"
#include "codecs/pipeline.h"
#include "tests/support/buffers.h"
#include "tests/support/filter_writer.h"

#define BITSHUFFLE(width, block, compressor)                                                       \
    FILTER(PZ_FILTER_BITSHUFFLE, 0, 5, width, block, compressor)
#define BLOSC(block, width, level, shuffle, compressor)                                            \
    FILTER(PZ_FILTER_BLOSC, block, 2, width, 0, level, shuffle, compressor)

enum {
    CUT = 1,    /* a stream that is cut short is noticed */
    SUMMED = 2, /* and so is any other damage */
    SHARED = 4, /* threads can share a large chunk */
};

struct example {
    struct pz_filter filter;
    unsigned traits;
};

static const struct example examples[] = {
    {FILTER(PZ_FILTER_GZIP, 4), CUT | SUMMED},
    {FILTER(PZ_FILTER_GZIP, 0), CUT | SUMMED},
    {FILTER(PZ_FILTER_SHUFFLE, 2), SHARED},
    {FILTER(PZ_FILTER_SHUFFLE, 7), 0},
    {FILTER(PZ_FILTER_FLETCHER32, 0), CUT | SUMMED},
#ifdef PZ_WITH_LZO
    {FILTER(PZ_FILTER_LZO, 1), CUT},
#endif
    {FILTER(PZ_FILTER_BZIP2, 1), CUT | SUMMED},
    {FILTER(PZ_FILTER_LZF, 4), 0},
    {FILTER(PZ_FILTER_ZSTD, 3), CUT},
    {FILTER(PZ_FILTER_LZ4, 0), CUT},
    {FILTER(PZ_FILTER_LZ4, 301), CUT | SHARED},
    {BITSHUFFLE(2, 0, 0), SHARED},
    {BITSHUFFLE(3, 64, 0), SHARED},
    {BITSHUFFLE(1, 8, 2), CUT | SHARED},
    {BITSHUFFLE(4, 0, 2), CUT | SHARED},
    {BITSHUFFLE(12, 0, 3), CUT | SHARED},
    {BLOSC(0, 2, 0, 1, 0), CUT},
    {BLOSC(4096, 2, 5, 1, 0), CUT | SHARED},
    {BLOSC(4096, 4, 5, 2, 1), CUT | SHARED},
    {BLOSC(1000, 24, 5, 1, 2), CUT | SHARED},
    {BLOSC(4096, 1, 5, 0, 3), CUT | SHARED},
    {BLOSC(4096, 7, 3, 2, 4), CUT | SHARED},
    {BLOSC(1000, 8, 1, 1, 5), CUT | SHARED},
    {BLOSC(1000, 2, 1, 2, 5), CUT | SHARED},
};

enum { SMALL = 12 * 251, LARGE = 12 * 25003 }; /* whole elements, but never a multiple of 8 */

static struct pz_error err;

/* On success, `*same` tells whether the result is `plain`. */
static enum pz_status decode(const struct pz_filter *filter, struct written stream,
                             struct written plain, const struct pz_parallel *parallel, bool *same)
{
    struct pz_coding coding = {
        .filter = filter,
        .in = guarded_input(stream.bytes, stream.length),
        .in_bytes = stream.length,
        .out = guarded_new(plain.length),
        .out_capacity = plain.length,
        .parallel = parallel,
    };
    enum pz_status status = pz_codec_find(filter->id)->decode(&coding, &err);

    *same = status == PZ_OK && coding.out_bytes == plain.length &&
            memcmp(coding.out, plain.bytes, plain.length) == 0;
    guarded_free(coding.in);
    guarded_free(coding.out);
    return status;
}

typedef void trial_fn(const struct example *example, struct written stream, struct written plain);

static void for_each_example(size_t bytes, trial_fn *trial)
{
    struct written plain = sample_chunk(bytes, bytes);

    for (size_t i = 0; i < PZ_COUNT(examples); i++) {
        struct written stream = filter_write(&examples[i].filter, plain.bytes, bytes);

        trial(&examples[i], stream, plain);
        guarded_free(stream.bytes);
    }
    guarded_free(plain.bytes);
}

#define EXPECT(condition)                                                                          \
    CHECK(condition, "example %td; the last error was: %s", example - examples, err.text)

static void try_whole(const struct example *example, struct written stream, struct written plain)
{
    const struct pz_codec *codec = pz_codec_find(example->filter.id);
    bool same;

    EXPECT(decode(&example->filter, stream, plain, NULL, &same) == PZ_OK && same);
    backwards_parts = 0;
    EXPECT(decode(&example->filter, stream, plain, &backwards, &same) == PZ_OK && same);
    EXPECT((backwards_parts > 1) == (plain.length == LARGE && example->traits & SHARED));
    if (codec->declared_bytes && codec->id != PZ_FILTER_LZF)
        EXPECT(codec->declared_bytes(&example->filter, stream.bytes, stream.length) ==
               plain.length);

    plain.length--;
    EXPECT(decode(&example->filter, stream, plain, NULL, &same) == PZ_TOO_LARGE);
}

static void sound_streams_decode_and_need_all_their_room(void **state)
{
    (void)state;
    for_each_example(12, try_whole);
    for_each_example(SMALL, try_whole);
    for_each_example(LARGE, try_whole);
}

static void try_cuts(const struct example *example, struct written stream, struct written plain)
{
    for (size_t cut = 0; cut < stream.length;
         cut += cut < 24 || stream.length - cut < 80 ? 1 : 61) {
        bool same;
        enum pz_status status =
            decode(&example->filter, (struct written){stream.bytes, cut}, plain, NULL, &same);

        EXPECT(!same);
        /* Zstandard takes no bytes for no frames, which the pipeline then finds too short. */
        EXPECT(status != PZ_OK || !(example->traits & CUT) || cut == 0);
    }
}

static void cut_streams_are_noticed(void **state)
{
    (void)state;
    for_each_example(SMALL, try_cuts);
}

static void try_damage(const struct example *example, struct written stream, struct written plain)
{
    struct rng rng = {3};

    for (size_t round = 0; round < 150; round++) {
        size_t at = rng_below(&rng, round % 2 ? stream.length : 32);
        uint8_t bit = (uint8_t)(1 << rng_below(&rng, 8));
        bool same;

        stream.bytes[at] ^= bit;
        enum pz_status status = decode(&example->filter, stream, plain, NULL, &same);
        stream.bytes[at] ^= bit;
        EXPECT(status == PZ_OK ? same || !(example->traits & SUMMED)
                               : pz_status_is_lasting(status));
    }
}

static void damage_stays_in_bounds_and_checksums_catch_it(void **state)
{
    (void)state;
    for_each_example(SMALL, try_damage);
}

/* libhdf5 wrote these, for the uint16s from 100 to 115. Spare last bytes are left off. */
static void streams_of_libhdf5s_own_filters_decode_and_must_be_whole(void **state)
{
    struct {
        struct pz_filter filter;
        size_t length;
        uint8_t bytes[32];
    } cases[] = {
        {FILTER(PZ_FILTER_SZIP, 169, 8, 16, 16), 13,
         "\x20\0\0\0\x10\x06\x42\x49\x24\x89\x24\x92\x48"},
        {FILTER(PZ_FILTER_NBIT, 8, 0, 16, 1, 2, 0, 9, 0), 18,
         "\x32\x19\x4C\xC6\x73\x41\xA4\xD4\x6B\x36\x1B\x4D\xC6\xF3\x81\xC4\xE4\x73"},
        {FILTER(PZ_FILTER_SCALEOFFSET, 2, 0, 16, 0, 2, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0),
         31,
         "\x05\0\0\0\x08\x64\0\0\0\0\0\0\0"
         "\0\0\0\0\0\0\0\0\0\x44\x32\x14\xC7\x42\x54\xB6\x35\xCF"},
    };
    uint16_t numbers[16];
    struct written plain = {(uint8_t *)numbers, sizeof numbers};
    bool same;

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(numbers); i++)
        numbers[i] = (uint16_t)(100 + i);
    for (size_t i = 0; i < PZ_COUNT(cases); i++) {
        const struct pz_filter *filter = &cases[i].filter;
        struct written stream = {cases[i].bytes, cases[i].length};

        decode(filter, stream, plain, NULL, &same);
        assert_true(same);
        assert_int_equal(
            decode(filter, stream, (struct written){plain.bytes, plain.length - 1}, NULL, &same),
            PZ_TOO_LARGE);
        /* Some decoders give what there is, and leave the verdict to the pipeline. */
        struct pz_pipeline pipeline = {filter, 1, sizeof numbers, 0};
        for (size_t length = 0; length < stream.length; length++) {
            struct pz_stored_chunk stored = {.bytes = guarded_input(stream.bytes, length),
                                             .length = length};
            uint8_t out[sizeof numbers];
            struct pz_error why;

            assert_int_equal(pz_pipeline_decode(&pipeline, &stored, out, NULL, NULL, &why),
                             PZ_DAMAGED);
            guarded_free((uint8_t *)stored.bytes);
        }
    }
}

static void fletcher32_takes_the_old_byte_order_too(void **state)
{
    struct pz_filter filter = {.id = PZ_FILTER_FLETCHER32};
    struct written plain = {(uint8_t[]){1, 2, 3}, 3};
    bool same;

    (void)state;
    /* The words are 0x0102 and 0x0300, so the sums are 0x0402 and 0x0504. */
    decode(&filter, (struct written){(uint8_t[]){1, 2, 3, 2, 4, 4, 5}, 7}, plain, NULL, &same);
    assert_true(same);
    decode(&filter, (struct written){(uint8_t[]){1, 2, 3, 4, 2, 5, 4}, 7}, plain, NULL, &same);
    assert_true(same);
    decode(&filter, (struct written){(uint8_t[]){1, 2, 3, 5, 4, 4, 2}, 7}, plain, NULL, &same);
    assert_false(same);
}

static void blosc_refuses_a_stream_far_longer_than_its_block(void **state)
{
    /* One byte as a sound Zstandard frame, which follows a skippable frame of 30 bytes. */
    uint8_t buffer[] = "\2\1\x90\1\1\0\0\0\1\0\0\0\x48\0\0\0"
                       "\x14\0\0\0"
                       "\x30\0\0\0"
                       "\x50\x2A\x4D\x18\x1E\0\0\0"
                       "..............................\x28\xB5\x2F\xFD\x20\1\x09\0\0x";
    struct written plain = {(uint8_t[]){'x'}, 1}, stream = {buffer, sizeof buffer - 1};
    struct pz_filter filter = {.id = PZ_FILTER_BLOSC};
    bool same;

    (void)state;
    assert_int_equal(decode(&filter, stream, plain, NULL, &same), PZ_DAMAGED);
    assert_string_equal(err.text, "1 bytes are stored in 48");
}

static void encoders_stay_within_their_bound(void **state)
{
    const struct pz_filter filters[] = {FILTER(PZ_FILTER_GZIP, 0),
                                        FILTER(PZ_FILTER_GZIP, 9),
                                        {.id = PZ_FILTER_ZSTD},
                                        FILTER(PZ_FILTER_ZSTD, -2U)};
    struct written plain = sample_chunk(LARGE, 1);

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(filters); i++) {
        const struct pz_codec *codec = pz_codec_find(filters[i].id);
        size_t bound = codec->encode_bound(&filters[i], LARGE);
        struct pz_coding coding = {.filter = &filters[i],
                                   .in = plain.bytes,
                                   .in_bytes = LARGE,
                                   .out = guarded_new(bound),
                                   .out_capacity = bound};
        bool same;

        assert_int_equal(codec->encode(&coding, &err), PZ_OK);
        assert_true((coding.out_bytes < LARGE * 3 / 4) == (i > 0));
        decode(&filters[i], (struct written){coding.out, coding.out_bytes}, plain, NULL, &same);
        assert_true(same);
        coding.out_capacity = 100;
        assert_int_equal(codec->encode(&coding, &err), PZ_TOO_LARGE);
        guarded_free(coding.out);
    }
    guarded_free(plain.bytes);
}

static void filters_have_names_and_say_when_they_lose_data(void **state)
{
    const struct pz_filter lossy[] = {
        {.id = PZ_FILTER_PFPL},
        {.id = 32017},
        FILTER(PZ_FILTER_SCALEOFFSET, 0, 3, 100, 1, 4),
        FILTER(PZ_FILTER_SCALEOFFSET, 2, 15, 100, 0, 2),
    };
    const struct pz_filter lossless[] = {
        {.id = PZ_FILTER_GZIP},
        {.id = 32026},
        {.id = 40000},
        FILTER(PZ_FILTER_SCALEOFFSET, 2, 0, 100, 0, 2),
        FILTER(PZ_FILTER_SCALEOFFSET, 2, 16, 100, 0, 2),
    };

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(lossy); i++)
        assert_true(pz_filter_is_lossy(&lossy[i]));
    for (size_t i = 0; i < PZ_COUNT(lossless); i++)
        assert_false(pz_filter_is_lossy(&lossless[i]));
    assert_string_equal(pz_filter_name(32008), "bitshuffle");
    assert_string_equal(pz_filter_name(32026), "blosc2");
    assert_string_equal(pz_filter_name(305), "lzo");
    assert_null(pz_filter_name(40000));
    for (size_t i = 0; pz_codec_at(i); i++)
        assert_ptr_equal(pz_codec_find(pz_codec_at(i)->id), pz_codec_at(i));
}

struct early_reader {
    struct pz_watermark watermark;
    const uint8_t *out, *expected;
    size_t highest;
};

static void read_early(struct pz_watermark *watermark, size_t bytes)
{
    struct early_reader *reader = PZ_CONTAINER(watermark, struct early_reader, watermark);

    assert_memory_equal(reader->out, reader->expected, bytes);
    reader->highest = pz_max(reader->highest, bytes);
}

/* Part 1 comes before part 0, and so on in pairs, as when two threads finish out of turn. */
static enum pz_status in_swapped_pairs(const struct pz_parallel *self, size_t count,
                                       pz_part_fn *part, void *arg, struct pz_error *why)
{
    (void)self;
    for (size_t i = 0; i < count; i++)
        PZ_TRY(part(arg, (i ^ 1) < count ? i ^ 1 : i, why));
    return PZ_OK;
}

static void the_watermark_covers_only_final_bytes_and_waits_for_checksums(void **state)
{
    const struct pz_filter blocks = BITSHUFFLE(4, 0, 2), sum = FILTER(PZ_FILTER_FLETCHER32, 0);
    const struct {
        struct pz_filter filters[2];
        size_t count;
        unsigned swap_width;
        bool is_early;
    } cases[] = {{{blocks}, 1, 0, true},      {{BLOSC(4096, 4, 5, 2, 1)}, 1, 0, true},
                 {{blocks, sum}, 2, 0, true}, {{sum, blocks}, 2, 0, false},
                 {{blocks}, 1, 4, false},     {{FILTER(PZ_FILTER_GZIP, 1)}, 1, 0, false}};
    struct pz_parallel parallel = {backwards.width, in_swapped_pairs};
    struct written plain = sample_chunk(LARGE, LARGE);

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(cases); i++) {
        struct pz_pipeline pipeline = {cases[i].filters, cases[i].count, LARGE,
                                       cases[i].swap_width};
        struct written inner = filter_write(cases[i].filters, plain.bytes, LARGE), outer = {0};
        if (cases[i].count == 2)
            outer = filter_write(cases[i].filters + 1, inner.bytes, inner.length);
        struct written stream = outer.bytes ? outer : inner;
        uint8_t *out = guarded_new(LARGE);
        uint8_t *scratch = guarded_new(pz_pipeline_scratch_bytes(&pipeline));
        struct early_reader reader = {{read_early}, out, plain.bytes, 0};
        struct pz_stored_chunk stored = {.bytes = guarded_input(stream.bytes, stream.length),
                                         .length = stream.length,
                                         .watermark = &reader.watermark};

        assert_int_equal(pz_pipeline_decode(&pipeline, &stored, out, scratch, &parallel, &err),
                         PZ_OK);
        assert_int_equal(reader.highest > 0, cases[i].is_early);
        const void *buffers[] = {inner.bytes, outer.bytes, out, scratch, stored.bytes};
        for (size_t at = 0; at < PZ_COUNT(buffers); at++)
            guarded_free(buffers[at]);
    }
    guarded_free(plain.bytes);
}

/* Noise, and copies from every short distance and some long ones. */
static void fill_with_repeats(struct rng *rng, uint8_t *out, size_t bytes)
{
    rng_fill(rng, out, bytes);
    for (size_t at = 1; at < bytes; at += rng_below(rng, rng_below(rng, 8) ? 6 : 600)) {
        size_t distance = 1 + rng_below(rng, pz_min(at, rng_below(rng, 4) ? 70 : 9000));
        size_t end = pz_min(at + 1 + rng_below(rng, rng_below(rng, 4) ? 40 : 700), bytes);
        for (; at < end; at++)
            out[at] = out[at - distance];
    }
}

static void lzf_repeats_from_every_distance(void **state)
{
    struct pz_filter filter = FILTER(PZ_FILTER_LZF, 4);
    struct rng rng = {11};

    (void)state;
    for (size_t round = 0; round < 500; round++) {
        struct written plain = {.length = 1 + rng_below(&rng, 20000)};
        bool same;

        plain.bytes = guarded_new(plain.length);
        fill_with_repeats(&rng, plain.bytes, plain.length);
        struct written stream = filter_write(&filter, plain.bytes, plain.length);
        decode(&filter, stream, plain, NULL, &same);
        assert_true(same);
        guarded_free(stream.bytes);
        guarded_free(plain.bytes);
    }
}

static void lz4_planes_agree_with_liblz4_on_sound_and_damaged_blocks(void **state)
{
    enum { MOST = 8192 };
    char plain[MOST], block[LZ4_COMPRESSBOUND(MOST)];
    struct rng rng = {12};

    (void)state;
    for (size_t round = 0; round < 3000; round++) {
        int bytes = 1 + (int)rng_below(&rng, round % 4 ? 300 : MOST);
        fill_with_repeats(&rng, (uint8_t *)plain, (size_t)bytes);
        int length = LZ4_compress_default(plain, block, bytes, sizeof block);
        if (round % 3 == 1)
            block[rng_below(&rng, (size_t)length)] = (char)(rng_next(&rng) | -(round % 2));
        length -= round % 3 == 2 ? (int)rng_below(&rng, (size_t)length) : 0;

        struct pz_coding coding = {.in = guarded_input(block, (size_t)length),
                                   .in_bytes = (size_t)length,
                                   .out = guarded_new((size_t)bytes + PZ_SLACK),
                                   .out_capacity = (size_t)bytes};
        bool is_whole =
            pz_lz4_decode_planes(&coding, &err) == PZ_OK && coding.out_bytes == (size_t)bytes;
        assert_int_equal(is_whole, LZ4_decompress_safe(block, plain, length, bytes) == bytes);
        if (is_whole)
            assert_memory_equal(coding.out, plain, bytes);
        guarded_free(coding.in);
        guarded_free(coding.out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sound_streams_decode_and_need_all_their_room),
        cmocka_unit_test(cut_streams_are_noticed),
        cmocka_unit_test(damage_stays_in_bounds_and_checksums_catch_it),
        cmocka_unit_test(streams_of_libhdf5s_own_filters_decode_and_must_be_whole),
        cmocka_unit_test(fletcher32_takes_the_old_byte_order_too),
        cmocka_unit_test(blosc_refuses_a_stream_far_longer_than_its_block),
        cmocka_unit_test(the_watermark_covers_only_final_bytes_and_waits_for_checksums),
        cmocka_unit_test(lzf_repeats_from_every_distance),
        cmocka_unit_test(lz4_planes_agree_with_liblz4_on_sound_and_damaged_blocks),
        cmocka_unit_test(encoders_stay_within_their_bound),
        cmocka_unit_test(filters_have_names_and_say_when_they_lose_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
