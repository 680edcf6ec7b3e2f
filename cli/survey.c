/*
 * The tree is walked one level at a time. All the names of a level are visited in parallel, since
 * each may cost a request to a worker; between levels one thread gathers the results.
 */
#include "cli/survey.h"

#include <search.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/crew.h"

struct visit_list {
    struct visit *items;
    size_t count, capacity;
};

struct visit {
    struct pz_node *directory; /* in which `name` is to be looked up, unless the node is known */
    const char *name;          /* the end of `finding.path` */
    struct pz_finding finding;
    enum { VISIT_NOTHING, VISIT_FOUND, VISIT_LINK, VISIT_NO_MEMORY } outcome;
    struct visit_list children;
};

struct walk {
    struct pz_survey *survey;
    struct visit_list level, links, found;
    void *seen; /* a tsearch() tree of inode numbers */
};

static void clear_finding(struct pz_finding *finding)
{
    free(finding->path);
    PZ_DROP(finding->node);
    json_decref(finding->facts);
    free(finding->problem);
}

static void clear_list(struct visit_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        PZ_DROP(list->items[i].directory);
        clear_finding(&list->items[i].finding);
        clear_list(&list->items[i].children);
    }
    free(list->items);
    *list = (struct visit_list){0};
}

/* Leaves `visit` empty, unless memory runs out. */
static bool move_to(struct visit_list *list, struct visit *visit)
{
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 1;
        struct visit *items = reallocarray(list->items, capacity, sizeof *items);
        if (!items)
            return false;
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = *visit;
    *visit = (struct visit){0};
    return true;
}

static size_t stem_length(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot && !strchr(dot, '/') ? (size_t)(dot - name) : strlen(name);
}

enum pz_status pz_survey_open(const struct pz_survey *survey, const struct pz_node *view,
                              enum pz_view wanted, struct pz_handle **out, struct pz_error *err)
{
    struct pz_tree *tree = survey->target.tree;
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

static void note_problem(struct visit *visit, enum pz_finding_kind kind, const char *text)
{
    visit->finding.kind = kind;
    visit->finding.problem = strdup(text);
    visit->outcome = visit->finding.problem ? VISIT_FOUND : VISIT_NO_MEMORY;
}

static enum pz_status visit_dataset(const struct pz_survey *survey, struct visit *visit,
                                    struct pz_error *err)
{
    struct pz_finding *finding = &visit->finding;
    struct pz_handle *handle;
    json_error_t fault;
    char *text;

    finding->path[stem_length(finding->path)] = '\0';
    PZ_TRY(pz_survey_open(survey, finding->node, PZ_VIEW_JSON, &handle, err));
    PZ_TRY(read_text(handle, &text, err));
    finding->facts = json_loads(text, JSON_ALLOW_NUL, &fault);
    free(text);
    if (!finding->facts)
        return pz_fail(err, PZ_IO, "cannot read its description: %s", fault.text);
    json_object_del(finding->facts, "attributes");

    const char *problem = json_string_value(json_object_get(finding->facts, "error"));
    visit->outcome = VISIT_FOUND;
    if (problem)
        note_problem(visit, PZ_FOUND_UNREADABLE, problem);
    return PZ_OK;
}

static enum pz_status visit_error_file(struct pz_tree *tree, struct visit *visit,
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
    note_problem(visit, PZ_FOUND_UNREADABLE, text);
    free(text);
    return PZ_OK;
}

/* Each dataset is met once, as its .json. */
static bool is_of_interest(enum pz_node_kind kind, enum pz_view view)
{
    if (kind == PZ_NODE_VIEW)
        return view == PZ_VIEW_JSON;
    return kind != PZ_NODE_FRAMES && kind != PZ_NODE_CONTROL;
}

static bool add_child(struct visit *visit, const char *name)
{
    const char *path = visit->finding.path;
    char *joined = strcmp(path, ".") == 0
                       ? strdup(name)
                       : pz_text_format("%s/%s", path[1] || *path != '/' ? path : "", name);
    struct visit child = {.directory = visit->finding.node, .finding.path = joined};

    if (joined)
        child.name = joined + strlen(joined) - strlen(name);
    if (!joined || !move_to(&visit->children, &child)) {
        free(joined);
        return false;
    }
    pz_ref_take(&visit->finding.node->ref);
    return true;
}

static enum pz_status visit_directory(struct pz_tree *tree, struct visit *visit,
                                      struct pz_error *err)
{
    struct pz_directory *directory;

    PZ_TRY(pz_directory_open(tree, visit->finding.node, &directory, err));
    for (uint64_t i = 0; i < pz_directory_count(directory); i++) {
        struct pz_name name = pz_directory_name(directory, i);

        if (is_of_interest(name.kind, name.view) && !add_child(visit, name.text))
            visit->outcome = VISIT_NO_MEMORY;
    }
    pz_directory_close(directory);
    return PZ_OK;
}

static void visit_link(struct pz_tree *tree, struct visit *visit)
{
    struct pz_node *link = visit->finding.node;
    struct pz_node *target;
    struct pz_error err;

    if (link->kind == PZ_NODE_DANGLING ||
        pz_tree_walk(tree, link->parent, link->name, &target, &err) != PZ_OK) {
        pz_error_set(&err, PZ_NOT_FOUND, 0, "dangling link to %s", link->target);
        note_problem(visit, PZ_FOUND_DANGLING, err.text);
        return;
    }
    visit->finding.node = target;
    PZ_DROP(link);
    if (is_of_interest(target->kind, target->view))
        visit->outcome = VISIT_LINK;
}

static enum pz_status visit_node(const struct pz_survey *survey, struct visit *visit,
                                 struct pz_error *err)
{
    struct pz_tree *tree = survey->target.tree;

    if (!visit->finding.node)
        PZ_TRY(pz_tree_lookup(tree, visit->directory, visit->name, &visit->finding.node, err));
    switch (visit->finding.node->kind) {
    case PZ_NODE_FOLDER:
    case PZ_NODE_GROUP:
        return visit_directory(tree, visit, err);
    case PZ_NODE_VIEW:
    case PZ_NODE_FRAMES:
        return visit_dataset(survey, visit, err);
    case PZ_NODE_ERROR:
        return visit_error_file(tree, visit, err);
    case PZ_NODE_LINK:
    case PZ_NODE_DANGLING:
        visit_link(tree, visit);
        return PZ_OK;
    default:
        return PZ_OK;
    }
}

static void visit_one(void *arg, size_t index)
{
    struct walk *walk = arg;
    struct visit *visit = &walk->level.items[index];
    struct pz_error err;

    visit->outcome = VISIT_NOTHING;
    if (visit_node(walk->survey, visit, &err) != PZ_OK)
        note_problem(visit, PZ_FOUND_UNREADABLE, err.text);
}

static int compare_inodes(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void *inode_key(const struct visit *visit)
{
    return (void *)(uintptr_t)visit->finding.node->inode;
}

static bool mark_seen(struct walk *walk, const struct visit *visit)
{
    return !visit->finding.node || tsearch(inode_key(visit), &walk->seen, compare_inodes);
}

static bool gather(struct walk *walk, struct visit *visit, struct visit_list *next)
{
    if (visit->outcome == VISIT_LINK)
        return move_to(&walk->links, visit);
    if (visit->outcome == VISIT_NO_MEMORY || !mark_seen(walk, visit))
        return false;
    for (size_t i = 0; i < visit->children.count; i++)
        if (!move_to(next, &visit->children.items[i]))
            return false;
    return visit->outcome != VISIT_FOUND || move_to(&walk->found, visit);
}

/* Groups go one at a time and first, since the other links may lead into them. */
static bool admit_links(struct walk *walk, struct visit_list *next)
{
    for (int groups = 1; groups >= 0 && next->count == 0; groups--) {
        for (size_t i = 0; i < walk->links.count && !(groups && next->count); i++) {
            struct visit *link = &walk->links.items[i];

            if (!link->finding.node || pz_node_is_directory(link->finding.node) != groups ||
                tfind(inode_key(link), &walk->seen, compare_inodes))
                continue;
            if (!mark_seen(walk, link) || !move_to(next, link))
                return false;
        }
    }
    return true;
}

static bool walk_levels(struct walk *walk)
{
    bool going = true;

    while (going && walk->level.count > 0) {
        struct visit_list next = {0};

        pz_crew_for(pz_survey_width(walk->survey), walk->level.count, visit_one, walk);
        for (size_t i = 0; going && i < walk->level.count; i++)
            going = gather(walk, &walk->level.items[i], &next);
        if (going && next.count == 0)
            going = admit_links(walk, &next);
        clear_list(&walk->level);
        walk->level = next;
    }
    return going;
}

static bool start_walk(struct walk *walk, const char *path)
{
    const struct pz_target *target = &walk->survey->target;
    size_t length = strlen(path);

    while (length > 1 && path[length - 1] == '/')
        length--;

    char *first = pz_text_format("%.*s%s", (int)length, path, target->by_stem ? ".json" : "");
    if (!first ||
        !move_to(&walk->level, &(struct visit){.finding = {.path = first, .node = target->node}})) {
        free(first);
        return false;
    }
    pz_ref_take(&target->node->ref);
    return true;
}

static int compare_findings(const void *a, const void *b)
{
    return strverscmp(((const struct pz_finding *)a)->path, ((const struct pz_finding *)b)->path);
}

static bool keep_findings(struct walk *walk)
{
    struct pz_survey *survey = walk->survey;

    survey->findings = calloc(walk->found.count + 1, sizeof *survey->findings);
    if (!survey->findings)
        return false;
    for (; survey->count < walk->found.count; survey->count++) {
        survey->findings[survey->count] = walk->found.items[survey->count].finding;
        walk->found.items[survey->count].finding = (struct pz_finding){0};
    }
    qsort(survey->findings, survey->count, sizeof *survey->findings, compare_findings);
    return true;
}

static void keep_key(void *key)
{
    (void)key;
}

enum pz_status pz_survey_take(const struct pz_options *options, const char *path,
                              struct pz_survey *out, struct pz_error *err)
{
    struct walk walk = {.survey = out};

    *out = (struct pz_survey){0};
    PZ_TRY(pz_target_open(options, path, &out->target, err));

    bool done = start_walk(&walk, path) && walk_levels(&walk) && keep_findings(&walk);
    clear_list(&walk.level);
    clear_list(&walk.links);
    clear_list(&walk.found);
    tdestroy(walk.seen, keep_key);
    if (done)
        return PZ_OK;
    pz_survey_clear(out);
    return pz_fail_memory(err);
}

void pz_survey_clear(struct pz_survey *survey)
{
    for (size_t i = 0; i < survey->count; i++)
        clear_finding(&survey->findings[i]);
    free(survey->findings);
    pz_target_close(&survey->target);
}

unsigned pz_survey_width(const struct pz_survey *survey)
{
    return 2 * pz_tree_sources(survey->target.tree)->settings.threads;
}
