/* HDF5's types, values and attributes as JSON. Every result is NULL when out of memory. */
#ifndef PZ_FORMATS_HDF5_WORKER_VALUES_H
#define PZ_FORMATS_HDF5_WORKER_VALUES_H

#include <jansson.h>

#include "formats/hdf5/worker/library.h"

/* In bytes of JSON, roughly. A value past either limit is left out, and says so. */
enum {
    PZ_VALUE_TEXT_MAX = 256 * 1024,
    PZ_ATTRIBUTES_TEXT_MAX = 1024 * 1024,
};

/* Numbers past JSON's reach (NaN, the infinities, integers from 2^63) become strings. */
json_t *pz_json_unsigned(uint64_t number);

/* One value of `type`, which must be a type for memory. */
json_t *pz_json_value(hid_t type, const void *value);
json_t *pz_json_attributes(hid_t object);

/* json_object_set_new() for a key of any bytes. */
bool pz_json_set(json_t *object, const char *key, json_t *value);

#endif
