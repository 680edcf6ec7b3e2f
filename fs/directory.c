/* A directory's names at one moment. */
#include <stdlib.h>

#include "base/grow.h"
#include "base/wait.h"
#include "fs/find.h"

/* A group's file is looked at so often while its nodes are made, and not for each of them. */
enum { CHECK_MS = 100 };
/* Sizing so many keeps every thread busy, and takes long enough to be timed. */
enum { SIZES_PER_STEP = 4096 };

/* A pz_name, packed, since a group can have millions. */
struct entry {
    uint64_t identity;
    uint32_t text; /* where it starts in `texts` */
    uint8_t kind, view;
    bool is_slow, is_indirect;
};

struct pz_directory {
    struct pz_tree *tree;
    struct pz_node *node;
    struct entry *entries; /* NULL for frames, whose names are made on demand */
    uint64_t count;
    struct pz_wire_writer passed_over;
    char *texts;
    size_t capacity, text_bytes, text_capacity;
    char frame_name[PZ_FRAME_NAME_ROOM];
    uint64_t raw_identity;
    bool is_indirect;

    struct pz_file *file; /* of a group */
    uint64_t checked_ms;

    /* Finds the sizes of descriptions ahead of a reader that wants every node. */
    struct pz_task sizer;
    struct pz_group sized; /* zeroed until the task is first submitted */
    size_t next_to_size;
    atomic_bool closing;
};

enum pz_status pz_directory_add(struct pz_directory *directory, struct pz_name name,
                                struct pz_error *err)
{
    size_t start = directory->text_bytes, end = start + strlen(name.text) + 1;
    bool is_raw = name.kind == PZ_NODE_VIEW && name.view == PZ_VIEW_RAW;

    if (end > UINT32_MAX || !PZ_GROW(directory->texts, directory->text_capacity, end) ||
        !PZ_GROW(directory->entries, directory->capacity, directory->count + 1))
        return pz_fail_memory(err);
    memcpy(directory->texts + start, name.text, end - start);
    directory->text_bytes = end;
    directory->entries[directory->count++] = (struct entry){is_raw ? directory->raw_identity : 0,
                                                            (uint32_t)start,
                                                            (uint8_t)name.kind,
                                                            (uint8_t)name.view,
                                                            name.is_slow,
                                                            directory->is_indirect};
    return PZ_OK;
}

void pz_directory_mark(struct pz_directory *directory, uint64_t raw_identity, bool is_indirect)
{
    directory->raw_identity = raw_identity;
    directory->is_indirect = is_indirect;
}

enum pz_status pz_directory_pass_over(struct pz_directory *directory, const char *name,
                                      struct pz_error *err)
{
    pz_wire_put_text(&directory->passed_over, name);
    return pz_wire_check(&directory->passed_over, err);
}

struct pz_wire_reader pz_directory_passed_over(const struct pz_directory *directory)
{
    return pz_wire_read(&directory->passed_over);
}

static int compare_names(const void *a, const void *b, void *texts)
{
    const struct entry *x = a, *y = b;

    return strcmp((const char *)texts + x->text, (const char *)texts + y->text);
}

static enum pz_status fill(struct pz_directory *directory, const struct pz_describer *describer,
                           struct pz_error *err)
{
    struct pz_node *node = directory->node;

    if (!node->parent)
        PZ_TRY(pz_directory_add(
            directory, (struct pz_name){.text = PZ_CONTROL_NAME, .kind = PZ_NODE_CONTROL}, err));
    switch (node->kind) {
    case PZ_NODE_FOLDER:
        PZ_TRY(pz_folder_list(directory->tree, node, directory, err));
        if (directory->entries)
            qsort_r(directory->entries, directory->count, sizeof *directory->entries, compare_names,
                    directory->texts);
        return PZ_OK;
    case PZ_NODE_GROUP:
        PZ_TRY(
            pz_group_node_list(directory->tree, node, describer, directory, &directory->file, err));
        return directory->file
                   ? pz_group_folder_list(directory->tree, node, directory->file, directory, err)
                   : PZ_OK;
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
    return pz_directory_describe(tree, node, NULL, out, err);
}

enum pz_status pz_directory_describe(struct pz_tree *tree, struct pz_node *node,
                                     const struct pz_describer *describer,
                                     struct pz_directory **out, struct pz_error *err)
{
    struct pz_directory *directory = calloc(1, sizeof *directory);

    if (!directory)
        return pz_fail_memory(err);
    directory->tree = tree;
    directory->node = PZ_HOLD(node);
    directory->checked_ms = pz_now_ms();

    enum pz_status status = fill(directory, describer, err);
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
    if (directory->entries) {
        const struct entry *entry = &directory->entries[index];
        return (struct pz_name){directory->texts + entry->text, entry->kind, entry->view,
                                entry->is_slow, entry->identity};
    }
    pz_frame_name(index, directory->count, directory->frame_name);
    return (struct pz_name){
        .text = directory->frame_name, .kind = PZ_NODE_VIEW, .view = PZ_VIEW_TIF};
}

static bool is_closing(void *directory)
{
    return ((struct pz_directory *)directory)->closing;
}

static void find_sizes(struct pz_task *task)
{
    struct pz_directory *directory = PZ_CONTAINER(task, struct pz_directory, sizer);
    struct pz_sched *sched = directory->tree->catalog->sched;

    pz_set_interrupt_check(is_closing, directory);
    while (!directory->closing && directory->next_to_size < directory->sized.listing->count) {
        pz_group_find_sizes(&directory->sized, &directory->next_to_size, PZ_RECORDS_PER_REQUEST);
        if (pz_sched_should_yield(sched, task)) {
            pz_sched_submit(sched, task);
            break;
        }
    }
    pz_set_interrupt_check(NULL, NULL);
}

static void find_first_sizes(struct pz_directory *directory, uint64_t background_ms)
{
    size_t count = directory->sized.listing->count, *done = &directory->next_to_size;
    uint64_t begun_ms = pz_now_ms();

    do
        pz_group_find_sizes(&directory->sized, done, SIZES_PER_STEP);
    while (!pz_interrupted() && (pz_now_ms() - begun_ms) * (count - *done) / *done > background_ms);
}

void pz_directory_expect_all(struct pz_directory *directory, uint64_t background_ms)
{
    struct pz_catalog *catalog = directory->tree->catalog;
    struct pz_group *group = &directory->sized;
    struct pz_error ignored;

    if (!directory->file || directory->sizer.run)
        return;
    directory->sizer = (struct pz_task){.run = find_sizes, .priority = PZ_PRIORITY_AHEAD};
    if (pz_group_open(catalog, directory->file, directory->node->group_path, group, &ignored) !=
            PZ_OK ||
        !group->listing || group->listing->count <= PZ_RECORDS_PER_REQUEST)
        return;
    if (background_ms != UINT64_MAX)
        find_first_sizes(directory, background_ms);
    pz_sched_submit(catalog->sched, &directory->sizer);
}

struct pz_node *pz_directory_node(struct pz_directory *directory, uint64_t index, bool patient,
                                  bool *is_checked)
{
    struct pz_name name = pz_directory_name(directory, index);
    struct pz_search search = {
        .tree = directory->tree, .directory = directory->node, .name = name.text};
    struct pz_found found = {0};
    struct pz_node *node = NULL;
    struct pz_error ignored;

    *is_checked = directory->file && !directory->file->is_folder && name.kind != PZ_NODE_CONTROL;
    if ((name.is_slow && !patient) || (directory->entries && directory->entries[index].is_indirect))
        return NULL;
    if (*is_checked && pz_now_ms() - directory->checked_ms >= CHECK_MS) {
        struct pz_file *file;
        if (pz_store_file(directory->tree->catalog->store, directory->node->disk_path, &file,
                          &ignored) != PZ_OK)
            return NULL;
        PZ_DROP(directory->file);
        directory->file = file;
        directory->checked_ms = pz_now_ms();
    }
    enum pz_status status = *is_checked
                                ? pz_group_find_in(&search, directory->file, &found, &ignored)
                                : pz_find(&search, &found, &ignored);
    pz_found_node(&search, status, &found, &node, &ignored);
    return node;
}

void pz_directory_close(struct pz_directory *directory)
{
    if (!directory)
        return;
    directory->closing = true;
    if (directory->sizer.run)
        pz_sched_finish(directory->tree->catalog->sched, &directory->sizer);
    pz_group_close(&directory->sized);
    free(directory->entries);
    free(directory->texts);
    free(directory->passed_over.bytes);
    PZ_DROP(directory->file);
    PZ_DROP(directory->node);
    free(directory);
}
