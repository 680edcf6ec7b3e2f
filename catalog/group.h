/* A group as users see it: links followed, cycles cut, and numbered datasets offered as stacks. */
#ifndef PZ_CATALOG_GROUP_H
#define PZ_CATALOG_GROUP_H

#include "catalog/listing.h"

/* One user's view of a group. It costs nothing until it is asked about. */
struct pz_group {
    struct pz_catalog *catalog;
    struct pz_place place;
    struct pz_listing *listing;           /* NULL unless it has been listed */
    struct pz_dependencies *dependencies; /* if set, pz_group_find() adds what links rest on */
};

/* `group` is for pz_group_close() whatever happens. */
enum pz_status pz_group_open(struct pz_catalog *catalog, struct pz_file *file, const char *path,
                             struct pz_group *group, struct pz_error *err);
void pz_group_close(struct pz_group *group);
/* Sets `listing`. */
enum pz_status pz_group_load(struct pz_group *group, struct pz_error *err);

enum pz_item_kind {
    PZ_ITEM_ABSENT,
    PZ_ITEM_DATASET,
    PZ_ITEM_GROUP,
    PZ_ITEM_DANGLING,
    PZ_ITEM_STACK,
};

/* A member or a stack. It starts zeroed, and is for pz_item_clear() whatever happens. */
struct pz_item {
    const char *name;
    enum pz_item_kind kind;
    struct pz_object object;        /* after any links. Of a stack, at most the array is set */
    bool is_link;                   /* or a group that contains itself, which is shown as one */
    char *problem;                  /* where a dangling link points, and why that fails */
    const struct pz_series *series; /* of a stack; it lies in the group's listing */

    bool is_listed; /* then `index` is its place in the listing */
    size_t index;
    bool in_bulk;               /* one of many, so nothing about it is worth caching */
    struct pz_records *records; /* hold the name */
};

void pz_item_clear(struct pz_item *item);

/* The member of that stored name, which may be absent. It never lists the group. */
enum pz_status pz_group_find(const struct pz_group *group, const char *name, struct pz_item *out,
                             struct pz_error *err);

/* The rest needs the listing. */

void pz_group_stack(const struct pz_group *group, const struct pz_series *series,
                    struct pz_item *out);

enum {
    PZ_RECORDS_PER_REQUEST = 64
}; /* a millisecond or two, beside which a round trip is nothing */

/* It may take the item over, and then zeroes it. `position` counts the members of the visit. */
typedef enum pz_status pz_item_visitor(void *arg, size_t position, struct pz_item *item,
                                       struct pz_error *err);

struct pz_members_visit {
    const struct pz_group *group;
    const uint32_t *members; /* places in the listing; NULL stands for 0, 1, 2 and so on */
    size_t count;
    unsigned wanted; /* for the records of plain datasets, which are fetched many at a time */
    pz_item_visitor *visit;
    void *arg;
};

/* Visits members on several threads at once. */
enum pz_status pz_group_visit(const struct pz_members_visit *visit, struct pz_error *err);
/* The same, after which `then` gets each item too: in order, and on the calling thread. */
enum pz_status pz_group_visit_in_order(const struct pz_members_visit *visit, pz_item_visitor *then,
                                       struct pz_error *err);

#endif
