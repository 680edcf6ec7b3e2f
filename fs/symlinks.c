/* The targets of symbolic links. They are relative, so they hold wherever the tree is copied. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "fs/find.h"
#include "store/paths.h"

bool pz_item_is_symlink(const struct pz_tree *tree, const struct pz_item *item)
{
    return item->is_link &&
           pz_store_below_root(tree->catalog->store, item->object.place.file->path);
}

enum pz_status pz_symlink_to_text(struct pz_found *found, char *target, struct pz_error *err)
{
    int64_t modified_ns = found->modified_ns;

    pz_found_clear(found);
    if (!target)
        return pz_fail_memory(err);
    *found = (struct pz_found){.kind = PZ_NODE_LINK,
                               .stamp = pz_hash_text(0, target),
                               .modified_ns = modified_ns,
                               .target = target};
    return strlen(target) < PATH_MAX ? PZ_OK
                                     : pz_fail(err, PZ_TOO_LARGE, "a link's target is too long");
}

/* From `directory` up to `ancestor`, and from there down `rest`. */
static char *relative_path(const struct pz_node *directory, const struct pz_node *ancestor,
                           const char *rest)
{
    size_t levels = 0;

    for (; directory != ancestor; directory = directory->parent)
        levels++;
    char *path = malloc(3 * levels + strlen(rest) + 2), *end = path;
    if (!path)
        return NULL;
    for (size_t i = 0; i < levels; i++)
        end = stpcpy(end, i + 1 < levels || *rest ? "../" : "..");
    stpcpy(end, levels || *rest ? rest : ".");
    return path;
}

enum pz_status pz_symlink_to_ancestor(const struct pz_search *search,
                                      const struct pz_node *ancestor, struct pz_found *found,
                                      struct pz_error *err)
{
    return pz_symlink_to_text(found, relative_path(search->directory, ancestor, ""), err);
}

/* Writes the names under which the tree shows each component of the target's path. */
static enum pz_status write_shown_path(struct pz_catalog *catalog, const struct pz_place *target,
                                       FILE *out, struct pz_error *err)
{
    enum pz_status status = PZ_OK;

    for (const char *at = target->path; status == PZ_OK && at[0] && at[1];) {
        const char *end = strchrnul(at + 1, '/');
        char *group = strndup(target->path, at > target->path ? (size_t)(at - target->path) : 1);
        char *name = strndup(at + 1, (size_t)(end - at - 1));
        struct pz_names names = {0};

        status = group && name ? pz_names_open(catalog, target->file, group, &names, err)
                               : pz_fail_memory(err);
        const struct pz_shown *shown = status == PZ_OK ? pz_names_member(&names, name) : NULL;
        if (shown)
            fprintf(out, "/%s", shown->text);
        else if (status == PZ_OK)
            status = pz_fail(err, PZ_STALE, "%s has changed", target->file->label);
        status = pz_names_status(&names, status, err);
        pz_names_close(&names);
        free(group);
        free(name);
        at = end;
    }
    return status;
}

/* The deepest of `node` and its ancestors that `*path` starts with. `*path` moves past it. */
static const struct pz_node *common_ancestor(const struct pz_node *node, const char **path)
{
    if (!node->parent)
        return node;

    const struct pz_node *common = common_ancestor(node->parent, path);
    size_t length = strcspn(*path, "/");
    if (common != node->parent || strncmp(*path, node->name, length) != 0 || node->name[length])
        return common;
    *path += length + ((*path)[length] == '/');
    return node;
}

enum pz_status pz_symlink_to_item(const struct pz_search *search, const struct pz_item *item,
                                  const char *extension, struct pz_found *found,
                                  struct pz_error *err)
{
    struct pz_catalog *catalog = search->tree->catalog;
    char *from_root = NULL;
    size_t length;
    FILE *out = open_memstream(&from_root, &length);

    if (!out)
        return pz_fail_memory(err);
    pz_folder_write_shown(pz_store_below_root(catalog->store, item->object.place.file->path), out);
    enum pz_status status = write_shown_path(catalog, &item->object.place, out, err);
    if (extension)
        fprintf(out, ".%s", extension);
    if (fclose(out) != 0 && status == PZ_OK)
        status = pz_fail_memory(err);

    if (status == PZ_OK) {
        const char *rest = from_root;
        const struct pz_node *common = common_ancestor(search->directory, &rest);
        status = pz_symlink_to_text(found, relative_path(search->directory, common, rest), err);
    }
    free(from_root);
    return status;
}
