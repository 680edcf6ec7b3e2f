/* Seeded workloads on the real cache, with a thread for each reader: every byte, and the bound. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/arith.h"
#include "base/counters.h"
#include "tests/support/shared_sched.h"
#include "tests/support/workloads.h"
#include "volume/mosaic/mosaic.h"
#include "volume/read/reader.h"
#include "volume/stored.h"
#include "volume/transform/select.h"

enum { SAMPLES = 64 }; /* elements compared in each read */

static uint64_t first_seed = 1, seed_count = 24;

static struct fixture {
    struct workload workload;
    struct pz_cache *cache;
    struct pz_volume *volume;
    uint64_t sources; /* they take turns along the first axis */
} the;

/* An element is the low bytes of a sum of its indices, each times a large odd number. */
static uint64_t weight_of(unsigned axis)
{
    return UINT64_C(0x9e3779b97f4a7c15) * (2 * axis + 1) >> axis | 1;
}

static enum pz_status load(void *source, const struct pz_chunk_load *chunk, struct pz_error *err)
{
    const struct workload *workload = &the.workload;
    unsigned last = workload->array.rank - 1, size = workload->array.dtype.size;
    uint64_t row_bytes = workload->chunk[last] * size;

    (void)err;
    memset(chunk->out, 0xee, chunk->bytes);
    for (uint64_t at = 0, row = 0; at < chunk->bytes; at += row_bytes, row++) {
        uint64_t value = chunk->corner[last] * weight_of(last) + (uintptr_t)source * weight_of(0);
        if (pz_range_skips(chunk->wanted, at, row_bytes))
            continue;
        uint64_t rest = row;
        for (unsigned axis = last; axis-- > 0; rest /= workload->chunk[axis])
            value += (chunk->corner[axis] + rest % workload->chunk[axis]) * weight_of(axis) *
                     (axis ? 1 : the.sources);
        for (uint8_t *out = chunk->out + at; out < chunk->out + at + row_bytes;
             value += weight_of(last))
            for (unsigned byte = 0; byte < size; byte++)
                *out++ = (uint8_t)(value >> 8 * byte);
    }
    return PZ_OK;
}

static void keep(void *source)
{
    (void)source;
}

static struct pz_volume *source_of(uint64_t number)
{
    static const struct pz_chunk_source_ops ops = {.load = load, .free = keep};
    struct pz_stored_spec spec = {.array = the.workload.array,
                                  .origin.object = number,
                                  .label = "",
                                  .ops = &ops,
                                  .store = (void *)(uintptr_t)number};
    struct pz_volume *volume = NULL;
    struct pz_error err;

    spec.array.shape[0] = pz_div_up(spec.array.shape[0] - number, the.sources);
    memcpy(spec.chunk, the.workload.chunk, sizeof spec.chunk);
    CHECK(pz_stored_new(the.cache, &spec, &volume, &err) == PZ_OK, "%s", err.text);
    return volume;
}

static struct pz_volume *interleaved(void)
{
    const struct pz_array *array = &the.workload.array;
    struct pz_stripe to[PZ_RANK_MAX], from[PZ_RANK_MAX];
    struct pz_mosaic *mosaic = NULL;
    struct pz_volume *volume = NULL;
    struct pz_error err;

    assert_int_equal(pz_mosaic_new(array, NULL, &mosaic, &err), PZ_OK);
    for (uint64_t number = 0; number < the.sources; number++) {
        struct pz_volume *source = source_of(number);
        for (unsigned axis = 0; axis < array->rank; axis++)
            to[axis] = from[axis] = pz_stripe_dense(0, source->array.shape[axis]);
        to[0] = (struct pz_stripe){number, the.sources, 1, from[0].length};
        assert_int_equal(pz_mosaic_add(mosaic, to, source, from, &err), PZ_OK);
        PZ_DROP(source);
    }
    assert_int_equal(pz_mosaic_finish(mosaic, PZ_OK, &volume, &err), PZ_OK);
    return volume;
}

static void check_element(const struct pz_selection *view, uint64_t offset, const uint8_t *got)
{
    size_t size = the.workload.array.dtype.size;
    uint64_t value = 0, rest = offset / size;

    for (const struct pz_select_axis *axis = view->axes + view->rank; axis-- > view->axes;
         rest /= axis->count)
        value += (view->origin[axis->source_axis] + rest % axis->count * (uint64_t)axis->step) *
                 weight_of(axis->source_axis);
    CHECK(memcmp(got, &value, size) == 0, "offset %zu: %s", offset, workload_text(&the.workload));
}

static void *read_part(void *index)
{
    size_t size = the.workload.array.dtype.size;
    uint8_t *buffer = malloc(the.workload.read_bytes);
    struct rng rng = {(uintptr_t)index};
    struct pz_selection view;
    struct pz_range bytes;
    struct pz_error err;

    while (workload_next(&the.workload, (unsigned)(uintptr_t)index, &view, &bytes)) {
        struct pz_flat_read read = {
            .offset = bytes.start, .length = pz_range_length(bytes), .out = buffer};
        CHECK(pz_select_new(the.volume, &view, &read.volume, &err) == PZ_OK &&
                  pz_volume_read(the.cache, &read, &err) == PZ_OK,
              "%s", err.text);
        for (int i = 0; i < SAMPLES; i++) {
            uint64_t at = i == 0   ? 0
                          : i == 1 ? read.length - size
                                   : rng_below(&rng, read.length / size) * size;
            check_element(&view, bytes.start + at, buffer + at);
        }
        PZ_DROP(read.volume);
    }
    free(buffer);
    return NULL;
}

static uint64_t decoded_in_one_pass(void)
{
    struct workload *workload = &the.workload;
    uint64_t before = pz_counter_value(PZ_BYTES_DECODED);
    pthread_t threads[WORKLOAD_READERS_MAX];

    workload_rewind(workload);
    for (uintptr_t i = 0; i < workload->reader_count; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, read_part, (void *)i), 0);
    for (unsigned i = 0; i < workload->reader_count; i++)
        pthread_join(threads[i], NULL);
    return pz_counter_value(PZ_BYTES_DECODED) - before;
}

static void run_workloads(uint64_t sources)
{
    struct workload *workload = &the.workload;
    struct pz_error err;

    unsigned failures = 0;

    the.sources = sources;
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        struct rng rng = {seed + (sources << 32)};
        /* With these, the sources' chunks together are just those that the workload counts on. */
        do
            workload_draw(&rng, 16 * PZ_MIB, 2048, workload);
        while (sources > 1 && (workload->array.shape[0] % (sources * workload->chunk[0]) ||
                               pz_array_bytes(&workload->array) > workload->touched_bytes));
        struct pz_sched *sched = shared_sched(1U << seed % 4 * 2);
        assert_int_equal(pz_cache_new(workload->cache_bytes, sched, &the.cache, &err), PZ_OK);
        the.volume = sources > 1 ? interleaved() : source_of(0);

        uint64_t decoded = decoded_in_one_pass(), bound = workload_bound(workload);
        if (workload->touched_bytes <= workload->cache_bytes / 2) {
            decoded += decoded_in_one_pass() + decoded_in_one_pass();
            bound = 2 * workload->touched_bytes;
        }
        if (decoded > bound)
            print_error("seed %d: %.2f V of %.0f: %s\n", (int)seed,
                        (double)decoded / (double)workload->touched_bytes,
                        (double)bound / (double)workload->touched_bytes, workload_text(workload));
        failures += decoded > bound;
        PZ_DROP(the.volume);
        pz_cache_free(the.cache);
    }
    assert_int_equal(failures, 0);
}

static void of_a_stored_dataset(void **state)
{
    (void)state;
    run_workloads(1);
}

static void of_a_virtual_dataset_whose_sources_interleave(void **state)
{
    (void)state;
    run_workloads(3);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(of_a_stored_dataset),
        cmocka_unit_test(of_a_virtual_dataset_whose_sources_interleave),
    };
    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
