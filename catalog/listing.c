#include "catalog/listing.h"

#include "base/counters.h"
#include "base/grow.h"
#include "base/wait.h"
#include "catalog/metadata_cache.h"

/* Describing so many takes about as long as starting another worker to help. */
enum { MEMBERS_PER_PART = 1024 };

struct builder {
    struct pz_catalog *catalog;
    struct pz_query query;
    struct pz_listing *listing;
    pthread_mutex_t lock; /* for adding to the listing */
};

const char *pz_listing_name(const struct pz_listing *listing, size_t index)
{
    return (const char *)listing->records.answer.body.bytes + listing->offsets[index];
}

struct pz_wire_reader pz_listing_read(const struct pz_listing *listing, size_t index)
{
    const struct pz_wire_writer *body = &listing->records.answer.body;
    uint32_t offset = listing->offsets[index];

    return (struct pz_wire_reader){body->bytes + offset, body->length - offset, false};
}

struct pz_record pz_listing_record(const struct pz_listing *listing, size_t index)
{
    struct pz_wire_reader reader = pz_listing_read(listing, index);
    struct pz_record record;

    pz_record_take(&reader, &record);
    return record;
}

bool pz_listing_find(const struct pz_listing *listing, const char *name, size_t *index)
{
    for (size_t low = 0, high = listing->count; low < high;) {
        *index = (low + high) / 2;
        int order = strcmp(name, pz_listing_name(listing, *index));
        if (order == 0)
            return true;
        if (order < 0)
            high = *index;
        else
            low = *index + 1;
    }
    return false;
}

/* Moves `query` past the members that `records` holds. */
static enum pz_status add_records(struct pz_listing *listing, const struct pz_records *records,
                                  struct pz_query *query, struct pz_error *err)
{
    struct pz_answer *all = &listing->records.answer;
    struct pz_wire_reader reader = pz_wire_read(&records->answer.body);

    pz_dependencies_merge(&all->dependencies, &records->answer.dependencies);
    do {
        const uint8_t *start = reader.next;
        struct pz_record record;
        pz_record_take(&reader, &record);
        if (reader.bad)
            return pz_fail(err, PZ_DAMAGED, "a member's record makes no sense");
        if (record.kind == PZ_RECORD_ABSENT && record.fault)
            return pz_fail(err, record.fault, "%s: %s", record.name, record.reason);
        if (!*record.name) {
            listing->has_attributes = record.has_attributes;
        } else if (record.kind != PZ_RECORD_ABSENT) {
            listing->offsets[listing->count++] = (uint32_t)all->body.length;
            pz_wire_put_raw(&all->body, start, (size_t)(reader.next - start));
        }
        query->members++;
    } while (--query->count > 0 && reader.left > 0);
    return pz_wire_check(&all->body, err);
}

static enum pz_status describe_part(void *arg, size_t index, struct pz_error *err)
{
    struct builder *builder = arg;
    struct pz_query query = builder->query;

    query.members += index * MEMBERS_PER_PART;
    query.count = pz_min(query.count - index * MEMBERS_PER_PART, MEMBERS_PER_PART);
    while (query.count > 0) {
        struct pz_records *records = NULL;
        if (pz_interrupted())
            return pz_fail(err, PZ_INTERRUPTED, "interrupted");
        PZ_TRY(pz_catalog_describe(builder->catalog, &query, &records, err));
        pthread_mutex_lock(&builder->lock);
        enum pz_status status = add_records(builder->listing, records, &query, err);
        pthread_mutex_unlock(&builder->lock);
        PZ_DROP(records);
        if (status != PZ_OK)
            return pz_query_fail(&query, err);
    }
    return PZ_OK;
}

static int by_hint(const void *a, const void *b)
{
    const struct pz_member *x = a, *y = b;

    return (x->hint > y->hint) - (x->hint < y->hint);
}

static enum pz_status describe_members(struct builder *builder, const struct pz_answer *names,
                                       struct pz_error *err)
{
    struct pz_listing *listing = builder->listing;
    struct pz_wire_reader reader = pz_wire_read(&names->body);
    struct pz_member *members = NULL;
    size_t count = 0, capacity = 0;

    /* The group itself is described along with them, which saves a request. */
    if (PZ_GROW(members, capacity, 1))
        members[count++] = (struct pz_member){"", 0};
    for (; reader.left && !reader.bad && PZ_GROW(members, capacity, count + 1); count++) {
        members[count].name = pz_wire_take_text(&reader);
        members[count].hint = pz_wire_take(&reader, UINT64_MAX);
    }
    listing->offsets = calloc(count + 1, sizeof *listing->offsets);
    listing->described = calloc(count + 1, sizeof *listing->described);
    enum pz_status status = reader.left || !members || !listing->offsets || !listing->described
                                ? pz_fail_memory(err)
                                : PZ_OK;
    if (status == PZ_OK) {
        /* HDF5's hints are addresses, so the file is read from front to back. */
        qsort(members, count, sizeof *members, by_hint);
        builder->query.members = members;
        builder->query.count = count;
        /* In a store each member has files of its own, and must not come to rest on them all. */
        listing->parts = builder->query.file->is_folder ? 0 : builder->catalog->listed_parts;
        builder->query.wanted = listing->parts;
        status = pz_sched_for(builder->catalog->sched, pz_div_up(count, MEMBERS_PER_PART),
                              builder->catalog->settings.threads, describe_part, builder, err);
    }
    free(members);
    return status;
}

static int by_name(const void *a, const void *b, void *bytes)
{
    return strcmp((const char *)bytes + *(const uint32_t *)a,
                  (const char *)bytes + *(const uint32_t *)b);
}

static enum pz_status build(struct builder *builder, const struct pz_source *source,
                            struct pz_error *err)
{
    struct pz_listing *listing = builder->listing;
    struct pz_answer *all = &listing->records.answer, names = {0};

    pz_count(PZ_GROUPS_LISTED, 1);
    builder->query.file = source->file;
    enum pz_status status =
        source->format->list(source->context, &builder->query, &names, err) != PZ_OK ||
                pz_wire_check(&names.body, err) != PZ_OK
            ? pz_query_fail(&builder->query, err)
            : describe_members(builder, &names, err);
    pz_dependencies_merge(&all->dependencies, &names.dependencies);
    pz_answer_clear(&names);
    PZ_TRY(status);

    static _Atomic uint64_t serial;
    listing->serial = ++serial;
    pz_dependencies_seal(&all->dependencies);
    uint8_t *tight = realloc(all->body.bytes, all->body.length + 1);
    all->body.bytes = tight ? tight : all->body.bytes;
    qsort_r(listing->offsets, listing->count, sizeof *listing->offsets, by_name, all->body.bytes);
    return pz_series_find(pz_wire_read(&all->body), listing->offsets, listing->count,
                          &listing->series, err);
}

static void destroy(struct pz_ref *ref)
{
    struct pz_listing *listing = PZ_CONTAINER(ref, struct pz_listing, records.ref);

    pz_answer_clear(&listing->records.answer);
    pz_series_list_clear(&listing->series);
    free(listing->offsets);
    free(listing->described);
    free(listing->common_axes);
    free(listing);
}

static enum pz_status make(void *arg, struct pz_ref *outdated, struct pz_metadata *out,
                           struct pz_error *err)
{
    struct builder *builder = arg;
    struct pz_source *source;

    (void)outdated;
    PZ_TRY(pz_catalog_source(builder->catalog, builder->query.file, &source, err));
    struct pz_listing *listing = builder->listing = calloc(1, sizeof *listing);
    if (listing)
        pz_ref_init(&listing->records.ref, destroy);
    enum pz_status status = listing ? build(builder, source, err) : pz_fail_memory(err);
    PZ_DROP(source);
    if (status != PZ_OK) {
        pz_listing_drop(listing);
        return status;
    }
    *out = (struct pz_metadata){
        &listing->records.ref, &listing->records.answer.dependencies,
        sizeof *listing + listing->records.answer.body.length + listing->series.bytes +
            listing->count * (sizeof *listing->offsets + sizeof *listing->described)};
    return PZ_OK;
}

enum pz_status pz_catalog_listing(struct pz_catalog *catalog, const struct pz_place *group,
                                  struct pz_listing **out, struct pz_error *err)
{
    struct builder builder = {.catalog = catalog,
                              .query = {.file = group->file, .group = group->path},
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    struct pz_metadata_key key = {make, group->file, group->path, 0};
    struct pz_ref *ref;

    PZ_TRY(pz_metadata_get(catalog->metadata, &key, &builder, &ref, err));
    *out = PZ_CONTAINER(ref, struct pz_listing, records.ref);
    return PZ_OK;
}

struct pz_listing *pz_catalog_cached_listing(struct pz_catalog *catalog,
                                             const struct pz_place *group)
{
    struct pz_metadata_key key = {make, group->file, group->path, 0};
    struct pz_ref *ref = pz_metadata_find(catalog->metadata, &key);

    return ref ? PZ_CONTAINER(ref, struct pz_listing, records.ref) : NULL;
}

void pz_listing_drop(struct pz_listing *listing)
{
    if (listing)
        pz_ref_drop(&listing->records.ref);
}
