#include "formats/zarr/array.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/table.h"
#include "formats/zarr/codecs.h"
#include "formats/zarr/fill.h"

static void reverse(uint64_t *shape, unsigned rank)
{
    for (unsigned low = 0; low < rank / 2; low++) {
        uint64_t kept = shape[low];
        shape[low] = shape[rank - 1 - low];
        shape[rank - 1 - low] = kept;
    }
}

/* Comes once the type is known. N5 lists the fastest axis first. */
static enum pz_status take_shape(const json_t *json, struct pz_zarr_array *out,
                                 struct pz_error *err)
{
    struct pz_array *array = &out->array;

    if (json_array_size(json) > PZ_RANK_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "it has more than %d axes", PZ_RANK_MAX);
    if (!pz_zarr_take_counts(json, array->shape, &array->rank))
        return pz_fail(err, PZ_DAMAGED, "the shape is not a list of lengths");
    if (out->layout.kind == PZ_N5)
        reverse(array->shape, array->rank);
    for (unsigned axis = 0; axis < array->rank; axis++)
        out->layout.order[axis] = (uint8_t)axis;
    array->dtype = out->type.dtype;
    PZ_TRY(pz_array_check(array, err));
    out->has_array = true;
    return (out->fill = calloc(1, array->dtype.size)) ? PZ_OK : pz_fail_memory(err);
}

static enum pz_status take_chunk_shape(const json_t *json, struct pz_zarr_array *out,
                                       struct pz_error *err)
{
    struct pz_zarr_layout *layout = &out->layout;
    struct pz_array chunk = out->array;

    if (!pz_zarr_take_counts(json, chunk.shape, &chunk.rank) || chunk.rank != out->array.rank)
        return pz_fail(err, PZ_DAMAGED, "the chunk shape does not give a length for each axis");
    if (layout->kind == PZ_N5)
        reverse(chunk.shape, chunk.rank);
    for (unsigned axis = 0; axis < chunk.rank; axis++) {
        if (chunk.shape[axis] == 0 && out->array.shape[axis] > 0)
            return pz_fail(err, PZ_DAMAGED, "the chunk shape has an empty axis");
        layout->file_shape[axis] = layout->chunk[axis] = pz_max(chunk.shape[axis], 1);
    }
    return pz_array_check(&chunk, err) == PZ_OK ? PZ_OK : pz_fail_in(err, "a chunk");
}

/* Leaves the separator as it is if `json` gives none. */
static enum pz_status take_separator(const json_t *json, struct pz_zarr_layout *layout,
                                     struct pz_error *err)
{
    if (pz_zarr_text_is(json, ".") || pz_zarr_text_is(json, "/"))
        layout->separator = *pz_zarr_text(json);
    else if (json && !json_is_null(json))
        return pz_fail(err, PZ_UNSUPPORTED, "the separator \"%s\" is not supported",
                       pz_zarr_text(json));
    return PZ_OK;
}

static enum pz_status parse_zarr_2(json_t *json, struct pz_zarr_array *out, struct pz_error *err)
{
    const json_t *order = json_object_get(json, "order");

    PZ_TRY(pz_zarr_numpy_type(json_object_get(json, "dtype"), &out->type, err));
    PZ_TRY(take_shape(json_object_get(json, "shape"), out, err));
    PZ_TRY(take_chunk_shape(json_object_get(json, "chunks"), out, err));
    PZ_TRY(take_separator(json_object_get(json, "dimension_separator"), &out->layout, err));
    if (pz_zarr_text_is(order, "F"))
        for (unsigned axis = 0; axis < out->array.rank; axis++)
            out->layout.order[axis] = (uint8_t)(out->array.rank - 1 - axis);
    else if (!pz_zarr_text_is(order, "C"))
        return pz_fail(err, PZ_DAMAGED, "the order is neither \"C\" nor \"F\"");
    PZ_TRY(pz_zarr_2_codecs(json, out, err));
    return pz_zarr_parse_fill(json_object_get(json, "fill_value"), &out->type, out->fill, err);
}

enum pz_status pz_zarr_check_extensions(json_t *metadata, struct pz_error *err)
{
    static const char *const known[] = {
        "zarr_format", "node_type",       "attributes",           "shape",
        "data_type",   "chunk_grid",      "chunk_key_encoding",   "fill_value",
        "codecs",      "dimension_names", "storage_transformers", "consolidated_metadata"};
    const char *key;
    json_t *value;
    size_t i;

    json_object_foreach (metadata, key, value) {
        for (i = 0; i < PZ_COUNT(known) && strcmp(key, known[i]) != 0;)
            i++;
        if (i == PZ_COUNT(known) && !pz_zarr_may_ignore(value))
            return pz_fail(err, PZ_UNSUPPORTED, "the extension \"%s\" is not supported", key);
    }
    json_array_foreach (json_object_get(metadata, "storage_transformers"), i, value) {
        if (!pz_zarr_may_ignore(value))
            return pz_fail(err, PZ_UNSUPPORTED, "the storage transformer \"%s\" is not supported",
                           pz_zarr_name(value));
    }
    return PZ_OK;
}

static enum pz_status parse_zarr_3(json_t *json, struct pz_zarr_array *out, struct pz_error *err)
{
    const json_t *grid = json_object_get(json, "chunk_grid");
    const json_t *keys = json_object_get(json, "chunk_key_encoding");
    struct pz_zarr_layout *layout = &out->layout;

    PZ_TRY(pz_zarr_named_type(json_object_get(json, "data_type"), &out->type, err));
    PZ_TRY(take_shape(json_object_get(json, "shape"), out, err));
    PZ_TRY(pz_zarr_check_extensions(json, err));
    if (strcmp(pz_zarr_name(grid), "regular") != 0)
        return pz_fail(err, PZ_UNSUPPORTED, "the chunk grid \"%s\" is not supported",
                       pz_zarr_name(grid));
    PZ_TRY(take_chunk_shape(pz_zarr_setting(grid, "chunk_shape"), out, err));

    layout->has_prefix = strcmp(pz_zarr_name(keys), "default") == 0;
    if (!layout->has_prefix && strcmp(pz_zarr_name(keys), "v2") != 0)
        return pz_fail(err, PZ_UNSUPPORTED, "the chunk key encoding \"%s\" is not supported",
                       pz_zarr_name(keys));
    layout->separator = layout->has_prefix ? '/' : '.';
    PZ_TRY(take_separator(pz_zarr_setting(keys, "separator"), layout, err));
    PZ_TRY(pz_zarr_3_codecs(json_object_get(json, "codecs"), out, err));

    /* The codecs have no bearing on the fill value. */
    struct pz_zarr_type little = out->type;
    little.swap_count = 0;
    return pz_zarr_parse_fill(json_object_get(json, "fill_value"), &little, out->fill, err);
}

static enum pz_status parse_n5(json_t *json, struct pz_zarr_array *out, struct pz_error *err)
{
    PZ_TRY(pz_zarr_named_type(json_object_get(json, "dataType"), &out->type, err));
    PZ_TRY(take_shape(json_object_get(json, "dimensions"), out, err));
    PZ_TRY(take_chunk_shape(json_object_get(json, "blockSize"), out, err));
    out->layout.separator = '/';
    return pz_n5_codecs(json, out, err);
}

enum pz_status pz_zarr_array_parse(enum pz_zarr_kind kind, json_t *metadata,
                                   struct pz_zarr_array *out, struct pz_error *err)
{
    memset(out, 0, sizeof *out);
    out->layout.kind = kind;
    return kind == PZ_N5       ? parse_n5(metadata, out, err)
           : kind == PZ_ZARR_2 ? parse_zarr_2(metadata, out, err)
                               : parse_zarr_3(metadata, out, err);
}

void pz_zarr_array_clear(struct pz_zarr_array *array)
{
    pz_zarr_type_clear(&array->type);
    free(array->fill);
}

uint64_t pz_zarr_array_hash(const struct pz_zarr_array *array)
{
    const struct pz_zarr_type *type = &array->type;
    uint64_t hash = pz_hash(array->array.rank, &array->layout, sizeof array->layout);

    hash = pz_hash(hash + type->dtype.kind, array->fill, type->dtype.size);
    return type->swap_count ? pz_hash(hash, type->swaps, type->swap_count * sizeof *type->swaps)
                            : hash;
}
