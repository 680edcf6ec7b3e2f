#include <stdlib.h>

#include "base/text.h"
#include "formats/hdf5/worker/answers.h"
#include "formats/hdf5/worker/values.h"

enum {
    /* Summing the sizes in an array index visits every chunk, written or not. */
    SUMMED_CHUNKS_MAX = 1 << 21,
    TYPE_MEMBERS_MAX = 16384, /* fields and enumerated names that one description lists */
};

/* An unlimited axis is null. */
static json_t *shape_json(const hsize_t *shape, unsigned rank)
{
    json_t *list = json_array();
    for (unsigned axis = 0; axis < rank; axis++)
        list = pz_json_append(list, shape[axis] == H5S_UNLIMITED ? json_null()
                                                                 : pz_json_unsigned(shape[axis]));
    return list;
}

static const char *class_name(hid_t type)
{
    static const char *const names[] = {"integer",  "float",           "time",     "string",
                                        "bitfield", "opaque",          "compound", "reference",
                                        "enum",     "variable-length", "array",    "complex"};
    size_t class = (size_t)H5Tget_class(type);
    if (H5Tis_variable_str(type) > 0)
        return "variable-length string";
    return class < PZ_COUNT(names) ? names[class] : "unknown";
}

static bool add_members(json_t *json, hid_t type, unsigned depth, int *left);

static json_t *field_json(hid_t record, unsigned index, unsigned depth, int *left)
{
    PZ_H5_SCOPED hid_t type = H5Tget_member_type(record, index);
    char *name = H5Tget_member_name(record, index);
    json_t *field = json_pack("{so so}", "name", name ? pz_text_json(name, strlen(name)) : NULL,
                              "offset", pz_json_unsigned(H5Tget_member_offset(record, index)));
    H5free_memory(name);

    struct pz_element element;
    struct pz_error err;
    char dtype[PZ_DTYPE_NAME_MAX];
    bool made;
    if (pz_element_of(type, &element, &err) == PZ_OK) {
        pz_h5_close(element.converted);
        hsize_t shape[PZ_RANK_MAX];
        memcpy(shape, element.array.shape, sizeof shape);
        if (pz_array_bytes(&element.array) != element.stored_bytes) /* a field is never widened */
            element.array = (struct pz_array){.dtype = {PZ_RECORD, (uint32_t)element.stored_bytes}};
        made =
            pz_json_set(field, "dtype", json_string(pz_dtype_name(element.array.dtype, dtype))) &&
            (element.array.rank == 0 ||
             pz_json_set(field, "shape", shape_json(shape, element.array.rank)));
    } else {
        made = pz_json_set(field, "class", json_string(class_name(type)));
    }
    if (made && add_members(field, type, depth + 1, left))
        return field;
    json_decref(field);
    return NULL;
}

static json_t *enum_json(hid_t type, int *left)
{
    PZ_H5_SCOPED hid_t base = H5Tget_super(type);
    json_t *names = json_object();
    size_t size = H5Tget_size(type);
    int count = size <= sizeof(uint64_t) && size == H5Tget_size(base) ? H5Tget_nmembers(type) : 0;
    for (unsigned i = 0; names && (int)i < count && --*left >= 0; i++) {
        uint64_t value;
        char *name = H5Tget_member_name(type, i);
        if (name && H5Tget_member_value(type, i, &value) >= 0 &&
            !pz_json_set(names, name, pz_json_value(base, &value))) {
            json_decref(names);
            names = NULL;
        }
        H5free_memory(name);
    }
    return names;
}

/* Adds "fields" or "enum", if the type has them. */
static bool add_members(json_t *json, hid_t type, unsigned depth, int *left)
{
    H5T_class_t class = depth < PZ_TYPE_DEPTH_MAX ? H5Tget_class(type) : H5T_NO_CLASS;
    if (class == H5T_ARRAY) {
        PZ_H5_SCOPED hid_t base = H5Tget_super(type);
        return add_members(json, base, depth + 1, left);
    }
    if (class == H5T_ENUM)
        return pz_json_set(json, "enum", enum_json(type, left));
    if (class != H5T_COMPOUND)
        return true;
    json_t *fields = json_array();
    int count = H5Tget_nmembers(type);
    for (unsigned i = 0; (int)i < count && --*left >= 0; i++)
        fields = pz_json_append(fields, field_json(type, i, depth, left));
    return pz_json_set(json, "fields", fields);
}

static json_t *stored_type_json(hid_t type)
{
    H5T_class_t class = H5Tget_class(type);
    H5T_order_t order = H5Tget_order(type);
    json_t *json = json_pack("{ss so}", "class", class_name(type), "bytes",
                             pz_json_unsigned(H5Tget_size(type)));
    const char *order_name = order == H5T_ORDER_LE      ? "little"
                             : order == H5T_ORDER_BE    ? "big"
                             : order == H5T_ORDER_MIXED ? "mixed"
                                                        : NULL;
    bool is_number = class == H5T_INTEGER || class == H5T_BITFIELD || class == H5T_FLOAT;
    if ((!order_name || pz_json_set(json, "order", json_string(order_name))) &&
        (!is_number || H5Tget_precision(type) == 8 * H5Tget_size(type) ||
         (pz_json_set(json, "bits", pz_json_unsigned(H5Tget_precision(type))) &&
          pz_json_set(json, "bit_offset", json_integer(H5Tget_offset(type))))))
        return json;
    json_decref(json);
    return NULL;
}

static const char *layout_name(const struct pz_h5_dataset *dataset)
{
    switch (dataset->layout) {
    case H5D_COMPACT:
        return "compact";
    case H5D_CHUNKED:
        return "chunked";
    case H5D_VIRTUAL:
        return "virtual";
    default:
        return H5Pget_external_count(dataset->creation) > 0 ? "external" : "contiguous";
    }
}

static json_t *filters_json(const struct pz_h5_dataset *dataset)
{
    json_t *list = json_array();
    int count = H5Pget_nfilters(dataset->creation);
    struct pz_h5_filter stored;
    struct pz_error err;
    for (unsigned i = 0; (int)i < count && pz_h5_dataset_filter(dataset, i, &stored, &err) == PZ_OK;
         i++) {
        json_t *values = json_array();
        for (size_t k = 0; k < stored.filter.value_count; k++)
            values = pz_json_append(values, json_integer(stored.values[k]));
        const char *name = pz_h5_filter_name(&stored);
        list = pz_json_append(list, json_pack("{si so so}", "id", (int)stored.filter.id, "name",
                                              pz_text_json(name, strlen(name)), "values", values));
    }
    return list;
}

/* Of the grid over the present shape, or over the largest that is not unlimited. */
static uint64_t chunk_count(const struct pz_h5_dataset *dataset, const hsize_t *shape)
{
    uint64_t chunks = 1;
    for (unsigned axis = 0; axis < dataset->rank; axis++) {
        hsize_t extent = shape[axis] == H5S_UNLIMITED ? dataset->shape[axis] : shape[axis];
        chunks = pz_mul_capped(chunks, pz_div_up(extent, dataset->chunk[axis]));
    }
    return chunks;
}

static uint64_t stored_bytes(const struct pz_h5_dataset *dataset)
{
    H5D_chunk_index_t index;
    if (dataset->layout == H5D_CHUNKED && H5Dget_chunk_index_type(dataset->id, &index) >= 0 &&
        index != H5D_CHUNK_IDX_BTREE && index != H5D_CHUNK_IDX_BT2 &&
        chunk_count(dataset, dataset->max_shape) > SUMMED_CHUNKS_MAX)
        return PZ_UNKNOWN;
    hsize_t bytes = H5Dget_storage_size(dataset->id);
    return bytes == 0 && *pz_h5_cause() ? PZ_UNKNOWN : bytes;
}

/* Contiguous storage counts as one chunk. */
static uint64_t unwritten_chunks(const struct pz_h5_dataset *dataset, uint64_t stored)
{
    hsize_t written = 0;
    if (dataset->layout != H5D_CHUNKED)
        return dataset->layout == H5D_CONTIGUOUS && stored == 0 &&
               H5Sget_simple_extent_npoints(dataset->space) > 0;
    if (stored == PZ_UNKNOWN)
        return PZ_UNKNOWN;
    uint64_t chunks = chunk_count(dataset, dataset->shape);
    if (chunks <= 1) /* which saves a second walk of the index */
        return stored ? 0 : chunks;
    if (H5Dget_num_chunks(dataset->id, dataset->space, &written) < 0)
        return PZ_UNKNOWN;
    return chunks - pz_min(written, chunks);
}

void pz_answer_summary(const struct pz_h5_dataset *dataset, struct pz_record *record)
{
    record->layout = layout_name(dataset);
    record->stored_bytes = stored_bytes(dataset);
    record->unwritten_chunks = unwritten_chunks(dataset, record->stored_bytes);
    if (dataset->layout != H5D_CHUNKED)
        return;
    /* With the axes of an array type, like the shape. */
    record->chunk_rank = dataset->has_array ? dataset->array.rank : dataset->rank;
    for (unsigned axis = 0; axis < record->chunk_rank; axis++)
        record->chunk[axis] =
            axis < dataset->rank ? dataset->chunk[axis] : dataset->array.shape[axis];
}

static json_t *fill_json(const struct pz_h5_dataset *dataset)
{
    if (!dataset->has_array || dataset->element.stored_bytes > PZ_VALUE_TEXT_MAX)
        return json_null();
    void *fill = calloc(1, dataset->element.stored_bytes);
    if (!fill)
        return NULL;
    json_t *json = H5Pget_fill_value(dataset->creation, dataset->type, fill) < 0
                       ? json_null()
                       : pz_json_value(dataset->type, fill);
    free(fill);
    return json;
}

json_t *pz_answer_details(const struct pz_h5_dataset *dataset)
{
    json_t *json = json_object();
    int members_left = TYPE_MEMBERS_MAX;
    bool can_grow =
        memcmp(dataset->shape, dataset->max_shape, dataset->rank * sizeof(hsize_t)) != 0;
    bool has_only_shape =
        !dataset->has_array && H5Sget_simple_extent_type(dataset->space) != H5S_NULL;
    bool made = (!has_only_shape ||
                 pz_json_set(json, "stored_shape", shape_json(dataset->shape, dataset->rank))) &&
                (!can_grow ||
                 pz_json_set(json, "max_shape", shape_json(dataset->max_shape, dataset->rank))) &&
                add_members(json, dataset->type, 0, &members_left) &&
                pz_json_set(json, "stored_type", stored_type_json(dataset->type)) &&
                pz_json_set(json, "filters", filters_json(dataset)) &&
                pz_json_set(json, "fill_value", fill_json(dataset));
    if (made)
        return json;
    json_decref(json);
    return NULL;
}
