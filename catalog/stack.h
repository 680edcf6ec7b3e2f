/* Joins numbered datasets, such as an Eiger's data_000001, data_000002, along their first axis. */
#ifndef PZ_CATALOG_STACK_H
#define PZ_CATALOG_STACK_H

#include "catalog/catalog.h"

/* Some members of one group that share a stem. */
struct pz_series {
    char *name;   /* such as "data_stack" */
    size_t count; /* at least 1 */
    char **parts; /* the members' names, by rising number */
    uint64_t *numbers;
};

/* Finds the candidates by their names and kinds alone. The array is for pz_series_free(). */
enum pz_status pz_series_find(const struct pz_members *members, struct pz_series **out,
                              size_t *count, struct pz_error *err);
void pz_series_free(struct pz_series *series, size_t count);

/*
 * Opens a series of `group` as pz_format.open does; `notes` are all that NAME.json adds. Failing
 * with no array set means that the members form no stack, and none is shown.
 */
enum pz_status pz_stack_open(struct pz_catalog *catalog, const struct pz_place *group,
                             const struct pz_series *series, struct pz_opened *out,
                             struct pz_error *err);

#endif
