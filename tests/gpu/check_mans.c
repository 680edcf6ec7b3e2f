/* What damage to a whole MANS stream rarely reaches, and the ranges into which files are cut. */
#include <stdio.h>
#include <stdlib.h>

#include "gpu/jobs.h"
#include "tests/gpu/check.h"

struct opened {
    struct pz_mans_stream stream;
    const struct pz_sample *sample;
    uint8_t *payload;
};

/* An R-mode stream of stored blocks, which pass any payload. */
static struct pz_sample wrap(const struct opened *opened)
{
    uint64_t bytes = opened->stream.frame.payload_bytes, blocks = pz_div_up(bytes, PZ_FSE_BLOCK);
    struct pz_sample sample = *opened->sample;
    sample.stream_bytes = PZ_FSE_BLOCKS_AT + blocks * PZ_FSE_BLOCK_HEADER_BYTES + bytes;
    uint8_t *to = sample.stream = guarded_new(sample.stream_bytes + PZ_SLACK);
    memcpy(to, opened->sample->stream, PZ_MANS_HEADER_BYTES);
    check_fse_frame(to, bytes);
    to += PZ_FSE_BLOCKS_AT;
    for (uint64_t at = 0; at < bytes; at += PZ_FSE_BLOCK) {
        uint32_t length = pz_min(bytes - at, PZ_FSE_BLOCK);
        check_fse_block(to, PZ_FSE_STORED, length, length);
        memcpy(to + PZ_FSE_BLOCK_HEADER_BYTES, opened->payload + at, length);
        to += PZ_FSE_BLOCK_HEADER_BYTES + length;
    }
    return sample;
}

static void check_range(struct checker *checker, struct opened *opened, const char *name)
{
    const struct pz_mans_geometry *geometry = &opened->stream.layout.geometry;
    uint64_t first = rng_below(&checker->rng, geometry->elements);
    uint64_t count = 1 + rng_below(&checker->rng, pz_min(geometry->elements - first,
                                                         16 << rng_below(&checker->rng, 12)));
    struct pz_gpu_plan *plan = pz_gpu_batch_plan(checker->batch);
    pz_gpu_plan_clear(plan);
    struct pz_job job;
    MUST(pz_sample_plan_range(opened->sample, (struct pz_range){first, first + count}, plan, &job,
                              &err));
    check_run(checker->batch, PZ_GPU_ALL_STEPS);

    struct pz_sample without_delta = *opened->sample;
    without_delta.delta_row = 0;
    uint8_t *array = guarded_new(without_delta.bytes);
    MUST(pz_sample_decode_on_cpu(&without_delta, array, &err));
    const uint8_t *result = pz_gpu_batch_result(checker->batch, &job);
    CHECK(result && memcmp(result, array + first * geometry->width, count * geometry->width) == 0,
          "%s: %zu elements from %zu", name, (size_t)count, (size_t)first);
    guarded_free(array);
}

static void check_payload_damage(struct checker *checker, const struct opened *opened,
                                 const char *name)
{
    const struct pz_mans_layout *layout = &opened->stream.layout;
    const uint64_t sections[] = {0,
                                 layout->centers,
                                 layout->flags,
                                 layout->codes,
                                 layout->signals,
                                 opened->stream.frame.payload_bytes};
    size_t section = pz_min(rng_below(&checker->rng, 7), 4);
    size_t at =
        sections[section] + rng_below(&checker->rng, sections[section + 1] - sections[section]);
    uint8_t was = opened->payload[at];
    opened->payload[at] = rng_below(&checker->rng, 3) ? was ^ 1 << rng_below(&checker->rng, 8) : 0;
    struct pz_sample damaged = wrap(opened);
    opened->payload[at] = was;
    char label[256];
    snprintf(label, sizeof label, "%s, damaged at byte %zu of its payload", name, at);
    check_sample(checker, &damaged, label);
    guarded_free(damaged.stream);
}

void check_mans(struct checker *checker, const struct pz_sample *sample, const char *name,
                unsigned copies)
{
    struct opened opened = {.sample = sample};
    struct pz_mans_stream *stream = &opened.stream;
    MUST(pz_sample_open_mans(sample, stream, &err));
    if (!stream->frame.mapped)
        return;
    opened.payload = guarded_new(stream->frame.payload_bytes);
    MUST(pz_mans_payload_read(stream, 0, stream->frame.payload_bytes, opened.payload, NULL, &err));
    for (unsigned i = 0; i <= copies / 2; i++)
        check_range(checker, &opened, name);
    for (unsigned i = 0; i < copies; i++)
        check_payload_damage(checker, &opened, name);
    guarded_free(opened.payload);
}
