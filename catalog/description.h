/* The text of NAME.json. */
#ifndef PZ_CATALOG_DESCRIPTION_H
#define PZ_CATALOG_DESCRIPTION_H

#include "catalog/group.h"

/*
 * For free(). With a `selection`, as it is spelt, the description is of the `selected` array;
 * otherwise both are NULL.
 */
enum pz_status pz_item_describe(struct pz_catalog *catalog, const struct pz_group *group,
                                const struct pz_item *item, const char *selection,
                                const struct pz_array *selected, char **out, struct pz_error *err);

/* An object with one key to a line, for free(). NULL when out of memory. */
char *pz_json_text(json_t *object);

#endif
