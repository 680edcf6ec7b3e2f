#include "cli/commands/inventory_visit.h"

#include <stdlib.h>

#include "base/grow.h"
#include "base/text.h"

void pz_finding_clear(struct pz_finding *finding)
{
    free(finding->path);
    PZ_DROP(finding->node);
    json_decref(finding->facts);
    free(finding->problem);
}

void pz_visit_list_clear(struct pz_visit_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        PZ_DROP(list->items[i].directory);
        pz_finding_clear(&list->items[i].finding);
        pz_visit_list_clear(&list->items[i].children);
    }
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

enum pz_status pz_inventory_open(const struct pz_inventory *inventory, struct pz_node *view,
                                 enum pz_view wanted, struct pz_handle **out, struct pz_error *err)
{
    struct pz_tree *tree = inventory->target.tree;

    if (view->view == wanted)
        return pz_handle_open(tree, view, out, err);

    char *name = pz_text_format("%.*s.%s", (int)stem_length(view->name), view->name,
                                pz_view_extension(wanted));
    struct pz_node *node = NULL;

    enum pz_status status =
        name ? pz_tree_lookup(tree, view->parent, name, &node, err) : pz_fail_memory(err);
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

static enum pz_status visit_dataset(const struct pz_inventory *inventory, struct pz_visit *visit,
                                    struct pz_error *err)
{
    struct pz_finding *finding = &visit->finding;
    struct pz_handle *handle;
    json_error_t fault;
    char *text;

    finding->path[stem_length(finding->path)] = '\0';
    PZ_TRY(pz_inventory_open(inventory, finding->node, PZ_VIEW_JSON, &handle, err));
    PZ_TRY(read_text(handle, &text, err));
    finding->facts = json_loads(text, JSON_ALLOW_NUL, &fault);
    free(text);
    if (!finding->facts)
        return pz_fail(err, PZ_IO, "cannot read its description: %s", fault.text);
    json_object_del(finding->facts, "attributes");

    const char *problem = json_string_value(json_object_get(finding->facts, "error"));
    visit->outcome = PZ_VISIT_FOUND;
    if (json_is_false(json_object_get(finding->facts, "raw_form"))) {
        finding->kind = PZ_FOUND_RAWLESS;
        json_object_del(finding->facts, "error");
    } else if (problem) {
        set_problem(visit, PZ_FOUND_UNREADABLE, problem);
    }
    return PZ_OK;
}

static enum pz_status visit_error_file(struct pz_tree *tree, struct pz_visit *visit,
                                       struct pz_error *err)
{
    char *slash = strrchr(visit->finding.path, '/');
    struct pz_handle *handle;
    char *text;

    if (slash)
        *slash = '\0';
    PZ_TRY(pz_handle_open(tree, visit->finding.node, &handle, err));
    PZ_TRY(read_text(handle, &text, err));
    text[strcspn(text, "\n")] = '\0';
    set_problem(visit, PZ_FOUND_UNREADABLE, text);
    free(text);
    return PZ_OK;
}

/* Each dataset is met once, as its .json. A link among folders only ever leads back up. */
static bool is_of_interest(enum pz_node_kind kind, enum pz_view view)
{
    if (kind == PZ_NODE_VIEW || kind == PZ_NODE_LINK)
        return view == PZ_VIEW_JSON || view == PZ_VIEW_COUNT;
    return kind != PZ_NODE_FRAMES && kind != PZ_NODE_CONTROL;
}

static bool add_child(struct pz_visit *visit, const char *name)
{
    const char *path = visit->finding.path;
    char *joined = strcmp(path, ".") == 0
                       ? strdup(name)
                       : pz_text_format("%s/%s", path[1] || *path != '/' ? path : "", name);
    struct pz_visit child = {.directory = visit->finding.node,
                             .finding = {.path = joined, .operand = visit->finding.operand}};

    if (joined)
        child.name = joined + strlen(joined) - strlen(name);
    if (!joined || !pz_visit_move(&visit->children, &child)) {
        free(joined);
        return false;
    }
    pz_ref_take(&visit->finding.node->ref);
    return true;
}

static enum pz_status visit_directory(struct pz_tree *tree, struct pz_visit *visit,
                                      struct pz_error *err)
{
    struct pz_directory *directory;

    PZ_TRY(pz_directory_open(tree, visit->finding.node, &directory, err));
    for (uint64_t i = 0; i < pz_directory_count(directory); i++) {
        struct pz_name name = pz_directory_name(directory, i);

        if (is_of_interest(name.kind, name.view) && !add_child(visit, name.text))
            visit->outcome = PZ_VISIT_NO_MEMORY;
    }
    visit->passed_over = pz_directory_passed_over(directory);
    pz_directory_close(directory);
    return PZ_OK;
}

static enum pz_status visit_link(struct pz_tree *tree, struct pz_visit *visit, struct pz_error *err)
{
    struct pz_node *link = visit->finding.node;
    struct pz_node *target;

    if (link->kind == PZ_NODE_DANGLING) {
        set_problem(visit, PZ_FOUND_DANGLING, link->target);
        return PZ_OK;
    }
    PZ_TRY(pz_tree_walk(tree, link->parent, link->name, &target, err));
    visit->finding.node = target;
    PZ_DROP(link);
    visit->outcome = PZ_VISIT_LINK;
    return PZ_OK;
}

static enum pz_status visit_node(const struct pz_inventory *inventory, struct pz_visit *visit,
                                 struct pz_error *err)
{
    struct pz_tree *tree = inventory->target.tree;

    if (!visit->finding.node)
        PZ_TRY(pz_tree_lookup(tree, visit->directory, visit->name, &visit->finding.node, err));
    switch (visit->finding.node->kind) {
    case PZ_NODE_FOLDER:
    case PZ_NODE_GROUP:
        return visit_directory(tree, visit, err);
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
