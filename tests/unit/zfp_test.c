/* The zfp filter against libzfp's own decoding of the whole array. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <zfp.h>

#include "base/arith.h"
#include "codecs/pipeline.h"
#include "tests/support/buffers.h"
#include "tests/support/filter_writer.h"

enum mode { RATE, ODD_RATE, PRECISION, ACCURACY, REVERSIBLE, EXPERT, MODE_COUNT };

struct example {
    uint32_t values[1 + 6];
    struct pz_filter filter;
    uint8_t *stream, *expected;
    size_t stream_bytes, bytes, width;
};

static struct pz_error err;

static void fill(zfp_field *field)
{
    struct rng rng = {5};

    for (size_t i = 0; i < zfp_field_size(field, NULL); i++) {
        int32_t value = (int32_t)(i % 977 * 1000 + rng_below(&rng, 500));

        if (field->type == zfp_type_int32)
            ((int32_t *)field->data)[i] = value;
        else if (field->type == zfp_type_int64)
            ((int64_t *)field->data)[i] = value;
        else if (field->type == zfp_type_float)
            ((float *)field->data)[i] = (float)value / 7;
        else
            ((double *)field->data)[i] = (double)value / 7;
    }
}

static void set_mode(zfp_stream *zfp, const zfp_field *field, enum mode mode)
{
    unsigned rank = zfp_field_dimensionality(field);

    if (mode == RATE || mode == ODD_RATE) /* with the second, layers start in mid-byte */
        zfp_stream_set_rate(zfp, mode == RATE ? 64 : 5.3, field->type, rank, zfp_false);
    else if (mode == PRECISION)
        zfp_stream_set_precision(zfp, 20);
    else if (mode == ACCURACY)
        zfp_stream_set_accuracy(zfp, 0.5);
    else if (mode == REVERSIBLE)
        zfp_stream_set_reversible(zfp);
    else
        zfp_stream_set_params(zfp, 40, 900, 25, -10);
}

/* Also gives the field its memory. */
static void write_header(struct example *example, zfp_stream *zfp, zfp_field *field)
{
    _Alignas(8) uint32_t header[6] = {0};

    example->width = zfp_type_size(field->type);
    example->bytes = zfp_field_size(field, NULL) * example->width;
    field->data = example->expected = guarded_new(example->bytes);
    zfp->stream = stream_open(header, sizeof header);
    size_t header_words = pz_div_up(zfp_write_header(zfp, field, ZFP_HEADER_FULL), 32);
    zfp_stream_flush(zfp);
    stream_close(zfp->stream);
    memcpy(example->values + 1, header, sizeof header);
    example->filter = (struct pz_filter){PZ_FILTER_ZFP, 1 + header_words, example->values};
}

static void example_make(struct example *example, zfp_field field, enum mode mode)
{
    zfp_stream *zfp = zfp_stream_open(NULL);

    set_mode(zfp, &field, mode);
    write_header(example, zfp, &field);
    fill(&field);

    size_t room = zfp_stream_maximum_size(zfp, &field);
    example->stream = guarded_new(room);
    zfp->stream = stream_open(example->stream, room);
    example->stream_bytes = zfp_compress(zfp, &field);
    zfp_stream_rewind(zfp);
    assert_int_equal(zfp_decompress(zfp, &field), example->stream_bytes);
    stream_close(zfp->stream);
    zfp_stream_close(zfp);
}

static void example_free(struct example *example)
{
    guarded_free(example->stream);
    guarded_free(example->expected);
}

static enum pz_status decode(const struct example *example, size_t length, unsigned swap_width,
                             const struct pz_parallel *parallel)
{
    struct pz_pipeline pipeline = {&example->filter, 1, example->bytes, swap_width};
    struct pz_stored_chunk stored = {.bytes = guarded_input(example->stream, length),
                                     .length = length};
    uint8_t *out = guarded_new(example->bytes);
    enum pz_status status = pz_pipeline_decode(&pipeline, &stored, out, NULL, parallel, &err);

    assert_in_range(length, 0, pz_pipeline_stored_bound(&pipeline));
    if (status == PZ_OK)
        assert_memory_equal(out, example->expected, example->bytes);
    guarded_free(stored.bytes);
    guarded_free(out);
    return status;
}

static void every_type_rank_and_mode_decodes_unless_cut(void **state)
{
    const zfp_field shapes[] = {{.nx = 41},
                                {.nx = 9, .ny = 14},
                                {.nx = 5, .ny = 2, .nz = 7},
                                {.nx = 2, .ny = 5, .nz = 2, .nw = 6}};
    struct example example;

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(shapes) * 4 * MODE_COUNT; i++) {
        zfp_field field = shapes[i / 4 / MODE_COUNT];
        enum mode mode = i / 4 % MODE_COUNT;

        field.type = zfp_type_int32 + i % 4;
        example_make(&example, field, mode);
        assert_int_equal(pz_filter_is_lossy(&example.filter), mode != REVERSIBLE);
        assert_int_equal(decode(&example, example.stream_bytes, 0, NULL), PZ_OK);
        assert_int_equal(decode(&example, example.stream_bytes - 8, 0, NULL), PZ_DAMAGED);
        assert_int_equal(decode(&example, 0, 0, NULL), PZ_DAMAGED);

        /* From a big-endian writer, the header's words and the result are both swapped. */
        for (size_t word = 0; word < example.filter.value_count; word++)
            example.values[word] = __builtin_bswap32(example.values[word]);
        assert_int_equal(decode(&example, example.stream_bytes, example.width, NULL), PZ_OK);
        example_free(&example);
    }
}

static void threads_share_only_a_fixed_rate(void **state)
{
    const zfp_field fields[] = {{.type = zfp_type_float, .nx = 70001},
                                {.type = zfp_type_double, .nx = 33, .ny = 17, .nz = 71}};
    struct example example;

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(fields); i++) {
        for (enum mode mode = RATE; mode <= PRECISION; mode++) {
            example_make(&example, fields[i], mode);
            backwards_parts = 0;
            assert_int_equal(decode(&example, example.stream_bytes, 0, &backwards), PZ_OK);
            assert_int_equal(backwards_parts > 1, mode != PRECISION);
            example_free(&example);
        }
    }
}

/* Any bits are a stream, so this meets every exponent, overflow and cut within a plane. */
static void random_bits_decode_as_in_libzfp(void **state)
{
    enum { ROOM = 1 << 16 };
    struct rng rng = {9};

    (void)state;
    for (unsigned round = 0; round < 600; round++) {
        zfp_field field = {.type = round % 2 ? zfp_type_float : zfp_type_double,
                           .nx = 1 + rng_below(&rng, 18),
                           .ny = 1 + rng_below(&rng, 14),
                           .nz = round % 4 < 2 ? 0 : 1 + rng_below(&rng, 10)};
        zfp_stream *zfp = zfp_stream_open(NULL);
        unsigned most_bits = 13 + (unsigned)rng_below(&rng, round % 3 ? 5000 : 300);
        struct example example = {.stream = guarded_new(ROOM)};

        zfp_stream_set_params(zfp, 1 + (unsigned)rng_below(&rng, most_bits), most_bits,
                              1 + (unsigned)rng_below(&rng, 64),
                              round % 5 ? ZFP_MIN_EXP : (int)rng_below(&rng, 200) - 150);
        write_header(&example, zfp, &field);
        for (size_t i = 0; i < ROOM; i++)
            example.stream[i] =
                (uint8_t)(rng_below(&rng, 256) & (round % 7 < 3 ? 0xFF : rng_below(&rng, 256)));
        zfp->stream = stream_open(example.stream, ROOM);
        /* libzfp counts whole words, so the last may hold bytes that would be left over. */
        size_t length = zfp_decompress(zfp, &field), shortest = length - stream_word_bits / 8 + 1;
        while (decode(&example, length, 0, NULL) != PZ_OK)
            assert_true(length-- > shortest);
        stream_close(zfp->stream);
        zfp_stream_close(zfp);
        example_free(&example);
    }
}

static void a_stream_that_ends_early_is_damaged(void **state)
{
    struct example example;

    (void)state;
    example_make(&example, (zfp_field){.type = zfp_type_float, .nx = 400}, PRECISION);
    /* Each of these bits now reads as a whole block of zeros. */
    memset(example.stream, 0, 20);
    assert_int_equal(decode(&example, example.stream_bytes, 0, NULL), PZ_DAMAGED);
    assert_non_null(strstr(err.text, "left over"));
    example_free(&example);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_rank_and_mode_decodes_unless_cut),
        cmocka_unit_test(threads_share_only_a_fixed_rate),
        cmocka_unit_test(random_bits_decode_as_in_libzfp),
        cmocka_unit_test(a_stream_that_ends_early_is_damaged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
