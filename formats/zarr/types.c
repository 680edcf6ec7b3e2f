#include "formats/zarr/types.h"

#include <ctype.h>

#include "base/arith.h"
#include "base/grow.h"
#include "codecs/pipeline.h"
#include "formats/record.h"

/* Each far past real use. The fill value and the list of swaps stay small. */
#define ELEMENT_MAX (16 * PZ_MIB)
enum { NESTING_MAX = 32, SWAPS_MAX = 1 << 16 };

typedef enum pz_status type_parser(const json_t *json, unsigned depth, struct pz_zarr_type *out,
                                   struct pz_error *err);

static enum pz_status fail_too_large(struct pz_error *err)
{
    return pz_fail(err, PZ_TOO_LARGE, "its type passes the limits on size, fields or nesting");
}

static enum pz_status fail_unknown(const char *name, struct pz_error *err)
{
    return pz_fail(err, PZ_UNSUPPORTED, "the type \"%s\" is not supported", name);
}

static enum pz_status fail_variable(struct pz_zarr_type *type, struct pz_error *err)
{
    type->is_variable = true;
    return pz_fail(err, PZ_UNSUPPORTED, "variable-length data has no raw form");
}

static enum pz_status add_swap(struct pz_zarr_type *type, struct pz_zarr_swap swap,
                               struct pz_error *err)
{
    if (!PZ_GROW(type->swaps, type->swap_capacity, type->swap_count + 1) || !type->swaps)
        return pz_fail_memory(err);

    struct pz_zarr_swap *last = type->swap_count ? &type->swaps[type->swap_count - 1] : NULL;
    if (last && last->width == swap.width &&
        last->offset + last->width * last->count == swap.offset) {
        last->count += swap.count;
        return PZ_OK;
    }
    if (type->swap_count == SWAPS_MAX)
        return fail_too_large(err);
    type->swaps[type->swap_count++] = swap;
    return PZ_OK;
}

/* `code` is NumPy's letter for the kind. `name` is for the message. */
static enum pz_status set_plain(char code, uint64_t bytes, bool big_endian, const char *name,
                                struct pz_zarr_type *out, struct pz_error *err)
{
    static const char codes[] = "uifcbSVUmM";
    static const enum pz_kind kinds[] = {PZ_UINT,   PZ_INT,    PZ_FLOAT,  PZ_COMPLEX, PZ_BOOL,
                                         PZ_STRING, PZ_RECORD, PZ_RECORD, PZ_INT,     PZ_INT};
    const char *known = code ? strchr(codes, code) : NULL;

    if (!known)
        return fail_unknown(name, err);
    if (bytes > ELEMENT_MAX)
        return fail_too_large(err);
    out->dtype = (struct pz_dtype){kinds[known - codes], (uint32_t)bytes};
    out->is_utf32 = code == 'U';

    uint32_t size = out->dtype.size;
    uint32_t width = code == 'U' ? 4 : code == 'c' ? size / 2 : strchr("SV", code) ? 1 : size;
    /* The bits of a long double depend on the machine that wrote it. */
    if (!pz_record_accepts(out->dtype) || width > 8 || size % width)
        return fail_unknown(name, err);
    return big_endian && width > 1
               ? add_swap(out, (struct pz_zarr_swap){0, width, size / width}, err)
               : PZ_OK;
}

/* Appends `part` as a field. `shape` may be NULL. */
static enum pz_status add_field(struct pz_zarr_type *whole, json_t *name,
                                const struct pz_zarr_type *part, json_t *shape,
                                struct pz_error *err)
{
    struct pz_array array = {.dtype = part->dtype};
    uint32_t offset = whole->dtype.size;
    char dtype[PZ_DTYPE_NAME_MAX];

    if (!json_is_string(name) || (shape && !pz_zarr_take_counts(shape, array.shape, &array.rank)))
        return pz_fail(err, PZ_DAMAGED, "a field of its type lacks a name or has a bad shape");
    if (pz_array_check(&array, err) != PZ_OK || pz_array_bytes(&array) > ELEMENT_MAX - offset)
        return fail_too_large(err);
    whole->dtype.size += (uint32_t)pz_array_bytes(&array);

    for (uint32_t at = offset; part->swap_count && at < whole->dtype.size; at += part->dtype.size) {
        for (size_t i = 0; i < part->swap_count; i++) {
            struct pz_zarr_swap swap = part->swaps[i];
            swap.offset += at;
            PZ_TRY(add_swap(whole, swap, err));
        }
    }
    /* NumPy gives padding no name. */
    if (json_string_length(name) > 0 &&
        json_array_append_new(whole->fields,
                              json_pack("{sO si ss sO* sO*}", "name", name, "offset", (int)offset,
                                        "dtype", pz_dtype_name(part->dtype, dtype), "shape", shape,
                                        "fields", part->fields)) != 0)
        return pz_fail_memory(err);
    return PZ_OK;
}

/* A field is [name, type] or [name, type, shape], or an object with a name and a data_type. */
static enum pz_status parse_fields(const json_t *list, type_parser *parse, unsigned depth,
                                   struct pz_zarr_type *out, struct pz_error *err)
{
    enum pz_status status = depth < NESTING_MAX ? PZ_OK : fail_too_large(err);

    out->dtype.kind = PZ_RECORD;
    if (!(out->fields = json_array()))
        return pz_fail_memory(err);
    for (size_t i = 0; status == PZ_OK && i < json_array_size(list); i++) {
        const json_t *field = json_array_get(list, i);
        bool is_list = json_is_array(field);
        struct pz_zarr_type part = {0};
        status = parse(is_list ? json_array_get(field, 1) : json_object_get(field, "data_type"),
                       depth + 1, &part, err);
        if (status == PZ_OK)
            status =
                add_field(out, is_list ? json_array_get(field, 0) : json_object_get(field, "name"),
                          &part, json_array_get(field, 2), err);
        out->is_variable = part.is_variable;
        pz_zarr_type_clear(&part);
    }
    return status == PZ_OK && out->dtype.size == 0 ? pz_fail(err, PZ_DAMAGED, "its type is empty")
                                                   : status;
}

static enum pz_status parse_numpy(const json_t *json, unsigned depth, struct pz_zarr_type *out,
                                  struct pz_error *err)
{
    const char *name = pz_zarr_text(json), *code = name + (*name && strchr("<>|=", *name));
    char *end;

    if (json_is_array(json))
        return parse_fields(json, parse_numpy, depth, out, err);
    if (*code == 'O')
        return fail_variable(out, err);
    if (!*code || !isdigit((unsigned char)code[1]))
        return fail_unknown(name, err);

    uint64_t count = strtoull(code + 1, &end, 10);
    if (*end && !(*end == '[' && strchr("mM", *code))) /* the unit of a time */
        return fail_unknown(name, err);
    return set_plain(*code, pz_mul_capped(count, *code == 'U' ? 4 : 1), *name == '>', name, out,
                     err);
}

static enum pz_status parse_named(const json_t *json, unsigned depth, struct pz_zarr_type *out,
                                  struct pz_error *err)
{
    /* A size of 0 is given in the configuration. */
    static const struct {
        const char *name;
        char code;
        uint8_t size;
    } types[] = {
        {"bool", 'b', 1},
        {"int8", 'i', 1},
        {"int16", 'i', 2},
        {"int32", 'i', 4},
        {"int64", 'i', 8},
        {"uint8", 'u', 1},
        {"uint16", 'u', 2},
        {"uint32", 'u', 4},
        {"uint64", 'u', 8},
        {"float16", 'f', 2},
        {"float32", 'f', 4},
        {"float64", 'f', 8},
        {"complex64", 'c', 8},
        {"complex128", 'c', 16},
        {"numpy.datetime64", 'M', 8},
        {"numpy.timedelta64", 'm', 8},
        {"fixed_length_utf32", 'U', 0},
        {"null_terminated_bytes", 'S', 0},
        {"raw_bytes", 'V', 0},
        {"string", 'O', 0},
        {"bytes", 'O', 0},
        {"object", 'O', 0},
        {"variable_length_bytes", 'O', 0},
    };
    const char *name = pz_zarr_name(json);
    uint64_t length = (uint64_t)json_integer_value(pz_zarr_setting(json, "length_bytes"));
    char *end;

    for (size_t i = 0; i < PZ_COUNT(types); i++)
        if (strcmp(name, types[i].name) == 0)
            return types[i].code == 'O'
                       ? fail_variable(out, err)
                       : set_plain(types[i].code, types[i].size ? types[i].size : length, true,
                                   name, out, err);
    if (strcmp(name, "structured") == 0 || strcmp(name, "struct") == 0)
        return parse_fields(pz_zarr_setting(json, "fields"), parse_named, depth, out, err);

    uint64_t bits = *name == 'r' ? strtoull(name + 1, &end, 10) : 0;
    return bits && bits % 8 == 0 && !*end ? set_plain('V', bits / 8, true, name, out, err)
                                          : fail_unknown(name, err);
}

enum pz_status pz_zarr_numpy_type(const json_t *json, struct pz_zarr_type *out,
                                  struct pz_error *err)
{
    return parse_numpy(json, 0, out, err);
}

enum pz_status pz_zarr_named_type(const json_t *json, struct pz_zarr_type *out,
                                  struct pz_error *err)
{
    return parse_named(json, 0, out, err);
}

void pz_zarr_type_clear(struct pz_zarr_type *type)
{
    free(type->swaps);
    json_decref(type->fields);
}

unsigned pz_zarr_swap_width(const struct pz_zarr_type *type)
{
    return type->swap_count == 1 && type->swaps->width * type->swaps->count == type->dtype.size
               ? type->swaps->width
               : 0;
}

void pz_zarr_swap(const struct pz_zarr_type *type, uint8_t *elements, size_t bytes)
{
    for (size_t at = 0; type->swap_count && at < bytes; at += type->dtype.size)
        for (const struct pz_zarr_swap *swap = type->swaps; swap < type->swaps + type->swap_count;
             swap++)
            pz_swap_bytes(elements + at + swap->offset, (size_t)swap->width * swap->count,
                          swap->width);
}
