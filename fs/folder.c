/* Mirrors a folder: its subfolders, and its source files as directories. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/wait.h"
#include "formats/formats.h"
#include "fs/find.h"
#include "store/paths.h"

/* In the root, a real .pzfs appears as .pzfs~, a real .pzfs~ as .pzfs~~, and so on. */
static size_t control_name_length(const char *path)
{
    size_t length = strlen(PZ_CONTROL_NAME);

    if (strncmp(path, PZ_CONTROL_NAME, length) != 0)
        return 0;
    length += strspn(path + length, "~");
    return path[length] == '\0' || path[length] == '/' ? length : 0;
}

static bool collides_with_control(const struct pz_node *folder, const char *name)
{
    return !folder->parent && control_name_length(name);
}

void pz_folder_write_shown(const char *below_root, FILE *out)
{
    size_t length = control_name_length(below_root);

    fprintf(out, "%.*s%s%s", (int)length, below_root, length ? "~" : "", below_root + length);
}

static enum pz_status find_subfolder(const struct pz_search *search, const char *real_path,
                                     struct pz_found *found, struct pz_error *err)
{
    found->kind = PZ_NODE_FOLDER;
    found->stamp = pz_hash_text(0, real_path);
    /* Symbolic links are followed, but one that leads back up stays a link, so that walks end. */
    for (const struct pz_node *above = search->directory; above; above = above->parent)
        if (above->stamp == found->stamp)
            return pz_symlink_to_ancestor(search, above, found, err);
    return PZ_OK;
}

enum pz_status pz_folder_probe(struct pz_tree *tree, const char *disk_path, struct pz_error *err)
{
    struct pz_source *source = NULL;
    struct pz_file *file;

    PZ_TRY(pz_store_file(tree->catalog->store, disk_path, &file, err));
    enum pz_status status = pz_catalog_source(tree->catalog, file, &source, err);
    PZ_DROP(source);
    PZ_DROP(file);
    return status == PZ_UNSUPPORTED ? err->status = PZ_NOT_FOUND : status;
}

/* One that `is_trusted` is not probed, and so shows ERROR.txt if it is no source. */
static enum pz_status find_source(const struct pz_search *search, bool is_trusted,
                                  struct pz_found *found, struct pz_error *err)
{
    if (!is_trusted)
        PZ_TRY(pz_folder_probe(search->tree, found->disk_path, err));
    found->kind = PZ_NODE_GROUP;
    found->group_path = strdup("/");
    found->stamp = pz_hash_text(pz_hash_text(0, found->disk_path), "/");
    return found->group_path ? PZ_OK : pz_fail_memory(err);
}

static enum pz_status find_entry(const struct pz_search *search, const char *folder,
                                 bool only_folders, struct pz_found *found, struct pz_error *err)
{
    const struct pz_store *store = search->tree->catalog->store;
    bool named_by_user = pz_store_only_name(store);
    bool collides = collides_with_control(search->directory, search->name);
    char *real_path;
    struct stat st;

    if (!(found->disk_path = pz_path_join(folder, search->name)))
        return pz_fail_memory(err);
    found->disk_path[strlen(found->disk_path) - collides] = '\0';
    if (!pz_store_below_root(store, found->disk_path))
        return pz_fail_absent(search, err);

    PZ_TRY(pz_store_stat(store, found->disk_path, &st, &real_path, err));
    found->modified_ns = pz_timespec_ns(st.st_mtim);
    enum pz_status status;
    if (S_ISREG(st.st_mode) && (named_by_user || !only_folders))
        status = find_source(
            search, named_by_user || pz_guess_by_name(search->name) == PZ_GUESS_SOURCE, found, err);
    else if (!S_ISDIR(st.st_mode))
        status = pz_fail_absent(search, err);
    else if (pz_status_rests_on_files(status = find_source(search, false, found, err)))
        status = find_subfolder(search, real_path, found, err);
    free(real_path);
    return status;
}

enum pz_status pz_folder_find(const struct pz_search *search, const char *folder,
                              struct pz_found *found, struct pz_error *err)
{
    return find_entry(search, folder, false, found, err);
}

/* A listing trusts well-known extensions, and so opens few files. */
enum pz_status pz_folder_list_entry(struct pz_tree *tree, struct pz_node *node, const char *folder,
                                    const char *disk_name, bool is_regular,
                                    struct pz_directory *out, struct pz_error *err)
{
    enum pz_guess guess = pz_guess_by_name(disk_name);
    char name[NAME_MAX + 2];

    snprintf(name, sizeof name, "%s%s", disk_name,
             collides_with_control(node, disk_name) ? "~" : "");
    if (is_regular && guess == PZ_GUESS_SOURCE)
        return pz_directory_add(out, (struct pz_name){.text = name, .kind = PZ_NODE_GROUP}, err);
    if (is_regular && guess == PZ_GUESS_OTHER)
        return pz_directory_pass_over(out, disk_name, err);
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return PZ_OK;

    struct pz_search search = {.tree = tree, .directory = node, .name = name};
    struct pz_found found = {0};
    enum pz_status status = pz_interrupted()
                                ? pz_fail(err, PZ_INTERRUPTED, "interrupted")
                                : find_entry(&search, folder, guess == PZ_GUESS_OTHER, &found, err);
    /* What cannot be examined just now stays listed, so that a copy fails on it and says so. */
    enum pz_node_kind kind = status == PZ_OK ? found.kind : PZ_NODE_GROUP;
    pz_found_clear(&found);
    if (status == PZ_NO_MEMORY || status == PZ_INTERRUPTED)
        return status;
    if (pz_status_rests_on_files(status))
        return pz_directory_pass_over(out, disk_name, err);
    return pz_directory_add(out, (struct pz_name){.text = name, .kind = kind}, err);
}

struct listing {
    struct pz_tree *tree;
    struct pz_node *node;
    struct pz_directory *out;
};

static enum pz_status list_entry(void *arg, const char *disk_name, bool is_regular,
                                 struct pz_error *err)
{
    const struct listing *listing = arg;

    return pz_folder_list_entry(listing->tree, listing->node, listing->node->disk_path, disk_name,
                                is_regular, listing->out, err);
}

enum pz_status pz_folder_list(struct pz_tree *tree, struct pz_node *node, struct pz_directory *out,
                              struct pz_error *err)
{
    const char *only_name = pz_store_only_name(tree->catalog->store);
    struct listing listing = {tree, node, out};

    if (only_name)
        return list_entry(&listing, only_name, false, err);
    return pz_store_list(tree->catalog->store, node->disk_path, list_entry, &listing, err);
}
