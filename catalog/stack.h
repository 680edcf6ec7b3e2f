/* Joins the members of a series along their first axis. The group must have been listed. */
#ifndef PZ_CATALOG_STACK_H
#define PZ_CATALOG_STACK_H

#include "catalog/dataset.h"
#include "catalog/group.h"

/* As pz_catalog_dataset(). The dataset has no array if the members form no stack. */
enum pz_status pz_stack_open(const struct pz_group *group, const struct pz_series *series,
                             struct pz_dataset **out, struct pz_error *err);

/*
 * Makes the stack's item, with its array, without building the stack. Names such as ch1 and ch2
 * are seldom meant as one volume, so a stack `is_listed` only if its parts lie in other files, or
 * are images of one frame shape.
 */
enum pz_status pz_stack_listed(const struct pz_group *group, const struct pz_series *series,
                               struct pz_item *item, bool *is_listed, struct pz_error *err);

/* Keys for NAME.json, for a stack that ends after `count` members. NULL when out of memory. */
json_t *pz_stack_json_keys(const struct pz_group *group, const struct pz_series *series,
                           size_t count);

/* How many numbers the names of the members skip. */
uint64_t pz_stack_gaps(const struct pz_group *group, const struct pz_series *series);

#endif
