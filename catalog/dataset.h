/* Opens datasets. Both calls succeed for an unreadable one too, unless trying again might help. */
#ifndef PZ_CATALOG_DATASET_H
#define PZ_CATALOG_DATASET_H

#include "catalog/parts.h"

/* Gives a reference to a cached dataset. */
enum pz_status pz_catalog_dataset(struct pz_catalog *catalog, const struct pz_object *object,
                                  struct pz_dataset **out, struct pz_error *err);

/*
 * For one of many, which would push all else out of the cache. It is cached only if it is made of
 * others in turn. `depth` counts the virtual datasets above it.
 */
enum pz_status pz_catalog_part(struct pz_catalog *catalog, const struct pz_object *object,
                               unsigned depth, struct pz_dataset **out, struct pz_error *err);

#endif
