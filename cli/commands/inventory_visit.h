/* One step of an inventory: what a single name turns out to be. */
#ifndef PZ_CLI_COMMANDS_INVENTORY_VISIT_H
#define PZ_CLI_COMMANDS_INVENTORY_VISIT_H

#include "cli/commands/inventory.h"

struct pz_visit_list {
    struct pz_visit *items;
    size_t count, capacity;
};

struct pz_visit {
    struct pz_node *directory; /* in which `name` is to be looked up, unless the node is known */
    const char *name;          /* the end of `finding.path` */
    struct pz_node *node;
    uint64_t inode; /* of the node, or for a dataset of its .json; 0 if neither is known */
    struct pz_finding finding;
    enum {
        PZ_VISIT_NOTHING,
        PZ_VISIT_FOUND,
        PZ_VISIT_LINK,
        PZ_VISIT_PASSED_OVER,
        PZ_VISIT_NO_MEMORY
    } outcome;
    struct pz_visit_list children;
};

/*
 * Sets the outcome, and for a directory the children, some of which are found already. After a
 * link, the node is what it leads to, and visiting again looks at that. Threads may make different
 * visits at once.
 */
void pz_visit(const struct pz_inventory *inventory, struct pz_visit *visit);

/* Leaves `visit` empty. False when out of memory. */
bool pz_visit_move(struct pz_visit_list *list, struct pz_visit *visit);
void pz_visit_list_clear(struct pz_visit_list *list);
void pz_visit_clear(struct pz_visit *visit);
void pz_finding_clear(struct pz_finding *finding);

#endif
