/* A directory's names at one moment. */
#include <stdlib.h>

#include "base/wait.h"
#include "fs/find.h"

enum { SNAPSHOT_FRESH_MS = 400 };

struct pz_directory {
    struct pz_tree *tree;
    struct pz_node *node;
    struct pz_name *names; /* NULL for frames, whose names are made on demand */
    uint64_t count, passed_over;
    size_t capacity;
    char frame_name[PZ_FRAME_NAME_ROOM];

    /* Saves finding a group anew for each of its names. */
    struct pz_names *group;
    uint64_t opened_ms;
};

enum pz_status pz_directory_add(struct pz_directory *directory, struct pz_name name,
                                struct pz_error *err)
{
    if (directory->count == directory->capacity) {
        size_t capacity = 2 * directory->capacity + 16;
        struct pz_name *names = reallocarray(directory->names, capacity, sizeof *names);
        if (!names)
            return pz_fail_memory(err);
        directory->names = names;
        directory->capacity = capacity;
    }
    if (!(name.text = strdup(name.text)))
        return pz_fail_memory(err);
    directory->names[directory->count++] = name;
    return PZ_OK;
}

enum pz_status pz_directory_pass_over(struct pz_directory *directory)
{
    directory->passed_over++;
    return PZ_OK;
}

uint64_t pz_directory_passed_over(const struct pz_directory *directory)
{
    return directory->passed_over;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct pz_name *)a)->text, ((const struct pz_name *)b)->text);
}

static enum pz_status fill(struct pz_directory *directory, struct pz_error *err)
{
    struct pz_node *node = directory->node;

    switch (node->kind) {
    case PZ_NODE_FOLDER:
        PZ_TRY(pz_folder_list(directory->tree, node, directory, err));
        if (directory->names)
            qsort(directory->names, directory->count, sizeof *directory->names, compare_names);
        return PZ_OK;
    case PZ_NODE_GROUP:
        return pz_group_list(directory->tree, node, directory, &directory->group, err);
    case PZ_NODE_FRAMES:
        return pz_frames_count(directory->tree, node, &directory->count, err);
    case PZ_NODE_CONTROL:
        return pz_control_list(directory, err);
    default:
        return pz_fail(err, PZ_NOT_FOUND, "%s is not a directory", node->name);
    }
}

enum pz_status pz_directory_open(struct pz_tree *tree, struct pz_node *node,
                                 struct pz_directory **out, struct pz_error *err)
{
    struct pz_directory *directory = calloc(1, sizeof *directory);

    if (!directory)
        return pz_fail_memory(err);
    directory->tree = tree;
    directory->node = PZ_HOLD(node);
    directory->opened_ms = pz_now_ms();

    enum pz_status status = fill(directory, err);
    if (status == PZ_OK)
        *out = directory;
    else
        pz_directory_close(directory);
    return status;
}

uint64_t pz_directory_count(const struct pz_directory *directory)
{
    return directory->count;
}

struct pz_name pz_directory_name(struct pz_directory *directory, uint64_t index)
{
    if (directory->names)
        return directory->names[index];
    pz_frame_name(index, directory->count, directory->frame_name);
    return (struct pz_name){
        .text = directory->frame_name, .kind = PZ_NODE_VIEW, .view = PZ_VIEW_TIF};
}

struct pz_node *pz_directory_quick_node(struct pz_directory *directory, uint64_t index)
{
    struct pz_name name = pz_directory_name(directory, index);
    struct pz_search search = {
        .tree = directory->tree, .directory = directory->node, .name = name.text};
    struct pz_found found = {0};
    struct pz_node *node = NULL;
    struct pz_error ignored;

    if (name.is_slow)
        return NULL;
    enum pz_status status =
        directory->group && pz_now_ms() - directory->opened_ms < SNAPSHOT_FRESH_MS
            ? pz_group_find_among(&search, directory->group, &found, &ignored)
            : pz_find(&search, &found, &ignored);
    pz_found_node(&search, status, &found, &node, &ignored);
    return node;
}

void pz_directory_close(struct pz_directory *directory)
{
    if (!directory)
        return;
    for (size_t i = 0; directory->names && i < directory->count; i++)
        free((char *)directory->names[i].text);
    free(directory->names);
    PZ_DROP(directory->group);
    PZ_DROP(directory->node);
    free(directory);
}
