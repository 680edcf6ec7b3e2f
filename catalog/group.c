#include "catalog/group.h"

#include "base/log.h"
#include "base/text.h"
#include "base/wait.h"
#include "catalog/links.h"
#include "catalog/name_filter.h"

enum {
    ITEMS_AT_ONCE = 512, /* in an ordered visit; each takes about a kilobyte */
    /* Only a group with a second hard link can contain itself, unless that count is damaged. */
    TRUSTED_DEPTH = 8,
};

enum pz_status pz_group_open(struct pz_catalog *catalog, struct pz_file *file, const char *path,
                             struct pz_group *group, struct pz_error *err)
{
    *group = (struct pz_group){.catalog = catalog, .place = {PZ_HOLD(file), strdup(path)}};
    if (!group->place.path)
        return pz_fail_memory(err);
    group->listing = pz_catalog_cached_listing(catalog, &group->place);
    return PZ_OK;
}

void pz_group_close(struct pz_group *group)
{
    pz_listing_drop(group->listing);
    pz_place_clear(&group->place);
}

enum pz_status pz_group_load(struct pz_group *group, struct pz_error *err)
{
    return group->listing ? PZ_OK
                          : pz_catalog_listing(group->catalog, &group->place, &group->listing, err);
}

void pz_item_clear(struct pz_item *item)
{
    pz_object_clear(&item->object);
    PZ_DROP(item->records);
    free(item->problem);
}

static enum pz_status follow_link(const struct pz_group *group, struct pz_item *item,
                                  struct pz_error *err)
{
    struct pz_object link = item->object;
    struct pz_dependencies seen = {0};
    const char *file = link.record.target_file;

    item->object = (struct pz_object){0};
    enum pz_status status = pz_catalog_follow(group->catalog, &link, &seen, &item->object, err);
    item->is_link = status == PZ_OK;
    if (status != PZ_OK && status != PZ_INTERRUPTED && status != PZ_NO_MEMORY) {
        seen.unsure |= !pz_status_rests_on_files(status);
        item->object.record.fault = status;
        item->problem = pz_text_format("dangling link to %s%s%s (%s)", file, *file ? ":" : "",
                                       link.record.target_path, err->text);
        if (status != PZ_NOT_FOUND) {
            pz_error_prefix(err, "%s:%s", link.place.file->label, link.place.path);
            pz_log(err);
        }
        status = item->problem ? PZ_OK : pz_fail_memory(err);
    }
    if (group->dependencies)
        pz_dependencies_merge(group->dependencies, &seen);
    pz_dependencies_clear(&seen);
    pz_object_clear(&link);
    return status;
}

/* Makes a hard link to a group above it a link like any other, so that walking the tree ends. */
static enum pz_status cut_cycle(const struct pz_group *group, struct pz_item *item,
                                struct pz_error *err)
{
    unsigned depth = 0;

    for (const char *at = group->place.path; *at && depth < TRUSTED_DEPTH; at++)
        depth += *at == '/';
    if (item->object.record.hard_links == 1 && depth < TRUSTED_DEPTH)
        return PZ_OK;

    struct pz_place above = {group->place.file, strdup(group->place.path)};
    enum pz_status status = above.path ? PZ_OK : pz_fail_memory(err);
    for (bool more = true; status == PZ_OK && more && !item->is_link;) {
        struct pz_object ancestor = {0};
        status = pz_catalog_member(group->catalog, &above, "", 0, &ancestor, err);
        item->is_link = status == PZ_OK && ancestor.record.object == item->object.record.object;
        pz_object_clear(item->is_link ? &item->object : &ancestor);
        if (item->is_link)
            item->object = ancestor;
        more = above.path[1];
        char *slash = strrchr(above.path, '/');
        slash[slash == above.path] = '\0';
    }
    free(above.path);
    return status;
}

/* Completes an item whose object is the member itself. */
static enum pz_status settle(const struct pz_group *group, struct pz_item *item,
                             struct pz_error *err)
{
    const struct pz_record *record = &item->object.record;

    item->name = record->name;
    item->records = PZ_HOLD(item->object.records);
    if (record->kind == PZ_RECORD_LINK)
        PZ_TRY(follow_link(group, item, err));
    else if (record->kind == PZ_RECORD_GROUP)
        PZ_TRY(cut_cycle(group, item, err));
    item->kind = item->problem                       ? PZ_ITEM_DANGLING
                 : record->kind == PZ_RECORD_GROUP   ? PZ_ITEM_GROUP
                 : record->kind == PZ_RECORD_DATASET ? PZ_ITEM_DATASET
                                                     : PZ_ITEM_ABSENT;
    return PZ_OK;
}

static enum pz_status take_listed(const struct pz_group *group, size_t index, struct pz_item *out,
                                  struct pz_error *err)
{
    struct pz_wire_reader reader = pz_listing_read(group->listing, index);

    out->is_listed = true;
    out->index = index;
    return pz_object_take(&group->place, &group->listing->records, &reader, group->listing->parts,
                          &out->object, err);
}

enum pz_status pz_group_find(const struct pz_group *group, const char *name, struct pz_item *out,
                             struct pz_error *err)
{
    size_t index;

    if (group->listing) {
        if (!pz_listing_find(group->listing, name, &index))
            return PZ_OK;
        PZ_TRY(take_listed(group, index, out, err));
        return settle(group, out, err);
    }
    /* To a format, these two would mean the group itself. */
    if (!*name || strcmp(name, ".") == 0 ||
        pz_name_filter_excludes(group->catalog, &group->place, name))
        return PZ_OK;
    /* A name that is asked for alone is about to be opened, so its storage is fetched along. */
    PZ_TRY(
        pz_catalog_member(group->catalog, &group->place, name, PZ_WANT_STORAGE, &out->object, err));
    if (out->object.record.kind == PZ_RECORD_ABSENT)
        pz_name_filter_miss(group->catalog, &group->place);
    return settle(group, out, err);
}

void pz_group_stack(const struct pz_group *group, const struct pz_series *series,
                    struct pz_item *out)
{
    struct pz_record *record = &out->object.record;

    *out = (struct pz_item){.name = series->name, .kind = PZ_ITEM_STACK, .series = series};
    if (series->is_plain) {
        struct pz_record first = pz_listing_record(group->listing, series->members[0]);
        record->has_array = true;
        record->array = pz_stacked(&first.array, series->new_axis, series->length);
    }
}

/* Some members of a visit, cut into parts that run in parallel. */
struct span {
    const struct pz_members_visit *visit;
    size_t first, count, per_part;
    struct pz_item *kept; /* one for each member, or NULL */
};

static size_t member_at(const struct pz_members_visit *visit, size_t position)
{
    return visit->members ? visit->members[position] : position;
}

static struct pz_record listed_record(const struct pz_members_visit *visit, size_t position)
{
    return pz_listing_record(visit->group->listing, member_at(visit, position));
}

static bool is_fetched(const struct pz_members_visit *visit, const struct pz_record *record)
{
    return visit->wanted & ~visit->group->listing->parts && record->kind == PZ_RECORD_DATASET &&
           !record->indirect;
}

/* The records that a part has yet to use, and the members that it has yet to ask about. */
struct fetcher {
    struct pz_query query;
    struct pz_records *records;
    struct pz_wire_reader reader;
};

static enum pz_status fetch(const struct pz_group *group, struct fetcher *fetcher,
                            struct pz_object *out, struct pz_error *err)
{
    if (!fetcher->records || fetcher->reader.left == 0) {
        struct pz_records *next;
        PZ_TRY(pz_catalog_describe(group->catalog, &fetcher->query, &next, err));
        PZ_DROP(fetcher->records);
        fetcher->records = next;
        fetcher->reader = pz_wire_read(&fetcher->records->answer.body);
    }
    fetcher->query.members++;
    fetcher->query.count--;
    pz_object_clear(out);
    return pz_object_take(&group->place, fetcher->records, &fetcher->reader, fetcher->query.wanted,
                          out, err);
}

static enum pz_status visit_member(const struct pz_members_visit *visit, struct fetcher *fetcher,
                                   size_t position, struct pz_item *item, struct pz_error *err)
{
    PZ_TRY(take_listed(visit->group, member_at(visit, position), item, err));
    if (is_fetched(visit, &item->object.record))
        PZ_TRY(fetch(visit->group, fetcher, &item->object, err));
    PZ_TRY(settle(visit->group, item, err));
    item->in_bulk = true;
    return visit->visit ? visit->visit(visit->arg, position, item, err) : PZ_OK;
}

static enum pz_status visit_part(void *arg, size_t index, struct pz_error *err)
{
    const struct span *span = arg;
    const struct pz_members_visit *visit = span->visit;
    const struct pz_place *place = &visit->group->place;
    size_t first = index * span->per_part, end = pz_min(first + span->per_part, span->count);
    struct pz_member members[PZ_RECORDS_PER_REQUEST];
    struct fetcher fetcher = {.query = {place->file, place->path, members, 0, visit->wanted}};
    enum pz_status status = pz_interrupted() ? pz_fail(err, PZ_INTERRUPTED, "interrupted") : PZ_OK;

    for (size_t i = first; visit->wanted && i < end; i++) {
        struct pz_record record = listed_record(visit, span->first + i);
        if (is_fetched(visit, &record))
            members[fetcher.query.count++] = (struct pz_member){record.name, record.object};
    }
    for (size_t i = first; status == PZ_OK && i < end; i++) {
        struct pz_item item = {0};
        status = visit_member(visit, &fetcher, span->first + i, &item, err);
        if (span->kept)
            span->kept[i] = item;
        else
            pz_item_clear(&item);
    }
    PZ_DROP(fetcher.records);
    return status;
}

static enum pz_status visit_span(struct span *span, struct pz_error *err)
{
    struct pz_catalog *catalog = span->visit->group->catalog;
    size_t slow = 0;

    /* Members in other files each wait for a worker of their own, so parts share them out. */
    for (size_t i = 0; i < span->count; i++) {
        struct pz_record record = listed_record(span->visit, span->first + i);
        slow += record.indirect || *record.target_file;
    }
    span->per_part = pz_max(pz_min(span->count / pz_max(slow, 1), PZ_RECORDS_PER_REQUEST), 1);
    if (!slow && !span->visit->wanted) /* it is all in memory */
        return pz_parallel_for(NULL, pz_div_up(span->count, span->per_part), visit_part, span, err);
    return pz_sched_for(catalog->sched, pz_div_up(span->count, span->per_part),
                        slow ? pz_catalog_width(catalog) : catalog->settings.threads, visit_part,
                        span, err);
}

enum pz_status pz_group_visit(const struct pz_members_visit *visit, struct pz_error *err)
{
    return visit->count ? visit_span(&(struct span){.visit = visit, .count = visit->count}, err)
                        : PZ_OK;
}

enum pz_status pz_group_visit_in_order(const struct pz_members_visit *visit, pz_item_visitor *then,
                                       struct pz_error *err)
{
    struct span span = {.visit = visit,
                        .kept = calloc(pz_min(visit->count, ITEMS_AT_ONCE) + 1, sizeof *span.kept)};
    enum pz_status status = span.kept ? PZ_OK : pz_fail_memory(err);

    for (; status == PZ_OK && span.first < visit->count; span.first += span.count) {
        span.count = pz_min(visit->count - span.first, ITEMS_AT_ONCE);
        status = visit_span(&span, err);
        for (size_t i = 0; i < span.count; i++) {
            if (status == PZ_OK)
                status = then(visit->arg, span.first + i, &span.kept[i], err);
            pz_item_clear(&span.kept[i]);
            span.kept[i] = (struct pz_item){0};
        }
    }
    free(span.kept);
    return status;
}
