/* The values of small datasets, in any format, as metadata needs them. */
#ifndef PZ_CATALOG_VALUES_H
#define PZ_CATALOG_VALUES_H

#include "catalog/dataset.h"

/*
 * "value" for NAME.json, for a format that did not give it. `*out` is NULL for a dataset that is
 * too large, unreadable or a compound.
 */
enum pz_status pz_dataset_value(struct pz_catalog *catalog, const struct pz_dataset *dataset,
                                json_t **out, struct pz_error *err);

/*
 * All of a dataset that has no raw form, such as variable-length strings, as "value" would have
 * it: lists within lists, and an object for a compound. PZ_UNSUPPORTED says why not.
 */
enum pz_status pz_object_values(struct pz_catalog *catalog, const struct pz_object *object,
                                json_t **out, struct pz_error *err);

/* How a dataset's numbers run, in C order. */
struct pz_progression {
    bool is_even;       /* they are finite, and lie on a line; only then are the next two set */
    double first, step; /* without the digits that storing them as floats has added */
};

/* It is cached. What it rests on joins `dependencies`. What cannot be read is not even. */
enum pz_status pz_catalog_progression(struct pz_catalog *catalog, const struct pz_object *object,
                                      struct pz_dependencies *dependencies,
                                      struct pz_progression *out, struct pz_error *err);

/* The number with the fewest decimal digits that is within `error` of `number`. */
double pz_number_shortened(double number, double error);

#endif
