/* The members of a compound, from the list in struct pz_meaning. */
#ifndef PZ_FS_FIELDS_H
#define PZ_FS_FIELDS_H

#include <jansson.h>

#include "volume/array.h"

/* The pointers are borrowed from the list. */
struct pz_field {
    const char *name;
    uint32_t offset;
    struct pz_array array; /* of rank 0 unless the member is an array */
    json_t *fields;        /* of a nested compound, or NULL */
};

/* False if the item is no member that lies inside a record of `record_bytes`. */
bool pz_field_get(json_t *fields, size_t index, uint32_t record_bytes, struct pz_field *out);

#endif
