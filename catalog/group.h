/* A group as users see it: links followed, cycles cut, and numbered datasets offered as stacks. */
#ifndef PZ_CATALOG_GROUP_H
#define PZ_CATALOG_GROUP_H

#include "catalog/stack.h"

enum pz_item_kind { PZ_ITEM_DATASET, PZ_ITEM_GROUP, PZ_ITEM_DANGLING, PZ_ITEM_STACK };

struct pz_item {
    const char *name;
    enum pz_item_kind kind;
    const struct pz_record *member; /* NULL for a stack */
    const struct pz_series *series; /* NULL for all else */
    struct pz_place target;         /* set for a link, and for a group that contains itself */
    char *problem;                  /* where a dangling link points, and why that fails */
};

struct pz_group {
    struct pz_place place;
    struct pz_dependencies dependencies;
    struct pz_item *items; /* the members in the order of their names, then the stacks */
    size_t count;

    struct pz_listing *listing;
    struct pz_series *series;
    size_t series_count;
};

/* `group` starts zeroed, and needs pz_group_clear() whatever happens. After that it is constant. */
enum pz_status pz_group_load(struct pz_catalog *catalog, struct pz_file *file, const char *path,
                             struct pz_group *group, struct pz_error *err);
void pz_group_clear(struct pz_group *group);

/* Where a dataset or a group is. The caller clears it. */
enum pz_status pz_item_place(const struct pz_group *group, const struct pz_item *item,
                             struct pz_place *out, struct pz_error *err);

/* The rest is for datasets and stacks. */

enum pz_status pz_item_open(struct pz_catalog *catalog, const struct pz_group *group,
                            const struct pz_item *item, struct pz_dataset **out,
                            struct pz_error *err);

struct pz_facts {
    bool has_array;
    struct pz_array array;
    uint64_t stamp; /* changes whenever the bytes may have */
    int64_t modified_ns;
};

/* True if the listing has the facts, so that pz_item_facts() needs to open nothing. */
bool pz_item_is_plain(const struct pz_item *item);

/* If `dataset` is not NULL, the item is opened too. A SWMR dataset may have outgrown its facts. */
enum pz_status pz_item_facts(struct pz_catalog *catalog, const struct pz_group *group,
                             const struct pz_item *item, struct pz_facts *out,
                             struct pz_dataset **dataset, struct pz_error *err);

#endif
