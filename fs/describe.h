/* The descriptions of datasets as typed records, for ls and check. */
#ifndef PZ_FS_DESCRIBE_H
#define PZ_FS_DESCRIBE_H

#include "catalog/description.h"
#include "fs/tree.h"

struct pz_described {
    struct pz_node *directory;
    const char *stem; /* the name of its files without their extension */
    const struct pz_description *description;
    const struct pz_array *selected; /* if the stem has a selection; otherwise NULL */
    uint64_t stamp;                  /* the same for hard links to one dataset */
};

struct pz_describer {
    unsigned wanted; /* as for pz_item_description() */
    /* May be called on several threads at once. It borrows `dataset` for the call. */
    enum pz_status (*take)(void *arg, const struct pz_described *dataset, struct pz_error *err);
    void *arg;
};

/* Of the dataset to which a view belongs. */
enum pz_status pz_node_describe(struct pz_tree *tree, struct pz_node *view,
                                const struct pz_describer *describer, struct pz_error *err);

/* pz_directory_open(), but most datasets of a group go to `describer` and get no names. */
enum pz_status pz_directory_describe(struct pz_tree *tree, struct pz_node *node,
                                     const struct pz_describer *describer,
                                     struct pz_directory **out, struct pz_error *err);

#endif
