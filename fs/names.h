/* The names under which a group's items appear. They are unique, legal and stable. */
#ifndef PZ_FS_NAMES_H
#define PZ_FS_NAMES_H

#include "base/table.h"
#include "catalog/group.h"
#include "fs/views/views.h"

/* Room for any name that FUSE can pass, with an extension. */
enum { PZ_NAME_ROOM = 1024 + 128 };

/* A dataset or a stack has a stem, to which views add extensions. Other items have a whole name. */
struct pz_shown {
    struct pz_table_link by_text;
    const struct pz_item *item;
    const char *text;
};

struct pz_names {
    struct pz_ref ref;
    struct pz_group group;
    struct pz_shown *shown; /* one for each item, in their order */
    struct pz_table stems, whole_names;
};

static inline bool pz_item_has_views(const struct pz_item *item)
{
    return item->kind == PZ_ITEM_DATASET || item->kind == PZ_ITEM_STACK;
}

enum pz_status pz_names_get(struct pz_catalog *catalog, struct pz_file *file, const char *path,
                            struct pz_names **out, struct pz_error *err);

/* Each is NULL if there is no such item. */
const struct pz_shown *pz_names_stem(struct pz_names *names, const char *text, size_t length);
const struct pz_shown *pz_names_whole(struct pz_names *names, const char *text);
const struct pz_shown *pz_names_member(const struct pz_names *names, const char *stored_name);

/* Splits off a view's extension. False if the name ends in none. */
bool pz_name_split(const char *name, size_t *stem_length, enum pz_view *view);

/* For ImageJ links and selections, which give way to all else: adds `~` until `name` is free. */
void pz_names_give_way(struct pz_names *names, char name[PZ_NAME_ROOM]);

/* False if the array has no such link. */
bool pz_names_imagej(struct pz_names *names, const struct pz_shown *shown,
                     const struct pz_array *array, char out[PZ_NAME_ROOM]);

#endif
