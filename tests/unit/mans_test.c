/* MANS streams in memory: upstream's vectors, round trips, and one damaged stream for each check.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glob.h>
#include <stdio.h>

#include "base/arith.h"
#include "codecs/mans/encode.h"
#include "codecs/mans/fse.h"
#include "codecs/mans/mans.h"
#include "tests/support/mans_samples.h"

#define VECTORS "tests/data/mans/"

static struct pz_error err;
static struct rng rng = {5};
static uint8_t decoded[1 << 18];

static struct written load_vector(const char *path)
{
    size_t size;
    uint8_t *file = guarded_file(path, &size);
    size_t start = 12 + pz_load_le64(file + 4);
    struct written stream = {guarded_input(file + start, size - start), size - start};
    guarded_free(file);
    return stream;
}

static void expect_values(struct written stream, const void *values, size_t bytes,
                          const struct pz_parallel *parallel)
{
    uint8_t *out = guarded_new(bytes);
    if (mans_read(stream, out, bytes, parallel, &err) != PZ_OK)
        fail_msg("%s", err.text);
    assert_true(memcmp(out, values, bytes) == 0);
    guarded_free(out);
    guarded_free(stream.bytes);
}

static void expect_refusal(struct written stream, const char *reason)
{
    enum pz_status status = mans_read(stream, decoded, sizeof decoded, NULL, &err);
    if (!pz_status_is_lasting(status) || !strstr(err.text, reason))
        fail_msg("expected \"%s\", got \"%s\"", reason, status ? err.text : "success");
    guarded_free(stream.bytes);
}

static const uint16_t example[] = {1000, 1003, 998, 1300, 700};

static void decodes_the_examples(void **state)
{
    (void)state;
    expect_values(load_vector(VECTORS "example.p.pzc"), example, sizeof example, NULL);
    expect_values(load_vector(VECTORS "example.r.pzc"), example, sizeof example, NULL);
}

/* Upstream leaves junk after a block's words. */
static void clear_padding(const struct pz_mans_frame *frame, uint8_t *stream)
{
    for (uint64_t i = 0; frame->mode == PZ_MANS_P && i < frame->blocks; i++) {
        struct pz_rans_block block;
        assert_int_equal(
            pz_rans_block_parse(frame, i, stream + frame->rans.directory_at + 8 * i, &block, &err),
            0);
        memset(stream + block.words_at + 2 * block.words, 0, 2 * (-block.words % 8));
    }
}

static void encodes_the_vectors_as_upstream_did(void **state)
{
    (void)state;
    static const char *const not_from_todays_cpu[] = {"april-", "codec2-", "cuda-", "dirty-"};
    glob_t paths;
    size_t compared = 0;
    assert_int_equal(glob(VECTORS "*.pzc", 0, NULL, &paths), 0);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        bool differs = false;
        for (size_t j = 0; j < PZ_COUNT(not_from_todays_cpu); j++)
            differs |= strstr(paths.gl_pathv[i], not_from_todays_cpu[j]) != NULL;
        if (differs)
            continue;
        struct written theirs = load_vector(paths.gl_pathv[i]);
        struct pz_mans_frame frame;
        assert_int_equal(pz_mans_frame_parse(theirs.bytes, theirs.length, &frame, &err), PZ_OK);
        assert_int_equal(mans_read(theirs, decoded, sizeof decoded, NULL, &err), PZ_OK);
        struct written ours = mans_write(&frame.geometry, frame.mode, decoded, NULL);
        clear_padding(&frame, theirs.bytes);
        if (ours.length != theirs.length || memcmp(ours.bytes, theirs.bytes, ours.length) != 0)
            fail_msg("%s comes out differently", paths.gl_pathv[i]);
        guarded_free(ours.bytes);
        guarded_free(theirs.bytes);
        compared++;
    }
    globfree(&paths);
    assert_int_equal(compared, 24);
}

static void round_trip(struct pz_mans_geometry geometry, enum pz_mans_mode mode,
                       const struct pz_parallel *parallel)
{
    uint8_t *values = mans_sample(&geometry, &rng);
    expect_values(mans_write(&geometry, mode, values, parallel), values,
                  geometry.elements * geometry.width, parallel);
    guarded_free(values);
}

static uint64_t any_size(uint64_t most)
{
    return 1 + rng_below(&rng, rng_below(&rng, 4) ? most : 4);
}

static void round_trips_any_shape(void **state)
{
    (void)state;
    for (uint32_t round = 0; round < 240; round++) {
        uint32_t dims = 1 + round % 3;
        round_trip(pz_mans_geometry_of(dims, round / 3 % 2 ? 2 : 4,
                                       any_size(dims == 1   ? 9000
                                                : dims == 2 ? 300
                                                            : 70),
                                       dims > 1 ? any_size(50) : 1, dims > 2 ? any_size(36) : 1),
                   (enum pz_mans_mode)(round / 6 % 2), NULL);
    }
}

/* These take several batches, passes, parts and rounds. */
static void round_trips_large_arrays_in_parts(void **state)
{
    (void)state;
    backwards_parts = 0;
    round_trip(pz_mans_geometry_of(3, 2, 1100, 41, 31), PZ_MANS_P, &backwards);
    round_trip(pz_mans_geometry_of(3, 2, 1100, 67, 31), PZ_MANS_R, NULL);
    round_trip(pz_mans_geometry_of(2, 4, 200003, 3, 1), PZ_MANS_R, &backwards);
    round_trip(pz_mans_geometry_of(2, 2, 20001, 35, 1), PZ_MANS_P, NULL);
    round_trip(pz_mans_geometry_of(1, 2, 700001, 1, 1), PZ_MANS_P, &backwards);
    assert_true(backwards_parts > 30);
}

/* Many rare symbols beside equally common ones defeat plain rounding of the counts. */
static void round_trips_awkward_histograms(void **state)
{
    (void)state;
    static uint8_t in[PZ_FSE_BLOCK], block[PZ_FSE_BLOCK + PZ_FSE_ENCODE_MARGIN];
    static struct pz_fse_run run = {.out = decoded};
    size_t coded = 0;
    for (int round = 0; round < 300; round++) {
        size_t bytes = 300 + rng_below(&rng, (size_t)32000 >> rng_below(&rng, 5));
        size_t common = 1 + rng_below(&rng, 100);
        for (size_t i = 0; i < bytes; i++)
            in[i] = (uint8_t)(i < 256 ? i : i % common);
        size_t size = pz_fse_encode(in, bytes, block);
        if (block[0] != PZ_FSE_CODED)
            continue;
        assert_int_equal(pz_fse_start(&run, block + 9, size - 9, &err), PZ_OK);
        assert_true(pz_fse_decode(pz_mans_kernels(pz_cpu_best()), &run, 1, bytes));
        assert_true(memcmp(decoded, in, bytes) == 0);
        coded++;
    }
    assert_true(coded > 200);
}

static void encodes_by_the_filters_values(void **state)
{
    (void)state;
    static const uint32_t upstream[] = {0, 0, 32, 32, 1, 3, 7, 5, 6, 210};
    uint32_t values[PZ_MANS_VALUE_COUNT];
    struct pz_mans_geometry geometry;
    assert_int_equal(pz_mans_plan(2, 4, (uint64_t[]){2, 3, 5, 7}, &geometry, &err), PZ_OK);
    pz_mans_filter_values(&geometry, PZ_MANS_R, values);
    assert_memory_equal(values, upstream, sizeof upstream);

    struct pz_filter filter = {PZ_FILTER_MANS, 9, values};
    uint8_t *in = mans_sample(&geometry, &rng);
    struct pz_coding coding = {.filter = &filter,
                               .in = in,
                               .in_bytes = 420,
                               .out = decoded,
                               .out_capacity = pz_codec_mans.encode_bound(&filter, 420)};
    /* A chunk that an earlier filter has shortened is a line. */
    for (; coding.in_bytes >= 400; coding.in_bytes -= 20) {
        assert_int_equal(pz_codec_mans.encode(&coding, &err), PZ_OK);
        assert_int_equal(decoded[2], coding.in_bytes == 420 ? 3 : 1);
        expect_values((struct written){guarded_input(decoded, coding.out_bytes), coding.out_bytes},
                      in, coding.in_bytes, NULL);
    }
    coding.out_capacity = 70;
    assert_int_equal(pz_codec_mans.encode(&coding, &err), PZ_TOO_LARGE);
    coding.in_bytes = 419;
    assert_int_equal(pz_codec_mans.encode(&coding, &err), PZ_UNSUPPORTED);
    coding.in_bytes = 420;
    filter.value_count = 1;
    assert_int_equal(pz_codec_mans.encode(&coding, &err), PZ_UNSUPPORTED);
    guarded_free(in);
}

static void plans_only_what_upstream_decodes(void **state)
{
    (void)state;
    static const struct {
        unsigned width, rank;
        uint64_t shape[3];
        enum pz_status status;
    } cases[] = {
        {2, 3, {512, 1024, 1024}, PZ_OK},
        {2, 3, {513, 1024, 1024}, PZ_TOO_LARGE},
        {4, 1, {1 << 29}, PZ_OK},
        {2, 3, {1, 8192, 8192}, PZ_TOO_LARGE}, /* its tiles count as 16 deep */
        {2, 3, {1ULL << 32, 1ULL << 32, 4}, PZ_TOO_LARGE},
        {1, 1, {8}, PZ_UNSUPPORTED},
        {2, 2, {8, 0}, PZ_UNSUPPORTED},
        {2, 0, {0}, PZ_UNSUPPORTED},
    };
    struct pz_mans_geometry geometry;
    for (size_t i = 0; i < PZ_COUNT(cases); i++)
        assert_int_equal(
            pz_mans_plan(cases[i].width, cases[i].rank, cases[i].shape, &geometry, &err),
            cases[i].status);
}

struct damage {
    size_t at, size;
    uint64_t value;
    const char *reason;
};

static void expect_refusals(const char *path, const struct damage *damages, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct written stream = load_vector(path);
        memcpy(stream.bytes + damages[i].at, &damages[i].value, damages[i].size);
        expect_refusal(stream, damages[i].reason);
    }
    struct written whole = load_vector(path);
    for (size_t length = 0; length <= whole.length + 1; length++)
        if (length != whole.length)
            expect_refusal((struct written){guarded_input(whole.bytes, length), length}, "MANS");
    guarded_free(whole.bytes);
}

static void refuses_damaged_headers_and_rans(void **state)
{
    (void)state;
    static const struct damage damages[] = {
        {0, 1, 0, "unknown codec"},
        {0, 1, 3, "AMD"},
        {0, 1, 2, "not the size of its array"},
        {1, 1, 2, "unknown mode"},
        {2, 1, 0, "dimensions"},
        {2, 1, 4, "dimensions"},
        {2, 1, 2, "axis of size 0"},
        {16, 8, 1ULL << 32, "axis of size"},
        {3, 8, 11, "5 elements in 11 bytes"},
        {3, 8, 40, "5 elements in 40 bytes"},
        {3, 8, 20, "does not fit its shape"},
        {48, 4, 4097, "1 blocks for 4097 bytes"},
        {44, 4, 2, "instead of"},
        {52, 4, 8, "instead of"},
        {56, 1, 11, "precision"},
        {72, 2, 488, "sum to 1025"},
        {584, 4, 0x7FFF, "does not decode"},     /* a state that is too low, */
        {584, 4, 0x80069ABB, "does not decode"}, /* too high, */
        {584, 4, 0x8000, "does not decode"},     /* that needs a word, */
        {584, 4, 0x40069ABB, "does not decode"}, /* and that ends elsewhere */
        {712, 2, 1, "words out of range"},
        {716, 4, 1, "words out of range"},
        {714, 2, 79, "wrong size"},
    };
    expect_refusals(VECTORS "example.p.pzc", damages, PZ_COUNT(damages));

    struct written stream = load_vector(VECTORS "example.p.pzc");
    assert_int_equal(mans_read(stream, decoded, 9, NULL, &err), PZ_DAMAGED);
    /* A word that is never taken. */
    struct written longer = {guarded_input(stream.bytes, stream.length + 2), stream.length + 2};
    longer.bytes[52] = longer.bytes[712] = 1;
    expect_refusal(longer, "does not decode");
    guarded_free(stream.bytes);
}

static void refuses_damaged_fse(void **state)
{
    (void)state;
    static const struct damage damages[] = {
        {40, 1, 'N', "magic"},
        {44, 4, 4096, "block size"},
        {56, 4, 2, "2 blocks for 80 bytes"},
        {56, 4, 1 << 30, "too short"},
        {60, 1, 3, "unknown kind"},
        {60, 1, 1, "body of the wrong size"},
        {60, 1, 2, "body of the wrong size"},
        {61, 4, 81, "has the wrong size"},
        {65, 4, 55, "ends inside block"},
        {65, 4, 53, "goes on after"},
        {69, 1, 0xA8, "log 13"},
        {122, 1, 0, "no end marker"},
        {122, 1, 0x01, "does not decode"}, /* too few bits, */
        {122, 1, 0xC8, "does not decode"}, /* and too many */
    };
    expect_refusals(VECTORS "example.r.pzc", damages, PZ_COUNT(damages));

    struct written absent = load_vector(VECTORS "example.r.pzc");
    memset(absent.bytes + 77, 0xFF, 30); /* lengthens a run of absent symbols */
    expect_refusal(absent, "more than 256 symbols");

    for (size_t body = 34; body <= 35; body++) {
        struct written stream = load_vector(VECTORS "example.r.pzc");
        stream.bytes[65] = (uint8_t)body;
        stream.length = 69 + body;
        expect_refusal(stream, body == 34 ? "table does not end" : "first states");
    }
}

/* The example's payload, written out. */
static struct written store_example(struct damage damage, size_t bytes)
{
    uint8_t payload[16 + 32 * 65] = {0, 0,    0, 0, 2, 0,    0,    0,    0xE8,
                                     3, 0xFF, 1, 6, 5, 0x60, 0x61, 0xF2, 0x7F};
    struct pz_mans_geometry geometry = pz_mans_geometry_of(1, 2, 5, 1, 1);
    payload[4] = (uint8_t)((bytes - 16) / 32);
    memcpy(payload + damage.at, &damage.value, damage.size);
    return mans_store(&geometry, payload, bytes);
}

static void refuses_damaged_payloads(void **state)
{
    (void)state;
    static const struct damage damages[] = {
        {0, 4, 1, "do not span"},        {4, 4, 1, "do not span"},
        {10, 1, 0x7F, "wrong raw size"}, {16, 1, 0x72, "bad signals"}, /* no first mark */
        {16, 2, 0xF0, "tile 0"},       /* four marks for five elements */
        {8, 2, 299, "out of range"},   /* -1 */
        {8, 2, 65236, "out of range"}, /* 65536 */
    };
    struct damage none = {0};
    expect_values(store_example(none, 80), example, sizeof example, NULL);
    for (size_t i = 0; i < PZ_COUNT(damages); i++)
        expect_refusal(store_example(damages[i], 80), damages[i].reason);
    expect_refusal(store_example(none, 16), "does not fit its shape");
    expect_refusal(store_example(none, 81), "does not fit its shape");
    expect_refusal(store_example(none, 16 + 32 * 65), "does not fit its shape");

    /* The second element has 27 steps, and then 28. */
    uint16_t far[] = {1000, 1003 + 27 * 126, 998, 1048, 952};
    expect_values(store_example((struct damage){16, 5, 0xFF070000C0, NULL}, 176), far, sizeof far,
                  NULL);
    expect_refusal(store_example((struct damage){16, 5, 0xFF030000C0, NULL}, 176), "tile 0");
}

static void refuses_offsets_out_of_order(void **state)
{
    (void)state;
    static const uint32_t offsets[][4] = {
        {0, 0, 40, 80}, {0, 50, 40, 80}, {0, 40, 81, 80}, {0, 65, 70, 80}, {0, UINT32_MAX, 40, 80}};
    struct pz_mans_geometry geometry = pz_mans_geometry_of(1, 2, 1536, 1, 1);
    uint8_t payload[16 + 6 + 1 + 1536 + 32 * 80];
    memset(payload, 0xFF, sizeof payload);
    for (size_t i = 0; i < PZ_COUNT(offsets); i++) {
        memcpy(payload, offsets[i], sizeof offsets[i]);
        expect_refusal(mans_store(&geometry, payload, sizeof payload), "bad offsets");
    }
    /* Only a .pzc can hold the legacy layout. */
    expect_refusal(load_vector(VECTORS "april-cuda-u16-3d.p.pzc"), "does not fit its shape");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decodes_the_examples),
        cmocka_unit_test(encodes_the_vectors_as_upstream_did),
        cmocka_unit_test(round_trips_any_shape),
        cmocka_unit_test(round_trips_large_arrays_in_parts),
        cmocka_unit_test(round_trips_awkward_histograms),
        cmocka_unit_test(encodes_by_the_filters_values),
        cmocka_unit_test(plans_only_what_upstream_decodes),
        cmocka_unit_test(refuses_damaged_headers_and_rans),
        cmocka_unit_test(refuses_damaged_fse),
        cmocka_unit_test(refuses_damaged_payloads),
        cmocka_unit_test(refuses_offsets_out_of_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
