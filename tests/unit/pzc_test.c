/* `.pzc` files as volumes: any range, in any order, with any cache, and what that costs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/counters.h"
#include "codecs/lc/stream.h"
#include "codecs/mans/mans.h"
#include "formats/format.h"
#include "formats/pzc/container.h"
#include "store/file.h"
#include "tests/support/buffers.h"
#include "tests/support/shared_sched.h"
#include "volume/read/reader.h"

enum { THREADS = 3 };

struct fixture {
    char path[32];
    int fd;
    uint16_t *samples;
    uint64_t bytes, slice_bytes, slices, payload;
    struct pz_format_context context;
    struct pz_opened opened;
};

static struct pz_error err;
static struct rng rng = {2};

static void expect_ok(enum pz_status status)
{
    if (status != PZ_OK)
        fail_msg("%s", err.text);
}

static struct pz_pzc_meta meta_of(uint64_t slices, uint64_t rows, uint64_t columns,
                                  enum pz_pzc_delta delta)
{
    return (struct pz_pzc_meta){
        .array = {{PZ_UINT, 2}, 1 + (rows > 0) + (columns > 0), {slices, rows, columns}},
        .delta = delta};
}

static void append(const struct fixture *f, const void *bytes, size_t length)
{
    assert_int_equal(write(f->fd, bytes, length), length);
}

static struct fixture start_file(const struct pz_pzc_meta *meta)
{
    struct fixture f = {.path = "/tmp/pzc_test.XXXXXX",
                        .bytes = pz_array_bytes(&meta->array),
                        .slices = meta->array.shape[0]};
    uint8_t *header;

    f.slice_bytes = f.bytes / pz_max(f.slices, 1);
    f.fd = mkstemp(f.path);
    expect_ok(pz_pzc_make_header(meta, &header, &f.payload, &err));
    append(&f, header, f.payload);
    free(header);
    return f;
}

/* The stored array is smooth, with some noise for LC. The samples follow from the definition. */
static struct fixture make_file(struct pz_pzc_meta meta)
{
    struct fixture f = start_file(&meta);
    size_t count = f.bytes / 2, slice = f.slice_bytes / 2;
    const struct pz_codec *codec = meta.codec == PZ_PZC_MANS ? &pz_codec_mans : &pz_codec_lc;
    uint32_t values[PZ_MANS_VALUE_COUNT];
    struct pz_filter filter = {.value_count = PZ_COUNT(values), .values = values};

    if (meta.codec == PZ_PZC_MANS) {
        const uint64_t *shape = meta.array.shape;
        struct pz_mans_geometry geometry = pz_mans_geometry_of(3, 2, shape[2], shape[1], shape[0]);

        pz_mans_filter_values(&geometry, PZ_MANS_P, values);
    }
    size_t capacity = codec->encode_bound(&filter, f.bytes);
    struct pz_coding coding = {
        .filter = &filter, .in_bytes = f.bytes, .out = malloc(capacity), .out_capacity = capacity};

    f.samples = malloc(f.bytes + 1);
    rng_fill(&rng, f.samples, f.bytes);
    for (size_t i = 0; i < count; i++)
        f.samples[i] &= i / 100000 == 1 && meta.codec != PZ_PZC_MANS ? 0xFFFF : 0x1F;
    coding.in = (const uint8_t *)f.samples;
    expect_ok(codec->encode(&coding, &err));
    append(&f, coding.out, coding.out_bytes);
    free(coding.out);
    for (size_t i = slice; meta.delta != PZ_PZC_DELTA_NONE && i < count; i++)
        f.samples[i] += f.samples[i - slice] + (meta.delta == PZ_PZC_DELTA_OFFSET ? 32768 : 0);
    return f;
}

static void close_volume(struct fixture *f)
{
    PZ_DROP(f->opened.volume);
    pz_cache_free(f->context.cache);
    f->opened = (struct pz_opened){0};
    f->context.cache = NULL;
}

static enum pz_status open_in_cache(struct fixture *f)
{
    struct stat st;

    assert_int_equal(fstat(f->fd, &st), 0);
    struct pz_version version = pz_version_of(&st);
    struct pz_file *file = pz_file_new(f->path, f->path, "test.pzc", &version);
    enum pz_status status = pz_format_pzc.open(&f->context, file, "/data", NULL, &f->opened, &err);
    PZ_DROP(file);
    return status;
}

/* With an empty cache. */
static enum pz_status open_volume(struct fixture *f, uint64_t budget)
{
    close_volume(f);
    expect_ok(pz_cache_new(budget, shared_sched(THREADS), &f->context.cache, &err));
    return open_in_cache(f);
}

static void remove_file(struct fixture *f)
{
    close_volume(f);
    close(f->fd);
    unlink(f->path);
    free(f->samples);
}

static enum pz_status read_range(struct fixture *f, uint64_t offset, uint64_t length)
{
    static uint8_t out[PZ_MIB];
    struct pz_flat_read read = {.volume = f->opened.volume,
                                .offset = offset,
                                .length = pz_min(length, f->bytes - offset),
                                .out = out};

    PZ_TRY(pz_volume_read(f->context.cache, &read, &err));
    if (memcmp(out, (uint8_t *)f->samples + offset, read.length) != 0)
        fail_msg("wrong bytes in %zu from %zu", read.length, offset);
    return PZ_OK;
}

static uint64_t decoded(void)
{
    return pz_counter_value(PZ_BYTES_DECODED);
}

/* Reads everything, as a viewer does: a frame at a time. Returns how much that decoded. */
static uint64_t pass(struct fixture *f, bool backwards)
{
    uint64_t step = 32 * PZ_KIB, frame = pz_max(f->slice_bytes, step), before = decoded();
    uint64_t frames = pz_div_up(f->bytes, frame);

    for (uint64_t i = 0; i < frames; i++) {
        uint64_t start = (backwards ? frames - 1 - i : i) * frame;

        for (uint64_t at = start; at < pz_min(start + frame, f->bytes); at += step)
            expect_ok(read_range(f, at, pz_min(step, start + frame - at)));
    }
    return decoded() - before;
}

static void any_range_reads_with_any_cache(void **state)
{
    static const uint64_t shapes[][3] = {{300001},      {50001, 7}, {901, 333},  {37, 61, 127},
                                         {7, 3, 20011}, {2, 99999}, {1, 99, 99}, {9, 1, 1}};
    static const uint64_t budgets[] = {32 * PZ_KIB, 300 * PZ_KIB, 64 * PZ_MIB};

    (void)state;
    for (size_t i = 0; i < 3 * PZ_COUNT(shapes); i++) {
        const uint64_t *shape = shapes[i / 3];
        struct fixture f = make_file(meta_of(shape[0], shape[1], shape[2], i % 3));

        for (size_t j = 0; j < PZ_COUNT(budgets); j++) {
            expect_ok(open_volume(&f, budgets[j]));
            for (size_t round = 0; round < 12; round++)
                expect_ok(read_range(&f, rng_below(&rng, f.bytes), 1 + rng_below(&rng, 40000)));
            pass(&f, rng_below(&rng, 2));
        }
        remove_file(&f);
    }
}

static void a_piece_fetches_only_its_own_blocks(void **state)
{
    struct fixture f = make_file(meta_of(100, 256, 256, PZ_PZC_DELTA_NONE));
    uint64_t fetched = pz_counter_value(PZ_BYTES_FETCHED), before = decoded();

    (void)state;
    expect_ok(open_volume(&f, PZ_MIB));
    expect_ok(read_range(&f, f.bytes - 1000, 100));
    assert_in_range(decoded() - before, 100, 64 * PZ_KIB);
    assert_in_range(pz_counter_value(PZ_BYTES_FETCHED) - fetched, 0, 64 * PZ_KIB);
    remove_file(&f);
}

#define SMALL_CACHE (512 * PZ_KIB)

/* Each reader takes its own part, at its own speed, a frame and then `step` - 1 skipped. */
static uint64_t read_parts(struct fixture *f, unsigned readers, uint64_t step)
{
    uint64_t frame = pz_max(f->slice_bytes, 32 * PZ_KIB), frames = pz_div_up(f->bytes, frame);
    uint64_t next[16], before = decoded();

    for (unsigned i = 0; i < readers; i++)
        next[i] = frames * i / readers;
    for (bool any = true; any;) {
        any = false;
        for (unsigned i = readers; i-- > 0;) {
            uint64_t end = frames * (i + 1) / readers;

            for (unsigned turn = 0; turn <= i % 3 && next[i] < end; turn++, next[i] += step) {
                expect_ok(read_range(f, next[i] * frame, frame));
                any = true;
            }
        }
    }
    return decoded() - before;
}

static void ignore_progress(void *arg, uint64_t bytes)
{
    (void)arg;
    (void)bytes;
}

/* Loads every piece, on all threads. */
static uint64_t scan(struct fixture *f)
{
    uint64_t before = decoded();

    expect_ok(pz_volume_scan(f->context.cache, f->opened.volume,
                             &(struct pz_scan){.progress = ignore_progress}, &err));
    return decoded() - before;
}

static void expect_volumes(const struct fixture *f, const char *how, uint64_t bytes, double most)
{
    double volumes = (double)bytes / (double)f->bytes;

    if (volumes > most)
        fail_msg("%s through %zu slices decoded %.2f volumes", how, f->slices, volumes);
}

/*
 * Slices of one element, of many to a piece, of several pieces, and larger than the cache. So small
 * a cache wastes some prefetches. Summing each slice from the first costs 16 volumes or more.
 */
static void passes_decode_a_few_volumes(void **state)
{
    static const struct {
        uint64_t shape[3];
        enum pz_pzc_codec_id codec;
        enum pz_pzc_delta delta;
    } files[] = {
        {{3000000}, PZ_PZC_LC, PZ_PZC_DELTA_OFFSET},
        {{6000, 500}, PZ_PZC_LC, PZ_PZC_DELTA_OFFSET},
        {{150, 100, 200}, PZ_PZC_LC, PZ_PZC_DELTA_OFFSET},
        {{32, 540, 500}, PZ_PZC_LC, PZ_PZC_DELTA_OFFSET},
        {{150, 100, 200}, PZ_PZC_MANS, PZ_PZC_DELTA_NONE},
        {{150, 100, 200}, PZ_PZC_MANS, PZ_PZC_DELTA_OFFSET},
        {{32, 540, 500}, PZ_PZC_MANS, PZ_PZC_DELTA_OFFSET},
    };

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(files); i++) {
        const uint64_t *shape = files[i].shape;
        struct pz_pzc_meta meta = meta_of(shape[0], shape[1], shape[2], files[i].delta);
        /* MANS may decode its signals, here a sixteenth or more, again for each plane. */
        double signals = files[i].codec == PZ_PZC_MANS ? 3 : 0;

        meta.codec = files[i].codec;
        struct fixture f = make_file(meta);
        expect_ok(open_volume(&f, SMALL_CACHE));
        expect_volumes(&f, "going forwards", pass(&f, false), 2 + signals);
        expect_volumes(&f, "a further pass", scan(&f), 2 + signals);
        expect_ok(open_volume(&f, SMALL_CACHE));
        expect_volumes(&f, "going backwards", pass(&f, true), 4 + signals);
        for (uint64_t step = 1; step <= 3; step += 2) {
            expect_ok(open_volume(&f, SMALL_CACHE));
            expect_volumes(&f, "reading 16 parts", read_parts(&f, 16, step), 5 + signals);
        }
        remove_file(&f);
    }
}

static void what_fits_half_the_cache_is_decoded_at_most_twice(void **state)
{
    struct fixture f = make_file(meta_of(24, 600, 600, PZ_PZC_DELTA_INT16));

    (void)state;
    expect_ok(open_volume(&f, 2 * f.bytes));
    expect_volumes(&f, "reading 8 parts", read_parts(&f, 8, 1), 2);
    remove_file(&f);
}

/* Their slices are too many for the memory that checkpoints may take. */
static void files_that_are_read_together_keep_their_places(void **state)
{
    struct fixture files[6];
    uint64_t before = decoded();

    (void)state;
    for (size_t i = 0; i < PZ_COUNT(files); i++) {
        files[i] = make_file(meta_of(40, 150, 200, PZ_PZC_DELTA_INT16));
        files[i].context = files[0].context;
        expect_ok(i ? open_in_cache(&files[i]) : open_volume(&files[i], SMALL_CACHE));
    }
    for (uint64_t at = 0; at < files[0].bytes; at += files[0].slice_bytes) {
        for (size_t i = 0; i < PZ_COUNT(files); i++)
            expect_ok(read_range(&files[i], at, files[i].slice_bytes));
    }
    expect_volumes(&files[0], "taking turns", (decoded() - before) / PZ_COUNT(files), 5);
    for (size_t i = PZ_COUNT(files); i-- > 0;) {
        files[i].context.cache = i ? NULL : files[i].context.cache;
        remove_file(&files[i]);
    }
}

static void delta_jumps_start_from_checkpoints(void **state)
{
    struct fixture f = make_file(meta_of(1500, 64, 64, PZ_PZC_DELTA_INT16));

    (void)state;
    for (unsigned cold = 0; cold < 2; cold++) {
        expect_ok(open_volume(&f, 2 * PZ_MIB));
        if (cold)
            expect_ok(read_range(&f, f.bytes - 2, 2));
        else
            pass(&f, false);
        for (size_t round = 0; round < 5; round++) {
            uint64_t before = decoded();

            expect_ok(read_range(&f, rng_below(&rng, f.bytes), 1));
            assert_in_range(decoded() - before, 0, f.bytes / 20);
        }
    }
    remove_file(&f);
}

static void without_a_temporary_file_delta_is_still_right(void **state)
{
    struct fixture f = make_file(meta_of(8, 300, 300, PZ_PZC_DELTA_OFFSET));

    (void)state;
    setenv("TMPDIR", f.path, 1); /* not a folder */
    expect_ok(open_volume(&f, 64 * PZ_KIB));
    assert_true(pass(&f, false) > 3 * f.bytes);
    remove_file(&f);
    unsetenv("TMPDIR");
}

static void expect_damage(enum pz_status status, const char *words)
{
    assert_int_equal(status, PZ_DAMAGED);
    if (!strstr(err.text, words))
        fail_msg("\"%s\" lacks \"%s\"", err.text, words);
}

/* Spoils the length that ends a block. */
static void damage_block(const struct fixture *f, uint64_t block)
{
    uint64_t end = f->payload + 8 + 2 * pz_div_up(f->bytes, PZ_LC_BLOCK_BYTES);

    for (uint64_t i = 0; i <= block; i++) {
        uint16_t stored;

        assert_int_equal(pread(f->fd, &stored, 2, (off_t)(f->payload + 8 + 2 * i)), 2);
        end += stored;
    }
    assert_int_equal(pwrite(f->fd, "?", 1, (off_t)end - 2), 1);
}

static void damage_reaches_only_what_depends_on_it(void **state)
{
    (void)state;
    for (enum pz_pzc_delta delta = 0; delta <= PZ_PZC_DELTA_INT16; delta++) {
        /* A piece is a block here, and a slice is four of them. */
        struct fixture f = make_file(meta_of(30, 128, 256, delta));

        damage_block(&f, 41);
        expect_ok(open_volume(&f, 256 * PZ_KIB));
        for (uint64_t i = 0; i < 120; i++) {
            uint64_t block = i * 37 % 120;
            enum pz_status status = read_range(&f, block * PZ_LC_BLOCK_BYTES, 100);

            if (block == 41 || (delta && block > 41 && block % 4 == 1))
                expect_damage(status, "block 41");
            else
                expect_ok(status);
        }
        remove_file(&f);
    }
}

static void truncation_fails_at_open(void **state)
{
    struct fixture f = make_file(meta_of(3, 100, 100, PZ_PZC_DELTA_NONE));

    (void)state;
    for (off_t size = lseek(f.fd, 0, SEEK_END) - 1; size >= 4; size -= 1 + size / 8) {
        assert_int_equal(ftruncate(f.fd, size), 0);
        expect_damage(open_volume(&f, PZ_MIB), "truncated");
    }
    remove_file(&f);
}

static void claims_cost_nothing(void **state)
{
    struct pz_pzc_meta meta = meta_of(1 << 18, 1 << 12, 1 << 12, PZ_PZC_DELTA_INT16);
    struct fixture f = start_file(&meta);
    uint64_t fetched = pz_counter_value(PZ_BYTES_FETCHED), other = f.bytes - 2;

    (void)state;
    append(&f, &f.bytes, 8);
    expect_damage(open_volume(&f, PZ_MIB), "truncated");

    /* Now there is room for its table, which is a hole. */
    assert_int_equal(ftruncate(f.fd, (off_t)(f.bytes / 4096)), 0);
    expect_ok(open_volume(&f, 64 * PZ_MIB));
    expect_damage(read_range(&f, f.bytes - 2, 2), "table");
    assert_in_range(pz_counter_value(PZ_BYTES_FETCHED) - fetched, 0, PZ_MIB);

    assert_int_equal(pwrite(f.fd, &other, 8, (off_t)f.payload), 8);
    expect_damage(open_volume(&f, PZ_MIB), "shape");
    remove_file(&f);
}

static void empty_arrays_open(void **state)
{
    struct pz_pzc_meta meta = meta_of(5, 1, 5, PZ_PZC_DELTA_INT16);

    (void)state;
    meta.array.shape[1] = 0;
    struct fixture f = make_file(meta);
    expect_ok(open_volume(&f, PZ_MIB));
    assert_int_equal(pz_array_bytes(&f.opened.volume->array), 0);
    remove_file(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        /* First, since the file stays open once it has been made. */
        cmocka_unit_test(without_a_temporary_file_delta_is_still_right),
        cmocka_unit_test(any_range_reads_with_any_cache),
        cmocka_unit_test(a_piece_fetches_only_its_own_blocks),
        cmocka_unit_test(passes_decode_a_few_volumes),
        cmocka_unit_test(what_fits_half_the_cache_is_decoded_at_most_twice),
        cmocka_unit_test(files_that_are_read_together_keep_their_places),
        cmocka_unit_test(delta_jumps_start_from_checkpoints),
        cmocka_unit_test(damage_reaches_only_what_depends_on_it),
        cmocka_unit_test(truncation_fails_at_open),
        cmocka_unit_test(claims_cost_nothing),
        cmocka_unit_test(empty_arrays_open),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
