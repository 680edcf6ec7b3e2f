/* The `.pzc` format: one dataset, whose payload is cut into pieces that decode alone. */
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/json.h"
#include "base/text.h"
#include "formats/format.h"
#include "formats/pzc/delta.h"
#include "formats/pzc/stream.h"

#define DATASET "data"

enum { ROOT_OBJECT = 1, DATASET_OBJECT };

static pz_pzc_open_fn *const openers[] = {
    [PZ_PZC_LC] = pz_pzc_open_lc,
    [PZ_PZC_PFPL] = pz_pzc_open_lc,
    [PZ_PZC_MANS] = pz_pzc_open_mans,
};

static enum pz_status read_container(const struct pz_format_context *context, struct pz_file *file,
                                     struct pz_pzc_payload *out, struct pz_error *err)
{
    uint8_t prefix[PZ_PZC_PREFIX_BYTES];
    uint64_t size = file->version.size;
    size_t length;

    PZ_TRY(pz_file_read(file, prefix, pz_min(sizeof prefix, size), 0, err));
    PZ_TRY(pz_pzc_parse_prefix(prefix, size, &length, err));
    *out = (struct pz_pzc_payload){.cache = context->cache,
                                   .file = file,
                                   .offset = sizeof prefix + length,
                                   .length = size - sizeof prefix - length,
                                   .origin = {file->version, DATASET_OBJECT, 0}};

    uint8_t *text = malloc(length + 1);
    if (!text)
        return pz_fail_memory(err);
    enum pz_status status = pz_file_read(file, text, length, sizeof prefix, err);
    if (status == PZ_OK)
        status = pz_pzc_parse_metadata(text, length, &out->meta, err);
    free(text);
    return status;
}

static bool is_lossy(const struct pz_pzc_meta *meta)
{
    return meta->codec == PZ_PZC_PFPL || meta->clipped;
}

static enum pz_status probe(const struct pz_store *store, struct pz_file *file, bool *is_mine,
                            struct pz_error *err)
{
    char magic[4];

    (void)store;
    PZ_TRY(pz_file_peek(file, magic, sizeof magic, 0, err));
    *is_mine = memcmp(magic, "PZC1", sizeof magic) == 0;
    return PZ_OK;
}

static enum pz_status list(const struct pz_format_context *context, const struct pz_query *query,
                           struct pz_answer *out, struct pz_error *err)
{
    (void)context, (void)query, (void)err;
    pz_wire_put_text(&out->body, DATASET);
    pz_wire_put(&out->body, 0);
    return PZ_OK;
}

/* An open dataset. */
struct dataset {
    struct pz_array array;
    struct pz_pzc_stream stream;
    struct pz_pzc_sums *sums; /* NULL without delta */
};

/* All of a load that needs no other piece. */
static enum pz_status decode_chunk(void *arg, const struct pz_chunk_load *load,
                                   struct pz_error *err)
{
    const struct dataset *dataset = arg;
    const struct pz_pzc_stream *stream = &dataset->stream;
    struct pz_pzc_range range = {.out = load->out, .parallel = load->parallel};

    if (dataset->sums)
        return pz_pzc_sums_do_job_on_cpu(dataset->sums, load, err);
    pz_stored_flat_range(&dataset->array, load, &range.offset, &range.length);
    return stream->ops->read(stream->state, &range, err);
}

static enum pz_status load_chunk(void *arg, const struct pz_chunk_load *load, struct pz_error *err)
{
    const struct dataset *dataset = arg;

    if (dataset->sums)
        return pz_pzc_sums_load(dataset->sums, load, err);
    return load->is_decoded ? PZ_OK : decode_chunk(arg, load, err);
}

static enum pz_status plan_chunk_job(void *arg, const struct pz_chunk_load *load,
                                     struct pz_job *job, struct pz_error *err)
{
    const struct dataset *dataset = arg;
    const struct pz_pzc_stream *stream = &dataset->stream;
    struct pz_pzc_range range = {0};

    pz_stored_flat_range(&dataset->array, load, &range.offset, &range.length);
    PZ_TRY(stream->ops->plan_job(stream->state, &range, job, err));
    return dataset->sums ? pz_pzc_sums_plan_job(dataset->sums, job, err) : PZ_OK;
}

static void free_dataset(void *arg)
{
    struct dataset *dataset = arg;

    pz_pzc_sums_free(dataset->sums);
    if (dataset->stream.ops)
        dataset->stream.ops->free(dataset->stream.state);
    free(dataset);
}

/* Fills in `dataset`, and the chunk shape and the scratch of `spec`. */
static enum pz_status open_stream(const struct pz_pzc_payload *payload, struct dataset *dataset,
                                  struct pz_stored_spec *spec, struct pz_error *err)
{
    const struct pz_pzc_meta *meta = &payload->meta;
    struct pz_pzc_stream stream = {0};

    pz_stored_flat_chunks(&meta->array, pz_stored_piece_bytes(payload->cache), spec->chunk);
    PZ_TRY(openers[meta->codec](payload, &stream, err));
    dataset->array = meta->array;
    dataset->stream = stream;
    spec->scratch_bytes = stream.scratch_bytes;
    spec->shared_bytes = stream.shared_bytes;
    spec->suits_gpu = true;

    if (meta->delta != PZ_PZC_DELTA_NONE && meta->array.shape[0] > 1 &&
        pz_array_bytes(&meta->array) > 0)
        return pz_pzc_sums_new(payload, &dataset->stream, spec->chunk, &dataset->sums, err);
    return PZ_OK;
}

static enum pz_status open_dataset(const struct pz_format_context *context, struct pz_file *file,
                                   const char *path, const struct pz_record *record,
                                   struct pz_opened *out, struct pz_error *err)
{
    static const struct pz_chunk_source_ops ops = {.load = load_chunk,
                                                   .free = free_dataset,
                                                   .plan_job = plan_chunk_job,
                                                   .do_job_on_cpu = decode_chunk};
    struct pz_pzc_payload payload;

    (void)record;
    PZ_TRY(read_container(context, file, &payload, err));
    out->has_array = true;
    out->array = payload.meta.array;
    out->lossy = is_lossy(&payload.meta);

    char *label = pz_text_format("%s: %s", file->label, path);
    struct dataset *dataset = calloc(1, sizeof *dataset);
    struct pz_stored_spec spec = {.array = out->array,
                                  .origin = payload.origin,
                                  .label = label,
                                  .ops = &ops,
                                  .store = dataset};
    enum pz_status status =
        label && dataset ? open_stream(&payload, dataset, &spec, err) : pz_fail_memory(err);

    if (status == PZ_OK)
        status = pz_stored_new(context->cache, &spec, &out->volume, err);
    else if (dataset)
        free_dataset(dataset);
    free(label);
    return status;
}

/* In writing order, as HDF5 lists its filters. */
static json_t *describe_filters(const struct pz_pzc_meta *meta)
{
    json_t *values = json_array(), *delta = NULL;
    int failed = 0;

    for (size_t i = 0; i < meta->param_count; i++)
        failed |= json_array_append_new(values, json_integer(meta->params[i]));
    if (meta->delta != PZ_PZC_DELTA_NONE)
        failed |= !(delta = json_pack("{s:s}", "name", "delta"));

    json_t *filters = json_pack("[o* {s:s s:o}]", delta, "name", pz_pzc_codec_name(meta->codec),
                                "values", values);
    if (!failed)
        return filters;
    json_decref(filters);
    return NULL;
}

/* The text is for free(). */
static enum pz_status write_details(const struct pz_pzc_payload *payload, char **out,
                                    struct pz_error *err)
{
    const struct pz_pzc_meta *meta = &payload->meta;
    float bound = 0;

    if (meta->codec == PZ_PZC_PFPL)
        PZ_TRY(pz_pzc_pfpl_bound(payload, &bound, err));
    json_t *json = json_pack("{so ss so ss? sb}", "filters", describe_filters(meta), "codec",
                             pz_pzc_codec_name(meta->codec), "backend",
                             pz_text_json(meta->backend, strlen(meta->backend)), "delta",
                             pz_pzc_delta_name(meta->delta), "lossless", !is_lossy(meta));
    int failed = !json;

    if (meta->clipped_count > 0)
        failed |= json_object_set_new(json, "clipped_differences",
                                      json_integer((json_int_t)meta->clipped_count));
    if (meta->codec == PZ_PZC_PFPL)
        failed |= json_object_set_new(json, "error_bound", json_real(pz_float_as_typed(bound)));
    *out = failed ? NULL : json_dumps(json, JSON_COMPACT);
    json_decref(json);
    return *out ? PZ_OK : pz_fail_memory(err);
}

/* A damaged container fails the root too, so that the file shows why it is empty. */
static enum pz_status describe(const struct pz_format_context *context,
                               const struct pz_query *query, struct pz_answer *out,
                               struct pz_error *err)
{
    struct pz_record record = {.name = query->members->name, .object = ROOT_OBJECT};
    struct pz_pzc_payload payload;
    const struct pz_pzc_meta *meta = &payload.meta;
    char codec[32], *details = NULL;

    if (strcmp(query->group, "/") != 0)
        return pz_fail(err, PZ_NOT_FOUND, "a .pzc file has no groups");
    PZ_TRY(read_container(context, query->file, &payload, err));
    record.kind = *record.name ? PZ_RECORD_ABSENT : PZ_RECORD_GROUP;
    if (strcmp(record.name, DATASET) == 0) {
        snprintf(codec, sizeof codec, "%s%s", meta->delta == PZ_PZC_DELTA_NONE ? "" : "delta+",
                 pz_pzc_codec_name(meta->codec));
        if (query->wanted & PZ_WANT_DETAILS)
            PZ_TRY(write_details(&payload, &details, err));
        record = (struct pz_record){.name = DATASET,
                                    .kind = PZ_RECORD_DATASET,
                                    .object = DATASET_OBJECT,
                                    .has_array = true,
                                    .array = meta->array,
                                    .lossy = is_lossy(meta),
                                    .layout = "stream",
                                    .codec = codec,
                                    .stored_bytes = payload.length,
                                    .details = details};
    }
    pz_record_put(&out->body, &record);
    free(details);
    return PZ_OK;
}

const struct pz_format pz_format_pzc = {
    .name = "pzc",
    .extensions = " pzc ",
    .probe = probe,
    .list = list,
    .describe = describe,
    .open = open_dataset,
};
