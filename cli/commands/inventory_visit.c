#include "cli/commands/inventory_visit.h"

#include <stdlib.h>

#include "base/grow.h"
#include "base/text.h"
#include "fs/describe.h"

void pz_finding_clear(struct pz_finding *finding)
{
    free(finding->path);
    PZ_DROP(finding->directory);
    free(finding->stem);
    free(finding->record.bytes);
    json_decref(finding->json);
    free(finding->problem);
}

void pz_visit_clear(struct pz_visit *visit)
{
    PZ_DROP(visit->directory);
    PZ_DROP(visit->node);
    pz_finding_clear(&visit->finding);
    pz_visit_list_clear(&visit->children);
}

void pz_visit_list_clear(struct pz_visit_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        pz_visit_clear(&list->items[i]);
    free(list->items);
    *list = (struct pz_visit_list){0};
}

bool pz_visit_move(struct pz_visit_list *list, struct pz_visit *visit)
{
    if (!PZ_GROW(list->items, list->capacity, list->count + 1))
        return false;
    list->items[list->count++] = *visit;
    *visit = (struct pz_visit){0};
    return true;
}

static size_t stem_length(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot && !strchr(dot, '/') ? (size_t)(dot - name) : strlen(name);
}

enum pz_status pz_inventory_open(const struct pz_inventory *inventory,
                                 const struct pz_finding *dataset, enum pz_view view,
                                 struct pz_handle **out, struct pz_error *err)
{
    struct pz_tree *tree = inventory->target.tree;
    char *name = pz_text_format("%s.%s", dataset->stem, pz_view_extension(view));
    struct pz_node *node = NULL;

    enum pz_status status =
        name ? pz_tree_lookup(tree, dataset->directory, name, &node, err) : pz_fail_memory(err);
    if (status == PZ_OK)
        status = pz_handle_open(tree, node, out, err);
    PZ_DROP(node);
    free(name);
    return status;
}

/* Closes the handle. The text is for free(). */
static enum pz_status read_text(struct pz_handle *handle, char **out, struct pz_error *err)
{
    size_t size = pz_handle_size(handle);
    char *text = calloc(1, size + 1);
    enum pz_status status =
        text ? pz_handle_read(handle, 0, size, (uint8_t *)text, NULL, err) : pz_fail_memory(err);

    pz_handle_close(handle);
    if (status == PZ_OK)
        *out = text;
    else
        free(text);
    return status;
}

static void set_problem(struct pz_visit *visit, enum pz_finding_kind kind, const char *text)
{
    visit->finding.kind = kind;
    visit->finding.problem = strdup(text);
    visit->outcome = visit->finding.problem ? PZ_VISIT_FOUND : PZ_VISIT_NO_MEMORY;
}

/* Only its own .json has all that a selection changes. */
static enum pz_status read_json(const struct pz_inventory *inventory, struct pz_finding *finding,
                                struct pz_error *err)
{
    struct pz_handle *handle = NULL;
    char *text;

    PZ_TRY(pz_inventory_open(inventory, finding, PZ_VIEW_JSON, &handle, err));
    PZ_TRY(read_text(handle, &text, err));
    finding->json = json_loads(text, JSON_ALLOW_NUL, NULL);
    free(text);
    return PZ_OK;
}

static enum pz_status set_dataset(const struct pz_inventory *inventory, struct pz_visit *visit,
                                  const struct pz_described *dataset, struct pz_error *err)
{
    const struct pz_description *description = dataset->description;
    struct pz_finding *finding = &visit->finding;
    struct pz_record record = description->object.record;

    record.name = record.reason = record.details = record.attributes = record.value = NULL;
    record.storage.left = 0;
    if (dataset->selected) {
        record.array = *dataset->selected;
        record.stored_bytes = PZ_UNKNOWN;
    }
    pz_record_put(&finding->record, &record);
    finding->directory = PZ_HOLD(dataset->directory);
    finding->stamp = dataset->stamp;
    finding->is_stack = description->is_stack;
    if (finding->record.status != PZ_OK ||
        !(finding->stem = pz_text_format("%s.json", dataset->stem)))
        return pz_fail_memory(err);
    visit->inode = pz_node_child_inode(dataset->directory, finding->stem);
    finding->stem[strlen(dataset->stem)] = '\0';

    if (inventory->with_json && dataset->selected)
        PZ_TRY(read_json(inventory, finding, err));
    else if (inventory->with_json)
        finding->json = pz_description_json(description);
    if (inventory->with_json && !finding->json)
        return pz_fail_memory(err);
    json_object_del(finding->json, "attributes");

    visit->outcome = PZ_VISIT_FOUND;
    if (record.no_raw_form) {
        finding->kind = PZ_FOUND_RAWLESS;
        json_object_del(finding->json, "error");
    } else if (description->error) {
        set_problem(visit, PZ_FOUND_UNREADABLE, description->error);
    }
    return PZ_OK;
}

/* What a visit gives to the tree, to be called back with. */
struct taker {
    const struct pz_inventory *inventory;
    struct pz_visit *visit;
    pthread_mutex_t lock; /* for its children */
};

static enum pz_status take_own(void *arg, const struct pz_described *dataset, struct pz_error *err)
{
    const struct taker *taker = arg;

    return set_dataset(taker->inventory, taker->visit, dataset, err);
}

static enum pz_status visit_dataset(const struct pz_inventory *inventory, struct pz_visit *visit,
                                    struct pz_error *err)
{
    struct taker taker = {.inventory = inventory, .visit = visit};
    struct pz_describer describer = {inventory->with_json ? PZ_WANT_ALL : 0, take_own, &taker};

    visit->finding.path[stem_length(visit->finding.path)] = '\0';
    return pz_node_describe(inventory->target.tree, visit->node, &describer, err);
}

static enum pz_status visit_error_file(struct pz_tree *tree, struct pz_visit *visit,
                                       struct pz_error *err)
{
    char *slash = strrchr(visit->finding.path, '/');
    struct pz_handle *handle;
    char *text;

    if (slash)
        *slash = '\0';
    PZ_TRY(pz_handle_open(tree, visit->node, &handle, err));
    PZ_TRY(read_text(handle, &text, err));
    text[strcspn(text, "\n")] = '\0';
    set_problem(visit, PZ_FOUND_UNREADABLE, text);
    free(text);
    return PZ_OK;
}

/* Visiting only the .json of each dataset counts it once, however many views it has. */
static bool is_of_interest(enum pz_node_kind kind, enum pz_view view)
{
    if (kind == PZ_NODE_VIEW || kind == PZ_NODE_LINK)
        return view == PZ_VIEW_JSON || view == PZ_VIEW_COUNT;
    return kind != PZ_NODE_FRAMES && kind != PZ_NODE_CONTROL && kind != PZ_NODE_ATTRIBUTES;
}

/* Its path is NULL when out of memory. */
static struct pz_visit child_of(const struct pz_visit *visit, const char *name)
{
    const char *path = visit->finding.path;
    char *joined = strcmp(path, ".") == 0
                       ? strdup(name)
                       : pz_text_format("%s/%s", path[1] || *path != '/' ? path : "", name);

    return (struct pz_visit){.name = joined ? joined + strlen(joined) - strlen(name) : NULL,
                             .finding = {.path = joined, .operand = visit->finding.operand}};
}

static bool add_child(struct pz_visit *visit, const char *name)
{
    struct pz_visit child = child_of(visit, name);

    child.directory = PZ_HOLD(visit->node);
    bool added = child.finding.path && pz_visit_move(&visit->children, &child);
    pz_visit_clear(&child);
    return added;
}

static enum pz_status take_child(void *arg, const struct pz_described *dataset,
                                 struct pz_error *err)
{
    struct taker *taker = arg;
    struct pz_visit child = child_of(taker->visit, dataset->stem);
    enum pz_status status = child.finding.path ? set_dataset(taker->inventory, &child, dataset, err)
                                               : pz_fail_memory(err);

    pthread_mutex_lock(&taker->lock);
    if (status == PZ_OK &&
        (child.outcome != PZ_VISIT_FOUND || !pz_visit_move(&taker->visit->children, &child)))
        status = pz_fail_memory(err);
    pthread_mutex_unlock(&taker->lock);
    pz_visit_clear(&child);
    return status;
}

static enum pz_status visit_directory(const struct pz_inventory *inventory, struct pz_visit *visit,
                                      struct pz_error *err)
{
    struct taker taker = {inventory, visit, PTHREAD_MUTEX_INITIALIZER};
    struct pz_describer describer = {inventory->with_json ? PZ_WANT_ALL : 0, take_child, &taker};
    struct pz_directory *directory;
    bool follows_raw_link = false; /* which stands for the .json after it: that may be no link */

    PZ_TRY(pz_directory_describe(inventory->target.tree, visit->node, &describer, &directory, err));
    for (uint64_t i = 0; i < pz_directory_count(directory); i++) {
        struct pz_name name = pz_directory_name(directory, i);
        bool is_raw_link = name.kind == PZ_NODE_LINK && name.view == PZ_VIEW_RAW;

        if (!follows_raw_link && (is_raw_link || is_of_interest(name.kind, name.view)) &&
            !add_child(visit, name.text))
            visit->outcome = PZ_VISIT_NO_MEMORY;
        follows_raw_link = is_raw_link;
    }
    for (struct pz_wire_reader names = pz_directory_passed_over(directory); names.left > 0;) {
        struct pz_visit file = child_of(visit, pz_wire_take_text(&names));

        file.outcome = PZ_VISIT_PASSED_OVER;
        if (!file.finding.path || !pz_visit_move(&visit->children, &file))
            visit->outcome = PZ_VISIT_NO_MEMORY;
        pz_visit_clear(&file);
    }
    pz_directory_close(directory);
    return PZ_OK;
}

static enum pz_status visit_link(struct pz_tree *tree, struct pz_visit *visit, struct pz_error *err)
{
    struct pz_node *link = visit->node;
    struct pz_node *target;

    if (link->kind == PZ_NODE_DANGLING) {
        set_problem(visit, PZ_FOUND_DANGLING, link->target);
        return PZ_OK;
    }
    PZ_TRY(pz_tree_walk(tree, link->parent, link->name, &target, err));
    visit->node = target;
    visit->inode = target->inode;
    PZ_DROP(link);
    visit->outcome = PZ_VISIT_LINK;
    if (target->kind != PZ_NODE_VIEW)
        return PZ_OK;
    char *json = pz_text_format("%.*s.json", (int)stem_length(target->name), target->name);
    if (!json)
        return pz_fail_memory(err);
    visit->inode = pz_node_child_inode(target->parent, json);
    free(json);
    return PZ_OK;
}

static enum pz_status visit_node(const struct pz_inventory *inventory, struct pz_visit *visit,
                                 struct pz_error *err)
{
    struct pz_tree *tree = inventory->target.tree;

    if (!visit->node)
        PZ_TRY(pz_tree_lookup(tree, visit->directory, visit->name, &visit->node, err));
    visit->inode = visit->node->inode;
    switch (visit->node->kind) {
    case PZ_NODE_FOLDER:
    case PZ_NODE_GROUP:
        return visit_directory(inventory, visit, err);
    case PZ_NODE_VIEW:
    case PZ_NODE_FRAMES:
        return visit_dataset(inventory, visit, err);
    case PZ_NODE_ERROR:
        return visit_error_file(tree, visit, err);
    case PZ_NODE_LINK:
    case PZ_NODE_DANGLING:
        return visit_link(tree, visit, err);
    default:
        return PZ_OK;
    }
}

void pz_visit(const struct pz_inventory *inventory, struct pz_visit *visit)
{
    struct pz_error err;

    visit->outcome = PZ_VISIT_NOTHING;
    if (visit_node(inventory, visit, &err) != PZ_OK)
        set_problem(visit, PZ_FOUND_UNREADABLE, err.text);
}
