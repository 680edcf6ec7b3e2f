/*
 * The names under which a group's items appear. They are unique, legal and stable.
 *
 * A dataset or a stack has a *stem*, to which views add extensions. Any other item has a *whole
 * name*. Nearly all appear under their stored names, and so are found without listing the group.
 * The rest are *renamed*: those that need escaping, whole names that a dataset's file has taken,
 * and stacks. Each of these gains `~` until it is free.
 */
#ifndef PZ_FS_NAMES_H
#define PZ_FS_NAMES_H

#include "catalog/item.h"
#include "fs/views/views.h"

/* Room for any name that FUSE can pass, with an extension. */
enum { PZ_NAME_ROOM = 1024 + 128 };

struct pz_shown {
    const struct pz_item *item;
    const char *text;
};

/*
 * The names of one group, for one request. A lookup that fails finds nothing and sets `failure`, so
 * pz_names_status() has the last word on any result.
 */
struct pz_names {
    struct pz_group group;
    struct pz_renamed *renamed;  /* NULL until it is needed */
    struct pz_names_item *items; /* those handed out */
    struct pz_error failure;
};

static inline bool pz_item_has_views(const struct pz_item *item)
{
    return item->kind == PZ_ITEM_DATASET || item->kind == PZ_ITEM_STACK;
}

/* `names` is for pz_names_close() whatever happens. */
enum pz_status pz_names_open(struct pz_catalog *catalog, struct pz_file *file, const char *path,
                             struct pz_names *names, struct pz_error *err);
void pz_names_close(struct pz_names *names);
/* The first failure of a lookup, or else `status`. */
enum pz_status pz_names_status(const struct pz_names *names, enum pz_status status,
                               struct pz_error *err);

/* Each is NULL if there is no such item, and lasts until the names are closed. */
const struct pz_shown *pz_names_stem(struct pz_names *names, const char *text, size_t length);
const struct pz_shown *pz_names_whole(struct pz_names *names, const char *text);
const struct pz_shown *pz_names_member(struct pz_names *names, const char *stored_name);
/* The stem or the whole name of an item of the group. */
const char *pz_names_text(struct pz_names *names, const struct pz_item *item);

/* Whether a dataset of this stored name has it as its stem. */
bool pz_name_is_stem(const char *name);
/* Splits off a view's extension. False if the name ends in none. */
bool pz_name_split(const char *name, size_t *stem_length, enum pz_view *view);

/* For ImageJ links and selections, which give way to all else: adds `~` until `name` is free. */
void pz_names_give_way(struct pz_names *names, char name[PZ_NAME_ROOM]);

/* False if the array has no such link. */
bool pz_names_imagej(struct pz_names *names, const struct pz_shown *shown,
                     const struct pz_array *array, char out[PZ_NAME_ROOM]);

#endif
