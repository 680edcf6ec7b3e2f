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

/* The details of a dataset whose record `is_table`, with all of it as their "value". */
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

#endif
