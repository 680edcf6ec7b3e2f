#include "fs/tree.h"

#include <stdlib.h>
#include <time.h>

#include "base/arith.h"
#include "fs/find.h"

enum { ROOT_INODE = 1, WALK_LINKS_MAX = 40 };

enum pz_status pz_fail_absent(const struct pz_search *search, struct pz_error *err)
{
    return pz_fail(err, PZ_NOT_FOUND, "nothing is named %s", search->name);
}

enum pz_status pz_found_text(struct pz_found *found, char *text, struct pz_error *err)
{
    if (!text)
        return pz_fail_memory(err);
    found->wrapping = (struct pz_wrapping){.head = text, .head_bytes = strlen(text)};
    found->stamp = pz_hash_text(found->stamp, text);
    return PZ_OK;
}

uint64_t pz_found_size(const struct pz_found *found)
{
    if (found->kind == PZ_NODE_FRAMES) /* its wrapping is that of each file in it */
        return 0;
    return found->target ? strlen(found->target) : pz_wrapping_size(&found->wrapping);
}

void pz_found_clear(struct pz_found *found)
{
    free(found->target);
    free(found->disk_path);
    free(found->group_path);
    pz_wrapping_clear(&found->wrapping);
    PZ_DROP(found->volume);
    pz_files_release(&found->kept);
    *found = (struct pz_found){0};
}

enum pz_status pz_find(const struct pz_search *search, struct pz_found *found, struct pz_error *err)
{
    const char *name = search->name;

    if (!*name || strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
        strlen(name) >= PZ_NAME_ROOM - PZ_IMAGEJ_SUFFIX_MAX)
        return pz_fail_absent(search, err);

    if (!search->directory->parent && strcmp(name, PZ_CONTROL_NAME) == 0) {
        found->kind = PZ_NODE_CONTROL;
        found->modified_ns = search->tree->started_ns;
        return PZ_OK;
    }
    switch (search->directory->kind) {
    case PZ_NODE_FOLDER:
        return pz_folder_find(search, search->directory->disk_path, found, err);
    case PZ_NODE_GROUP: {
        enum pz_status status = pz_group_node_find(search, found, err);
        return status == PZ_OK ? PZ_OK : pz_group_folder_find(search, status, found);
    }
    case PZ_NODE_FRAMES:
        return pz_frames_find(search, found, err);
    case PZ_NODE_CONTROL:
        return pz_control_find(search, found, err);
    default:
        return pz_fail(err, PZ_NOT_FOUND, "%s is not a directory", search->directory->name);
    }
}

static void destroy_node(struct pz_ref *ref)
{
    struct pz_node *node = PZ_CONTAINER(ref, struct pz_node, ref);

    PZ_DROP(node->parent);
    free(node);
}

uint64_t pz_node_child_inode(const struct pz_node *directory, const char *name)
{
    /* Some programs hold inode numbers as signed, and 0 and 1 are taken. */
    return pz_hash_text(directory->inode, name) >> 1 | 2;
}

struct pz_node *pz_node_new(struct pz_node *parent, const char *name, const struct pz_found *found)
{
    const char *texts[] = {name, found->target, found->disk_path, found->group_path};
    size_t bytes = sizeof(struct pz_node);

    for (size_t i = 0; i < PZ_COUNT(texts); i++)
        bytes += texts[i] ? strlen(texts[i]) + 1 : 0;
    struct pz_node *node = calloc(1, bytes);
    if (!node)
        return NULL;

    const char **copies[] = {&node->name, &node->target, &node->disk_path, &node->group_path};
    char *next = (char *)(node + 1);
    for (size_t i = 0; i < PZ_COUNT(texts); i++) {
        if (texts[i]) {
            *copies[i] = next;
            next = stpcpy(next, texts[i]) + 1;
        }
    }
    pz_ref_init(&node->ref, destroy_node);
    node->parent = parent ? PZ_HOLD(parent) : NULL;
    node->kind = found->kind;
    node->view = found->view;
    node->inode = parent ? pz_node_child_inode(parent, name) : ROOT_INODE;
    node->identity = found->identity ? found->identity : node->inode;
    node->paths = found->paths ? found->paths : 1;
    node->links = found->links ? found->links : 1;
    /* A directory outlives the versions of what is in it, so that it can stay a working one. */
    node->stamp = found->kind == PZ_NODE_FRAMES ? 0 : found->stamp;
    node->size = pz_found_size(found);
    node->modified_ns = found->modified_ns;
    return node;
}

enum pz_status pz_found_node(const struct pz_search *search, enum pz_status status,
                             struct pz_found *found, struct pz_node **out, struct pz_error *err)
{
    if (status == PZ_OK && !(*out = pz_node_new(search->directory, search->name, found)))
        status = pz_fail_memory(err);
    pz_found_clear(found);
    return status;
}

enum pz_status pz_tree_lookup(struct pz_tree *tree, struct pz_node *directory, const char *name,
                              struct pz_node **out, struct pz_error *err)
{
    struct pz_search search = {.tree = tree, .directory = directory, .name = name};
    struct pz_found found = {0};

    return pz_found_node(&search, pz_find(&search, &found, err), &found, out, err);
}

void pz_tree_restat(struct pz_tree *tree, struct pz_node *node, uint64_t *size,
                    int64_t *modified_ns)
{
    struct pz_node *fresh = NULL;
    struct pz_error ignored;
    struct stat st;

    *size = node->size;
    *modified_ns = node->modified_ns;
    if (node->disk_path) {
        if (pz_store_stat(tree->catalog->store, node->disk_path, &st, NULL, &ignored) == PZ_OK)
            *modified_ns = pz_timespec_ns(st.st_mtim);
    } else if (node->parent->kind == PZ_NODE_CONTROL &&
               pz_tree_lookup(tree, node->parent, node->name, &fresh, &ignored) == PZ_OK) {
        *size = fresh->size;
        *modified_ns = fresh->modified_ns;
        PZ_DROP(fresh);
    }
}

static enum pz_status walk(struct pz_tree *tree, struct pz_node **at, const char *path,
                           unsigned *links, struct pz_error *err);

static enum pz_status walk_name(struct pz_tree *tree, struct pz_node **at, const char *name,
                                unsigned *links, struct pz_error *err)
{
    struct pz_node *next = NULL;
    enum pz_status status = PZ_OK;

    if (!*name || strcmp(name, ".") == 0)
        return PZ_OK;
    if (strcmp(name, "..") == 0 && (*at)->parent)
        next = PZ_HOLD((*at)->parent);
    else
        PZ_TRY(pz_tree_lookup(tree, *at, name, &next, err));

    if (next->kind == PZ_NODE_DANGLING) {
        status = pz_fail(err, PZ_NOT_FOUND, "%s is a %s", name, next->target);
    } else if (next->kind == PZ_NODE_LINK) {
        status = ++*links > WALK_LINKS_MAX ? pz_fail(err, PZ_NOT_FOUND, "too many symbolic links")
                                           : walk(tree, at, next->target, links, err);
    } else {
        struct pz_node *left = *at;
        *at = next;
        next = left;
    }
    PZ_DROP(next);
    return status;
}

static enum pz_status walk(struct pz_tree *tree, struct pz_node **at, const char *path,
                           unsigned *links, struct pz_error *err)
{
    char *copy = strdup(path), *rest = copy;
    enum pz_status status = copy ? PZ_OK : pz_fail_memory(err);

    while (status == PZ_OK && rest)
        status = walk_name(tree, at, strsep(&rest, "/"), links, err);
    free(copy);
    return status;
}

enum pz_status pz_tree_walk(struct pz_tree *tree, struct pz_node *from, const char *path,
                            struct pz_node **out, struct pz_error *err)
{
    struct pz_node *at = PZ_HOLD(from);
    unsigned links = 0;
    enum pz_status status = walk(tree, &at, path, &links, err);

    if (status == PZ_OK)
        *out = at;
    else
        PZ_DROP(at);
    return status;
}

enum pz_status pz_tree_new(const struct pz_tree_settings *settings, struct pz_tree **out,
                           struct pz_error *err)
{
    struct pz_tree *tree = calloc(1, sizeof *tree);

    if (!tree)
        return pz_fail_memory(err);
    tree->listed_views = settings->listed_views;
    tree->started_ns = pz_timespec_ns((struct timespec){.tv_sec = time(NULL)});

    enum pz_status status = pz_catalog_new(&settings->sources, &tree->catalog, err);
    if (status == PZ_OK) {
        const char *root = pz_store_root(tree->catalog->store);
        struct pz_found found = {.kind = PZ_NODE_FOLDER,
                                 .stamp = pz_hash_text(0, root),
                                 .modified_ns = tree->started_ns,
                                 .disk_path = (char *)root};
        /* A SOURCE such as x.zarr is itself a group. */
        if (!pz_store_only_name(tree->catalog->store) &&
            pz_folder_probe(tree, root, err) == PZ_OK) {
            found.kind = PZ_NODE_GROUP;
            found.group_path = "/";
        }
        if (!(tree->root = pz_node_new(NULL, "", &found)))
            status = pz_fail_memory(err);
    }
    if (status == PZ_OK)
        *out = tree;
    else
        pz_tree_free(tree);
    return status;
}

void pz_tree_free(struct pz_tree *tree)
{
    if (!tree)
        return;
    PZ_DROP(tree->root);
    pz_catalog_free(tree->catalog);
    free(tree);
}

struct pz_catalog *pz_tree_catalog(struct pz_tree *tree)
{
    return tree->catalog;
}

struct pz_node *pz_tree_root(struct pz_tree *tree)
{
    return PZ_HOLD(tree->root);
}
