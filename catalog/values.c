#include "catalog/values.h"

#include <float.h>
#include <math.h>

#include "base/json.h"
#include "base/text.h"
#include "catalog/metadata_cache.h"
#include "volume/read/reader.h"
#include "volume/transform/convert.h"

/* `ls -l` waits while a progression is read, and this many take a few milliseconds. */
enum { PROGRESSION_MAX = 1 << 20 };
/* Of a step. Coordinates that were typed with three decimals are off by up to this much. */
#define EVEN_TOLERANCE 2e-3
/* Of a step, too. Far from 0, the rounding of floats would allow 0.125 to become 0.1. */
#define SHORTENING_MAX 1e-4

/* For free(). `*out` stays NULL if the values cannot be read, unless trying again might help. */
static enum pz_status read_all(struct pz_catalog *catalog, struct pz_volume *volume, uint8_t **out,
                               struct pz_error *err)
{
    size_t bytes = pz_array_bytes(&volume->array);
    struct pz_flat_read read = {.volume = volume, .length = bytes, .out = calloc(bytes + 1, 1)};
    enum pz_status status = !read.out ? pz_fail_memory(err)
                            : bytes   ? pz_volume_read(catalog->cache, &read, err)
                                      : PZ_OK;

    if (status == PZ_OK)
        *out = read.out;
    else
        free(read.out);
    return pz_status_rests_on_files(status) ? PZ_OK : status;
}

static bool is_real(struct pz_dtype dtype)
{
    return dtype.kind <= PZ_FLOAT && dtype.size <= sizeof(double);
}

/* To the widest type of `kind`. */
static void widen(struct pz_dtype dtype, enum pz_kind kind, const uint8_t *value, void *out)
{
    pz_convert(&(struct pz_conversion){.from = dtype, .to = {kind, 8}}, value, out, 1);
}

static double real_at(struct pz_dtype dtype, const uint8_t *values, size_t index)
{
    double real;

    widen(dtype, PZ_FLOAT, values + index * dtype.size, &real);
    return real;
}

static json_t *element_json(struct pz_dtype dtype, const uint8_t *value)
{
    struct pz_dtype half = {PZ_FLOAT, dtype.size / 2};
    uint64_t bits;

    switch (dtype.kind) {
    case PZ_BOOL:
        return json_boolean(*value);
    case PZ_STRING:
        return pz_text_json((const char *)value, strnlen((const char *)value, dtype.size));
    case PZ_COMPLEX:
        return json_pack("{soso}", "r", element_json(half, value), "i",
                         element_json(half, value + half.size));
    case PZ_FLOAT:
        return is_real(dtype) ? pz_json_real(real_at(dtype, value, 0)) : json_null();
    default:
        widen(dtype, dtype.kind, value, &bits);
        return dtype.kind == PZ_UINT ? pz_json_unsigned(bits) : json_integer((json_int_t)bits);
    }
}

/* Lists within lists, from `axis` on. `*next` moves past the values. */
static json_t *array_json(const struct pz_array *array, unsigned axis, const uint8_t **next)
{
    if (axis == array->rank) {
        *next += array->dtype.size;
        return element_json(array->dtype, *next - array->dtype.size);
    }
    json_t *list = json_array();
    for (uint64_t i = 0; i < array->shape[axis]; i++)
        list = pz_json_append(list, array_json(array, axis + 1, next));
    return list;
}

enum pz_status pz_dataset_value(struct pz_catalog *catalog, const struct pz_dataset *dataset,
                                json_t **out, struct pz_error *err)
{
    struct pz_volume *volume = dataset->opened.volume;
    uint8_t *values = NULL;

    *out = NULL;
    if (!volume || volume->array.dtype.kind == PZ_RECORD ||
        volume->chunking.load_bytes > PZ_VALUE_CHUNK_MAX ||
        pz_array_bytes(&volume->array) > PZ_VALUE_CHUNK_MAX ||
        pz_value_count(volume->array.rank, volume->array.shape) > PZ_VALUE_ELEMENTS_MAX)
        return PZ_OK;
    PZ_TRY(read_all(catalog, volume, &values, err));
    if (!values)
        return PZ_OK;
    *out = array_json(&volume->array, 0, &(const uint8_t *){values});
    free(values);
    return *out ? PZ_OK : pz_fail_memory(err);
}

enum pz_status pz_object_values(struct pz_catalog *catalog, const struct pz_object *object,
                                json_t **out, struct pz_error *err)
{
    struct pz_object full = {0};
    enum pz_status status =
        pz_object_complete(catalog, object, PZ_WANT_DETAILS | PZ_WANT_VALUES, &full, err);
    bool has_details = status == PZ_OK && *full.record.details;
    json_t *details = has_details ? json_loads(full.record.details, JSON_ALLOW_NUL, NULL) : NULL;
    json_t *value = json_object_get(details, "value");
    const char *omitted =
        json_object_size(value) == 1 ? json_string_value(json_object_get(value, "omitted")) : NULL;

    if (has_details && !details)
        status = pz_fail_memory(err);
    else if (status == PZ_OK && omitted)
        status = pz_fail(err, PZ_UNSUPPORTED, "its values are left out: %s", omitted);
    else if (status == PZ_OK && !value)
        status = pz_fail(err, PZ_UNSUPPORTED,
                         "its values are too large, or need a plugin or other files");
    else if (status == PZ_OK)
        *out = json_incref(details);
    json_decref(details);
    pz_object_clear(&full);
    return status;
}

static struct pz_progression find_progression(struct pz_dtype dtype, const uint8_t *values,
                                              size_t count)
{
    double first = real_at(dtype, values, 0), last = real_at(dtype, values, count - 1);
    double steps = (double)pz_max(count - 1, 1), step = (last - first) / steps;
    /* float32 is often widened before it is stored, and its rounding remains. */
    bool is_single = dtype.kind == PZ_FLOAT && (float)first == first && (float)last == last &&
                     (first != floor(first) || last != floor(last) || dtype.size < 8);
    double rounding = fmax(fabs(first), fabs(last)) * (is_single ? FLT_EPSILON : DBL_EPSILON);
    /* However coarse the type, a value that is missing or repeated must show. */
    double tolerance = fmin(EVEN_TOLERANCE * fabs(step) + 2 * rounding, fabs(step) / 4);

    for (size_t i = 0; i < count; i++)
        if (!(fabs(real_at(dtype, values, i) - first - (double)i * step) <= tolerance))
            return (struct pz_progression){0};
    return (struct pz_progression){
        true, pz_number_shortened(first, rounding / 2),
        pz_number_shortened(step, fmin(rounding / steps, SHORTENING_MAX * fabs(step)))};
}

struct measured {
    struct pz_ref ref;
    struct pz_progression progression;
};

struct request {
    struct pz_catalog *catalog;
    struct pz_volume *volume;
};

static void destroy(struct pz_ref *ref)
{
    free(PZ_CONTAINER(ref, struct measured, ref));
}

static enum pz_status measure(void *arg, struct pz_ref *outdated, struct pz_metadata *out,
                              struct pz_error *err)
{
    const struct request *request = arg;
    const struct pz_array *array = &request->volume->array;
    size_t count = pz_array_bytes(array) / array->dtype.size;
    uint8_t *values = NULL;

    (void)outdated;
    if (is_real(array->dtype) && count > 0 && count <= PROGRESSION_MAX)
        PZ_TRY(read_all(request->catalog, request->volume, &values, err));
    struct measured *measured = calloc(1, sizeof *measured);
    if (measured && values)
        measured->progression = find_progression(array->dtype, values, count);
    free(values);
    if (!measured)
        return pz_fail_memory(err);
    pz_ref_init(&measured->ref, destroy);
    *out = (struct pz_metadata){.object = &measured->ref, .bytes = sizeof *measured};
    return PZ_OK;
}

enum pz_status pz_catalog_progression(struct pz_catalog *catalog, const struct pz_object *object,
                                      struct pz_dependencies *dependencies,
                                      struct pz_progression *out, struct pz_error *err)
{
    struct pz_dataset *dataset;
    struct pz_ref *ref = NULL;
    enum pz_status status = PZ_OK;

    PZ_TRY(pz_catalog_dataset(catalog, object, &dataset, err));
    struct pz_metadata_key key = {measure, object->place.file, object->place.path, dataset->stamp};
    struct request request = {catalog, dataset->opened.volume};
    pz_dependencies_merge(dependencies, &dataset->opened.dependencies);
    if (request.volume)
        status = pz_metadata_get(catalog->metadata, &key, &request, &ref, err);
    PZ_DROP(dataset);
    *out = ref ? PZ_CONTAINER(ref, struct measured, ref)->progression : (struct pz_progression){0};
    if (ref)
        pz_ref_drop(ref);
    return status;
}
