#include "cli/commands/target.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/arguments/paths.h"
#include "cli/commands/command.h"
#include "cli/mount/mountpoint.h"

static size_t without_last_name(const char *path, size_t length)
{
    length = pz_path_trimmed_length(path, length);
    while (length > 0 && path[length - 1] != '/')
        length--;
    return length;
}

/* Cuts `prefix` down to as much of it as exists on disk, which may be nothing. */
static enum pz_status cut_to_disk(char *prefix, struct stat *st, struct pz_error *err)
{
    while (stat(*prefix ? prefix : ".", st) != 0) {
        if (!*prefix || (errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG))
            return pz_fail_errno(err, errno, "%s", *prefix ? prefix : ".");

        size_t length = without_last_name(prefix, strlen(prefix));
        size_t whole = strlen(prefix);
        /* "a.h5/" is tried as "a.h5" before the name goes. */
        prefix[prefix[whole - 1] == '/' && whole > 1 ? whole - 1 : length] = '\0';
    }
    return PZ_OK;
}

static bool leads_down(const char *path)
{
    return *path != '/' && strncmp(path, "../", 3) != 0 && !strstr(path, "/../");
}

/*
 * Messages write a.h5:/entry for a.h5/entry. That is the last colon that follows something on disk
 * without being part of a name there. The result is for free(), and NULL when out of memory.
 */
static char *without_colon(const char *path)
{
    char prefix[PATH_MAX];
    struct stat st;

    for (const char *colon = strchr(path, '\0');
         (colon = memrchr(path, ':', (size_t)(colon - path)));) {
        int before = (int)(colon - path), name_end = (int)(strchrnul(colon, '/') - path);

        snprintf(prefix, sizeof prefix, "%.*s", name_end, path);
        if (lstat(prefix, &st) == 0 || strncmp(colon, "://", 3) == 0)
            continue;
        snprintf(prefix, sizeof prefix, "%.*s", before, path);
        if (stat(prefix, &st) == 0 && (S_ISREG(st.st_mode) || colon[1] == '/'))
            return pz_text_format("%s/%s", prefix, colon + 1 + (colon[1] == '/'));
    }
    return strdup(path);
}

/* Finds SOURCE, and the part of `path` that lies below it. */
static enum pz_status split(const char *path, char **source, const char **below,
                            struct pz_error *err)
{
    char prefix[PATH_MAX];
    char real[PATH_MAX];
    struct stat st;

    if (!*path)
        return pz_fail(err, PZ_USAGE, "the path is empty");
    snprintf(prefix, sizeof prefix, "%s", path);
    PZ_TRY(cut_to_disk(prefix, &st, err));
    if (realpath(*prefix ? prefix : ".", real))
        PZ_TRY(pz_mountpoint_refuse_inside(real, path, err));
    if (S_ISREG(st.st_mode))
        prefix[leads_down(prefix) ? 0 : without_last_name(prefix, strlen(prefix))] = '\0';
    *below = path + strlen(prefix);
    *below += strspn(*below, "/");
    return pz_path_source(*prefix ? prefix : ".", source, err);
}

static bool names_a_view(const char *path)
{
    const char *dot = strrchr(path, '.');

    for (enum pz_view view = 0; dot && view < PZ_VIEW_COUNT; view++)
        if (strcmp(dot + 1, pz_view_extension(view)) == 0)
            return true;
    return false;
}

/* Every dataset has a description, so this finds one that the start of `below` names. */
static enum pz_status find_dataset(struct pz_tree *tree, struct pz_node *root, const char *below,
                                   size_t length, struct pz_node **out, struct pz_error *err)
{
    char *name = pz_text_format("%.*s.%s", (int)length, below, pz_view_extension(PZ_VIEW_JSON));
    enum pz_status status = name ? pz_tree_walk(tree, root, name, out, err) : pz_fail_memory(err);

    free(name);
    return status;
}

/* Gives a better message if a dataset's name has a wrong ending, as in data.png. */
static void explain_ending(struct pz_tree *tree, struct pz_node *root, const char *below,
                           struct pz_error *err)
{
    const char *name = below + without_last_name(below, strlen(below));
    const char *ending = strrchr(name, '.');
    struct pz_node *dataset = NULL;
    struct pz_error ignored;

    if (!ending || names_a_view(name) ||
        find_dataset(tree, root, below, (size_t)(ending - below), &dataset, &ignored) != PZ_OK)
        return;
    PZ_DROP(dataset);
    pz_error_set(
        err, PZ_NOT_FOUND, 0,
        "there is no view \"%s\"; use .raw, .json, .npy, .tif or another that --help lists",
        ending);
}

/* `err` keeps the earlier failure, unless a selection or a wrong ending explains it better. */
static enum pz_status find_by_stem(struct pz_target *target, struct pz_node *root,
                                   const char *below, struct pz_error *err)
{
    size_t length = pz_path_trimmed_length(below, strlen(below));
    struct pz_error second;

    target->by_stem =
        find_dataset(target->tree, root, below, length, &target->node, &second) == PZ_OK;
    if (target->by_stem)
        return PZ_OK;
    if (strchr(below, '@') && !names_a_view(below))
        *err = second;
    /* In a name with a selection, the last dot need not start an extension. */
    if (!strchr(below + without_last_name(below, length), '@'))
        explain_ending(target->tree, root, below, err);
    return pz_error_status(err);
}

static enum pz_status find(struct pz_target *target, const char *below, struct pz_error *err)
{
    struct pz_node *root = pz_tree_root(target->tree);
    enum pz_status status = pz_tree_walk(target->tree, root, below, &target->node, err);

    if (status == PZ_NOT_FOUND)
        status = find_by_stem(target, root, below, err);
    PZ_DROP(root);
    return status;
}

enum pz_status pz_target_open(const struct pz_options *options, const char *path,
                              struct pz_target *out, struct pz_error *err)
{
    struct pz_tree_settings settings = options->tree;
    const char *below = NULL;

    *out = (struct pz_target){0};
    PZ_TRY(pz_store_refuse_url(path, err));
    out->path = without_colon(path);
    enum pz_status status =
        out->path ? split(out->path, &out->source, &below, err) : pz_fail_memory(err);
    settings.sources.source = out->source;
    pz_command_raise_file_limit();

    if (status == PZ_OK)
        status = pz_tree_new(&settings, &out->tree, err);
    if (status == PZ_OK)
        status = find(out, below, err);
    /* The tree's message names only the missing component, so put the whole path before it. */
    if (status == PZ_NOT_FOUND && out->tree && strchr(path, '/') && !strchr(err->text, '/'))
        pz_error_prefix(err, "%s", path);
    if (status != PZ_OK)
        pz_target_close(out);
    return status;
}

bool pz_target_move(struct pz_target *target, const char *path)
{
    struct pz_target moved = {.tree = target->tree, .path = without_colon(path)};
    struct pz_error ignored;
    const char *below;
    bool found = moved.path && split(moved.path, &moved.source, &below, &ignored) == PZ_OK &&
                 strcmp(moved.source, target->source) == 0 &&
                 find(&moved, below, &ignored) == PZ_OK;

    struct pz_target unused = found ? *target : moved;
    if (found)
        *target = moved;
    unused.tree = NULL;
    pz_target_close(&unused);
    return found;
}

void pz_target_close(struct pz_target *target)
{
    PZ_DROP(target->node);
    if (target->tree)
        pz_tree_free(target->tree);
    free(target->source);
    free(target->path);
}
