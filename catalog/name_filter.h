/*
 * Every selection is first tried as the name of a member, so a program can ask for absent names
 * without end. Once a source has had many, the names of the group are read, and their hashes then
 * answer without a worker and without a cache entry for each.
 */
#ifndef PZ_CATALOG_NAME_FILTER_H
#define PZ_CATALOG_NAME_FILTER_H

#include "catalog/records.h"

/* True only if the group surely has no such member. */
bool pz_name_filter_excludes(struct pz_catalog *catalog, const struct pz_place *group,
                             const char *name);
/* Reports that a name was asked for in vain. */
void pz_name_filter_miss(struct pz_catalog *catalog, const struct pz_place *group);

#endif
