/* HDF5's types, values and attributes as JSON. Every result is NULL when out of memory. */
#ifndef PZ_FORMATS_HDF5_WORKER_VALUES_H
#define PZ_FORMATS_HDF5_WORKER_VALUES_H

#include "base/json.h"
#include "formats/hdf5/worker/dataset.h"

/* In bytes of JSON, roughly. A value past either limit is left out, and says so. */
enum {
    PZ_VALUE_TEXT_MAX = 256 * 1024,
    PZ_ATTRIBUTES_TEXT_MAX = 1024 * 1024,
};

/* One value of `type`, which must be a type for memory. */
json_t *pz_json_value(hid_t type, const void *value);
json_t *pz_json_attribute(hid_t object, const char *name);
json_t *pz_json_attributes(hid_t object);

/*
 * Adds "value" to `details` if the dataset is small, or with `is_whole` within the far higher
 * limits of PZ_WANT_VALUES. False when out of memory.
 */
bool pz_json_add_values(json_t *details, const struct pz_h5_dataset *dataset, bool is_whole);

/* Whether reading them takes no plugin, no other file, and no decoding of a larger chunk. */
bool pz_values_are_at_hand(const struct pz_h5_dataset *dataset, uint64_t chunk_max);

/* For a dataset with no array: `is_text` and `is_table` of its record. */
bool pz_values_are_text(const struct pz_h5_dataset *dataset);
bool pz_values_are_table(const struct pz_h5_dataset *dataset);

/* json_object_set_new() for a key of any bytes. */
bool pz_json_set(json_t *object, const char *key, json_t *value);

#endif
