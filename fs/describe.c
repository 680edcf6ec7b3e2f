#include "fs/describe.h"

#include "fs/find.h"

struct job {
    const struct pz_group *group;
    const struct pz_describer *describer;
    struct pz_node *directory;
};

/* Fills in the rest of `dataset`. */
static enum pz_status hand_over(const struct job *job, const struct pz_item *item,
                                struct pz_described dataset, struct pz_error *err)
{
    struct pz_description description = {0};
    struct pz_facts facts;

    PZ_TRY(pz_item_facts(job->group->catalog, job->group, item, &facts, NULL, err));
    dataset.directory = job->directory;
    dataset.description = &description;
    dataset.stamp = dataset.selected ? pz_hash_text(facts.stamp, dataset.stem) : facts.stamp;
    enum pz_status status =
        pz_item_description(job->group, item, job->describer->wanted, &description, err);
    if (status == PZ_OK)
        status = job->describer->take(job->describer->arg, &dataset, err);
    pz_description_clear(&description);
    return status;
}

static enum pz_status describe_stem(const struct job *job, struct pz_names *names, const char *stem,
                                    const struct pz_array *array, struct pz_error *err)
{
    struct pz_described dataset = {.stem = stem};

    for (const char *end = stem + strlen(stem); end;
         end = memrchr(stem, '@', (size_t)(end - stem))) {
        const struct pz_shown *shown = pz_names_stem(names, stem, (size_t)(end - stem));
        if (shown)
            return hand_over(job, shown->item, dataset, err);
        dataset.selected = array;
    }
    return pz_fail(err, PZ_NOT_FOUND, "no dataset is named %s", stem);
}

enum pz_status pz_node_describe(struct pz_tree *tree, struct pz_node *view,
                                const struct pz_describer *describer, struct pz_error *err)
{
    struct pz_names names = {0};
    struct job job = {&names.group, describer, view->parent};
    struct pz_found raw = {0};
    struct pz_file *file;
    char stem[PZ_NAME_ROOM];

    PZ_TRY(pz_store_file(tree->catalog->store, view->parent->disk_path, &file, err));
    char *end = mempcpy(stem, view->name, (size_t)(strrchr(view->name, '.') - view->name));
    if (strchr(view->name, '@')) { /* only its .raw tells what a selection gives */
        stpcpy(end, ".raw");
        (void)pz_find(&(struct pz_search){tree, view->parent, stem, false}, &raw, err);
    }
    *end = '\0';
    enum pz_status status =
        pz_names_open(tree->catalog, file, view->parent->group_path, &names, err);
    if (status == PZ_OK)
        status = pz_names_status(&names, describe_stem(&job, &names, stem, &raw.array, err), err);
    pz_names_close(&names);
    pz_found_clear(&raw);
    PZ_DROP(file);
    return status;
}

static enum pz_status describe_member(void *job, size_t position, struct pz_item *item,
                                      struct pz_error *err)
{
    (void)position;
    return hand_over(job, item, (struct pz_described){.stem = item->name}, err);
}

enum pz_status pz_group_describe(const struct pz_group *group, struct pz_node *node,
                                 const struct pz_describer *describer, uint32_t **rest,
                                 size_t *rest_count, struct pz_error *err)
{
    const struct pz_listing *listing = group->listing;
    uint32_t *datasets = calloc(listing->count + 1, sizeof *datasets);
    struct pz_members_visit visit = {group,
                                     datasets,
                                     0,
                                     describer->wanted | PZ_WANT_STORAGE | PZ_WANT_SUMMARY,
                                     describe_member,
                                     &(struct job){group, describer, node}};

    *rest_count = 0;
    *rest = calloc(listing->count + 1, sizeof **rest);
    for (uint32_t i = 0; datasets && *rest && i < listing->count; i++) {
        struct pz_record record = pz_listing_record(listing, i);
        if (record.kind == PZ_RECORD_DATASET && !record.indirect && !record.is_placeholder &&
            pz_name_is_stem(record.name))
            datasets[visit.count++] = i;
        else
            (*rest)[(*rest_count)++] = i;
    }
    enum pz_status status = datasets && *rest ? pz_group_visit(&visit, err) : pz_fail_memory(err);
    free(datasets);
    return status;
}
