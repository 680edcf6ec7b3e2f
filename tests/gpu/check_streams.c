/* Single streams, sound and damaged, on the card and on the CPU. */
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "codecs/mans/frame.h"
#include "tests/gpu/check.h"

/* From extract_vectors.py, through embed.S. */
extern const uint8_t vector_records[];
extern const uint64_t vector_records_bytes;

struct record {
    char name[64];
    uint32_t filter_id, values[PZ_SAMPLE_VALUES], delta_row, delta_bias;
    uint64_t bytes, stream_bytes;
};

void check_run(struct pz_gpu_batch *batch, unsigned steps)
{
    MUST(pz_gpu_batch_start(batch, steps, &err));
    MUST(pz_gpu_batch_wait(batch, &err));
}

/* A batch of exactly the job's size, so that a sanitizer sees any access outside the job. */
static struct pz_gpu_batch *run_alone(struct checker *checker, const struct pz_sample *sample,
                                      struct pz_job *job)
{
    struct pz_gpu_plan *trial = pz_gpu_batch_plan(checker->batch);
    struct pz_gpu_batch *batch;
    struct pz_error why;
    pz_gpu_plan_clear(trial);
    if (pz_sample_plan(sample, trial, job, &why) != PZ_OK)
        return NULL;
    MUST(pz_gpu_batch_new(checker->gpu, &trial->now.used, &batch, &err));
    MUST(pz_sample_plan(sample, pz_gpu_batch_plan(batch), job, &err));
    check_run(batch, PZ_GPU_ALL_STEPS);
    return batch;
}

bool check_sample(struct checker *checker, const struct pz_sample *sample, const char *name)
{
    struct pz_job job;
    struct pz_error why;
    struct pz_gpu_batch *batch = run_alone(checker, sample, &job);
    const uint8_t *result = batch ? pz_gpu_batch_result(batch, &job) : NULL;
    uint8_t *expected = guarded_new(sample->bytes);
    bool is_sound = pz_sample_decode_on_cpu(sample, expected, &why) == PZ_OK;
    if (result) {
        CHECK(is_sound, "%s: only the CPU refuses it: %s", name, why.text);
        for (size_t i = 0; i < sample->bytes; i++)
            CHECK(result[i] == expected[i], "%s: byte %zu differs", name, i);
    } else {
        /* liblz4 lets some blocks through that the specification forbids. */
        CHECK(!is_sound || sample->filter_id == PZ_FILTER_BITSHUFFLE,
              "%s: only the card refuses it", name);
    }
    checker->accepted += result != NULL;
    checker->refused += result == NULL;
    guarded_free(expected);
    pz_gpu_batch_free(batch);
    return result != NULL;
}

/* Headers and trailers decide the most, so two in three hits land near an end. */
static void damage(struct rng *rng, struct pz_sample *sample)
{
    size_t bytes = sample->stream_bytes;
    uint64_t place = rng_below(rng, 3), margin = pz_min(bytes, 4 << rng_below(rng, 9));
    size_t at = rng_below(rng, place == 0 ? bytes : margin);
    at = place == 2 ? bytes - 1 - at : at;
    size_t length = pz_min(bytes - at, 1 + rng_below(rng, 16));
    switch (rng_below(rng, 8)) {
    case 0:
        sample->stream_bytes = at;
        break;
    case 1:
        memset(sample->stream + at, rng_below(rng, 2) ? 0xFF : 0, length);
        break;
    case 2:
        rng_fill(rng, sample->stream + at, length);
        break;
    default:
        sample->stream[at] ^= 1 << rng_below(rng, 8);
    }
}

void check_damaged(struct checker *checker, const struct pz_sample *sample, const char *name,
                   unsigned copies)
{
    for (unsigned i = 0; i < copies; i++) {
        char label[256];
        struct pz_sample copy = *sample;
        snprintf(label, sizeof label, "%s, damaged copy %u", name, i);
        copy.stream = guarded_input(sample->stream, sample->stream_bytes);
        damage(&checker->rng, &copy);
        check_sample(checker, &copy, label);
        guarded_free(copy.stream);
    }
}

static void check_thoroughly(struct checker *checker, const struct pz_sample *sample,
                             const char *name, unsigned copies)
{
    CHECK(check_sample(checker, sample, name), "%s is refused", name);
    check_damaged(checker, sample, name, copies);
    if (sample->filter_id == PZ_FILTER_MANS)
        check_mans(checker, sample, name, copies);
}

/* Every kernel in one batch, with a job that is taken back before each that stays. */
static void check_together(struct checker *checker, const struct pz_sample *samples, size_t count)
{
    struct pz_gpu_plan *plan = pz_gpu_batch_plan(checker->batch);
    struct pz_job *jobs = (struct pz_job *)guarded_new(count * sizeof *jobs);
    pz_gpu_plan_clear(plan);
    for (size_t i = 0; i < count; i++) {
        struct pz_sample cut = samples[i];
        struct pz_error why;
        cut.stream_bytes--;
        CHECK(pz_sample_plan(&cut, plan, &jobs[i], &why) != PZ_OK, "a cut stream is planned");
        MUST(pz_sample_plan(&samples[i], plan, &jobs[i], &err));
    }
    check_run(checker->batch, PZ_GPU_ALL_STEPS);
    for (size_t i = 0; i < count; i++) {
        uint8_t *expected = guarded_new(samples[i].bytes);
        const uint8_t *result = pz_gpu_batch_result(checker->batch, &jobs[i]);
        MUST(pz_sample_decode_on_cpu(&samples[i], expected, &err));
        CHECK(result && memcmp(result, expected, samples[i].bytes) == 0, "job %zu of a batch", i);
        guarded_free(expected);
    }
    guarded_free(jobs);
}

void check_vectors(struct checker *checker, unsigned copies)
{
    enum { VECTORS_MAX = 1024 };
    static struct pz_sample samples[VECTORS_MAX];
    size_t count = 0;
    for (size_t at = 0; at < vector_records_bytes; count++) {
        const struct record *record = (const struct record *)(vector_records + at);
        CHECK(count < VECTORS_MAX, "too many vectors");
        samples[count] = (struct pz_sample){.filter_id = record->filter_id,
                                            .delta_row = record->delta_row,
                                            .delta_bias = record->delta_bias,
                                            .bytes = record->bytes,
                                            .stream_bytes = record->stream_bytes,
                                            .stream = (uint8_t *)(record + 1)};
        memcpy(samples[count].values, record->values, sizeof record->values);
        check_thoroughly(checker, &samples[count], record->name, copies);
        at += sizeof *record + pz_round_up(record->stream_bytes, 8);
    }
    CHECK(count > 0, "there are no vectors");
    check_together(checker, samples, count);
}

static struct pz_sample_spec random_spec(struct rng *rng, enum pz_sample_kind kind)
{
    static const unsigned longest[3] = {20000, 140, 36};
    static const unsigned any_width[] = {1, 2, 3, 4, 8, 12}, blocks[] = {0, 0, 8, 136, 5000};
    struct pz_sample_spec spec = {.kind = kind, .width = 2, .rank = 1 + rng_below(rng, 3)};
    for (unsigned axis = 0; axis < spec.rank; axis++) {
        uint64_t size = 1 + rng_below(rng, longest[spec.rank - 1]);
        spec.shape[axis] = rng_below(rng, 3) ? size : pz_round_up(size, 8);
    }
    spec.noise_bits = rng_below(rng, 13);
    spec.patchy = rng_below(rng, 2);
    spec.seed = rng_next(rng) >> 1;
    spec.block_elements = blocks[rng_below(rng, PZ_COUNT(blocks))];
    if (kind == PZ_SAMPLE_BITSHUFFLE)
        spec.width = any_width[rng_below(rng, PZ_COUNT(any_width))];
    else if (kind == PZ_SAMPLE_LC)
        spec.width = 1 + rng_below(rng, 2);
    else if (kind == PZ_SAMPLE_PFPL || (kind != PZ_SAMPLE_LC_DELTA && rng_below(rng, 2)))
        spec.width = 4;
    return spec;
}

void check_generated(struct checker *checker, unsigned count, unsigned copies)
{
    for (unsigned i = 0; i < count; i++) {
        struct pz_sample_spec spec = random_spec(&checker->rng, i % PZ_SAMPLE_KIND_COUNT);
        struct pz_sample sample;
        char name[64];
        snprintf(name, sizeof name, "generated stream %u (%s)", i, pz_sample_kind_name(spec.kind));
        MUST(pz_sample_make(&spec, &sample, &err));
        check_thoroughly(checker, &sample, name, copies);
        free(sample.stream);
        check_fse(checker, PZ_FSE_LOG_MAX - i % (PZ_FSE_LOG_MAX - PZ_FSE_LOG_MIN + 1));
    }
}
