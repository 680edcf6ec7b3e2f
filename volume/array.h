/* The type and shape of an array. Values are always little-endian and in C order. */
#ifndef PZ_VOLUME_ARRAY_H
#define PZ_VOLUME_ARRAY_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/selection.h"

enum pz_kind { PZ_UINT, PZ_INT, PZ_FLOAT, PZ_COMPLEX, PZ_BOOL, PZ_STRING, PZ_RECORD };

struct pz_dtype {
    enum pz_kind kind;
    uint32_t size; /* in bytes */
};

struct pz_array {
    struct pz_dtype dtype;
    unsigned rank; /* 0 for a scalar */
    uint64_t shape[PZ_RANK_MAX];
};

/* NumPy's name, such as "uint16", "S8" or "V11". Returns `out`. */
enum { PZ_DTYPE_NAME_MAX = 24 };
const char *pz_dtype_name(struct pz_dtype dtype, char out[PZ_DTYPE_NAME_MAX]);
/* The reverse, in any letter case. False for an unknown name. */
bool pz_dtype_parse(const char *name, struct pz_dtype *out);

static inline bool pz_dtype_equal(struct pz_dtype a, struct pz_dtype b)
{
    return a.kind == b.kind && a.size == b.size;
}

bool pz_array_equal(const struct pz_array *a, const struct pz_array *b);

/* Refuses an array of 2^62 bytes or more, counting empty axes as 1. All else assumes this. */
enum pz_status pz_array_check(const struct pz_array *array, struct pz_error *err);

uint64_t pz_array_hash(uint64_t seed, const struct pz_array *array);
uint64_t pz_array_bytes(const struct pz_array *array);
/* The bytes between neighbours along each axis. */
void pz_array_strides(const struct pz_array *array, int64_t strides[PZ_RANK_MAX]);

/* Integers, floats or booleans, of rank 2 or more, and not empty. */
bool pz_array_is_image(const struct pz_array *array);
/* A frame is the last two axes; the axes before them fold into the count. Needs rank 2 or more. */
uint64_t pz_array_frame_bytes(const struct pz_array *array);
uint64_t pz_array_frame_count(const struct pz_array *array);

#endif
