#include "gpu/self_test.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "gpu/samples.h"

enum { SECONDS_MAX = 20 }; /* for one stream; generous, for compute-sanitizer */

#define SPEC(codec, bytes, ...)                                                                    \
    {                                                                                              \
        .kind = PZ_SAMPLE_##codec, .width = (bytes), __VA_ARGS__                                   \
    }
#define LINE(length) .rank = 1, .shape = {length}
#define PLANE(y, x) .rank = 2, .shape = {y, x}
#define CUBE(z, y, x) .rank = 3, .shape = {z, y, x}
#define MIXED .noise_bits = 8, .patchy = true
/* Blocks that just fit in shared memory, and blocks that do not. Each ends in loose elements. */
#define BITSHUFFLE(bytes)                                                                          \
    SPEC(BITSHUFFLE, bytes, LINE(PZ_BITSHUFFLE_SHARED_BYTES / (bytes) + 45), MIXED),               \
        SPEC(BITSHUFFLE, bytes, LINE(PZ_BITSHUFFLE_SHARED_BYTES / (bytes) + 45), MIXED,            \
             .block_elements = 2 * PZ_BITSHUFFLE_SHARED_BYTES)

/* Shapes end in clipped tiles and short blocks. */
static const struct pz_sample_spec specs[] = {
    SPEC(LC, 2, LINE(9001), MIXED),
    SPEC(LC, 1, LINE(1001), .noise_bits = 1), /* an odd byte at the end */
    SPEC(LC, 2, LINE(600), .noise_bits = 31), /* does not compress */
    SPEC(PFPL, 4, LINE(5001), MIXED),
    BITSHUFFLE(1),
    BITSHUFFLE(2),
    BITSHUFFLE(3),
    BITSHUFFLE(4),
    BITSHUFFLE(8),
    SPEC(MANS_P, 2, LINE(3001), MIXED),
    SPEC(MANS_R, 4, LINE(3001), MIXED),
    SPEC(MANS_R, 2, PLANE(51, 40), MIXED),
    SPEC(MANS_P, 4, PLANE(51, 40), MIXED),
    SPEC(MANS_P, 2, CUBE(18, 17, 24), MIXED),
    SPEC(MANS_R, 4, CUBE(18, 17, 24), MIXED),
    SPEC(MANS_P, 2, LINE(1001), MIXED, .unmapped = true),
    SPEC(MANS_R, 2, LINE(30208), .constant = true, .unmapped = true), /* ends in a run block */
    SPEC(MANS_R, 4, LINE(6656), .noise_bits = 31, .unmapped = true),  /* ends in a stored block */
    SPEC(LC_DELTA, 2, PLANE(11, 300), MIXED),
    SPEC(LC_DELTA, 2, PLANE(300, 11), MIXED, .seed = 1), /* threads share columns; with a bias */
};

/* `range` is of elements, or zeroed for the whole stream. */
static enum pz_status compare(const struct pz_sample *sample, struct pz_range range, size_t width,
                              const uint8_t *expected, struct pz_gpu_batch *batch,
                              struct pz_error *err)
{
    struct pz_gpu_plan *plan = pz_gpu_batch_plan(batch);
    struct pz_job job;
    pz_gpu_plan_clear(plan);
    PZ_TRY(range.end ? pz_sample_plan_range(sample, range, plan, &job, err)
                     : pz_sample_plan(sample, plan, &job, err));
    PZ_TRY(pz_gpu_batch_start(batch, PZ_GPU_ALL_STEPS, err));
    for (bool is_done = false; !is_done;) {
        usleep(PZ_GPU_POLL_NS / 1000);
        PZ_TRY(pz_gpu_batch_poll(batch, SECONDS_MAX, &is_done, err));
    }
    const uint8_t *result = pz_gpu_batch_result(batch, &job);
    if (!result || memcmp(result, expected + range.start * width, job.bytes) != 0)
        return pz_fail(err, PZ_IO, "the card does not give the CPU's bytes");
    return PZ_OK;
}

static enum pz_status test_stream(const struct pz_sample_spec *spec, struct pz_gpu_batch *batch,
                                  struct pz_error *err)
{
    struct pz_sample sample;
    PZ_TRY(pz_sample_make(spec, &sample, err));
    uint8_t *expected = malloc(sample.bytes);
    enum pz_status status =
        expected ? pz_sample_decode_on_cpu(&sample, expected, err) : pz_fail_memory(err);
    if (status == PZ_OK)
        status = compare(&sample, (struct pz_range){0}, spec->width, expected, batch, err);
    if (status == PZ_OK && sample.filter_id == PZ_FILTER_MANS && !spec->unmapped) {
        /* It starts and ends inside tiles, as the pieces of a .pzc file do. */
        uint64_t elements = sample.bytes / spec->width;
        struct pz_range range = {elements / 2 + 1, elements - 3};
        status = compare(&sample, range, spec->width, expected, batch, err);
    }
    free(expected);
    free(sample.stream);
    return status;
}

enum pz_status pz_gpu_self_test(struct pz_gpu *gpu, struct pz_error *err)
{
    const struct pz_room room = {{256 * PZ_KIB, 256 * PZ_KIB, 128 * PZ_KIB, 16 * PZ_KIB}};
    struct pz_gpu_batch *batch;
    PZ_TRY(pz_gpu_batch_new(gpu, &room, &batch, err));
    enum pz_status status = PZ_OK;
    for (size_t i = 0; i < PZ_COUNT(specs) && status == PZ_OK; i++)
        if (test_stream(&specs[i], batch, err) != PZ_OK)
            status = pz_fail_in(err, "self-test of %s, stream %zu",
                                pz_sample_kind_name(specs[i].kind), i);
    pz_gpu_batch_free(batch);
    return status;
}
