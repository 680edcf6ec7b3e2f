/* What the tree needs to know about an item that is a dataset or a stack. */
#ifndef PZ_CATALOG_ITEM_H
#define PZ_CATALOG_ITEM_H

#include "catalog/stack.h"

enum pz_status pz_item_open(struct pz_catalog *catalog, const struct pz_group *group,
                            const struct pz_item *item, struct pz_dataset **out,
                            struct pz_error *err);

struct pz_facts {
    bool has_array;
    struct pz_array array;
    uint64_t stamp; /* changes whenever the bytes may have */
    int64_t modified_ns;
};

/* True if the item's record has the facts, so that pz_item_facts() needs to open nothing. */
bool pz_item_is_plain(const struct pz_item *item);

/*
 * If `dataset` is not NULL, the item is opened too. A SWMR dataset may have outgrown its facts.
 * After pz_stack_listed(), only the array is to be relied on.
 */
enum pz_status pz_item_facts(struct pz_catalog *catalog, const struct pz_group *group,
                             const struct pz_item *item, struct pz_facts *out,
                             struct pz_dataset **dataset, struct pz_error *err);

#endif
