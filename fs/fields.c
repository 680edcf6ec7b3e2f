#include "fs/fields.h"

bool pz_field_get(json_t *fields, size_t index, uint32_t record_bytes, struct pz_field *out)
{
    const char *dtype;
    json_t *shape = NULL;
    json_int_t offset;
    struct pz_error ignored;

    out->fields = NULL;
    if (json_unpack(json_array_get(fields, index), "{ss sI ss s?o s?o}", "name", &out->name,
                    "offset", &offset, "dtype", &dtype, "shape", &shape, "fields",
                    &out->fields) != 0 ||
        !pz_dtype_parse(dtype, &out->array.dtype) || json_array_size(shape) > PZ_RANK_MAX ||
        offset < 0 || offset > record_bytes)
        return false;
    if (out->array.dtype.kind != PZ_RECORD)
        out->fields = NULL;
    out->offset = (uint32_t)offset;
    out->array.rank = (unsigned)json_array_size(shape);
    for (unsigned axis = 0; axis < out->array.rank; axis++)
        out->array.shape[axis] = (uint64_t)json_integer_value(json_array_get(shape, axis));
    return pz_array_check(&out->array, &ignored) == PZ_OK && pz_array_bytes(&out->array) > 0 &&
           pz_array_bytes(&out->array) <= record_bytes - out->offset;
}
