/* A source file, or a group in one, as a directory. */
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "fs/find.h"

#define ERROR_NAME "ERROR.txt"

enum { DANGLING_TEXT_MAX = 2048, LISTING_TRIES = 8 };

/* Fails with `*is_broken` set when the directory exists but can show only why it is empty. */
static enum pz_status get_names(struct pz_tree *tree, const struct pz_node *node,
                                struct pz_names **out, bool *is_broken, struct pz_error *err)
{
    enum pz_status status = PZ_STALE;

    *is_broken = false;
    /* A file that was replaced while it was being listed is not broken. */
    for (int turn = 0; turn < LISTING_TRIES && status == PZ_STALE; turn++) {
        struct pz_file *file;
        PZ_TRY(pz_store_file(tree->catalog->store, node->disk_path, &file, err));
        status = pz_names_get(tree->catalog, file, node->group_path, out, err);
        PZ_DROP(file);
    }
    *is_broken = status != PZ_OK && status != PZ_NOT_FOUND && status != PZ_INTERRUPTED &&
                 status != PZ_NO_MEMORY;
    if (*is_broken)
        pz_log(err);
    return status;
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

static enum pz_status find_subgroup(const struct pz_search *search, const struct pz_names *names,
                                    const struct pz_item *item, struct pz_found *found,
                                    struct pz_error *err)
{
    struct pz_place place;

    PZ_TRY(pz_item_place(&names->group, item, &place, err));
    found->kind = PZ_NODE_GROUP;
    found->modified_ns = place.file->version.modified_ns;
    found->stamp = pz_hash_text(pz_hash_text(0, place.file->path), place.path);
    found->disk_path = strdup(place.file->path);
    found->group_path = place.path;
    PZ_DROP(place.file);
    if (!found->disk_path)
        return pz_fail_memory(err);

    /* Files outside the tree appear in place of the links to them, and can lead back here. */
    for (const struct pz_node *above = search->directory; above; above = above->parent)
        if (above->kind == PZ_NODE_GROUP && above->stamp == found->stamp)
            return pz_symlink_to_ancestor(search, above, found, err);
    return PZ_OK;
}

enum pz_status pz_group_find_among(const struct pz_search *search, struct pz_names *names,
                                   struct pz_found *found, struct pz_error *err)
{
    const struct pz_shown *shown = pz_names_whole(names, search->name);

    found->modified_ns = names->group.place.file->version.modified_ns;
    if (!shown)
        return pz_dataset_file_find(search, names, found, err);
    if (shown->item->kind == PZ_ITEM_DANGLING)
        return find_dangling(shown->item, found, err);
    if (pz_item_is_symlink(search->tree, shown->item))
        return pz_symlink_to_item(search, shown->item, NULL, found, err);
    return find_subgroup(search, names, shown->item, found, err);
}

enum pz_status pz_group_find(const struct pz_search *search, struct pz_found *found,
                             struct pz_error *err)
{
    struct pz_names *names = NULL;
    bool is_broken;
    enum pz_status status = get_names(search->tree, search->directory, &names, &is_broken, err);

    if (status == PZ_OK)
        status = pz_group_find_among(search, names, found, err);
    else if (is_broken && strcmp(search->name, ERROR_NAME) == 0)
        status = find_error(search, found, err);
    else if (pz_status_is_lasting(status))
        err->status = status = PZ_NOT_FOUND;
    PZ_DROP(names);
    return status;
}

static enum pz_status list_whole_name(struct pz_tree *tree, struct pz_node *node,
                                      struct pz_names *names, const struct pz_shown *shown,
                                      struct pz_directory *out, struct pz_error *err)
{
    struct pz_name name = {.text = shown->text, .kind = PZ_NODE_GROUP, .view = PZ_VIEW_COUNT};

    if (shown->item->kind == PZ_ITEM_DANGLING) {
        name.kind = PZ_NODE_DANGLING;
    } else if (pz_item_is_symlink(tree, shown->item)) {
        name.kind = PZ_NODE_LINK;
    } else if (shown->item->target.file) {
        struct pz_search search = {.tree = tree, .directory = node, .name = shown->text};
        struct pz_found found = {0};
        enum pz_status status = find_subgroup(&search, names, shown->item, &found, err);
        name.kind = found.kind;
        pz_found_clear(&found);
        PZ_TRY(status);
    }
    return pz_directory_add(out, name, err);
}

enum pz_status pz_group_list(struct pz_tree *tree, struct pz_node *node, struct pz_directory *out,
                             struct pz_names **names, struct pz_error *err)
{
    bool is_broken;
    enum pz_status status = get_names(tree, node, names, &is_broken, err);

    if (is_broken)
        return pz_directory_add(out, (struct pz_name){.text = ERROR_NAME, .kind = PZ_NODE_ERROR},
                                err);
    for (size_t i = 0; status == PZ_OK && i < (*names)->group.count; i++) {
        const struct pz_shown *shown = &(*names)->shown[i];
        status = pz_item_has_views(shown->item)
                     ? pz_dataset_files_list(tree, *names, shown, out, err)
                     : list_whole_name(tree, node, *names, shown, out, err);
    }
    return status;
}
