#include "volume/array.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/arith.h"
#include "base/table.h"

static const char *const kind_names[] = {
    [PZ_UINT] = "uint", [PZ_INT] = "int",  [PZ_FLOAT] = "float", [PZ_COMPLEX] = "complex",
    [PZ_BOOL] = "bool", [PZ_STRING] = "S", [PZ_RECORD] = "V",
};

const char *pz_dtype_name(struct pz_dtype dtype, char out[PZ_DTYPE_NAME_MAX])
{
    uint64_t number = dtype.kind <= PZ_COMPLEX ? 8 * (uint64_t)dtype.size : dtype.size;

    if (dtype.kind == PZ_BOOL)
        snprintf(out, PZ_DTYPE_NAME_MAX, "%s", kind_names[PZ_BOOL]);
    else
        snprintf(out, PZ_DTYPE_NAME_MAX, "%s%" PRIu64, kind_names[dtype.kind], number);
    return out;
}

static bool numpy_has(struct pz_dtype dtype)
{
    static const uint32_t sizes[] = {[PZ_UINT] = 1 | 2 | 4 | 8,
                                     [PZ_INT] = 1 | 2 | 4 | 8,
                                     [PZ_FLOAT] = 2 | 4 | 8 | 16,
                                     [PZ_COMPLEX] = 8 | 16 | 32};

    if (dtype.kind > PZ_COMPLEX)
        return dtype.size > 0;
    return __builtin_popcount(dtype.size) == 1 && (sizes[dtype.kind] & dtype.size);
}

bool pz_dtype_parse(const char *name, struct pz_dtype *out)
{
    uint64_t number = strtoull(name + strcspn(name, "0123456789"), NULL, 10);

    for (enum pz_kind kind = PZ_UINT; kind <= PZ_RECORD; kind++) {
        uint64_t size = kind <= PZ_COMPLEX ? number / 8 : kind == PZ_BOOL ? 1 : number;
        struct pz_dtype dtype = {kind, (uint32_t)size};
        char spelt[PZ_DTYPE_NAME_MAX];
        if (numpy_has(dtype) && strcasecmp(name, pz_dtype_name(dtype, spelt)) == 0) {
            *out = dtype;
            return true;
        }
    }
    return false;
}

enum pz_status pz_array_check(const struct pz_array *array, struct pz_error *err)
{
    uint64_t bytes = array->dtype.size;

    if (array->rank > PZ_RANK_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "rank %u is above the limit of %d", array->rank,
                       PZ_RANK_MAX);
    if (bytes == 0)
        return pz_fail(err, PZ_DAMAGED, "the element type has no size");
    for (unsigned axis = 0; axis < array->rank; axis++)
        bytes = pz_mul_capped(bytes, pz_max(array->shape[axis], 1));
    if (bytes >> 62)
        return pz_fail(err, PZ_TOO_LARGE, "the shape is above the limit of 4 EiB");
    return PZ_OK;
}

static uint64_t product(const struct pz_array *array, unsigned from, unsigned to)
{
    uint64_t result = 1;

    for (unsigned axis = from; axis < to; axis++)
        result *= array->shape[axis];
    return result;
}

bool pz_array_equal(const struct pz_array *a, const struct pz_array *b)
{
    return pz_dtype_equal(a->dtype, b->dtype) && a->rank == b->rank &&
           memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

uint64_t pz_array_hash(uint64_t seed, const struct pz_array *array)
{
    return pz_hash(pz_hash(seed, &array->dtype, sizeof array->dtype), array->shape,
                   array->rank * sizeof *array->shape);
}

uint64_t pz_array_bytes(const struct pz_array *array)
{
    return product(array, 0, array->rank) * array->dtype.size;
}

void pz_array_strides(const struct pz_array *array, int64_t strides[PZ_RANK_MAX])
{
    uint64_t stride = array->dtype.size;

    for (unsigned axis = array->rank; axis-- > 0; stride *= array->shape[axis])
        strides[axis] = (int64_t)stride;
}

bool pz_array_is_image(const struct pz_array *array)
{
    enum pz_kind kind = array->dtype.kind;

    return (kind <= PZ_FLOAT || kind == PZ_BOOL) && array->rank >= 2 && pz_array_bytes(array) > 0;
}

uint64_t pz_array_frame_bytes(const struct pz_array *array)
{
    return product(array, array->rank - 2, array->rank) * array->dtype.size;
}

uint64_t pz_array_frame_count(const struct pz_array *array)
{
    return product(array, 0, array->rank - 2);
}
