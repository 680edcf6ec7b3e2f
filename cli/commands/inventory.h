/* Finds every dataset under some PATHs, and whatever stands in the way of others. */
#ifndef PZ_CLI_COMMANDS_INVENTORY_H
#define PZ_CLI_COMMANDS_INVENTORY_H

#include <jansson.h>

#include "cli/arguments/arguments.h"
#include "cli/commands/target.h"

enum pz_finding_kind {
    PZ_FOUND_DATASET,
    PZ_FOUND_RAWLESS,    /* variable-length data and the like, which is no fault */
    PZ_FOUND_UNREADABLE, /* a folder, a file, a group or a dataset */
    PZ_FOUND_DANGLING,
    PZ_FOUND_NOTHING, /* a PATH below which there is none of the above, and no link */
};

struct pz_finding {
    enum pz_finding_kind kind;
    char *path;           /* continues the PATH that was typed; a dataset's has no extension */
    struct pz_node *node; /* a view of the dataset */
    json_t *facts;        /* its .json, less the attributes; NULL for anything else */
    char *problem;        /* NULL for a sound dataset */
    size_t operand;       /* the PATH that led here, counted within the inventory */
    bool named;           /* a PATH is this very dataset */
    bool repeats;         /* an earlier finding is this dataset under another name */
};

bool pz_finding_has_layout(const struct pz_finding *finding, const char *name);

struct pz_inventory {
    struct pz_target target;
    struct pz_finding *findings; /* in the natural order of their paths */
    size_t count;
    uint64_t passed_over; /* files in its folders that are not sources */
};

typedef void pz_inventory_fn(void *arg, const struct pz_inventory *inventory);

/*
 * Calls `use` for each run of operands that lie in one tree, and returns whether there was any.
 * It reports each PATH that cannot be opened, and then sets `exit_status`. A link is followed only
 * if what it leads to is not found otherwise.
 */
bool pz_inventory_all(const struct pz_arguments *arguments, pz_inventory_fn *use, void *arg,
                      int *exit_status);

/* Runs parts that read little from the tree and cannot fail, several at once. */
void pz_inventory_for(const struct pz_inventory *inventory, size_t count, pz_part_fn *part,
                      void *arg);

/* Opens another view of the dataset to which `view` belongs. */
enum pz_status pz_inventory_open(const struct pz_inventory *inventory, struct pz_node *view,
                                 enum pz_view wanted, struct pz_handle **out, struct pz_error *err);

#endif
