#include "formats/zarr/fill.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "volume/transform/convert.h"

/* Each of these is false if `json` is no value of the type. */

static bool take_float(const json_t *json, uint32_t size, uint8_t *out)
{
    const char *text = pz_zarr_text(json);
    double value = json_number_value(json);
    char *end;

    if (strncmp(text, "0x", 2) == 0) {
        uint64_t bits = strtoull(text, &end, 16);
        memcpy(out, &bits, size);
        return !*end && strlen(text) == 2 + 2 * size;
    }
    if (!json_is_number(json) && (value = strtod(text, &end), *end || end == text))
        return false;
    pz_convert(&(struct pz_conversion){{PZ_FLOAT, sizeof value}, {PZ_FLOAT, size}, .rounds = true},
               &value, out, 1);
    return true;
}

static bool take_integer(const json_t *json, struct pz_dtype dtype, uint8_t *out)
{
    const char *text = pz_zarr_text(json);
    int value_bits = dtype.kind == PZ_BOOL ? 1 : 8 * (int)dtype.size - (dtype.kind == PZ_INT);
    __int128 value, limit = (__int128)1 << value_bits;
    double real = json_real_value(json);
    char *end;

    errno = 0;
    if (json_is_integer(json) || json_is_boolean(json))
        value = json_integer_value(json) + json_is_true(json);
    else if (json_is_real(json) && real == trunc(real) && fabs(real) <= 0x1p64)
        value = (__int128)real;
    else if (strcmp(text, "NaT") == 0)
        value = INT64_MIN;
    else if (value = *text == '-' ? (__int128)strtoll(text, &end, 10) : strtoull(text, &end, 10),
             *end || end == text || errno)
        return false;
    memcpy(out, &value, dtype.size);
    return value < limit && value >= (dtype.kind == PZ_INT ? -limit : 0);
}

/* jansson has checked the UTF-8. */
static bool take_utf32(const json_t *json, uint32_t size, uint8_t *out)
{
    const uint8_t *next = (const uint8_t *)json_string_value(json);
    const uint8_t *end = next + json_string_length(json);

    for (uint32_t at = 0; next < end && at < size; at += sizeof(uint32_t)) {
        unsigned more = (*next >= 0xC0) + (*next >= 0xE0) + (*next >= 0xF0);
        uint32_t code = *next++ & (more ? 0x3FU >> more : 0x7F);
        while (more-- > 0)
            code = code << 6 | (*next++ & 0x3F);
        pz_store_le32(out + at, code);
    }
    return next == end;
}

static bool take_base64(const char *text, uint32_t size, uint8_t *out)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t count = strspn(text, digits);
    uint32_t bits = 0;

    if (count * 3 / 4 > size || text[count + strspn(text + count, "=")])
        return false;
    for (size_t i = 0; i < count; i++) {
        bits = bits << 6 | (uint32_t)(strchr(digits, text[i]) - digits);
        if (i % 4)
            *out++ = (uint8_t)(bits >> (6 - 2 * (i % 4)));
    }
    return true;
}

static bool take_value(const json_t *json, const struct pz_zarr_type *type, uint8_t *out);

/* An object with a value for each field. */
static bool take_fields(const json_t *json, const json_t *fields, uint8_t *out)
{
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        const json_t *value = json_object_get(json, pz_zarr_text(json_object_get(field, "name")));
        struct pz_zarr_type part = {.fields = json_object_get(field, "fields")};
        if (!value || json_object_get(field, "shape") ||
            !pz_dtype_parse(pz_zarr_text(json_object_get(field, "dtype")), &part.dtype))
            return false;
        /* Opaque bytes and UTF-32 have one dtype, so of those only an empty text is certain. */
        if ((part.dtype.kind == PZ_RECORD && json_string_length(value) > 0) ||
            !take_value(value, &part, out + json_integer_value(json_object_get(field, "offset"))))
            return false;
    }
    return fields != NULL;
}

static bool take_bytes(const json_t *json, const struct pz_zarr_type *type, uint8_t *out)
{
    uint32_t size = type->dtype.size;

    if (json_is_object(json))
        return take_fields(json, type->fields, out);
    if (json_is_array(json)) {
        bool fits = json_array_size(json) == size;
        for (uint32_t i = 0; fits && i < size; i++)
            fits = take_integer(json_array_get(json, i), (struct pz_dtype){PZ_UINT, 1}, out + i);
        return fits;
    }
    if (!json_is_string(json))
        return json_is_number(json) && json_number_value(json) == 0;
    if (type->is_utf32)
        return take_utf32(json, size, out);
    if (!take_base64(json_string_value(json), size, out))
        return false;
    pz_zarr_swap(type, out, size);
    return true;
}

static bool take_value(const json_t *json, const struct pz_zarr_type *type, uint8_t *out)
{
    uint32_t size = type->dtype.size, half = size / 2;

    switch (type->dtype.kind) {
    case PZ_FLOAT:
        return take_float(json, size, out);
    case PZ_COMPLEX:
        if (json_array_size(json) != 2)
            return take_float(json, half, out);
        return take_float(json_array_get(json, 0), half, out) &&
               take_float(json_array_get(json, 1), half, out + half);
    case PZ_STRING:
    case PZ_RECORD:
        return take_bytes(json, type, out);
    default:
        return take_integer(json, type->dtype, out);
    }
}

enum pz_status pz_zarr_parse_fill(const json_t *json, const struct pz_zarr_type *type, uint8_t *out,
                                  struct pz_error *err)
{
    char name[PZ_DTYPE_NAME_MAX];

    if (!json || json_is_null(json) || take_value(json, type, out))
        return PZ_OK;
    return pz_fail(err, PZ_DAMAGED, "the fill value is no %s", pz_dtype_name(type->dtype, name));
}
