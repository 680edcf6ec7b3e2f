#include "catalog/name_filter.h"

#include "base/grow.h"
#include "base/table.h"
#include "catalog/metadata_cache.h"

enum { MISSES_MIN = 32 }; /* more than a command with a few selections has */

struct filter {
    struct pz_ref ref;
    struct pz_dependencies dependencies;
    uint32_t *hashes; /* sorted */
    size_t count, capacity;
};

struct request {
    const struct pz_source *source;
    const char *group;
};

static int compare(const void *a, const void *b)
{
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;

    return (x > y) - (x < y);
}

static void destroy(struct pz_ref *ref)
{
    struct filter *filter = PZ_CONTAINER(ref, struct filter, ref);

    pz_dependencies_clear(&filter->dependencies);
    free(filter->hashes);
    free(filter);
}

static enum pz_status fill(struct filter *filter, const struct pz_wire_writer *names,
                           struct pz_error *err)
{
    PZ_TRY(pz_wire_check(names, err));
    for (struct pz_wire_reader reader = pz_wire_read(names); reader.left && !reader.bad;) {
        if (!PZ_GROW(filter->hashes, filter->capacity, filter->count + 1))
            return pz_fail_memory(err);
        filter->hashes[filter->count++] = (uint32_t)pz_hash_text(0, pz_wire_take_text(&reader));
        pz_wire_take(&reader, UINT64_MAX);
    }
    if (filter->hashes)
        qsort(filter->hashes, filter->count, sizeof *filter->hashes, compare);
    return PZ_OK;
}

static enum pz_status make(void *arg, struct pz_ref *outdated, struct pz_metadata *out,
                           struct pz_error *err)
{
    const struct request *request = arg;
    const struct pz_source *source = request->source;
    struct pz_query query = {.file = source->file, .group = request->group};
    struct pz_answer names = {0};
    struct filter *filter = calloc(1, sizeof *filter);

    (void)outdated;
    if (!filter)
        return pz_fail_memory(err);
    pz_ref_init(&filter->ref, destroy);
    enum pz_status status = source->format->list(source->context, &query, &names, err);
    if (status == PZ_OK)
        status = fill(filter, &names.body, err);
    free(names.body.bytes);
    filter->dependencies = names.dependencies;
    *out = (struct pz_metadata){&filter->ref, &filter->dependencies,
                                sizeof *filter + filter->capacity * sizeof *filter->hashes};
    if (status != PZ_OK)
        PZ_DROP(filter);
    return status;
}

bool pz_name_filter_excludes(struct pz_catalog *catalog, const struct pz_place *group,
                             const char *name)
{
    struct pz_metadata_key key = {make, group->file, group->path, 0};
    struct pz_ref *ref = pz_metadata_find(catalog->metadata, &key);

    if (!ref)
        return false;
    const struct filter *filter = PZ_CONTAINER(ref, struct filter, ref);
    uint32_t hash = (uint32_t)pz_hash_text(0, name);
    bool excludes =
        !filter->hashes || !bsearch(&hash, filter->hashes, filter->count, sizeof hash, compare);
    pz_ref_drop(ref);
    return excludes;
}

void pz_name_filter_miss(struct pz_catalog *catalog, const struct pz_place *group)
{
    struct pz_metadata_key key = {make, group->file, group->path, 0};
    struct pz_source *source;
    struct pz_ref *ref;
    struct pz_error ignored; /* without a filter, names are merely asked for one by one */

    if (pz_catalog_source(catalog, group->file, &source, &ignored) != PZ_OK)
        return;
    if (++source->misses > MISSES_MIN &&
        pz_metadata_get(catalog->metadata, &key, &(struct request){source, group->path}, &ref,
                        &ignored) == PZ_OK)
        pz_ref_drop(ref);
    PZ_DROP(source);
}
