/* Mosaics against a reference that copies one element at a time. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "tests/support/buffers.h"
#include "tests/support/memory_volume.h"
#include "tests/support/shared_sched.h"
#include "volume/mosaic/hyperslab.h"
#include "volume/read/reader.h"
#include "volume/transform/select.h"

enum { RANK = 3, ELEMENTS_MAX = 1 << 16, BLOCKS_MAX = 64 };
static const struct pz_dtype dtype = {PZ_UINT, 4};
static const uint32_t fill = 0xF111;
static struct pz_cache *cache;
static struct pz_error err;

#define assert_ok(call) CHECK((call) == PZ_OK, "%s", err.text)

struct slab {
    struct pz_hyperslab slab;
    struct pz_range blocks[BLOCKS_MAX * RANK];
};

static uint64_t elements_of(const struct pz_array *array)
{
    return pz_array_bytes(array) / dtype.size;
}

static bool in_stripe(const struct pz_stripe *stripe, uint64_t place)
{
    uint64_t at = stripe->start;
    for (uint64_t i = 1; i <= stripe->length && at <= place; i++) {
        if (at == place)
            return true;
        at += i % stripe->block ? 1 : stripe->stride - stripe->block + 1;
    }
    return false;
}

static bool is_selected(const struct pz_hyperslab *slab, const struct pz_array *array,
                        uint64_t index)
{
    uint64_t place[RANK] = {0};
    for (unsigned axis = array->rank; axis-- > 0; index /= array->shape[axis]) {
        place[axis] = index % array->shape[axis];
        if (axis >= slab->block_rank && !in_stripe(&slab->axes[axis], place[axis]))
            return false;
    }
    for (size_t i = 0; i < slab->block_count; i++) {
        const struct pz_range *block = slab->blocks + i * slab->block_rank;
        bool inside = true;
        for (unsigned axis = 0; axis < slab->block_rank; axis++)
            inside &= place[axis] >= block[axis].start && place[axis] < block[axis].end;
        if (inside)
            return true;
    }
    return slab->block_count == 0;
}

static struct pz_stripe random_stripe(struct rng *rng, uint64_t length)
{
    if (rng_below(rng, 2))
        return pz_stripe_dense(rng_below(rng, 3), length);
    uint64_t block = 1 + rng_below(rng, 3);
    return (struct pz_stripe){rng_below(rng, 3), block + rng_below(rng, 3), block, length};
}

/* Splits a box at random and keeps some of the parts. */
static void scatter_blocks(struct rng *rng, struct slab *out, struct pz_range *box, unsigned depth)
{
    struct pz_hyperslab *slab = &out->slab;
    struct pz_range *range = &box[rng_below(rng, slab->block_rank)], whole = *range;
    if (depth > 0 && whole.end - whole.start > 1) {
        range->end = whole.start + 1 + rng_below(rng, whole.end - whole.start - 1);
        scatter_blocks(rng, out, box, depth - 1);
        *range = (struct pz_range){range->end, whole.end};
        scatter_blocks(rng, out, box, depth - 1);
        *range = whole;
    } else if (slab->block_count == 0 || rng_below(rng, 2)) {
        memcpy(out->blocks + slab->block_count++ * slab->block_rank, box,
               slab->block_rank * sizeof *box);
    }
}

static void random_target(struct rng *rng, const struct pz_array *array, struct slab *out)
{
    out->slab = (struct pz_hyperslab){.rank = array->rank, .blocks = out->blocks};
    struct pz_range box[RANK];
    for (unsigned axis = 0; axis < array->rank; axis++) {
        struct pz_stripe stripe =
            random_stripe(rng, rng_below(rng, 2) ? 99 : 1 + rng_below(rng, 5));
        stripe.start = rng_below(rng, 2) ? 0 : rng_below(rng, array->shape[axis]);
        stripe.length = pz_stripe_below(&stripe, array->shape[axis]);
        out->slab.axes[axis] = stripe;
        box[axis] = (struct pz_range){0, array->shape[axis]};
    }
    if (array->rank > 0 && rng_below(rng, 4) == 0) {
        out->slab.block_rank = 1 + (unsigned)rng_below(rng, array->rank);
        scatter_blocks(rng, out, box, 3);
    }
}

/* As many elements as `to`: in its shape, in another, or in its very blocks. */
static void random_source(struct rng *rng, const struct slab *to, struct slab *out)
{
    *out = *to;
    out->slab.blocks = out->blocks;
    bool reshaped = rng_below(rng, 3) == 0;
    uint64_t left = pz_hyperslab_elements(&to->slab);
    if (reshaped)
        out->slab = (struct pz_hyperslab){.rank = 1 + (unsigned)rng_below(rng, RANK)};
    for (unsigned axis = 0; axis < out->slab.rank; axis++) {
        uint64_t length = out->slab.axes[axis].length;
        if (reshaped) {
            for (length = 1 + rng_below(rng, 6); left % length != 0;)
                length--;
            length = axis + 1 == out->slab.rank ? left : length;
            left /= length;
        }
        out->slab.axes[axis] = random_stripe(rng, length);
    }
}

static struct pz_volume *random_volume(struct rng *rng, const struct pz_array *array,
                                       uint32_t *expected, unsigned depth);

static void paste_random(struct rng *rng, struct pz_mosaic *mosaic, const struct pz_array *array,
                         uint32_t *expected, unsigned depth)
{
    struct slab to, from;
    random_target(rng, array, &to);
    random_source(rng, &to, &from);
    struct pz_array shape = {.dtype = dtype, .rank = from.slab.rank};
    for (unsigned axis = 0; axis < shape.rank; axis++)
        shape.shape[axis] = pz_hyperslab_end(&from.slab, axis) + rng_below(rng, 2);
    if (elements_of(&shape) > 4000)
        return;
    uint32_t *values = test_malloc(pz_array_bytes(&shape));
    struct pz_volume *source = random_volume(rng, &shape, values, depth);
    size_t pieces = PZ_MOSAIC_TILES_MAX;
    assert_ok(pz_hyperslab_paste(
        &(struct pz_paste){mosaic, &fill, &to.slab, &from.slab, source, &pieces}, &err));
    for (uint64_t i = 0, j = 0; i < elements_of(array); i++) {
        if (!is_selected(&to.slab, array, i))
            continue;
        while (!is_selected(&from.slab, &shape, j))
            j++;
        expected[i] = values[j++];
    }
    PZ_DROP(source);
    test_free(values);
}

static struct pz_volume *random_volume(struct rng *rng, const struct pz_array *array,
                                       uint32_t *expected, unsigned depth)
{
    if (depth == 0) {
        rng_fill(rng, expected, pz_array_bytes(array));
        return memory_volume_new(cache, array, expected, 64 + rng_below(rng, 2000));
    }
    for (uint64_t i = 0; i < elements_of(array); i++)
        expected[i] = fill;
    struct pz_mosaic *mosaic = NULL;
    struct pz_volume *volume = NULL;
    assert_ok(pz_mosaic_new(array, &fill, &mosaic, &err));
    for (uint64_t tiles = rng_below(rng, 6); tiles > 0; tiles--)
        paste_random(rng, mosaic, array, expected, rng_below(rng, 4) ? 0 : depth - 1);
    assert_ok(pz_mosaic_finish(mosaic, PZ_OK, &volume, &err));
    return volume;
}

/* Reads with steps in either direction, and with the axes rotated. */
static void check_selection(struct rng *rng, struct pz_volume *volume, const uint32_t *expected)
{
    static uint32_t actual[ELEMENTS_MAX];
    const struct pz_array *array = &volume->array;
    struct pz_selection selection = {.rank = array->rank};
    uint64_t turn = rng_below(rng, RANK);
    for (unsigned i = 0; i < array->rank; i++) {
        unsigned axis = (unsigned)((i + turn) % array->rank);
        uint64_t skip = rng_below(rng, pz_min(array->shape[axis], 3)), step = 1 + rng_below(rng, 4);
        bool back = rng_below(rng, 4) == 0;
        selection.origin[axis] = back ? array->shape[axis] - 1 - skip : skip;
        selection.axes[i] = (struct pz_select_axis){axis, back ? -(int64_t)step : (int64_t)step,
                                                    pz_div_up(array->shape[axis] - skip, step)};
    }
    struct pz_volume *view = NULL;
    assert_ok(pz_select_new(volume, &selection, &view, &err));
    memory_volume_read(cache, view, 0, pz_array_bytes(&view->array), actual);
    int64_t strides[PZ_RANK_MAX];
    pz_array_strides(array, strides);
    for (uint64_t index = 0; index < elements_of(&view->array); index++) {
        uint64_t rest = index, offset = 0;
        for (unsigned i = array->rank; i-- > 0; rest /= selection.axes[i].count) {
            struct pz_select_axis axis = selection.axes[i];
            offset +=
                (selection.origin[axis.source_axis] + rest % axis.count * (uint64_t)axis.step) *
                (uint64_t)strides[axis.source_axis];
        }
        assert_int_equal(actual[index], expected[offset / dtype.size]);
    }
    PZ_DROP(view);
}

static void random_mosaics_match_the_reference(void **state)
{
    static uint32_t expected[ELEMENTS_MAX], actual[ELEMENTS_MAX];
    (void)state;
    for (uint64_t seed = 1; seed <= 600; seed++) {
        struct rng rng = {seed};
        struct pz_array array = {.dtype = dtype, .rank = (unsigned)rng_below(&rng, RANK + 1)};
        for (unsigned axis = 0; axis < array.rank; axis++)
            array.shape[axis] = 1 + rng_below(&rng, 30 / array.rank);
        struct pz_volume *volume = random_volume(&rng, &array, expected, 2);
        uint64_t bytes = pz_array_bytes(&array);
        for (int i = 0; i < 4; i++) {
            uint64_t offset = i ? rng_below(&rng, bytes) : 0;
            size_t length = i ? 1 + rng_below(&rng, bytes - offset) : bytes;
            memset(actual, 0xEE, length);
            memory_volume_read(cache, volume, offset, length, actual);
            CHECK(memcmp(actual, (uint8_t *)expected + offset, length) == 0, "seed %d", (int)seed);
            check_selection(&rng, volume, expected);
        }
        PZ_DROP(volume);
    }
}

static bool mark(void *found, uint32_t index)
{
    ((uint8_t *)found)[index]++;
    return true;
}

static void bounds_find_what_a_scan_finds(void **state)
{
    enum { COUNT = 777 };
    static struct pz_range boxes[COUNT][2];
    struct rng rng = {1};
    (void)state;
    for (int i = 0; i < 2 * COUNT; i++) {
        uint64_t first = rng_below(&rng, 300);
        boxes[i / 2][i % 2] = (struct pz_range){first, first + 1 + rng_below(&rng, 30)};
    }
    struct pz_bounds *bounds = pz_bounds_new(boxes[0], COUNT, 2);
    for (int i = 0; i < COUNT; i++) {
        uint8_t found[COUNT] = {0};
        assert_true(pz_bounds_search(bounds, boxes[i], mark, found));
        for (int j = 0; j < COUNT; j++) {
            const struct pz_range *a = boxes[i], *b = boxes[j];
            assert_int_equal(found[j],
                             pz_max(a[0].start, b[0].start) < pz_min(a[0].end, b[0].end) &&
                                 pz_max(a[1].start, b[1].start) < pz_min(a[1].end, b[1].end));
        }
    }
    pz_bounds_free(bounds);
}

static void interleaved_frames_are_lent_and_not_filled(void **state)
{
    enum { WRITERS = 3, FRAMES = 4, FRAME = 1 << 16 };
    static uint32_t values[FRAMES * FRAME], buffer[WRITERS * FRAME];
    struct pz_array array = {dtype, 2, {FRAMES, FRAME}};
    struct pz_volume *source = memory_volume_new(cache, &array, values, sizeof values / FRAMES);
    struct pz_mosaic *mosaic = NULL;
    struct pz_volume *volume = NULL;
    (void)state;
    array.shape[0] *= WRITERS;
    assert_ok(pz_mosaic_new(&array, &fill, &mosaic, &err));
    for (uint64_t i = 0; i < WRITERS; i++) {
        struct pz_stripe to[] = {{i, WRITERS, 1, 1 + i}, {0, 1, 1, FRAME}};
        struct pz_stripe from[] = {{i, 1, 1, 1 + i}, to[1]};
        assert_ok(pz_mosaic_add(mosaic, to, source, from, &err));
    }
    assert_ok(pz_mosaic_finish(mosaic, PZ_OK, &volume, &err));
    struct pz_zero_copy zero_copy = {0};
    struct pz_flat_read read = {.volume = volume,
                                .length = sizeof buffer,
                                .out = (uint8_t *)buffer,
                                .zero_copy = &zero_copy};
    assert_ok(pz_volume_read(cache, &read, &err));
    assert_int_equal(zero_copy.count, WRITERS);
    assert_memory_equal(buffer, values, sizeof buffer);
    assert_int_equal(volume->overdraw, 0);
    pz_zero_copy_release(&zero_copy);
    PZ_DROP(volume);
    PZ_DROP(source);
}

static void overlaps_cannot_multiply_without_end(void **state)
{
    static const uint32_t values[100];
    struct pz_array array = {dtype, 1, {100}};
    struct pz_volume *volume = memory_volume_new(cache, &array, values, sizeof values);
    enum pz_status status = PZ_OK;
    (void)state;
    for (int level = 0; level < 16 && status == PZ_OK; level++) {
        struct pz_mosaic *mosaic = NULL;
        assert_ok(pz_mosaic_new(&array, NULL, &mosaic, &err));
        for (uint64_t i = 0; i < 10; i++) {
            struct pz_stripe stripe = pz_stripe_dense(i, 80);
            assert_ok(pz_mosaic_add(mosaic, &stripe, volume, &stripe, &err));
        }
        PZ_DROP(volume);
        status = pz_mosaic_finish(mosaic, PZ_OK, &volume, &err);
    }
    assert_int_equal(status, PZ_TOO_LARGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_mosaics_match_the_reference),
        cmocka_unit_test(bounds_find_what_a_scan_finds),
        cmocka_unit_test(interleaved_frames_are_lent_and_not_filled),
        cmocka_unit_test(overlaps_cannot_multiply_without_end),
    };
    assert_ok(pz_cache_new(64 * PZ_MIB, shared_sched(1), &cache, &err));
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    pz_cache_free(cache);
    return failed;
}
