#include "gpu/samples.h"

#include <lz4.h>
#include <stdlib.h>

#include "codecs/delta.h"
#include "codecs/filters/blocks.h"
#include "codecs/mans/encode.h"
#include "gpu/jobs.h"

enum { PFPL_BOUND_BITS = 0x3A83126F /* 1e-3 */, BITSHUFFLE_WITH_LZ4 = 2 };

const char *pz_sample_kind_name(enum pz_sample_kind kind)
{
    static const char *const names[] = {"LC",     "PFPL",   "bitshuffle-LZ4",
                                        "MANS-P", "MANS-R", "LC with delta"};
    return names[kind];
}

static void fill(const struct pz_sample_spec *spec, uint8_t *raw, size_t elements)
{
    uint64_t state = spec->seed, row = spec->shape[spec->rank - 1];
    for (size_t i = 0; i < elements; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        uint64_t value = 1000 + i % row % 512 + i / row % 64 * 3;
        value += state >> 32 >> (32 - spec->noise_bits);
        if (spec->kind == PZ_SAMPLE_PFPL) {
            float real = (float)value / 64;
            memcpy(&value, &real, sizeof real);
        }
        size_t stretch = spec->patchy ? (i * 6 / elements + spec->seed) % 6 : 0;
        value = stretch == 2 || spec->constant ? 0 : stretch == 5 ? state >> 29 : value;
        for (size_t byte = 0; byte < spec->width; byte++)
            raw[i * spec->width + byte] = (uint8_t)(value >> byte % 8 * 8);
    }
}

static void shuffle_bits(uint8_t *rows, const uint8_t *raw, size_t elements, size_t width)
{
    memset(rows, 0, elements * width);
    for (size_t i = 0; i < elements; i++)
        for (size_t bit = 0; bit < 8 * width; bit++)
            rows[(bit * elements + i) / 8] |= (raw[i * width + bit / 8] >> bit % 8 & 1) << i % 8;
}

static enum pz_status encode_bitshuffle(const struct pz_sample_spec *spec, const uint8_t *raw,
                                        struct pz_sample *sample, struct pz_error *err)
{
    size_t width = spec->width, whole = sample->bytes - sample->bytes % (8 * width);
    size_t block = (spec->block_elements ? spec->block_elements : 1024 / width * 8) * width;
    size_t bound = LZ4_COMPRESSBOUND(block);
    uint8_t *rows = malloc(block);
    uint8_t *to = sample->stream =
        calloc(1, PZ_CHAIN_HEADER + (whole / block + 2) * (4 + bound) + PZ_SLACK);
    if (!rows || !to) {
        free(rows);
        return pz_fail_memory(err);
    }
    pz_store_be64(to, sample->bytes);
    pz_store_be32(to + 8, block);
    to += PZ_CHAIN_HEADER;
    for (size_t at = 0; at < whole; at += block) {
        size_t bytes = pz_min(block, whole - at);
        shuffle_bits(rows, raw + at, bytes / width, width);
        int stored = LZ4_compress_default((char *)rows, (char *)to + 4, (int)bytes, (int)bound);
        pz_store_be32(to, stored);
        to += 4 + stored;
    }
    memcpy(to, raw + whole, sample->bytes - whole);
    sample->stream_bytes = to - sample->stream + sample->bytes - whole;
    sample->filter_id = PZ_FILTER_BITSHUFFLE;
    sample->values[2] = width;
    sample->values[4] = BITSHUFFLE_WITH_LZ4;
    free(rows);
    return PZ_OK;
}

/* The encoder always maps, so this rewrites the header to say: one axis of 16-bit elements. */
static enum pz_status relabel_as_unmapped(struct pz_sample *sample, struct pz_error *err)
{
    enum { DIMS_AT = 2, BYTES_AT = 3, SHAPE_AT = 16 };
    struct pz_mans_frame frame;
    PZ_TRY(pz_mans_frame_parse(sample->stream, sample->stream_bytes, &frame, err));
    sample->bytes = frame.payload_bytes;
    sample->stream[0] = PZ_MANS_PLAIN;
    sample->stream[DIMS_AT] = 1;
    pz_store_le64(sample->stream + BYTES_AT, sample->bytes);
    pz_store_le64(sample->stream + SHAPE_AT, sample->bytes / 2);
    return PZ_OK;
}

static enum pz_status encode_mans(const struct pz_sample_spec *spec, const uint8_t *raw,
                                  struct pz_sample *sample, struct pz_error *err)
{
    enum pz_mans_mode mode = spec->kind == PZ_SAMPLE_MANS_P ? PZ_MANS_P : PZ_MANS_R;
    struct pz_mans_geometry geometry;
    PZ_TRY(pz_mans_plan(spec->width, spec->rank, spec->shape, &geometry, err));
    size_t capacity = pz_mans_encode_bound(&geometry, mode);
    sample->filter_id = PZ_FILTER_MANS;
    sample->stream = calloc(1, capacity + PZ_SLACK);
    if (!sample->stream)
        return pz_fail_memory(err);
    PZ_TRY(pz_mans_encode(&geometry, mode, raw, sample->stream, capacity, &sample->stream_bytes,
                          NULL, err));
    return spec->unmapped ? relabel_as_unmapped(sample, err) : PZ_OK;
}

static struct pz_filter filter_of(const struct pz_sample *sample)
{
    return (struct pz_filter){sample->filter_id, PZ_SAMPLE_VALUES, sample->values};
}

static enum pz_status encode_lc(const struct pz_sample_spec *spec, const uint8_t *raw,
                                struct pz_sample *sample, struct pz_error *err)
{
    sample->filter_id = spec->kind == PZ_SAMPLE_PFPL ? PZ_FILTER_PFPL : PZ_FILTER_LC;
    sample->values[1] = PFPL_BOUND_BITS;
    sample->values[2] = 0x7F800000; /* no threshold */
    struct pz_filter filter = filter_of(sample);
    const struct pz_codec *codec = pz_job_codec(&filter);
    struct pz_coding coding = {.filter = &filter, .in = raw, .in_bytes = sample->bytes};
    coding.out_capacity = codec->encode_bound(&filter, sample->bytes);
    coding.out = sample->stream = calloc(1, coding.out_capacity + PZ_SLACK);
    if (!sample->stream)
        return pz_fail_memory(err);
    PZ_TRY(codec->encode(&coding, err));
    sample->stream_bytes = coding.out_bytes;
    return PZ_OK;
}

enum pz_status pz_sample_make(const struct pz_sample_spec *spec, struct pz_sample *out,
                              struct pz_error *err)
{
    size_t elements = 1;
    for (unsigned axis = 0; axis < spec->rank; axis++)
        elements *= spec->shape[axis];
    *out = (struct pz_sample){.bytes = elements * spec->width};
    if (spec->kind == PZ_SAMPLE_LC_DELTA) {
        out->delta_row = elements / spec->shape[0];
        out->delta_bias = spec->seed % 2 * 0x8000;
    }
    uint8_t *raw = calloc(1, out->bytes + PZ_SLACK);
    if (!raw)
        return pz_fail_memory(err);
    fill(spec, raw, elements);
    bool is_mans = spec->kind == PZ_SAMPLE_MANS_P || spec->kind == PZ_SAMPLE_MANS_R;
    enum pz_status status = is_mans ? encode_mans(spec, raw, out, err)
                            : spec->kind == PZ_SAMPLE_BITSHUFFLE
                                ? encode_bitshuffle(spec, raw, out, err)
                                : encode_lc(spec, raw, out, err);
    free(raw);
    if (status != PZ_OK)
        free(out->stream);
    return status;
}

enum pz_status pz_sample_decode_on_cpu(const struct pz_sample *sample, uint8_t *out,
                                       struct pz_error *err)
{
    struct pz_filter filter = filter_of(sample);
    struct pz_coding coding = {.filter = &filter,
                               .in = sample->stream,
                               .in_bytes = sample->stream_bytes,
                               .out = out,
                               .out_capacity = sample->bytes};
    PZ_TRY(pz_job_codec(&filter)->decode(&coding, err));
    if (coding.out_bytes != sample->bytes)
        return pz_fail(err, PZ_DAMAGED, "the stream is too short");
    if (sample->delta_row)
        pz_delta_accumulate(out, sample->bytes / 2, sample->delta_row, sample->delta_bias);
    return PZ_OK;
}

enum pz_status pz_sample_plan(const struct pz_sample *sample, struct pz_gpu_plan *plan,
                              struct pz_job *out, struct pz_error *err)
{
    struct pz_filter filter = filter_of(sample);
    *out = pz_gpu_plan_begin(plan);
    enum pz_status status =
        pz_job_chunk(out, &filter, sample->stream, sample->stream_bytes, sample->bytes, err);
    if (status == PZ_OK && sample->delta_row)
        status = pz_job_delta(out, sample->delta_row, sample->delta_bias, err);
    return pz_gpu_plan_end(plan, status, err);
}

static enum pz_status locate(struct pz_mans_stream *stream, uint64_t block, uint64_t *at,
                             struct pz_error *err)
{
    *at = PZ_FSE_BLOCKS_AT;
    for (uint64_t i = 0; i < block; i++) {
        struct pz_fse_block header;
        PZ_TRY(pz_fse_block_parse(&stream->frame, i, *at, stream->memory + *at, &header, err));
        *at = header.body_at + header.body_bytes;
    }
    return PZ_OK;
}

static enum pz_status read_payload(struct pz_mans_stream *stream, uint64_t at, size_t bytes,
                                   uint8_t *out, struct pz_error *err)
{
    return pz_mans_payload_read(stream, at, bytes, out, NULL, err);
}

enum pz_status pz_sample_open_mans(const struct pz_sample *sample, struct pz_mans_stream *stream,
                                   struct pz_error *err)
{
    static const struct pz_mans_ops ops = {
        .alloc = pz_mans_heap_alloc, .release = pz_mans_heap_release, .locate = locate};
    PZ_TRY(pz_mans_stream_init(stream, &ops, sample->stream, sample->stream_bytes, err));
    stream->memory = sample->stream;
    return stream->frame.mapped ? pz_mans_layout_find(stream, read_payload, false, err) : PZ_OK;
}

enum pz_status pz_sample_plan_range(const struct pz_sample *sample, struct pz_range elements,
                                    struct pz_gpu_plan *plan, struct pz_job *out,
                                    struct pz_error *err)
{
    struct pz_mans_stream stream;
    PZ_TRY(pz_sample_open_mans(sample, &stream, err));
    *out = pz_gpu_plan_begin(plan);
    enum pz_status status = pz_job_mans_range(out, &stream, read_payload, elements.start,
                                              pz_range_length(elements), err);
    return pz_gpu_plan_end(plan, status, err);
}
