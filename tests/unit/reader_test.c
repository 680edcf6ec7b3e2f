/* Flat reads of stored and selected volumes, against a formula, and the work that they cause. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/arith.h"
#include "base/counters.h"
#include "tests/support/buffers.h"
#include "tests/support/shared_sched.h"
#include "volume/read/reader.h"
#include "volume/stored.h"
#include "volume/transform/select.h"

struct grid {
    struct pz_array array;
    uint64_t chunk[PZ_RANK_MAX];
    uint64_t bad_chunk; /* counted from 1 */
};

static uint8_t byte_at(unsigned rank, const uint64_t *index, size_t byte)
{
    uint64_t mixed = byte;

    for (unsigned axis = 0; axis < rank; axis++)
        mixed = mixed * 31 + index[axis];
    return (uint8_t)(mixed ^ mixed >> 8);
}

static enum pz_status load(void *store, const struct pz_chunk_load *chunk, struct pz_error *err)
{
    const struct grid *grid = store;
    size_t size = grid->array.dtype.size;
    unsigned rank = grid->array.rank;
    uint64_t index[PZ_RANK_MAX];

    if (chunk->index + 1 == grid->bad_chunk)
        return pz_fail(err, PZ_DAMAGED, "torn");
    memcpy(index, chunk->corner, sizeof index);
    for (size_t at = 0; at < chunk->bytes; at += size) {
        for (size_t byte = 0; byte < size; byte++)
            chunk->out[at + byte] = byte_at(rank, index, byte);
        for (unsigned axis = rank; axis-- > 0 && ++index[axis] % grid->chunk[axis] == 0;)
            index[axis] = chunk->corner[axis];
    }
    return PZ_OK;
}

static struct pz_cache *cache_of(uint64_t budget)
{
    struct pz_cache *cache = NULL;
    struct pz_error err;

    assert_int_equal(pz_cache_new(budget, shared_sched(2), &cache, &err), PZ_OK);
    return cache;
}

static struct pz_volume *volume_of(struct pz_cache *cache, const struct grid *grid)
{
    static const struct pz_chunk_source_ops ops = {.load = load, .free = free};
    static uint64_t objects;
    struct pz_stored_spec spec = {.array = grid->array,
                                  .origin.object = ++objects,
                                  .label = "a.h5:/v",
                                  .ops = &ops,
                                  .store = malloc(sizeof *grid)};
    struct pz_volume *volume = NULL;
    struct pz_error err;

    memcpy(spec.store, grid, sizeof *grid);
    memcpy(spec.chunk, grid->chunk, sizeof spec.chunk);
    assert_int_equal(pz_stored_new(cache, &spec, &volume, &err), PZ_OK);
    return volume;
}

static struct pz_volume *selected(struct pz_volume *source, const struct pz_selection *selection)
{
    struct pz_volume *volume = NULL;
    struct pz_error err;

    assert_int_equal(pz_select_new(source, selection, &volume, &err), PZ_OK);
    PZ_DROP(source);
    return volume;
}

static uint8_t expected(const struct grid *grid, const struct pz_selection *selection, uint64_t at)
{
    uint64_t index[PZ_RANK_MAX], element = at / grid->array.dtype.size;

    memcpy(index, selection->origin, grid->array.rank * sizeof *index);
    for (unsigned axis = selection->rank; axis-- > 0; element /= selection->axes[axis].count) {
        const struct pz_select_axis *map = &selection->axes[axis];
        index[map->source_axis] += element % map->count * (uint64_t)map->step;
    }
    return byte_at(grid->array.rank, index, at % grid->array.dtype.size);
}

/* Reads without copying, as a mount does, and compares every `stride`th byte. */
static void check_range(struct pz_cache *cache, struct pz_volume *volume, const struct grid *grid,
                        const struct pz_selection *selection, uint64_t offset, size_t length,
                        size_t stride)
{
    struct pz_zero_copy zero_copy = {0};
    struct pz_flat_read read = {volume, false, offset, length, guarded_new(length), &zero_copy};
    struct iovec iov[PZ_ZERO_COPY_IOV_MAX];
    struct pz_error err;

    assert_int_equal(pz_volume_read(cache, &read, &err), PZ_OK);
    int count = pz_zero_copy_iov(&zero_copy, read.out, length, iov);
    for (int i = 0; i < count; offset += iov[i++].iov_len)
        for (size_t at = 0; at < iov[i].iov_len; at += stride)
            assert_int_equal(((uint8_t *)iov[i].iov_base)[at],
                             expected(grid, selection, offset + at));
    assert_int_equal(offset, read.offset + length);
    pz_zero_copy_release(&zero_copy);
    guarded_free(read.out);
}

static void random_selection(struct rng *rng, const struct pz_array *array,
                             struct pz_selection *out)
{
    out->rank = 0;
    for (unsigned axis = 0; axis < array->rank; axis++) {
        uint64_t origin = out->origin[axis] = rng_below(rng, array->shape[axis]);
        int64_t step = (1 + (int64_t)rng_below(rng, 3)) * (rng_below(rng, 2) ? 1 : -1);
        uint64_t room = step > 0 ? array->shape[axis] - 1 - origin : origin;
        if (rng_below(rng, 6) == 0)
            continue;
        unsigned place = (unsigned)rng_below(rng, ++out->rank);
        out->axes[out->rank - 1] = out->axes[place];
        out->axes[place] = (struct pz_select_axis){axis, step, 1 + room / (uint64_t)llabs(step)};
    }
}

static void random_ranges_of_random_selections(void **state)
{
    struct pz_cache *caches[] = {cache_of(64 * PZ_MIB), cache_of(24 * PZ_KIB)};
    struct rng rng = {7};

    (void)state;
    for (int turn = 0; turn < 400; turn++) {
        struct grid grid = {.array.dtype = {PZ_RECORD, 1 + (uint32_t)rng_below(&rng, 8)},
                            .array.rank = turn % 5};
        struct pz_cache *cache = caches[turn % 2];
        struct pz_selection selection = {0};
        for (unsigned axis = 0; axis < grid.array.rank; axis++) {
            grid.array.shape[axis] = 1 + rng_below(&rng, 72 / grid.array.rank);
            grid.chunk[axis] = 1 + rng_below(&rng, 6);
        }
        struct pz_volume *volume = volume_of(cache, &grid);
        pz_selection_all(&grid.array, &selection);
        if (turn % 3) {
            random_selection(&rng, &grid.array, &selection);
            volume = selected(volume, &selection);
        }
        uint64_t bytes = pz_array_bytes(&volume->array), offset = rng_below(&rng, bytes);
        check_range(cache, volume, &grid, &selection, offset, 1 + rng_below(&rng, bytes - offset),
                    1);
        check_range(cache, volume, &grid, &selection, 0, bytes, 3);
        PZ_DROP(volume);
    }
    pz_cache_free(caches[0]);
    pz_cache_free(caches[1]);
}

struct work {
    uint64_t decoded, prefetches;
};

static struct work work_so_far(void)
{
    return (struct work){pz_counter_value(PZ_BYTES_DECODED), pz_counter_value(PZ_PREFETCHES)};
}

/* Reads `count` frames from `first`, `step` apart, each forwards and in pieces, as ImageJ does. */
static struct work read_frames(uint64_t budget, const struct grid *grid, const unsigned *axes,
                               uint64_t first, uint64_t count, int64_t step)
{
    struct work before = work_so_far();
    struct pz_cache *cache = cache_of(budget);
    struct pz_selection selection = {.rank = 3};

    for (unsigned axis = 0; axis < 3; axis++)
        selection.axes[axis] =
            (struct pz_select_axis){axes[axis], 1, grid->array.shape[axes[axis]]};
    struct pz_volume *volume = selected(volume_of(cache, grid), &selection);
    uint64_t frame = pz_array_frame_bytes(&volume->array), piece = pz_min(frame, 128 * PZ_KIB);
    for (uint64_t i = 0; i < count; i++)
        for (uint64_t at = 0; at < frame; at += piece)
            check_range(cache, volume, grid, &selection,
                        (first + i * (uint64_t)step) % volume->array.shape[0] * frame + at, piece,
                        4099);
    PZ_DROP(volume);
    pz_cache_free(cache);

    struct work after = work_so_far();
    return (struct work){after.decoded - before.decoded, after.prefetches - before.prefetches};
}

static const unsigned stored_order[] = {0, 1, 2}, sinogram_order[] = {1, 0, 2};
static const struct grid frames = {{{PZ_UINT, 1}, 3, {32, 512, 512}}, {1, 512, 512}, 0};

static void runs_are_prefetched_in_both_directions(void **state)
{
    (void)state;
    for (int64_t step = -1; step <= 1; step += 2) {
        struct work work =
            read_frames(64 * PZ_MIB, &frames, stored_order, step < 0 ? 31 : 0, 32, step);
        assert_int_equal(work.decoded, 8 * PZ_MIB);
        assert_in_range(work.prefetches, 24, 31);
    }
}

static void one_frame_starts_nothing(void **state)
{
    struct work work = read_frames(64 * PZ_MIB, &frames, stored_order, 5, 1, 1);

    (void)state;
    assert_int_equal(work.decoded, 256 * PZ_KIB);
    assert_int_equal(work.prefetches, 0);
}

static void scattered_frames_that_come_to_be_neighbours_start_nothing(void **state)
{
    const struct grid large = {{{PZ_UINT, 1}, 3, {65, 1024, 1024}}, {1, 1024, 1024}, 0};
    /* The twelfth frame is the one after the first. */
    struct work work = read_frames(64 * PZ_MIB, &large, stored_order, 0, 16, 6);

    (void)state;
    assert_int_equal(work.decoded, 16 * PZ_MIB);
}

static void a_layer_that_fits_is_decoded_about_once(void **state)
{
    const struct grid cubes = {{{PZ_UINT, 1}, 3, {128, 256, 256}}, {32, 32, 32}, 0};

    (void)state;
    for (uint64_t budget = 3 * PZ_MIB; budget <= 7 * PZ_MIB; budget += 2 * PZ_MIB)
        assert_in_range(read_frames(budget, &cubes, stored_order, 0, 128, 1).decoded, 8 * PZ_MIB,
                        8 * PZ_MIB + PZ_MIB / 2);
}

static void a_layer_four_times_the_cache_is_decoded_six_times_at_most(void **state)
{
    const struct grid cubes = {{{PZ_UINT, 1}, 3, {64, 512, 512}}, {64, 16, 32}, 0};

    (void)state;
    assert_in_range(read_frames(4 * PZ_MIB, &cubes, stored_order, 0, 64, 1).decoded, 16 * PZ_MIB,
                    16 * PZ_MIB * 6);
}

static void sinograms_do_not_each_decode_the_volume(void **state)
{
    const struct grid scan = {{{PZ_UINT, 1}, 3, {128, 256, 256}}, {1, 256, 256}, 0};

    (void)state;
    assert_int_equal(read_frames(16 * PZ_MIB, &scan, sinogram_order, 0, 256, 1).decoded,
                     8 * PZ_MIB);
    assert_in_range(read_frames(4 * PZ_MIB, &scan, sinogram_order, 0, 256, 1).decoded, 8 * PZ_MIB,
                    8 * PZ_MIB * 3);
}

struct findings {
    uint64_t bytes, failures, first, last;
    struct pz_error err;
};

static void on_progress(void *arg, uint64_t bytes)
{
    ((struct findings *)arg)->bytes += bytes;
}

static void on_failure(void *arg, uint64_t first, uint64_t last, const struct pz_error *err)
{
    struct findings *findings = arg;

    *findings = (struct findings){findings->bytes, findings->failures + 1, first, last, *err};
}

static void a_scan_reports_a_bad_chunk_and_goes_on(void **state)
{
    const struct grid grid = {{{PZ_UINT, 2}, 2, {10, 10}}, {4, 4}, .bad_chunk = 6};
    struct pz_cache *cache = cache_of(PZ_MIB);
    struct pz_volume *volume = volume_of(cache, &grid);
    struct findings findings = {0};
    struct pz_error err;

    (void)state;
    assert_int_equal(
        pz_volume_scan(cache, volume, &(struct pz_scan){&findings, on_progress, on_failure}, &err),
        PZ_OK);
    assert_int_equal(findings.bytes, 200);
    assert_int_equal(findings.failures, 1);
    assert_int_equal(findings.first, 48);
    assert_int_equal(findings.last, 79);
    assert_string_equal(findings.err.text, "a.h5:/v: chunk at 4,8: torn");
    PZ_DROP(volume);
    pz_cache_free(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_ranges_of_random_selections),
        cmocka_unit_test(runs_are_prefetched_in_both_directions),
        cmocka_unit_test(one_frame_starts_nothing),
        cmocka_unit_test(scattered_frames_that_come_to_be_neighbours_start_nothing),
        cmocka_unit_test(a_layer_that_fits_is_decoded_about_once),
        cmocka_unit_test(a_layer_four_times_the_cache_is_decoded_six_times_at_most),
        cmocka_unit_test(sinograms_do_not_each_decode_the_volume),
        cmocka_unit_test(a_scan_reports_a_bad_chunk_and_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
