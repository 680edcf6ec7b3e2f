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
    char *path; /* continues the PATH that was typed; a dataset's has no extension */
    /* Of a dataset */
    struct pz_node *directory;
    char *stem;
    struct pz_wire_writer record; /* encoded, since there can be millions; see below */
    json_t *json;                 /* its .json less the attributes, if --json was given */
    uint64_t stamp;
    bool is_stack;

    char *problem;  /* NULL for a sound dataset */
    size_t operand; /* the PATH that led here, counted within the inventory */
    bool named;     /* a PATH is this very dataset */
    bool repeats;   /* an earlier finding is this dataset under another name */
};

/* With a summary. For anything but a dataset it is empty. */
struct pz_record pz_finding_record(const struct pz_finding *finding);

struct pz_inventory {
    struct pz_target target;
    struct pz_finding *findings; /* in the natural order of their paths */
    size_t count;
    bool with_json;
    char **passed_over; /* the paths of the files in its folders that are not sources */
    size_t passed_over_count;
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

/* Opens a view of a dataset that was found. */
enum pz_status pz_inventory_open(const struct pz_inventory *inventory,
                                 const struct pz_finding *dataset, enum pz_view view,
                                 struct pz_handle **out, struct pz_error *err);

#endif
