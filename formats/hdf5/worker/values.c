#include "formats/hdf5/worker/values.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/text.h"
#include "formats/hdf5/worker/attributes.h"
#include "formats/hdf5/worker/shared.h"
#include "formats/hdf5/worker/types.h"

enum {
    NUMBER_TEXT = 8, /* what any value is charged, at the least */
    NESTING_MAX = 128,
    OPAQUE_BYTES_MAX = 1024, /* a larger one is a packed image or the like, of no use as text */
    NUMBER_BYTES_MAX = 32,
};

struct budget {
    int64_t left; /* below 0 once a value has been cut short */
    unsigned nesting;
};

static json_t *value_json(hid_t type, const uint8_t *value, struct budget *budget);

static bool charge(struct budget *budget, uint64_t bytes)
{
    budget->left -= (int64_t)pz_min(bytes, INT32_MAX);
    return budget->left >= 0;
}

bool pz_json_set(json_t *object, const char *key, json_t *value)
{
    char *escaped = NULL;
    bool set =
        json_object_set(object, key, value) == 0 ||
        (value && (escaped = pz_text_line(key)) && json_object_set(object, escaped, value) == 0);
    json_decref(value);
    free(escaped);
    return set;
}

static bool is_number(hid_t type)
{
    H5T_class_t class = H5Tget_class(type);
    return class == H5T_INTEGER || class == H5T_BITFIELD || class == H5T_FLOAT;
}

/* A list of `count` numbers. They are converted together, since each call to libhdf5 is slow. */
static json_t *numbers_json(hid_t type, const uint8_t *values, size_t count)
{
    H5T_class_t class = H5Tget_class(type);
    hid_t wide = class == H5T_FLOAT                  ? H5T_NATIVE_DOUBLE
                 : class == H5T_BITFIELD             ? H5T_NATIVE_B64
                 : H5Tget_sign(type) == H5T_SGN_NONE ? H5T_NATIVE_UINT64
                                                     : H5T_NATIVE_INT64;
    bool is_signed = wide == H5T_NATIVE_INT64;
    size_t size = H5Tget_size(type);
    union number {
        uint64_t natural;
        int64_t integer;
        double real;
    } *numbers = calloc(count, pz_max(size, sizeof *numbers));
    json_t *list = numbers ? json_array() : NULL;
    bool converted = list && size <= NUMBER_BYTES_MAX &&
                     H5Tconvert(type, wide, count, memcpy(numbers, values, count * size), NULL,
                                H5P_DEFAULT) >= 0;

    for (size_t i = 0; list && i < count; i++)
        list = pz_json_append(list, !converted           ? json_null()
                                    : class == H5T_FLOAT ? pz_json_real(numbers[i].real)
                                    : is_signed          ? json_integer(numbers[i].integer)
                                                         : pz_json_unsigned(numbers[i].natural));
    free(numbers);
    return list;
}

static json_t *number_json(hid_t type, const uint8_t *value)
{
    json_t *list = numbers_json(type, value, 1), *number = json_incref(json_array_get(list, 0));
    json_decref(list);
    return number;
}

static json_t *string_json(hid_t type, const uint8_t *value, struct budget *budget)
{
    const char *text = (const char *)value;
    size_t length = H5Tget_size(type);
    if (H5Tis_variable_str(type) > 0) {
        memcpy(&text, value, sizeof text);
        text = text ? text : "";
        length = strlen(text);
    } else if (H5Tget_strpad(type) == H5T_STR_NULLTERM) {
        length = strnlen(text, length);
    } else {
        char padding = H5Tget_strpad(type) == H5T_STR_SPACEPAD ? ' ' : '\0';
        while (length > 0 && (text[length - 1] == padding || text[length - 1] == '\0'))
            length--;
    }
    return charge(budget, length) ? pz_text_json(text, length) : json_null();
}

static json_t *hex_json(const uint8_t *value, size_t size, struct budget *budget)
{
    if (!charge(budget, 2 * size))
        return json_null();
    char *text = malloc(2 * size + 1);
    for (size_t i = 0; text && i < size; i++)
        snprintf(text + 2 * i, 3, "%02x", value[i]);
    json_t *json = text ? json_stringn(text, 2 * size) : NULL;
    free(text);
    return json;
}

/* Imaris, MATLAB and netCDF store text as an array of strings of one byte. */
static bool is_letter(hid_t type)
{
    return H5Tget_class(type) == H5T_STRING && H5Tget_size(type) == 1;
}

/* Lists within lists. `*next` moves past the values. */
static json_t *array_json(hid_t type, const uint8_t **next, int rank, const hsize_t *shape,
                          struct budget *budget)
{
    if (rank <= 0) {
        const uint8_t *value = *next;
        *next += H5Tget_size(type);
        return value_json(type, value, budget);
    }
    if (rank == 1 && is_letter(type)) {
        const char *text = shape[0] ? (const char *)*next : "";
        size_t length = shape[0];
        if (length > 0)
            *next += length;
        while (length > 0 && text[length - 1] == '\0')
            length--;
        return charge(budget, NUMBER_TEXT + length) ? pz_text_json(text, length) : json_null();
    }
    if (rank == 1 && shape[0] > 0 && is_number(type)) {
        const uint8_t *values = *next;
        *next += shape[0] * H5Tget_size(type);
        return charge(budget, pz_mul_capped(shape[0], NUMBER_TEXT + 1))
                   ? numbers_json(type, values, shape[0])
                   : json_null();
    }
    json_t *list = json_array();
    budget->nesting++;
    for (hsize_t i = 0; list && i < shape[0] && charge(budget, 1); i++)
        list = pz_json_append(list, array_json(type, next, rank - 1, shape + 1, budget));
    budget->nesting--;
    return list;
}

static json_t *record_json(hid_t type, const uint8_t *value, struct budget *budget)
{
    json_t *record = json_object();
    int count = H5Tget_nmembers(type);
    budget->nesting++;
    for (unsigned i = 0; record && (int)i < count && budget->left >= 0; i++) {
        PZ_H5_SCOPED hid_t member = H5Tget_member_type(type, i);
        char *name = H5Tget_member_name(type, i);
        if (name && charge(budget, strlen(name)) &&
            !pz_json_set(record, name,
                         value_json(member, value + H5Tget_member_offset(type, i), budget))) {
            json_decref(record);
            record = NULL;
        }
        H5free_memory(name);
    }
    budget->nesting--;
    return record;
}

/* The types that are built on one other. */
static json_t *derived_json(hid_t type, const uint8_t *value, struct budget *budget)
{
    PZ_H5_SCOPED hid_t base = H5Tget_super(type);
    hsize_t shape[H5S_MAX_RANK] = {2}; /* HDF5's own complex numbers are pairs */
    int rank = 1;
    char name[256];
    hvl_t list;
    switch (H5Tget_class(type)) {
    case H5T_ENUM:
        if (pz_type_is_bool(type))
            return json_boolean(*value);
        if (H5Tenum_nameof(type, value, name, sizeof name) < 0)
            return value_json(base, value, budget);
        return charge(budget, strlen(name)) ? pz_text_json(name, strlen(name)) : json_null();
    case H5T_ARRAY:
        rank = H5Tget_array_dims2(type, shape);
        break;
    case H5T_VLEN:
        memcpy(&list, value, sizeof list);
        shape[0] = list.p ? list.len : 0;
        value = list.p;
        break;
    default:
        break;
    }
    return base < 0 ? json_null() : array_json(base, &value, rank, shape, budget);
}

static json_t *value_json(hid_t type, const uint8_t *value, struct budget *budget)
{
    if (!charge(budget, budget->nesting < NESTING_MAX ? NUMBER_TEXT : UINT64_MAX))
        return json_null();
    switch (H5Tget_class(type)) {
    case H5T_INTEGER:
    case H5T_BITFIELD:
    case H5T_FLOAT:
        return number_json(type, value);
    case H5T_STRING:
        return string_json(type, value, budget);
    case H5T_COMPOUND:
        return record_json(type, value, budget);
    case H5T_REFERENCE: /* finding the name of its target would take a walk of the whole file */
        return json_string("(reference)");
    case H5T_OPAQUE:
    case H5T_TIME:
        return hex_json(value, H5Tget_size(type), budget);
    default:
        return derived_json(type, value, budget);
    }
}

static json_t *omitted(const char *why)
{
    return json_pack("{so}", "omitted", pz_text_json(why, strlen(why)));
}

/* Takes what it costs, which is `most` at most, off `*left`. */
static json_t *bounded_json(hid_t type, const uint8_t *values, int rank, const hsize_t *shape,
                            int64_t most, int64_t *left)
{
    int64_t allowed = *left < most ? *left : most;
    struct budget budget = {.left = allowed};
    json_t *json = array_json(type, &values, rank, shape, &budget);
    if (budget.left >= 0) {
        *left -= allowed - budget.left;
        return json;
    }
    json_decref(json);
    return omitted("too large to show");
}

json_t *pz_json_value(hid_t type, const void *value)
{
    int64_t left = PZ_VALUE_TEXT_MAX;
    return bounded_json(type, value, 0, NULL, left, &left);
}

static json_t *unreadable(void)
{
    struct pz_error err;
    pz_h5_describe_failure(&err, "cannot be read");
    return omitted(err.text);
}

static json_t *attribute_json(hid_t object, const char *name, int64_t *left)
{
    PZ_H5_SCOPED hid_t attribute = H5Aopen(object, name, H5P_DEFAULT);
    if (attribute < 0)
        return unreadable();
    PZ_H5_SCOPED hid_t type = H5Aget_type(attribute); /* as it is laid out in memory */
    PZ_H5_SCOPED hid_t space = H5Aget_space(attribute);
    hsize_t shape[H5S_MAX_RANK];
    int rank = H5Sget_simple_extent_ndims(space);
    if (type < 0 || rank < 0 || rank > H5S_MAX_RANK ||
        H5Sget_simple_extent_dims(space, shape, NULL) < 0)
        return unreadable();
    if (H5Sget_simple_extent_type(space) == H5S_NULL)
        return json_null();

    uint64_t bytes = H5Tget_size(type);
    for (int axis = 0; axis < rank; axis++)
        bytes = pz_mul_capped(bytes, shape[axis]);
    if (bytes > PZ_VALUE_TEXT_MAX)
        return omitted("too large to show");
    uint8_t *values = calloc(pz_max(bytes, 1), 1);
    if (!values)
        return NULL;
    json_t *json;
    if (H5Aread(attribute, type, values) < 0) {
        json = unreadable();
    } else {
        json = bounded_json(type, values, rank, shape, PZ_VALUE_TEXT_MAX, left);
        pz_h5_reclaim(type, space, values);
    }
    free(values);
    return json;
}

json_t *pz_json_attribute(hid_t object, const char *name)
{
    return attribute_json(object, name, &(int64_t){PZ_VALUE_TEXT_MAX});
}

/* Whether each part of the type has a raw form or is a string. */
static bool is_raw_or_string(hid_t type, unsigned depth)
{
    H5T_class_t class = depth < PZ_TYPE_DEPTH_MAX ? H5Tget_class(type) : H5T_NO_CLASS;
    struct pz_element element;
    struct pz_error ignored;

    if (class == H5T_COMPOUND || class == H5T_ARRAY) {
        int count = class == H5T_ARRAY ? 1 : H5Tget_nmembers(type);
        for (unsigned i = 0; (int)i < count; i++) {
            PZ_H5_SCOPED hid_t part =
                class == H5T_ARRAY ? H5Tget_super(type) : H5Tget_member_type(type, i);
            if (!is_raw_or_string(part, depth + 1))
                return false;
        }
        return count > 0;
    }
    if (class == H5T_NO_CLASS || pz_element_of(type, &element, &ignored) != PZ_OK)
        return class == H5T_STRING;
    pz_h5_close(element.converted);
    return true;
}

bool pz_values_are_text(const struct pz_h5_dataset *dataset)
{
    return H5Sget_simple_extent_type(dataset->space) != H5S_NULL &&
           is_raw_or_string(dataset->type, 0);
}

bool pz_values_are_table(const struct pz_h5_dataset *dataset)
{
    return dataset->rank <= (H5Tget_class(dataset->type) == H5T_STRING ? 2 : 1) &&
           dataset->layout != H5D_VIRTUAL &&
           H5Sget_simple_extent_npoints(dataset->space) <= PZ_VALUES_ELEMENTS_MAX;
}

bool pz_values_are_at_hand(const struct pz_h5_dataset *dataset, uint64_t chunk_max)
{
    int filters = dataset->layout == H5D_CHUNKED ? H5Pget_nfilters(dataset->creation) : 0;
    uint64_t chunk_bytes = H5Tget_size(dataset->type);
    struct pz_h5_filter stored;
    struct pz_error ignored;

    if (dataset->layout == H5D_VIRTUAL || H5Pget_external_count(dataset->creation) > 0)
        return false;
    if (filters <= 0)
        return true;
    for (unsigned i = 0; i < (unsigned)filters; i++)
        if (pz_h5_dataset_filter(dataset, i, &stored, &ignored) != PZ_OK ||
            !pz_filter_is_built_in(&stored.filter))
            return false;
    for (unsigned axis = 0; axis < dataset->rank; axis++)
        chunk_bytes = pz_mul_capped(chunk_bytes, dataset->chunk[axis]);
    return chunk_bytes <= chunk_max;
}

bool pz_json_add_values(json_t *details, const struct pz_h5_dataset *dataset, bool is_whole)
{
    const struct pz_array *array = &dataset->array;
    int64_t left = is_whole ? PZ_VALUES_TEXT_MAX : PZ_VALUE_TEXT_MAX;
    uint64_t bytes = H5Tget_size(dataset->type), shape[H5S_MAX_RANK];

    for (unsigned axis = 0; axis < dataset->rank; axis++)
        bytes = pz_mul_capped(bytes, shape[axis] = dataset->shape[axis]);
    /* A row of letters counts as one. */
    uint64_t count = dataset->rank > 0 && is_letter(dataset->type)
                         ? pz_value_count(dataset->rank - 1, shape)
                     : dataset->has_array ? pz_value_count(array->rank, array->shape)
                                          : pz_value_count(dataset->rank, shape);
    if (count > (is_whole ? PZ_VALUES_ELEMENTS_MAX : PZ_VALUE_ELEMENTS_MAX) ||
        bytes > (uint64_t)left || !(dataset->has_array || pz_values_are_text(dataset)) ||
        (bytes > OPAQUE_BYTES_MAX && H5Tdetect_class(dataset->type, H5T_OPAQUE) != 0) ||
        !pz_values_are_at_hand(dataset, is_whole ? PZ_VALUES_TEXT_MAX : PZ_VALUE_CHUNK_MAX))
        return true;

    uint8_t *values = calloc(pz_max(bytes, 1), 1);
    bool made = values;
    if (values && H5Dread(dataset->id, dataset->type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0) {
        made = pz_json_set(
            details, "value",
            bounded_json(dataset->type, values, (int)dataset->rank, dataset->shape, left, &left));
        pz_h5_reclaim(dataset->type, dataset->space, values);
    } else if (values && !dataset->has_array) { /* otherwise the catalog tries for itself */
        made = pz_json_set(details, "value", unreadable());
    }
    free(values);
    return made;
}

struct attributes {
    json_t *json;
    int64_t left;
    bool starved;
};

/* `object` is negative for an attribute that libhdf5 has just failed to decode. */
static herr_t add_attribute(hid_t object, const char *name, const H5A_info_t *info, void *arg)
{
    enum { ENTRY_TEXT = 48, REASON_TEXT = 256 }; /* what a key and an "omitted" may take */
    (void)info;
    struct attributes *attributes = arg;
    attributes->left -= (int64_t)strlen(name) + ENTRY_TEXT + (object < 0 ? REASON_TEXT : 0);
    if (attributes->left < 0)
        return 1;
    pz_heartbeat_step();
    attributes->starved =
        !pz_json_set(attributes->json, name,
                     object < 0 ? unreadable() : attribute_json(object, name, &attributes->left));
    return attributes->starved;
}

static herr_t add_unreadable(const char *name, void *arg)
{
    return add_attribute(H5I_INVALID_HID, name ? name : "...", NULL, arg);
}

json_t *pz_json_attributes(hid_t object)
{
    struct attributes attributes = {json_object(), PZ_ATTRIBUTES_TEXT_MAX, false};
    herr_t stopped = pz_attributes_visit(
        object, &(struct pz_attribute_visitor){add_attribute, add_unreadable, &attributes});
    if (attributes.starved ||
        (stopped && !pz_json_set(attributes.json, "...", omitted("too many to show")))) {
        json_decref(attributes.json);
        return NULL;
    }
    return attributes.json;
}
