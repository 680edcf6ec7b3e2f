/* NAME.npy: version 1.0 of NumPy's format, with its header padded to a page. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "fs/views/format.h"

static const char magic[] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0};
enum { TEXT_START = sizeof magic + 2 };

static const struct {
    char letter;
    uint32_t sizes; /* the powers of two that NumPy has, ORed; 0 for bytes of any length */
} kinds[] = {
    [PZ_UINT] = {'u', 1 | 2 | 4 | 8},
    [PZ_INT] = {'i', 1 | 2 | 4 | 8},
    [PZ_FLOAT] = {'f', 2 | 4 | 8 | 16},
    [PZ_COMPLEX] = {'c', 8 | 16 | 32},
    [PZ_BOOL] = {'b', 1},
    [PZ_STRING] = {'S', 0},
    [PZ_RECORD] = {'V', 0},
};

static enum pz_status suits(const struct pz_array *array, struct pz_error *err)
{
    uint32_t size = array->dtype.size;
    uint32_t sizes = kinds[array->dtype.kind].sizes;

    if (sizes ? (size & (size - 1)) || !(size & sizes) : size > INT32_MAX)
        return pz_view_refuse_type("NumPy", array->dtype, err);
    return PZ_OK;
}

static enum pz_status wrap(const struct pz_array *array, const char *raw_name,
                           struct pz_wrapping *out, struct pz_error *err)
{
    (void)raw_name;
    char *head = malloc(PZ_VIEW_ALIGNMENT);
    if (!head)
        return pz_fail_memory(err);
    memcpy(head, magic, sizeof magic);
    pz_store_le16(head + sizeof magic, PZ_VIEW_ALIGNMENT - TEXT_START);

    /* The longest shape takes a fifth of the page. */
    char *at = head + TEXT_START;
    char *end = head + PZ_VIEW_ALIGNMENT - 1;
    bool ordered = kinds[array->dtype.kind].sizes && array->dtype.size > 1;
    at += snprintf(at, (size_t)(end - at),
                   "{'descr': '%c%c%" PRIu32 "', 'fortran_order': False, 'shape': (",
                   ordered ? '<' : '|', kinds[array->dtype.kind].letter, array->dtype.size);
    for (unsigned axis = 0; axis < array->rank; axis++)
        at += snprintf(at, (size_t)(end - at), "%s%" PRIu64, axis ? ", " : "", array->shape[axis]);
    at = stpcpy(at, array->rank == 1 ? ",), }" : "), }");
    memset(at, ' ', (size_t)(end - at));
    *end = '\n';

    *out = (struct pz_wrapping){.head = head, .head_bytes = PZ_VIEW_ALIGNMENT, .has_volume = true};
    return PZ_OK;
}

const struct pz_view_format pz_view_npy = {.extension = "npy", .suits = suits, .wrap = wrap};
