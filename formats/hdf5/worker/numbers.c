/*
 * The `value` of a record. Files hold tens of thousands of small arrays, and `ls -l` needs the size
 * of each one's text. Building it as JSON, to be parsed and written again, would double that time.
 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/decimal.h"
#include "formats/hdf5/worker/answers.h"
#include "formats/hdf5/worker/values.h"

/* With its comma, and in the worst case a pair of brackets for each axis. */
enum { NUMBER_ROOM = PZ_DECIMAL_MAX + 1 + 2 * H5S_MAX_RANK };

/* As base/json.h would have it. */
static char *write_number(char *out, struct pz_dtype dtype, const uint8_t *value)
{
    unsigned spare_bits = 64 - 8 * dtype.size;
    union {
        uint64_t bits;
        float single;
        double real;
    } number = {0};

    memcpy(&number, value, dtype.size);
    if (dtype.kind == PZ_INT)
        return pz_decimal_signed(out, (int64_t)(number.bits << spare_bits) >> spare_bits);
    if (dtype.kind == PZ_UINT)
        return number.bits <= INT64_MAX ? pz_decimal_unsigned(out, number.bits)
                                        : out + sprintf(out, "\"%" PRIu64 "\"", number.bits);
    double real = dtype.size == sizeof(float) ? number.single : number.real;
    if (isfinite(real))
        return pz_decimal_real(out, real, false);
    return out + sprintf(out, "\"%s\"", pz_json_real_name(real));
}

static char *write_array(char *out, const struct pz_array *array, unsigned axis,
                         const uint8_t **next)
{
    if (axis == array->rank) {
        *next += array->dtype.size;
        return write_number(out, array->dtype, *next - array->dtype.size);
    }
    for (uint64_t i = 0; i < array->shape[axis]; i++) {
        *out++ = i ? ',' : '[';
        out = write_array(out, array, axis + 1, next);
    }
    *out++ = ']';
    return out;
}

char *pz_answer_numbers(const struct pz_h5_dataset *dataset)
{
    const struct pz_array *array = &dataset->array;
    uint64_t values[PZ_VALUE_ELEMENTS_MAX] = {0};
    char text[PZ_VALUE_ELEMENTS_MAX * NUMBER_ROOM];
    size_t size = array->dtype.size, bytes = pz_array_bytes(array);

    if (array->dtype.kind > PZ_FLOAT || size > sizeof *values ||
        (array->dtype.kind == PZ_FLOAT && size < sizeof(float)) || bytes == 0 ||
        bytes > PZ_VALUE_ELEMENTS_MAX * size || array->rank != dataset->rank ||
        dataset->element.converted >= 0 || H5Tget_class(dataset->type) == H5T_ENUM ||
        !pz_values_are_at_hand(dataset, PZ_VALUE_CHUNK_MAX) ||
        H5Dread(dataset->id, dataset->type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0)
        return NULL;
    if (dataset->element.swap_width)
        pz_swap_bytes((uint8_t *)values, bytes, dataset->element.swap_width);
    const uint8_t *next = (const uint8_t *)values;
    return strndup(text, (size_t)(write_array(text, array, 0, &next) - text));
}
