/*
 * A group of a Zarr or N5 store is a folder, and may hold other things beside its members, such as
 * HDF5 files. Those appear as they do in any folder, unless the group has a use for their names.
 */
#include <stdlib.h>

#include "base/text.h"
#include "fs/find.h"

struct group_folder {
    struct pz_tree *tree;
    struct pz_node *node;
    struct pz_names names;
    const char *own_files;
    char *path; /* NULL if the group has no such folder */
    bool is_broken;
    struct pz_directory *out;
};

/* `self` has its tree and its node, and is for close_folder() whatever happens. */
static enum pz_status open_folder(struct group_folder *self, struct pz_file *file,
                                  struct pz_error *err)
{
    struct pz_catalog *catalog = self->tree->catalog;
    const char *group = self->node->group_path;
    struct pz_source *source;
    struct pz_object own = {0};

    if (!file->is_folder)
        return PZ_OK;
    PZ_TRY(pz_catalog_source(catalog, file, &source, err));
    self->own_files = source->format->own_files;
    PZ_DROP(source);
    PZ_TRY(pz_names_open(catalog, file, group, &self->names, err));
    self->is_broken =
        pz_catalog_member(catalog, &self->names.group.place, "", 0, &own, err) != PZ_OK ||
        own.record.fault;
    bool has_folder = self->is_broken || strcmp(own.record.layout, PZ_LAYOUT_FOLDER) == 0;
    pz_object_clear(&own);
    if (has_folder && !(self->path = pz_text_format("%s%s", file->path, group[1] ? group : "")))
        return pz_fail_memory(err);
    return PZ_OK;
}

static void close_folder(struct group_folder *self)
{
    pz_names_close(&self->names);
    free(self->path);
}

static bool is_the_groups(struct group_folder *self, const char *name)
{
    char word[PZ_NAME_ROOM + 2];

    snprintf(word, sizeof word, " %s ", name);
    if (!strchr(name, ' ') && strstr(self->own_files, word))
        return true;
    if (self->is_broken)
        return false;
    stpcpy(word, name);
    pz_names_give_way(&self->names, word);
    return strcmp(word, name) != 0 || pz_names_member(&self->names, name);
}

enum pz_status pz_group_folder_find(const struct pz_search *search, enum pz_status failure,
                                    struct pz_found *found)
{
    struct group_folder self = {.tree = search->tree, .node = search->directory};
    struct pz_file *file = NULL;
    struct pz_error ignored;

    pz_found_clear(found);
    bool is_there =
        failure != PZ_INTERRUPTED &&
        pz_store_file(self.tree->catalog->store, self.node->disk_path, &file, &ignored) == PZ_OK &&
        open_folder(&self, file, &ignored) == PZ_OK && self.path &&
        !is_the_groups(&self, search->name) &&
        pz_folder_find(search, self.path, found, &ignored) == PZ_OK;
    close_folder(&self);
    PZ_DROP(file);
    return is_there ? PZ_OK : failure;
}

static enum pz_status list_entry(void *arg, const char *name, bool is_regular, struct pz_error *err)
{
    struct group_folder *self = arg;

    return is_the_groups(self, name) ? pz_names_status(&self->names, PZ_OK, err)
                                     : pz_folder_list_entry(self->tree, self->node, self->path,
                                                            name, is_regular, self->out, err);
}

enum pz_status pz_group_folder_list(struct pz_tree *tree, struct pz_node *node,
                                    struct pz_file *file, struct pz_directory *out,
                                    struct pz_error *err)
{
    struct group_folder self = {.tree = tree, .node = node, .out = out};
    enum pz_status status = open_folder(&self, file, err);

    if (status == PZ_OK && self.path && (status = pz_group_load(&self.names.group, err)) == PZ_OK)
        status = pz_store_list(tree->catalog->store, self.path, list_entry, &self, err);
    close_folder(&self);
    return status;
}
