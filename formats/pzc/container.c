#include "formats/pzc/container.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"

enum { MAGIC_BYTES = 4 };

static const char *const codec_names[] = {
    [PZ_PZC_LC] = "lc", [PZ_PZC_PFPL] = "pfpl", [PZ_PZC_MANS] = "mans"};
static const char *const delta_names[] = {
    [PZ_PZC_DELTA_INT16] = "int16", [PZ_PZC_DELTA_OFFSET] = "offset"};

static const struct pz_dtype uint16 = {PZ_UINT, 2}, uint32 = {PZ_UINT, 4}, float32 = {PZ_FLOAT, 4};

const char *pz_pzc_codec_name(enum pz_pzc_codec_id codec)
{
    return codec_names[codec];
}

const char *pz_pzc_delta_name(enum pz_pzc_delta delta)
{
    return delta_names[delta];
}

/* The position of `name` in `names`, or -1. */
static int find_name(const char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (names[i] && strcmp(names[i], name) == 0)
            return (int)i;
    return -1;
}

enum pz_status pz_pzc_parse_prefix(const uint8_t *prefix, uint64_t file_bytes,
                                   size_t *metadata_bytes, struct pz_error *err)
{
    if (file_bytes < MAGIC_BYTES || memcmp(prefix, PZ_PZC_MAGIC, MAGIC_BYTES) != 0)
        return pz_fail(err, PZ_DAMAGED, "not a .pzc file: it does not begin with " PZ_PZC_MAGIC);
    if (file_bytes < PZ_PZC_PREFIX_BYTES)
        return pz_fail(err, PZ_DAMAGED, "truncated before the metadata");

    *metadata_bytes = pz_load_le64(prefix + MAGIC_BYTES);
    if (*metadata_bytes > file_bytes - PZ_PZC_PREFIX_BYTES)
        return pz_fail(err, PZ_DAMAGED, "truncated within %zu bytes of metadata", *metadata_bytes);
    if (*metadata_bytes > PZ_PZC_METADATA_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "%zu bytes of metadata pass the limit of %d",
                       *metadata_bytes, PZ_PZC_METADATA_MAX);
    return PZ_OK;
}

static enum pz_status parse_type(const char *codec, const char *dtype, struct pz_pzc_meta *meta,
                                 struct pz_error *err)
{
    int id = find_name(codec_names, PZ_COUNT(codec_names), codec);
    struct pz_dtype *type = &meta->array.dtype;

    if (id < 0)
        return pz_fail(err, PZ_UNSUPPORTED, "unknown codec \"%.40s\"", codec);
    meta->codec = (enum pz_pzc_codec_id)id;
    if (!pz_dtype_parse(dtype, type) ||
        !(id == PZ_PZC_PFPL ? pz_dtype_equal(*type, float32)
                            : pz_dtype_equal(*type, uint16) || pz_dtype_equal(*type, uint32)))
        return pz_fail(err, PZ_UNSUPPORTED, "codec %s does not take dtype \"%.40s\"", codec, dtype);
    return PZ_OK;
}

/* Reads a list of at most `capacity` integers from 0 to `limit`. */
static enum pz_status parse_list(const json_t *list, const char *key, uint64_t limit, uint64_t *out,
                                 size_t capacity, struct pz_error *err)
{
    if (!json_is_array(list))
        return pz_fail(err, PZ_DAMAGED, "\"%s\" is not a list", key);
    if (json_array_size(list) > capacity)
        return pz_fail(err, PZ_TOO_LARGE, "\"%s\" has more than %zu entries", key, capacity);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);

        out[i] = (uint64_t)json_integer_value(item);
        if (!json_is_integer(item) || out[i] > limit)
            return pz_fail(err, PZ_DAMAGED,
                           "entry %zu of \"%s\" is not an integer from 0 to %" PRIu64, i, key,
                           limit);
    }
    return PZ_OK;
}

static enum pz_status parse_shape(const json_t *shape, struct pz_array *array, struct pz_error *err)
{
    PZ_TRY(parse_list(shape, "shape", INT64_MAX, array->shape, PZ_RANK_MAX, err));
    array->rank = (unsigned)json_array_size(shape);
    if (array->rank == 0)
        return pz_fail(err, PZ_DAMAGED, "\"shape\" is empty");
    return pz_array_check(array, err);
}

static enum pz_status parse_params(const json_t *list, struct pz_pzc_meta *meta,
                                   struct pz_error *err)
{
    uint64_t values[PZ_PZC_PARAMS_MAX] = {0};

    if (!list || json_is_null(list))
        return PZ_OK;
    PZ_TRY(parse_list(list, "codec_params", UINT32_MAX, values, PZ_PZC_PARAMS_MAX, err));
    meta->param_count = json_array_size(list);
    for (size_t i = 0; i < meta->param_count; i++)
        meta->params[i] = (uint32_t)values[i];
    return PZ_OK;
}

static enum pz_status parse_preprocess(json_t *preprocess, struct pz_pzc_meta *meta,
                                       struct pz_error *err)
{
    const char *type = "none", *input = "uint16", *encoding = "int16";
    json_int_t axis = 0;
    json_error_t fault;

    meta->has_preprocess = preprocess != NULL;
    if (!preprocess || json_is_null(preprocess))
        return PZ_OK;
    if (json_unpack_ex(preprocess, &fault, 0, "{s?s}", "type", &type) != 0)
        return pz_fail(err, PZ_DAMAGED, "\"preprocess\": %s", fault.text);
    if (json_object_size(preprocess) > 0 && !json_object_get(preprocess, "type"))
        return pz_fail(err, PZ_DAMAGED, "\"preprocess\" has no \"type\"");
    if (strcmp(type, "none") == 0)
        return PZ_OK;
    if (strcmp(type, "delta") != 0)
        return pz_fail(err, PZ_UNSUPPORTED, "unknown preprocessing \"%.40s\"", type);

    if (json_unpack_ex(preprocess, &fault, 0, "{s?I s?s s?s}", "axis", &axis, "input_dtype", &input,
                       "encoding", &encoding) != 0)
        return pz_fail(err, PZ_DAMAGED, "\"preprocess\": %s", fault.text);
    if (axis != 0)
        return pz_fail(err, PZ_UNSUPPORTED, "delta along axis %lld, not 0", axis);
    if (strcmp(input, "uint16") != 0 || !pz_dtype_equal(meta->array.dtype, uint16))
        return pz_fail(err, PZ_UNSUPPORTED, "delta on a type other than uint16");
    int delta = find_name(delta_names, PZ_COUNT(delta_names), encoding);
    if (delta < 0)
        return pz_fail(err, PZ_UNSUPPORTED, "unknown delta encoding \"%.40s\"", encoding);

    json_int_t clipped = json_integer_value(json_object_get(preprocess, "overflow_pixels"));
    meta->delta = (enum pz_pzc_delta)delta;
    meta->clipped_count = clipped > 0 ? (uint64_t)clipped : 0;
    meta->clipped = clipped > 0 || json_is_false(json_object_get(preprocess, "lossless"));
    return PZ_OK;
}

static enum pz_status parse_object(json_t *root, struct pz_pzc_meta *meta, struct pz_error *err)
{
    const char *codec, *dtype, *backend = json_string_value(json_object_get(root, "backend"));
    json_t *shape;
    json_error_t fault;

    if (json_unpack_ex(root, &fault, 0, "{s:s s:s s:o}", "codec", &codec, "dtype", &dtype, "shape",
                       &shape) != 0)
        return pz_fail(err, PZ_DAMAGED, "%s", fault.text);
    (void)snprintf(meta->backend, sizeof meta->backend, "%s", backend ? backend : "");
    PZ_TRY(parse_type(codec, dtype, meta, err));
    PZ_TRY(parse_shape(shape, &meta->array, err));
    PZ_TRY(parse_params(json_object_get(root, "codec_params"), meta, err));
    return parse_preprocess(json_object_get(root, "preprocess"), meta, err);
}

enum pz_status pz_pzc_parse_metadata(const uint8_t *text, size_t length, struct pz_pzc_meta *out,
                                     struct pz_error *err)
{
    /* Jansson limits the nesting. Of a repeated key it keeps the last, as upstream's reader does.
     */
    json_error_t fault;
    json_t *root = json_loadb((const char *)text, length, 0, &fault);

    *out = (struct pz_pzc_meta){0};
    if (!root && (json_error_code(&fault) == json_error_out_of_memory || !fault.text[0]))
        return pz_fail_memory(err);
    if (!root)
        return pz_fail(err, PZ_DAMAGED, "metadata is not JSON: %s", fault.text);
    enum pz_status status = parse_object(root, out, err);
    json_decref(root);
    return status == PZ_OK ? PZ_OK : pz_fail_in(err, "metadata");
}

/* Passes NULL through, so that running out of memory surfaces in json_pack(). */
static json_t *append(json_t *list, uint64_t value)
{
    if (json_array_append_new(list, json_integer((json_int_t)value)) == 0)
        return list;
    json_decref(list);
    return NULL;
}

static json_t *preprocess_json(const struct pz_pzc_meta *meta)
{
    if (meta->delta == PZ_PZC_DELTA_NONE)
        return json_pack("{s:s}", "type", "none");
    return json_pack("{s:s s:i s:s s:s s:s s:i s:i s:I s:b}", "type", "delta", "axis", 0,
                     "input_dtype", "uint16", "stored_dtype", "uint16", "encoding",
                     delta_names[meta->delta], "clip_min", INT16_MIN, "clip_max", INT16_MAX,
                     "overflow_pixels", (json_int_t)meta->clipped_count, "lossless",
                     !meta->clipped);
}

static json_t *metadata_json(const struct pz_pzc_meta *meta)
{
    json_t *shape = json_array(), *params = json_array();
    char dtype[PZ_DTYPE_NAME_MAX];

    for (unsigned axis = 0; axis < meta->array.rank; axis++)
        shape = append(shape, meta->array.shape[axis]);
    for (size_t i = 0; i < meta->param_count; i++)
        params = append(params, meta->params[i]);
    return json_pack("{s:s s:s s:s s:o s:o s:o}", "codec", codec_names[meta->codec], "backend",
                     meta->backend[0] ? meta->backend : "cpu", "dtype",
                     pz_dtype_name(meta->array.dtype, dtype), "shape", shape, "codec_params",
                     params, "preprocess", preprocess_json(meta));
}

enum pz_status pz_pzc_make_header(const struct pz_pzc_meta *meta, uint8_t **out, size_t *length,
                                  struct pz_error *err)
{
    static const uint8_t magic[MAGIC_BYTES] = PZ_PZC_MAGIC;
    json_t *root = metadata_json(meta);
    size_t text_bytes = json_dumpb(root, NULL, 0, JSON_COMPACT);
    uint8_t *header = text_bytes ? malloc(PZ_PZC_PREFIX_BYTES + text_bytes) : NULL;
    bool made = header && json_dumpb(root, (char *)header + PZ_PZC_PREFIX_BYTES, text_bytes,
                                     JSON_COMPACT) == text_bytes;

    json_decref(root);
    if (!made) {
        free(header);
        return pz_fail_memory(err);
    }
    memcpy(header, magic, sizeof magic);
    pz_store_le64(header + MAGIC_BYTES, text_bytes);
    *out = header;
    *length = PZ_PZC_PREFIX_BYTES + text_bytes;
    return PZ_OK;
}
