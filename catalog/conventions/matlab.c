/* MAT-files of version 7.3. Their axes are stored in reverse, and stay so. */

#include "base/text.h"
#include "catalog/conventions/subject.h"

static bool is_part(json_t *field, const char *name, uint32_t size, uint32_t offset)
{
    char dtype[PZ_DTYPE_NAME_MAX];

    pz_dtype_name((struct pz_dtype){PZ_FLOAT, size}, dtype);
    return strcmp(pz_text_at(field, "name"), name) == 0 &&
           strcmp(pz_text_at(field, "dtype"), dtype) == 0 &&
           json_integer_value(json_object_get(field, "offset")) == offset;
}

/* Complex integers stay compounds, since NumPy has no such type. */
static void read_complex(struct pz_meaning *meaning)
{
    uint32_t half = meaning->array.dtype.size / 2;

    if ((half == 4 || half == 8) && is_part(json_array_get(meaning->fields, 0), "real", half, 0) &&
        is_part(json_array_get(meaning->fields, 1), "imag", half, half))
        meaning->array.dtype.kind = PZ_COMPLEX;
}

static struct pz_dtype dtype_of(const char *class)
{
    struct pz_dtype dtype;

    if (strcmp(class, "single") == 0)
        return (struct pz_dtype){PZ_FLOAT, 4};
    if (strcmp(class, "logical") == 0 || strcmp(class, "char") == 0)
        return (struct pz_dtype){PZ_UINT, *class == 'c' ? 2 : 1};
    return strstr(class, "int") && pz_dtype_parse(class, &dtype) ? dtype
                                                                 : (struct pz_dtype){PZ_FLOAT, 8};
}

/* In place of an empty array stands its size, in MATLAB's order of axes. */
static void read_empty(struct pz_subject *subject, const char *class, json_t *sizes)
{
    size_t rank = json_array_size(sizes);
    struct pz_array array = {.dtype = dtype_of(class), .rank = (unsigned)rank};
    bool is_sound = rank <= PZ_RANK_MAX;
    struct pz_error ignored;

    for (size_t i = 0; is_sound && i < rank; i++) {
        json_t *size = json_array_get(sizes, i);
        is_sound = json_is_integer(size) && json_integer_value(size) >= 0;
        array.shape[rank - 1 - i] = (uint64_t)json_integer_value(size);
    }
    if (!is_sound || pz_array_check(&array, &ignored) != PZ_OK || pz_array_bytes(&array) > 0) {
        pz_subject_note(subject, "MATLAB_empty is ignored: the values are no empty array's size");
        return;
    }
    subject->meaning->array = array;
    pz_subject_set(subject, "value", strcmp(class, "char") == 0 ? json_string("") : json_array());
}

/* Appends a code point as UTF-8. */
static char *put_letter(char *out, uint32_t code)
{
    unsigned more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

    *out++ = (char)((more ? 0xff80 >> more : 0) | code >> 6 * more);
    while (more-- > 0)
        *out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return out;
}

/* Text is UTF-16, and each of its lines is a column of the stored matrix. */
static json_t *line_json(json_t *matrix, size_t column)
{
    char text[3 * PZ_VALUE_ELEMENTS_MAX], *end = text;
    uint32_t high = 0;

    for (size_t i = 0; i < pz_min(json_array_size(matrix), PZ_VALUE_ELEMENTS_MAX); i++) {
        uint32_t code =
            (uint16_t)json_integer_value(json_array_get(json_array_get(matrix, i), column));
        if (code >> 10 == 0xdc00 >> 10 && high)
            code = 0x10000 + ((high & 0x3ff) << 10 | (code & 0x3ff));
        high = code >> 10 == 0xd800 >> 10 ? code : 0;
        if (!high)
            end = put_letter(end, code);
    }
    return pz_text_json(text, (size_t)(end - text));
}

static void read_text(struct pz_subject *subject, json_t *matrix)
{
    const struct pz_array *array = &subject->meaning->array;

    if (!json_is_array(matrix) || array->rank != 2 ||
        !pz_dtype_equal(array->dtype, dtype_of("char")))
        return;
    json_t *lines = array->shape[1] == 1 ? line_json(matrix, 0) : json_array();
    for (size_t i = 0; json_is_array(lines) && i < json_array_size(json_array_get(matrix, 0)); i++)
        lines = pz_json_append(lines, line_json(matrix, i));
    pz_subject_set(subject, "value", lines);
}

void pz_read_matlab(struct pz_subject *subject)
{
    const char *class = pz_text_at(subject->attributes, "MATLAB_class");
    double is_empty;

    if (!*class)
        return;
    json_t *value = pz_subject_value(subject);
    if (pz_number_of(json_object_get(subject->attributes, "MATLAB_empty"), &is_empty) &&
        is_empty != 0)
        read_empty(subject, class, value);
    else if (strcmp(class, "char") == 0)
        read_text(subject, value);
    else
        read_complex(subject->meaning);
    json_decref(value);
}
