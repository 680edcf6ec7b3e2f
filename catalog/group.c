#include "catalog/group.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/table.h"
#include "base/text.h"
#include "store/paths.h"

static enum pz_status follow_link(struct pz_catalog *catalog, struct pz_group *group,
                                  struct pz_item *item, struct pz_error *err)
{
    const struct pz_record *link = item->member;
    char *path = pz_path_join(group->place.path, link->name);
    struct pz_record found = {0};
    enum pz_status status =
        path ? pz_catalog_resolve(catalog, group->place.file, path, &group->dependencies,
                                  &item->target, &found, err)
             : pz_fail_memory(err);

    if (status == PZ_OK) {
        item->kind = found.kind == PZ_RECORD_GROUP ? PZ_ITEM_GROUP : PZ_ITEM_DATASET;
    } else if (status != PZ_INTERRUPTED && status != PZ_NO_MEMORY) {
        group->dependencies.unsure |= !pz_status_rests_on_files(status);
        item->kind = PZ_ITEM_DANGLING;
        item->problem = pz_text_format("dangling link to %s%s%s (%s)", link->target_file,
                                       *link->target_file ? ":" : "", link->target_path, err->text);
        if (status != PZ_NOT_FOUND) {
            pz_error_prefix(err, "%s:%s", group->place.file->label, path);
            pz_log(err);
        }
        status = item->problem ? PZ_OK : pz_fail_memory(err);
    }
    free(path);
    return status;
}

/* Makes each hard link to `ancestor` a link like any other, so that walking the tree ends. */
static enum pz_status cut_cycles_to(struct pz_catalog *catalog, struct pz_group *group,
                                    const char *ancestor, struct pz_error *err)
{
    struct pz_listing *listing;

    PZ_TRY(pz_catalog_listing(catalog, group->place.file, ancestor, &listing, err));
    uint64_t object = listing->members.object;
    PZ_DROP(listing);

    for (struct pz_item *item = group->items; item < group->items + group->count; item++) {
        if (item->member->kind != PZ_RECORD_GROUP || item->member->object != object ||
            item->target.file)
            continue;
        item->target = (struct pz_place){PZ_HOLD(group->place.file), strdup(ancestor)};
        if (!item->target.path)
            return pz_fail_memory(err);
    }
    return PZ_OK;
}

static enum pz_status cut_cycles(struct pz_catalog *catalog, struct pz_group *group,
                                 struct pz_error *err)
{
    char *ancestor = strdup(group->place.path);
    enum pz_status status = ancestor ? PZ_OK : pz_fail_memory(err);

    while (status == PZ_OK && (status = cut_cycles_to(catalog, group, ancestor, err)) == PZ_OK &&
           ancestor[1]) {
        char *slash = strrchr(ancestor, '/');
        slash[slash == ancestor] = '\0';
    }
    free(ancestor);
    return status;
}

enum pz_status pz_group_load(struct pz_catalog *catalog, struct pz_file *file, const char *path,
                             struct pz_group *group, struct pz_error *err)
{
    PZ_TRY(pz_catalog_listing(catalog, file, path, &group->listing, err));
    const struct pz_members *members = &group->listing->members;
    PZ_TRY(pz_series_find(members, &group->series, &group->series_count, err));

    group->place = (struct pz_place){PZ_HOLD(group->listing->file), strdup(path)};
    group->items = calloc(members->count + group->series_count + 1, sizeof *group->items);
    if (!group->place.path || !group->items)
        return pz_fail_memory(err);

    bool has_groups = false;
    for (size_t i = 0; i < members->count; i++) {
        const struct pz_record *member = &members->items[i];
        struct pz_item *item = &group->items[group->count++];
        item->name = member->name;
        item->member = member;
        item->kind = member->kind == PZ_RECORD_GROUP ? PZ_ITEM_GROUP : PZ_ITEM_DATASET;
        has_groups |= member->kind == PZ_RECORD_GROUP;
        if (member->kind == PZ_RECORD_LINK)
            PZ_TRY(follow_link(catalog, group, item, err));
    }
    if (has_groups)
        PZ_TRY(cut_cycles(catalog, group, err));
    for (size_t i = 0; i < group->series_count; i++)
        group->items[group->count++] = (struct pz_item){
            .name = group->series[i].name, .kind = PZ_ITEM_STACK, .series = &group->series[i]};

    pz_dependencies_add(&group->dependencies, file->path, &file->version);
    pz_dependencies_seal(&group->dependencies);
    return PZ_OK;
}

void pz_group_clear(struct pz_group *group)
{
    for (size_t i = 0; i < group->count; i++) {
        pz_place_clear(&group->items[i].target);
        free(group->items[i].problem);
    }
    free(group->items);
    pz_series_free(group->series, group->series_count);
    PZ_DROP(group->listing);
    pz_dependencies_clear(&group->dependencies);
    pz_place_clear(&group->place);
}

enum pz_status pz_item_place(const struct pz_group *group, const struct pz_item *item,
                             struct pz_place *out, struct pz_error *err)
{
    const struct pz_place *target = &item->target;
    struct pz_file *file = target->file ? target->file : group->place.file;
    char *path = target->file ? strdup(target->path) : pz_path_join(group->place.path, item->name);

    if (!path)
        return pz_fail_memory(err);
    *out = (struct pz_place){PZ_HOLD(file), path};
    return PZ_OK;
}

enum pz_status pz_item_open(struct pz_catalog *catalog, const struct pz_group *group,
                            const struct pz_item *item, struct pz_dataset **out,
                            struct pz_error *err)
{
    struct pz_place place;

    if (item->series)
        return pz_catalog_stack(catalog, &group->place, item->series, out, err);
    PZ_TRY(pz_item_place(group, item, &place, err));
    enum pz_status status = pz_catalog_dataset(catalog, &place, 0, out, err);
    pz_place_clear(&place);
    return status;
}

bool pz_item_is_plain(const struct pz_item *item)
{
    const struct pz_record *member = item->member;

    return member && member->kind == PZ_RECORD_DATASET && !member->indirect;
}

static void listed_facts(const struct pz_group *group, const struct pz_record *member,
                         struct pz_facts *out)
{
    const struct pz_version *version = &group->place.file->version;

    *out = (struct pz_facts){.has_array = member->has_array,
                             .array = member->array,
                             .stamp = pz_hash(member->object, version, sizeof *version),
                             .modified_ns = version->modified_ns};
}

static void opened_facts(const struct pz_item *item, const struct pz_dataset *dataset,
                         struct pz_facts *out)
{
    const struct pz_opened *opened = &dataset->opened;
    const struct pz_place *target = &item->target;
    uint64_t stamp = pz_hash_text(dataset->stamp, target->file ? target->path : item->name);

    *out =
        (struct pz_facts){.has_array = opened->has_array, .array = opened->array, .stamp = stamp};
    for (size_t i = 0; i < opened->dependencies.count; i++)
        if (opened->dependencies.items[i].version.modified_ns > out->modified_ns)
            out->modified_ns = opened->dependencies.items[i].version.modified_ns;
}

enum pz_status pz_item_facts(struct pz_catalog *catalog, const struct pz_group *group,
                             const struct pz_item *item, struct pz_facts *out,
                             struct pz_dataset **dataset, struct pz_error *err)
{
    struct pz_dataset *opened = NULL;
    bool plain = pz_item_is_plain(item);

    if (dataset || !plain)
        PZ_TRY(pz_item_open(catalog, group, item, &opened, err));
    if (plain)
        listed_facts(group, item->member, out);
    else
        opened_facts(item, opened, out);
    if (dataset)
        *dataset = opened;
    else
        PZ_DROP(opened);
    return PZ_OK;
}
