#include "codecs/pipeline.h"

#include "codecs/filters/filters.h"
#include "codecs/simd/kernels.h"

/* A filter that has work to do on one chunk. */
struct stage {
    const struct pz_filter *filter;
    size_t most_bytes; /* that undoing it can give */
};

/* The stages are in writing order, so the first is undone last. */
struct plan {
    struct stage stages[PZ_PIPELINE_MAX];
    size_t count;
    size_t most_stored;
    size_t buffer_count, buffer_bytes; /* between stages, used in turn */
};

static bool is_checksum(const struct pz_filter *filter)
{
    const struct pz_codec *codec = pz_codec_find(filter->id);

    return codec && codec->verify;
}

/* The longest output that any writer's `filter` gives for `bytes`. */
static size_t most_encoded(const struct pz_filter *filter, size_t bytes)
{
    /* Far past any real chunk, and low enough that no sum of such sizes overflows. */
    const size_t cap = (size_t)1 << 56;
    const struct pz_codec *codec = pz_codec_find(filter->id);

    bytes = pz_min(bytes, cap);
    if (filter->id == PZ_FILTER_SHUFFLE)
        return bytes;
    if (is_checksum(filter))
        return bytes + sizeof(uint32_t);

    /* Generous for most compressors. A codec whose worst case is larger says so. */
    size_t most = bytes + bytes / 4 + 4 * PZ_KIB;
    if (codec && codec->overhead)
        most += pz_min(codec->overhead(filter, bytes), cap);
    if (codec && codec->encode_bound)
        most = pz_max(most, codec->encode_bound(filter, bytes));
    return pz_min(most, cap);
}

static bool is_idle(const struct pz_filter *filter)
{
    return filter->id == PZ_FILTER_SHUFFLE && pz_filter_value(filter, 0, 0) == 1;
}

/* Skipping a filter never needs more buffers, so the plan that skips none sizes the scratch. */
static void make_plan(const struct pz_pipeline *pipeline, uint32_t skipped, struct plan *plan)
{
    size_t bytes = pipeline->chunk_bytes;

    plan->count = plan->buffer_count = plan->buffer_bytes = 0;
    for (size_t i = 0; i < pz_min(pipeline->filter_count, PZ_PIPELINE_MAX); i++) {
        const struct pz_filter *filter = &pipeline->filters[i];

        if (skipped >> i & 1 || is_idle(filter))
            continue;
        if (plan->count > 0 && !is_checksum(filter)) {
            plan->buffer_count = pz_min(plan->buffer_count + 1, 2);
            plan->buffer_bytes = pz_round_up(bytes + PZ_SLACK, 64);
        }
        plan->stages[plan->count++] = (struct stage){filter, bytes};
        bytes = most_encoded(filter, bytes);
    }
    plan->most_stored = bytes;
}

size_t pz_pipeline_stored_bound(const struct pz_pipeline *pipeline)
{
    struct plan plan;

    make_plan(pipeline, 0, &plan);
    return plan.most_stored;
}

size_t pz_pipeline_scratch_bytes(const struct pz_pipeline *pipeline)
{
    struct plan plan;

    make_plan(pipeline, 0, &plan);
    return plan.buffer_count * plan.buffer_bytes;
}

static enum pz_status fail_foreign(uint32_t id, struct pz_error *err)
{
    const char *name = pz_filter_name(id);

    return pz_fail(err, PZ_UNSUPPORTED, "filter %u (%s) is not built in", id,
                   name ? name : "unknown");
}

static enum pz_status check_count(const struct pz_pipeline *pipeline, struct pz_error *err)
{
    if (pipeline->filter_count > PZ_PIPELINE_MAX)
        return pz_fail(err, PZ_DAMAGED, "%zu filters are more than HDF5 allows",
                       pipeline->filter_count);
    return PZ_OK;
}

enum pz_status pz_pipeline_check(const struct pz_pipeline *pipeline, struct pz_error *err)
{
    PZ_TRY(check_count(pipeline, err));
    for (size_t i = 0; i < pipeline->filter_count; i++) {
        const struct pz_filter *filter = &pipeline->filters[i];
        const struct pz_codec *codec = pz_codec_find(filter->id);

        if (!codec)
            return fail_foreign(filter->id, err);
        if (codec->check && codec->check(filter, err) != PZ_OK)
            return pz_fail_in(err, "%s", codec->name);
    }
    return PZ_OK;
}

/* Undoing a shuffle can swap the bytes at no cost, by taking the planes in another order. */
static bool shuffle_can_swap(const struct pz_pipeline *pipeline, const struct pz_coding *coding)
{
    const struct pz_filter *filter = coding->filter;
    size_t width = pz_filter_value(filter, 0, 0);

    return filter->id == PZ_FILTER_SHUFFLE && pipeline->swap_width && width &&
           width % pipeline->swap_width == 0 && coding->in_bytes % width == 0;
}

/*
 * Where a shuffle's planes start depends on its length. So a short result is right only if it was
 * written short, and not if a later filter may have dropped the end. szip drops no whole element of
 * a shuffle that comes just before it.
 */
static bool may_end_early(const struct plan *plan)
{
    bool shuffled = false;

    for (size_t i = 0; i < plan->count; i++) {
        uint32_t id = plan->stages[i].filter->id;

        if (shuffled &&
            (id == PZ_FILTER_SCALEOFFSET || id == PZ_FILTER_NBIT ||
             (id == PZ_FILTER_SZIP && plan->stages[i - 1].filter->id != PZ_FILTER_SHUFFLE)))
            return false;
        shuffled |= id == PZ_FILTER_SHUFFLE || id == PZ_FILTER_BITSHUFFLE;
    }
    return true;
}

/* Gives `coding` the filter of a stage, and the place for its output. */
static void aim(struct pz_coding *coding, const struct plan *plan, size_t stage, uint8_t *out,
                uint8_t *scratch)
{
    coding->filter = plan->stages[stage].filter;
    coding->out_capacity = plan->stages[stage].most_bytes;
    if (stage == 0)
        coding->out = out;
    else if (!is_checksum(coding->filter))
        coding->out = coding->in == scratch ? scratch + plan->buffer_bytes : scratch;
}

/* Undoes `coding->filter`, and leaves the result as the input of the next stage. */
static enum pz_status undo(struct pz_coding *coding, unsigned swap_width, struct pz_error *err)
{
    const struct pz_codec *codec = pz_codec_find(coding->filter->id);
    enum pz_status status;

    if (!codec)
        return fail_foreign(coding->filter->id, err);
    if (codec->verify) {
        status = codec->verify(coding->in, &coding->in_bytes, err);
    } else {
        status =
            swap_width ? pz_shuffle_decode(coding, swap_width, err) : codec->decode(coding, err);
        coding->in = coding->out;
        coding->in_bytes = coding->out_bytes;
    }
    return status == PZ_OK ? PZ_OK : pz_fail_in(err, "%s", codec->name);
}

enum pz_status pz_pipeline_decode(const struct pz_pipeline *pipeline,
                                  const struct pz_stored_chunk *stored, uint8_t *out,
                                  uint8_t *scratch, const struct pz_parallel *parallel,
                                  struct pz_error *err)
{
    struct pz_coding coding = {
        .in = stored->bytes, .in_bytes = stored->length, .parallel = parallel};
    struct plan plan;

    PZ_TRY(check_count(pipeline, err));
    make_plan(pipeline, stored->skipped, &plan);

    bool swapped = false;
    for (size_t i = plan.count; i-- > 0;) {
        aim(&coding, &plan, i, out, scratch);
        if (i == 0) {
            coding.wanted =
                stored->wanted.end ? stored->wanted : (struct pz_range){0, stored->needed};
            coding.watermark = pipeline->swap_width ? NULL : stored->watermark;
            swapped = shuffle_can_swap(pipeline, &coding);
        }
        PZ_TRY(undo(&coding, swapped ? pipeline->swap_width : 0, err));
    }

    size_t needed = stored->needed && may_end_early(&plan) ? stored->needed : pipeline->chunk_bytes;
    if (coding.in_bytes < needed || coding.in_bytes > pipeline->chunk_bytes)
        return pz_fail(err, coding.in_bytes < needed ? PZ_DAMAGED : PZ_TOO_LARGE,
                       "%s: %zu bytes, where the chunk needs %zu",
                       plan.count ? pz_filter_name(coding.filter->id) : "no filter",
                       coding.in_bytes, needed);
    if (pipeline->swap_width && !swapped)
        pz_byte_kernels()->swap(out, coding.in, needed, pipeline->swap_width);
    else if (coding.in != out)
        memcpy(out, coding.in, needed);
    return PZ_OK;
}

enum pz_status pz_pipeline_decode_bytes(const struct pz_pipeline *pipeline,
                                        const struct pz_stored_chunk *stored, uint8_t *out,
                                        size_t *out_bytes, uint8_t *scratch, struct pz_error *err)
{
    struct pz_coding coding = {.in = stored->bytes, .in_bytes = stored->length};
    struct plan plan;

    PZ_TRY(check_count(pipeline, err));
    make_plan(pipeline, stored->skipped, &plan);
    for (size_t i = plan.count; i-- > 0;) {
        aim(&coding, &plan, i, out, scratch);
        PZ_TRY(undo(&coding, 0, err));
    }
    if (coding.in_bytes > pipeline->chunk_bytes)
        return pz_fail(err, PZ_TOO_LARGE, "%zu bytes, where at most %zu can be", coding.in_bytes,
                       pipeline->chunk_bytes);
    if (coding.in != out)
        memcpy(out, coding.in, coding.in_bytes);
    *out_bytes = coding.in_bytes;
    return PZ_OK;
}

void pz_swap_bytes(uint8_t *bytes, size_t length, unsigned width)
{
    pz_byte_kernels()->swap(bytes, bytes, length, width);
}
