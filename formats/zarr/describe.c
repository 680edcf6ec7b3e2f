#include "formats/zarr/describe.h"

#include <stdlib.h>

#include "base/json.h"
#include "base/table.h"
#include "base/text.h"

enum { CODEC_TEXT_MAX = PZ_PIPELINE_MAX * sizeof "+fletcher32" };

/* Damaged attributes are shown as HDF5's are, and keep nothing else from being read. */
static enum pz_status get_attributes(const struct pz_key_folder *folder,
                                     const struct pz_zarr_node *node, struct pz_answer *answer,
                                     json_t **out, struct pz_error *err)
{
    enum pz_status status = pz_zarr_node_attributes(folder, node, &answer->dependencies, out, err);

    if (!pz_status_rests_on_files(status))
        return status;
    *out = json_pack("{s{so}}", "...", "omitted", pz_text_json(err->text, strlen(err->text)));
    return *out ? PZ_OK : pz_fail_memory(err);
}

static uint64_t signature_of(const struct pz_zarr_type *type)
{
    if (type->dtype.kind != PZ_STRING && type->dtype.kind != PZ_RECORD)
        return 0;

    char *fields = type->fields ? json_dumps(type->fields, JSON_COMPACT) : NULL;
    uint64_t hash = pz_hash_text(type->is_utf32, fields ? fields : "");
    free(fields);
    return (hash & ~(uint64_t)PZ_TYPE_FLAGS) | PZ_TYPE_NO_NUMBER;
}

static json_t *details_of(const struct pz_zarr_node *node, const struct pz_zarr_array *array)
{
    static const char *const formats[] = {
        [PZ_ZARR_3] = "zarr3", [PZ_ZARR_2] = "zarr2", [PZ_N5] = "n5"};
    static const char *const type_keys[] = {
        [PZ_ZARR_3] = "data_type", [PZ_ZARR_2] = "dtype", [PZ_N5] = "dataType"};
    const struct pz_zarr_layout *layout = &array->layout;
    json_t *metadata = node->metadata, *filters = json_array();

    for (unsigned i = 0; i < layout->step_count; i++)
        filters =
            pz_json_append(filters, json_pack("{ss}", "name", pz_filter_name(layout->steps[i].id)));
    return json_pack(
        "{ss sO* s{sO*} so so* sO* sO*}", "format", formats[node->kind], "fields",
        array->has_array ? array->type.fields : NULL, "stored_type", "name",
        json_object_get(metadata, type_keys[node->kind]), "filters", filters, "shards",
        layout->sharding_count ? pz_json_shape(array->array.rank, layout->file_shape) : NULL,
        "fill_value", node->kind == PZ_N5 ? NULL : json_object_get(metadata, "fill_value"),
        "dimension_names",
        node->kind == PZ_ZARR_3 ? json_object_get(metadata, "dimension_names") : NULL);
}

static void summarize(const struct pz_zarr_array *array, char codec[CODEC_TEXT_MAX],
                      struct pz_record *record)
{
    const struct pz_zarr_layout *layout = &array->layout;
    char *next = codec;

    *codec = '\0';
    for (unsigned i = 0; i < layout->step_count; i++)
        next = stpcpy(stpcpy(next, i ? "+" : ""), pz_filter_name(layout->steps[i].id));
    record->codec = codec;
    record->layout = "chunked";
    record->chunk_rank = layout->chunk[0] ? array->array.rank : 0;
    memcpy(record->chunk, pz_zarr_load_shape(layout), sizeof record->chunk);
    /* Only a walk over the chunks could tell. */
    record->stored_bytes = record->unwritten_chunks = PZ_UNKNOWN;
}

static enum pz_status put_array(const struct pz_zarr_node *node, unsigned wanted,
                                struct pz_record record, struct pz_answer *out,
                                struct pz_error *err)
{
    struct pz_zarr_array array;
    struct pz_error fault = {0};
    char codec[CODEC_TEXT_MAX], *details = NULL;
    enum pz_status status = PZ_OK;

    record.fault = pz_zarr_array_parse(node->kind, node->metadata, &array, &fault);
    record.reason = record.fault ? fault.text : NULL;
    record.kind = PZ_RECORD_DATASET;
    record.indirect = true;
    record.has_array = array.has_array;
    record.no_raw_form = array.type.is_variable;
    record.array = array.array;
    record.type_signature = signature_of(&array.type);
    /* The names bear on its meaning as attributes do. */
    record.has_attributes |= json_is_array(json_object_get(node->metadata, "dimension_names"));
    summarize(&array, codec, &record);
    if (record.fault == PZ_NO_MEMORY)
        status = pz_fail_memory(err);
    else if (wanted & PZ_WANT_DETAILS)
        status = pz_json_dump(details_of(node, &array), &details, err);
    record.details = details;
    if (status == PZ_OK)
        pz_record_put(&out->body, &record);
    free(details);
    pz_zarr_array_clear(&array);
    return status;
}

enum pz_status pz_zarr_describe(const struct pz_key_folder *folder, struct pz_zarr_node *node,
                                unsigned wanted, struct pz_record record, struct pz_answer *out,
                                struct pz_error *err)
{
    json_t *attributes = NULL;
    char *text = NULL;
    enum pz_status status = PZ_OK;

    PZ_TRY(pz_zarr_node_read(node, err));
    PZ_TRY(get_attributes(folder, node, out, &attributes, err));
    record.has_attributes = attributes != NULL;
    if (wanted & PZ_WANT_ATTRIBUTES)
        PZ_TRY(pz_json_dump(attributes ? attributes : json_object(), &text, err));
    else
        json_decref(attributes);
    record.attributes = text;
    if (node->is_array) {
        status = put_array(node, wanted, record, out, err);
    } else {
        record.kind = PZ_RECORD_GROUP;
        record.layout = PZ_LAYOUT_FOLDER;
        pz_record_put(&out->body, &record);
    }
    free(text);
    return status;
}
