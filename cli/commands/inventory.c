/*
 * The tree is walked one level at a time. All the names of a level are visited in parallel, since
 * each may cost a request to a worker; between levels one thread gathers the results.
 */
#include "cli/commands/inventory.h"

#include <search.h>
#include <stdlib.h>

#include "base/grow.h"
#include "base/text.h"
#include "cli/arguments/paths.h"
#include "cli/commands/command.h"
#include "cli/commands/inventory_visit.h"
#include "sched/sched.h"

struct walk {
    struct pz_inventory *inventory;
    struct pz_visit_list level, links, found;
    struct pz_visit_list operands; /* each stays PZ_VISIT_NOTHING until it leads to something */
    void *seen, *stamps;           /* tsearch() trees of inode numbers and of stamps */
    size_t passed_over_capacity;
};

static enum pz_status visit_one(void *arg, size_t index, struct pz_error *err)
{
    struct walk *walk = arg;

    (void)err;
    pz_visit(walk->inventory, &walk->level.items[index]);
    return PZ_OK;
}

static int compare_keys(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void *inode_key(const struct pz_visit *visit)
{
    return (void *)(uintptr_t)visit->inode;
}

static bool mark_seen(struct walk *walk, const struct pz_visit *visit)
{
    return !visit->inode || tsearch(inode_key(visit), &walk->seen, compare_keys);
}

static bool pass_over(struct walk *walk, struct pz_visit *visit)
{
    struct pz_inventory *inventory = walk->inventory;

    if (!PZ_GROW(inventory->passed_over, walk->passed_over_capacity,
                 inventory->passed_over_count + 1))
        return false;
    inventory->passed_over[inventory->passed_over_count++] = visit->finding.path;
    visit->finding.path = NULL;
    return true;
}

static bool gather(struct walk *walk, struct pz_visit *visit, struct pz_visit_list *next)
{
    if (visit->outcome == PZ_VISIT_PASSED_OVER)
        return pass_over(walk, visit);
    if (visit->outcome != PZ_VISIT_NOTHING)
        walk->operands.items[visit->finding.operand].outcome = PZ_VISIT_FOUND;
    if (visit->outcome == PZ_VISIT_LINK)
        return pz_visit_move(&walk->links, visit);
    if (visit->outcome == PZ_VISIT_NO_MEMORY || !mark_seen(walk, visit))
        return false;
    for (size_t i = 0; i < visit->children.count; i++) {
        struct pz_visit *child = &visit->children.items[i];
        if (!(child->outcome == PZ_VISIT_FOUND || child->outcome == PZ_VISIT_PASSED_OVER
                  ? gather(walk, child, next)
                  : pz_visit_move(next, child)))
            return false;
    }
    return visit->outcome != PZ_VISIT_FOUND || pz_visit_move(&walk->found, visit);
}

/* Groups go one at a time and first, since the other links may lead into them. */
static bool admit_links(struct walk *walk, struct pz_visit_list *next)
{
    for (int groups = 1; groups >= 0 && next->count == 0; groups--) {
        for (size_t i = 0; i < walk->links.count && !(groups && next->count); i++) {
            struct pz_visit *link = &walk->links.items[i];

            if (!link->node || pz_node_is_directory(link->node) != groups ||
                tfind(inode_key(link), &walk->seen, compare_keys))
                continue;
            if (!mark_seen(walk, link) || !pz_visit_move(next, link))
                return false;
        }
    }
    return true;
}

static bool walk_levels(struct walk *walk)
{
    bool going = true;

    while (going && walk->level.count > 0) {
        struct pz_visit_list next = {0};

        pz_inventory_for(walk->inventory, walk->level.count, visit_one, walk);
        for (size_t i = 0; going && i < walk->level.count; i++)
            going = gather(walk, &walk->level.items[i], &next);
        if (going && next.count == 0)
            going = admit_links(walk, &next);
        pz_visit_list_clear(&walk->level);
        walk->level = next;
    }
    return going;
}

static bool is_one_frame(const struct pz_node *node)
{
    return node->parent && node->parent->kind == PZ_NODE_FRAMES;
}

/* Adds the PATH at which the inventory's target stands. */
static bool start_walk(struct walk *walk)
{
    const struct pz_target *target = &walk->inventory->target;
    int length = (int)pz_path_trimmed_length(target->path, strlen(target->path));
    struct pz_visit first = {.finding = {.path = pz_text_format("%.*s%s", length, target->path,
                                                                target->by_stem ? ".json" : ""),
                                         .operand = walk->operands.count,
                                         .named = true},
                             .node = PZ_HOLD(target->node)};
    struct pz_visit operand = {
        .finding = {.kind = PZ_FOUND_NOTHING, .path = strndup(target->path, (size_t)length)}};
    bool added = first.finding.path && operand.finding.path &&
                 pz_visit_move(&walk->operands, &operand) && pz_visit_move(&walk->level, &first);

    pz_visit_clear(&first);
    pz_visit_clear(&operand);
    return added;
}

static int compare_findings(const void *a, const void *b)
{
    return strverscmp(((const struct pz_finding *)a)->path, ((const struct pz_finding *)b)->path);
}

static bool keep_findings(struct walk *walk)
{
    struct pz_inventory *inventory = walk->inventory;

    for (size_t i = 0; i < walk->operands.count; i++)
        if (walk->operands.items[i].outcome == PZ_VISIT_NOTHING &&
            !pz_visit_move(&walk->found, &walk->operands.items[i]))
            return false;
    inventory->findings = calloc(walk->found.count + 1, sizeof *inventory->findings);
    if (!inventory->findings)
        return false;
    for (; inventory->count < walk->found.count; inventory->count++) {
        inventory->findings[inventory->count] = walk->found.items[inventory->count].finding;
        walk->found.items[inventory->count].finding = (struct pz_finding){0};
    }
    qsort(inventory->findings, inventory->count, sizeof *inventory->findings, compare_findings);
    return true;
}

static bool mark_repeats(struct walk *walk)
{
    for (size_t i = 0; i < walk->inventory->count; i++) {
        struct pz_finding *finding = &walk->inventory->findings[i];

        if (finding->kind != PZ_FOUND_DATASET)
            continue;
        void *key = (void *)(uintptr_t)finding->stamp;
        finding->repeats = tfind(key, &walk->stamps, compare_keys) != NULL;
        if (!tsearch(key, &walk->stamps, compare_keys))
            return false;
    }
    return true;
}

static void keep_key(void *key)
{
    (void)key;
}

static void clear(struct pz_inventory *inventory)
{
    for (size_t i = 0; i < inventory->count; i++)
        pz_finding_clear(&inventory->findings[i]);
    free(inventory->findings);
    for (size_t i = 0; i < inventory->passed_over_count; i++)
        free(inventory->passed_over[i]);
    free(inventory->passed_over);
    pz_target_close(&inventory->target);
}

/* Steps over the first of `paths`, and over those after it that lie in the same tree. */
static enum pz_status take(const struct pz_arguments *arguments, char ***paths,
                           struct pz_inventory *out, struct pz_error *err)
{
    const char *path = *(*paths)++;
    struct walk walk = {.inventory = out};

    *out = (struct pz_inventory){.with_json = arguments->json};
    PZ_TRY(pz_target_open(&arguments->options, path, &out->target, err));
    if (is_one_frame(out->target.node)) {
        clear(out);
        return pz_fail(err, PZ_USAGE, "%s is one frame; name it by a selection, as in data@7",
                       path);
    }

    /* With them, each dataset is opened in its worker just once. */
    if (!arguments->json)
        pz_tree_catalog(out->target.tree)->listed_parts = PZ_WANT_STORAGE | PZ_WANT_SUMMARY;
    bool done = start_walk(&walk);
    while (done && **paths && pz_target_move(&out->target, **paths) &&
           !is_one_frame(out->target.node)) {
        done = start_walk(&walk);
        (*paths)++;
    }
    done = done && walk_levels(&walk) && keep_findings(&walk) && mark_repeats(&walk);
    pz_visit_list_clear(&walk.level);
    pz_visit_list_clear(&walk.links);
    pz_visit_list_clear(&walk.found);
    pz_visit_list_clear(&walk.operands);
    tdestroy(walk.seen, keep_key);
    tdestroy(walk.stamps, keep_key);
    if (done)
        return PZ_OK;
    clear(out);
    return pz_fail_memory(err);
}

bool pz_inventory_all(const struct pz_arguments *arguments, pz_inventory_fn *use, void *arg,
                      int *exit_status)
{
    struct pz_inventory inventory;
    struct pz_error err;
    bool used = false;

    if (!arguments->operands[0]) {
        pz_error_set(&err, PZ_USAGE, 0, "expected a PATH");
        *exit_status = pz_command_report(&err);
    }
    for (char **paths = arguments->operands; *paths;) {
        if (take(arguments, &paths, &inventory, &err) == PZ_OK) {
            use(arg, &inventory);
            clear(&inventory);
            used = true;
        } else {
            *exit_status = pz_command_report(&err);
        }
    }
    return used;
}

struct pz_record pz_finding_record(const struct pz_finding *finding)
{
    struct pz_wire_reader reader = pz_wire_read(&finding->record);
    struct pz_record record;

    pz_record_take(&reader, &record);
    return record;
}

void pz_inventory_for(const struct pz_inventory *inventory, size_t count, pz_part_fn *part,
                      void *arg)
{
    struct pz_sched *sched = pz_tree_catalog(inventory->target.tree)->sched;
    struct pz_error never;

    /* Two for each processor, so that one computes while the other waits for a worker. */
    (void)pz_sched_for(sched, count, 2 * pz_sched_threads(sched), part, arg, &never);
}
