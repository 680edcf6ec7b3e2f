/* A source file, or a group in one, as a directory. */
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "fs/find.h"

#define ERROR_NAME "ERROR.txt"

enum {
    DANGLING_TEXT_MAX = 2048, /* well within what a symbolic link can hold */
    TRIES = 8,                /* a file that is replaced while it is being read is not broken */
};

/* Whether a directory that fails so exists all the same, and can show why it is empty. */
static bool is_broken(enum pz_status status)
{
    return status != PZ_OK && status != PZ_NOT_FOUND && status != PZ_INTERRUPTED &&
           status != PZ_NO_MEMORY;
}

static enum pz_status find_error(const struct pz_search *search, struct pz_found *found,
                                 struct pz_error *err)
{
    uint64_t size;
    char *line = pz_text_line(err->text);
    char *text = line ? pz_text_format("%s\n", line) : NULL;

    free(line);
    found->kind = PZ_NODE_ERROR;
    pz_tree_restat(search->tree, search->directory, &size, &found->modified_ns);
    return pz_found_text(found, text, err);
}

static enum pz_status find_dangling(const struct pz_item *item, struct pz_found *found,
                                    struct pz_error *err)
{
    char *text = pz_text_line(item->problem);

    if (text && strlen(text) > DANGLING_TEXT_MAX)
        text[DANGLING_TEXT_MAX] = '\0';
    PZ_TRY(pz_symlink_to_text(found, text, err));
    found->kind = PZ_NODE_DANGLING;
    return PZ_OK;
}

/* How many paths lead to an item: it and each group above it can have several hard links. */
static unsigned paths_to(const struct pz_node *directory, const struct pz_item *item)
{
    uint64_t own = pz_max(item->object.record.hard_links, 1);

    return item->is_link || item->series ? 1 : (unsigned)pz_min(directory->paths * own, INT32_MAX);
}

/* 0 for a dataset that has only the one name. */
static uint64_t raw_identity(const struct pz_node *directory, const struct pz_item *item)
{
    const struct pz_object *object = &item->object;

    return paths_to(directory, item) > 1
               ? pz_hash_text(object->record.object, object->place.file->path)
               : 0;
}

static enum pz_status find_subgroup(const struct pz_search *search, const struct pz_item *item,
                                    struct pz_found *found, struct pz_error *err)
{
    const struct pz_place *place = &item->object.place;

    found->kind = PZ_NODE_GROUP;
    found->paths = paths_to(search->directory, item);
    found->modified_ns = place->file->version.modified_ns;
    found->stamp = pz_hash_text(pz_hash_text(0, place->file->path), place->path);
    found->disk_path = strdup(place->file->path);
    found->group_path = strdup(place->path);
    if (!found->disk_path || !found->group_path)
        return pz_fail_memory(err);

    /* Files outside the tree appear in place of the links to them, and can lead back here. */
    for (const struct pz_node *above = search->directory; above; above = above->parent)
        if (above->kind == PZ_NODE_GROUP && above->stamp == found->stamp)
            return pz_symlink_to_ancestor(search, above, found, err);
    return PZ_OK;
}

/* Explains why a name like d.raw or d@0.tif is absent, if d is a dangling link. */
static void blame_dangling(const struct pz_search *search, struct pz_names *names, size_t length,
                           struct pz_error *err)
{
    char stem[PZ_NAME_ROOM];

    *(char *)mempcpy(stem, search->name, length) = '\0';
    const struct pz_shown *shown = pz_names_whole(names, stem);
    if (!shown && strchr(stem, '@')) {
        *strchr(stem, '@') = '\0';
        shown = pz_names_whole(names, stem);
    }
    if (shown && shown->item->kind == PZ_ITEM_DANGLING) {
        const struct pz_place *place = &names->group.place;
        pz_error_set(err, PZ_NOT_FOUND, 0, "%s:%s/%s is a %s", place->file->label,
                     place->path[1] ? place->path : "", stem, shown->item->problem);
        pz_log(err);
    }
}

static enum pz_status find_file(const struct pz_search *search, struct pz_names *names,
                                struct pz_found *found, struct pz_error *err)
{
    enum pz_status status = pz_dataset_file_find(search, names, found, err);
    const struct pz_shown *shown;
    size_t length;
    enum pz_view view;

    if (!pz_name_split(search->name, &length, &view))
        return status;
    if (status == PZ_NOT_FOUND) {
        blame_dangling(search, names, length, err);
    } else if (status == PZ_OK && view == PZ_VIEW_RAW && found->kind == PZ_NODE_VIEW &&
               (shown = pz_names_stem(names, search->name, length))) {
        found->identity = raw_identity(search->directory, shown->item);
        found->links = paths_to(search->directory, shown->item);
    }
    return status;
}

static enum pz_status find_among(const struct pz_search *search, struct pz_names *names,
                                 struct pz_found *found, struct pz_error *err)
{
    const struct pz_shown *shown = pz_names_whole(names, search->name);

    found->modified_ns = names->group.place.file->version.modified_ns;
    if (!shown && pz_attributes_file_is(names, search->name))
        return pz_attributes_file_find(&names->group, found, err);
    if (!shown)
        return find_file(search, names, found, err);
    if (shown->item->kind == PZ_ITEM_DANGLING)
        return find_dangling(shown->item, found, err);
    if (pz_item_is_symlink(search->tree, shown->item))
        return pz_symlink_to_item(search, shown->item, NULL, found, err);
    return find_subgroup(search, shown->item, found, err);
}

enum pz_status pz_group_find_in(const struct pz_search *search, struct pz_file *file,
                                struct pz_found *found, struct pz_error *err)
{
    bool wants_error = strcmp(search->name, ERROR_NAME) == 0;
    struct pz_names names;
    enum pz_status status =
        pz_names_open(search->tree->catalog, file, search->directory->group_path, &names, err);

    /* Only listing the group tells whether it is broken. */
    if (status == PZ_OK && wants_error && pz_group_load(&names.group, err) != PZ_OK)
        names.failure = *err;
    else if (status == PZ_OK)
        status = find_among(search, &names, found, err);
    enum pz_status failure = pz_names_status(&names, PZ_OK, err);
    pz_names_close(&names);
    if (failure == PZ_OK || failure == PZ_STALE)
        return failure ? failure : status;

    pz_found_clear(found);
    if (is_broken(failure))
        pz_log(err);
    if (is_broken(failure) && wants_error)
        return find_error(search, found, err);
    return err->status = pz_status_is_lasting(failure) ? PZ_NOT_FOUND : failure;
}

enum pz_status pz_group_node_find(const struct pz_search *search, struct pz_found *found,
                                  struct pz_error *err)
{
    enum pz_status status = PZ_STALE;

    for (int turn = 0; turn < TRIES && status == PZ_STALE; turn++) {
        struct pz_file *file;
        pz_found_clear(found);
        PZ_TRY(
            pz_store_file(search->tree->catalog->store, search->directory->disk_path, &file, err));
        status = pz_group_find_in(search, file, found, err);
        PZ_DROP(file);
    }
    return status == PZ_STALE && strcmp(search->name, ERROR_NAME) == 0
               ? find_error(search, found, err)
               : status;
}

struct listing {
    struct pz_tree *tree;
    struct pz_node *node;
    struct pz_names names;
    struct pz_directory *out;
};

static enum pz_status list_whole_name(const struct listing *listing, const struct pz_shown *shown,
                                      struct pz_error *err)
{
    struct pz_name name = {.text = shown->text, .kind = PZ_NODE_GROUP, .view = PZ_VIEW_COUNT};

    if (shown->item->kind == PZ_ITEM_DANGLING) {
        name.kind = PZ_NODE_DANGLING;
    } else if (pz_item_is_symlink(listing->tree, shown->item)) {
        name.kind = PZ_NODE_LINK;
    } else if (shown->item->is_link) {
        struct pz_search search = {listing->tree, listing->node, shown->text, false};
        struct pz_found found = {0};
        enum pz_status status = find_subgroup(&search, shown->item, &found, err);
        name.kind = found.kind;
        pz_found_clear(&found);
        PZ_TRY(status);
    }
    return pz_directory_add(listing->out, name, err);
}

/* Opens, on many threads, what list_item() would otherwise wait for one at a time. */
static enum pz_status open_early(void *arg, size_t position, struct pz_item *item,
                                 struct pz_error *err)
{
    const struct listing *listing = arg;
    struct pz_facts facts;

    (void)position;
    return pz_item_has_views(item) ? pz_item_facts(listing->tree->catalog, &listing->names.group,
                                                   item, &facts, NULL, err)
                                   : PZ_OK;
}

static enum pz_status list_item(void *arg, size_t position, struct pz_item *item,
                                struct pz_error *err)
{
    struct listing *listing = arg;
    struct pz_shown shown = {item, pz_names_text(&listing->names, item)};
    enum pz_status status = PZ_OK;

    (void)position;
    if (item->object.record.is_placeholder)
        return PZ_OK;
    if (shown.text && pz_item_has_views(item)) {
        pz_directory_mark(listing->out, raw_identity(listing->node, item), !pz_item_is_plain(item));
        status = pz_dataset_files_list(listing->tree, &listing->names, &shown, listing->out, err);
        pz_directory_mark(listing->out, 0, false);
    } else if (shown.text) {
        status = list_whole_name(listing, &shown, err);
    }
    return pz_names_status(&listing->names, status, err);
}

static enum pz_status list_group(struct listing *listing, const struct pz_describer *describer,
                                 struct pz_error *err)
{
    const struct pz_group *group = &listing->names.group;
    struct pz_members_visit visit = {group, NULL, group->listing->count, 0, open_early, listing};
    uint32_t *rest = NULL;
    enum pz_status status =
        describer ? pz_group_describe(group, listing->node, describer, &rest, &visit.count, err)
                  : PZ_OK;

    visit.members = rest;
    if (status == PZ_OK)
        status = pz_group_visit_in_order(&visit, list_item, err);
    free(rest);
    PZ_TRY(status);
    for (size_t i = 0; i < group->listing->series.count; i++) {
        struct pz_item stack;
        bool is_listed;
        PZ_TRY(pz_stack_listed(group, &group->listing->series.items[i], &stack, &is_listed, err));
        if (is_listed)
            PZ_TRY(list_item(listing, 0, &stack, err));
    }
    return pz_attributes_file_list(&listing->names, listing->out, err);
}

/* `names` need closing whatever happens. */
static enum pz_status load_names(struct pz_tree *tree, const struct pz_node *node,
                                 struct pz_names *names, bool *broken, struct pz_error *err)
{
    enum pz_status status = PZ_STALE;

    *names = (struct pz_names){0};
    *broken = false;
    for (int turn = 0; turn < TRIES && status == PZ_STALE; turn++) {
        struct pz_file *file;
        PZ_TRY(pz_store_file(tree->catalog->store, node->disk_path, &file, err));
        pz_names_close(names);
        status = pz_names_open(tree->catalog, file, node->group_path, names, err);
        if (status == PZ_OK)
            status = pz_group_load(&names->group, err);
        PZ_DROP(file);
    }
    if ((*broken = is_broken(status)))
        pz_log(err);
    return status;
}

enum pz_status pz_group_node_list(struct pz_tree *tree, struct pz_node *node,
                                  const struct pz_describer *describer, struct pz_directory *out,
                                  struct pz_file **file, struct pz_error *err)
{
    struct listing listing = {.tree = tree, .node = node, .out = out};
    bool broken;
    enum pz_status status = load_names(tree, node, &listing.names, &broken, err);

    if (broken) {
        status =
            pz_directory_add(out, (struct pz_name){.text = ERROR_NAME, .kind = PZ_NODE_ERROR}, err);
    } else if (status == PZ_OK) {
        *file = PZ_HOLD(listing.names.group.place.file);
        status = list_group(&listing, describer, err);
    }
    pz_names_close(&listing.names);
    return status;
}
