/* Filters in any order, with any mask. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/arith.h"
#include "codecs/pipeline.h"
#include "tests/support/buffers.h"
#include "tests/support/filter_writer.h"
#include "tests/support/shuffles.h"

static const struct pz_filter choices[] = {
    FILTER(PZ_FILTER_SHUFFLE, 1),
    FILTER(PZ_FILTER_SHUFFLE, 2),
    FILTER(PZ_FILTER_SHUFFLE, 8),
    FILTER(PZ_FILTER_SHUFFLE, 12),
    {.id = PZ_FILTER_FLETCHER32},
    {.id = PZ_FILTER_FLETCHER32},
    FILTER(PZ_FILTER_GZIP, 1),
    FILTER(PZ_FILTER_ZSTD, 1),
    FILTER(PZ_FILTER_LZF, 4),
    FILTER(PZ_FILTER_LZ4, 2),                    /* triples its input */
    FILTER(PZ_FILTER_BITSHUFFLE, 0, 5, 1, 8, 2), /* and this grows it too */
    FILTER(PZ_FILTER_BLOSC, 0, 2, 4, 0, 5, 1, 1),
};
static const struct pz_filter shuffle_gzip[] = {FILTER(PZ_FILTER_SHUFFLE, 2),
                                                FILTER(PZ_FILTER_GZIP, 1)};
static struct pz_error err;

/* Frees `chunk`. */
static struct written write_chunk(const struct pz_pipeline *pipeline, uint32_t skipped,
                                  struct written chunk)
{
    for (size_t i = 0; i < pipeline->filter_count; i++) {
        if (skipped >> i & 1)
            continue;
        struct written next = filter_write(&pipeline->filters[i], chunk.bytes, chunk.length);
        guarded_free(chunk.bytes);
        chunk = next;
    }
    return chunk;
}

/* Frees `chunk`, and compares the result with `expected` unless that is NULL. */
static enum pz_status decode(const struct pz_pipeline *pipeline, uint32_t skipped,
                             struct written chunk, const uint8_t *expected)
{
    struct pz_stored_chunk stored = {
        .bytes = chunk.bytes, .length = chunk.length, .skipped = skipped};
    uint8_t *out = guarded_new(pipeline->chunk_bytes);
    uint8_t *scratch = guarded_new(pz_pipeline_scratch_bytes(pipeline));
    enum pz_status status = pz_pipeline_decode(pipeline, &stored, out, scratch, NULL, &err);

    if (expected) {
        CHECK(status == PZ_OK, "%s", err.text);
        assert_memory_equal(out, expected, pipeline->chunk_bytes);
    }
    guarded_free(out);
    guarded_free(scratch);
    guarded_free(chunk.bytes);
    return status;
}

static void random_pipelines_decode(void **state)
{
    struct rng rng = {7};

    (void)state;
    for (uint64_t round = 0; round < 500; round++) {
        struct pz_filter filters[5];
        struct pz_pipeline pipeline = {filters, rng_below(&rng, PZ_COUNT(filters) + 1),
                                       8 * (1 + rng_below(&rng, 600)),
                                       (1U << rng_below(&rng, 4)) & ~1U};
        uint32_t skipped = round % 2 ? (uint32_t)rng_next(&rng) : 0;

        for (size_t i = 0; i < pipeline.filter_count; i++)
            filters[i] = choices[rng_below(&rng, PZ_COUNT(choices))];
        struct written chunk = sample_chunk(pipeline.chunk_bytes, round);
        uint8_t *expected = guarded_new(chunk.length);

        reference_swap(expected, chunk.bytes, chunk.length, pz_max(pipeline.swap_width, 1));
        chunk = write_chunk(&pipeline, skipped, chunk);
        assert_int_equal(pz_pipeline_check(&pipeline, &err), PZ_OK);
        assert_in_range(chunk.length, 1, pz_pipeline_stored_bound(&pipeline));
        decode(&pipeline, skipped, chunk, expected);
        guarded_free(expected);
    }
}

static void blocks_outside_the_window_are_passed_over(void **state)
{
    enum { BYTES = 1 << 20, JUNK = 0xA5 };
    const struct pz_filter filters[] = {FILTER(PZ_FILTER_LZ4, 5000),
                                        FILTER(PZ_FILTER_BITSHUFFLE, 0, 5, 2, 0, 2),
                                        FILTER(PZ_FILTER_BLOSC, 0, 2, 2, 0, 1, 1, 1)};
    struct written plain = sample_chunk(BYTES, 1);
    uint8_t *out = guarded_new(BYTES);
    struct rng rng = {3};

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(filters); i++) {
        struct pz_pipeline pipeline = {&filters[i], 1, BYTES, 0};
        struct written chunk = filter_write(&filters[i], plain.bytes, BYTES);

        for (int round = 0; round < 20; round++) {
            size_t length = 1 + rng_below(&rng, 40000), start = rng_below(&rng, BYTES - length);
            size_t far = (start + BYTES / 2) % (BYTES - 2);
            struct pz_stored_chunk stored = {
                .bytes = chunk.bytes, .length = chunk.length, .wanted = {start, start + length}};

            memset(out, JUNK, BYTES);
            assert_int_equal(pz_pipeline_decode(&pipeline, &stored, out, NULL, NULL, &err), PZ_OK);
            assert_memory_equal(out + start, plain.bytes + start, length);
            assert_true(out[far] == JUNK && out[far + 1] == JUNK);
        }
        guarded_free(chunk.bytes);
    }
    guarded_free(out);
    guarded_free(plain.bytes);
}

static void only_stages_in_the_middle_need_scratch(void **state)
{
    const struct pz_filter direct[] = {
        FILTER(PZ_FILTER_SHUFFLE, 1), FILTER(PZ_FILTER_GZIP, 1), {.id = PZ_FILTER_FLETCHER32}};

    (void)state;
    assert_int_equal(pz_pipeline_scratch_bytes(&(struct pz_pipeline){direct, 3, 4096, 0}), 0);
    assert_int_equal(pz_pipeline_scratch_bytes(&(struct pz_pipeline){shuffle_gzip, 2, 4096, 2}),
                     4096 + PZ_SLACK);
}

static void a_chunk_of_another_size_is_refused(void **state)
{
    (void)state;
    for (uint32_t skipped = 0; skipped < 4; skipped++) {
        for (size_t bytes = 998; bytes <= 1002; bytes += 4) {
            struct pz_pipeline pipeline = {shuffle_gzip, 2, 1000, 2};
            struct written chunk = write_chunk(&pipeline, skipped, sample_chunk(bytes, 1));

            assert_int_equal(decode(&pipeline, skipped, chunk, NULL),
                             bytes < 1000 ? PZ_DAMAGED : PZ_TOO_LARGE);
            assert_non_null(strstr(err.text, "1000"));
        }
    }
}

static void a_failure_names_its_filter(void **state)
{
    struct pz_pipeline pipeline = {shuffle_gzip, 2, 1000, 0};

    (void)state;
    assert_int_equal(decode(&pipeline, 0, sample_chunk(500, 1), NULL), PZ_DAMAGED);
    assert_string_equal(err.text, "gzip: the zlib stream is damaged");
}

static void hopeless_filters_fail_the_check(void **state)
{
    const struct {
        struct pz_filter filter;
        enum pz_status status;
        const char *text;
    } cases[] = {
        {{.id = 32024}, PZ_UNSUPPORTED, "filter 32024 (sz3) is not built in"},
        {{.id = PZ_FILTER_SHUFFLE}, PZ_DAMAGED, "shuffle: the element size is missing"},
        {FILTER(PZ_FILTER_BITSHUFFLE, 0, 5, 0), PZ_DAMAGED, "bitshuffle: the element size"},
        {FILTER(PZ_FILTER_BITSHUFFLE, 0, 5, 2, 9), PZ_DAMAGED, "no multiple of 8"},
        {FILTER(PZ_FILTER_ZFP, 1, 2), PZ_DAMAGED, "zfp: the filter's values hold no header"},
        {FILTER(PZ_FILTER_ZFP, 1, 2, 3, 4), PZ_DAMAGED, "zfp: the header is damaged"},
    };

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(cases); i++) {
        struct pz_pipeline pipeline = {&cases[i].filter, 1, 64, 2};

        assert_int_equal(pz_pipeline_check(&pipeline, &err), cases[i].status);
        assert_non_null(strstr(err.text, cases[i].text));
        assert_int_equal(decode(&pipeline, 0, sample_chunk(64, 1), NULL), cases[i].status);
        assert_int_equal(decode(&pipeline, 1, sample_chunk(64, 1), NULL), PZ_OK);
    }
}

static void bounds_do_not_wrap(void **state)
{
    struct pz_filter filters[PZ_PIPELINE_MAX + 1];
    struct pz_pipeline pipeline = {filters, PZ_PIPELINE_MAX, UINT32_MAX, 0};
    const struct pz_filter growing = FILTER(PZ_FILTER_LZ4, 1);

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(filters); i++)
        filters[i] = growing;
    assert_in_range(pz_pipeline_stored_bound(&pipeline), 1ULL << 50, 1ULL << 60);
    assert_in_range(pz_pipeline_scratch_bytes(&pipeline), 1ULL << 50, 1ULL << 60);
    pipeline.filter_count++;
    assert_int_equal(pz_pipeline_check(&pipeline, &err), PZ_DAMAGED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_pipelines_decode),
        cmocka_unit_test(blocks_outside_the_window_are_passed_over),
        cmocka_unit_test(only_stages_in_the_middle_need_scratch),
        cmocka_unit_test(a_chunk_of_another_size_is_refused),
        cmocka_unit_test(a_failure_names_its_filter),
        cmocka_unit_test(hopeless_filters_fail_the_check),
        cmocka_unit_test(bounds_do_not_wrap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
