#include "catalog/catalog.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/text.h"
#include "catalog/metadata_cache.h"
#include "catalog/stack.h"
#include "formats/hdf5/client/workers.h"
#include "formats/probe.h"
#include "volume/gpu_offload.h"

static enum pz_status is_source(const struct pz_store *store, struct pz_file *file,
                                struct pz_error *err)
{
    const struct pz_format *format;

    (void)store;
    return pz_recognise(file, &format, err);
}

enum pz_status pz_sources_new(const struct pz_source_settings *settings, struct pz_sources **out,
                              struct pz_error *err)
{
    struct pz_sources *sources = calloc(1, sizeof *sources);

    if (!sources)
        return pz_fail_memory(err);
    sources->settings = *settings;

    enum pz_status status = pz_store_new(settings->source, settings->allow_paths,
                                         settings->mountpoint, is_source, &sources->store, err);
    if (status == PZ_OK && !(sources->metadata = pz_metadata_cache_new(sources->store)))
        status = pz_fail_memory(err);
    if (status == PZ_OK)
        status = pz_workers_new(settings, &sources->workers, err);
    if (status == PZ_OK)
        status = pz_sched_new(settings->threads, &sources->sched, err);
    if (status == PZ_OK)
        status = pz_cache_new(settings->cache_bytes, sources->sched, &sources->cache, err);
    if (status == PZ_OK)
        status = pz_gpu_offload_new(sources->cache, settings->backend, &sources->offload, err);
    if (status == PZ_OK)
        *out = sources;
    else
        pz_sources_free(sources);
    return status;
}

void pz_sources_stop(struct pz_sources *sources)
{
    if (sources->workers)
        pz_workers_stop(sources->workers);
}

void pz_sources_free(struct pz_sources *sources)
{
    if (!sources)
        return;
    pz_sources_stop(sources);
    pz_metadata_cache_free(sources->metadata);
    pz_gpu_offload_stop(sources->offload);
    pz_cache_free(sources->cache);
    pz_gpu_offload_free(sources->offload);
    pz_sched_free(sources->sched);
    if (sources->workers)
        pz_workers_free(sources->workers);
    pz_store_free(sources->store);
    free(sources);
}

/* What the recipes below are asked for. */
struct request {
    struct pz_sources *sources;
    struct pz_file *file;
    const char *path;
    unsigned depth;
    const struct pz_series *series;
};

/* A recognised file. All that is opened in it shares this one pz_file, and so one descriptor. */
struct source {
    struct pz_ref ref;
    struct pz_file *file;
    const struct pz_format *format;
};

static void destroy_source(struct pz_ref *ref)
{
    struct source *source = PZ_CONTAINER(ref, struct source, ref);

    PZ_DROP(source->file);
    free(source);
}

static enum pz_status make_source(void *arg, struct pz_made *out, struct pz_error *err)
{
    struct pz_file *file = arg;
    const struct pz_format *format;

    if (pz_recognise(file, &format, err) != PZ_OK)
        return pz_fail_in(err, "%s", file->label);

    struct source *source = malloc(sizeof *source);
    if (!source)
        return pz_fail_memory(err);
    pz_ref_init(&source->ref, destroy_source);
    source->file = PZ_HOLD(file);
    source->format = format;
    *out = (struct pz_made){.object = &source->ref, .bytes = 256 + 3 * strlen(file->path)};
    return PZ_OK;
}

static enum pz_status get_source(struct pz_sources *sources, struct pz_file *file,
                                 struct source **out, struct pz_error *err)
{
    static const struct pz_recipe recipe = {make_source, .exclusive = true};
    struct pz_ref *ref;

    PZ_TRY(pz_metadata_cache_get(sources->metadata, &recipe, file, "", file, &ref, err));
    *out = PZ_CONTAINER(ref, struct source, ref);
    return PZ_OK;
}

enum pz_status pz_catalog_format(struct pz_sources *sources, struct pz_file *file,
                                 const struct pz_format **out, struct pz_error *err)
{
    struct source *source;

    PZ_TRY(get_source(sources, file, &source, err));
    *out = source->format;
    PZ_DROP(source);
    return PZ_OK;
}

void pz_members_clear(struct pz_members *members)
{
    for (size_t i = 0; i < members->count; i++) {
        free(members->items[i].name);
        free(members->items[i].shape);
        free(members->items[i].target_file);
        free(members->items[i].target_path);
    }
    free(members->items);
    *members = (struct pz_members){0};
}

static void destroy_listing(struct pz_ref *ref)
{
    struct pz_listing *listing = PZ_CONTAINER(ref, struct pz_listing, ref);

    pz_members_clear(&listing->members);
    PZ_DROP(listing->file);
    free(listing);
}

static int compare_members(const void *a, const void *b)
{
    return strcmp(((const struct pz_member *)a)->name, ((const struct pz_member *)b)->name);
}

const struct pz_member *pz_listing_find(const struct pz_listing *listing, const char *name)
{
    const struct pz_members *members = &listing->members;
    struct pz_member key = {.name = (char *)name};

    return members->count
               ? bsearch(&key, members->items, members->count, sizeof key, compare_members)
               : NULL;
}

static enum pz_status make_listing(void *arg, struct pz_made *out, struct pz_error *err)
{
    const struct request *request = arg;
    struct source *source;

    PZ_TRY(get_source(request->sources, request->file, &source, err));
    struct pz_listing *listing = calloc(1, sizeof *listing);
    const struct pz_format *format = source->format;
    if (listing) {
        pz_ref_init(&listing->ref, destroy_listing);
        listing->file = PZ_HOLD(source->file);
    }
    PZ_DROP(source);
    if (!listing)
        return pz_fail_memory(err);

    struct pz_members *members = &listing->members;
    if (format->list(request->sources, listing->file, request->path, members, err) != PZ_OK) {
        PZ_DROP(listing);
        return pz_fail_in(err, "%s%s%s", request->file->label, request->path[1] ? ":" : "",
                          request->path[1] ? request->path : "");
    }
    if (members->count > 1)
        qsort(members->items, members->count, sizeof *members->items, compare_members);
    *out = (struct pz_made){.object = &listing->ref,
                            .bytes = 64 + members->count * (sizeof *members->items + 96)};
    return PZ_OK;
}

enum pz_status pz_catalog_listing(struct pz_sources *sources, struct pz_file *file,
                                  const char *path, struct pz_listing **out, struct pz_error *err)
{
    static const struct pz_recipe recipe = {make_listing, .exclusive = true};
    struct request request = {.sources = sources, .file = file, .path = path};
    struct pz_ref *ref;

    PZ_TRY(pz_metadata_cache_get(sources->metadata, &recipe, file, path, &request, &ref, err));
    *out = PZ_CONTAINER(ref, struct pz_listing, ref);
    return PZ_OK;
}

static void destroy_dataset(struct pz_ref *ref)
{
    struct pz_dataset *dataset = PZ_CONTAINER(ref, struct pz_dataset, ref);

    PZ_DROP(dataset->opened.volume);
    pz_dependencies_clear(&dataset->opened.dependencies);
    json_decref(dataset->opened.notes);
    free(dataset->error);
    free(dataset);
}

static enum pz_status open_dataset(const struct request *request, struct pz_opened *opened,
                                   struct pz_error *err)
{
    struct source *source;

    PZ_TRY(get_source(request->sources, request->file, &source, err));
    struct pz_place place = {source->file, (char *)request->path};
    enum pz_status status =
        request->series ? pz_stack_open(request->sources, &place, request->series, opened, err)
                        : source->format->open(request->sources, source->file, request->path,
                                               request->depth, opened, err);
    PZ_DROP(source);
    if (status == PZ_OK)
        return PZ_OK;
    if (request->series)
        return pz_fail_in(err, "%s:%s/%s", request->file->label,
                          request->path[1] ? request->path : "", request->series->name);
    return pz_fail_in(err, "%s:%s", request->file->label, request->path);
}

static enum pz_status make_dataset(void *arg, struct pz_made *out, struct pz_error *err)
{
    const struct request *request = arg;
    struct pz_dataset *dataset = calloc(1, sizeof *dataset);

    if (!dataset)
        return pz_fail_memory(err);
    pz_ref_init(&dataset->ref, destroy_dataset);

    struct pz_opened *opened = &dataset->opened;
    enum pz_status status = open_dataset(request, opened, err);
    if (pz_status_rests_on_files(status)) {
        PZ_DROP(opened->volume);
        opened->volume = NULL;
        dataset->error = malloc(sizeof *err);
        if (dataset->error)
            *dataset->error = *err;
        status = dataset->error ? PZ_OK : pz_fail_memory(err);
    }
    if (status != PZ_OK) {
        PZ_DROP(dataset);
        return status;
    }
    pz_dependencies_add(&opened->dependencies, request->file->path, &request->file->version);
    dataset->stamp = pz_dependencies_seal(&opened->dependencies);
    if (opened->dependencies.torn) {
        PZ_DROP(dataset);
        return pz_fail(err, PZ_STALE, "%s: a source changed while it was being opened",
                       request->file->label);
    }
    /* It keeps a volume alive for each file that it rests on. */
    size_t bytes = pz_max((1 + opened->dependencies.count) * 2560,
                          opened->volume ? opened->volume->table_bytes : 0);
    *out = (struct pz_made){&dataset->ref, &opened->dependencies, bytes};
    return PZ_OK;
}

/* `key` is consumed. */
static enum pz_status get_dataset(struct request *request, char *key, struct pz_dataset **out,
                                  struct pz_error *err)
{
    static const struct pz_recipe recipe = {make_dataset, .exclusive = true};
    struct pz_ref *ref = NULL;
    enum pz_status status = key ? pz_metadata_cache_get(request->sources->metadata, &recipe,
                                                        request->file, key, request, &ref, err)
                                : pz_fail_memory(err);

    free(key);
    if (status == PZ_OK)
        *out = PZ_CONTAINER(ref, struct pz_dataset, ref);
    return status;
}

enum pz_status pz_catalog_dataset(struct pz_sources *sources, const struct pz_place *place,
                                  unsigned depth, struct pz_dataset **out, struct pz_error *err)
{
    struct request request = {sources, place->file, place->path, depth, NULL};

    /* The depth is in the key because the limit on nesting can make the outcome differ. */
    return get_dataset(&request, pz_text_format("%u:%s", depth, place->path), out, err);
}

enum pz_status pz_catalog_stack(struct pz_sources *sources, const struct pz_place *group,
                                const struct pz_series *series, struct pz_dataset **out,
                                struct pz_error *err)
{
    struct request request = {sources, group->file, group->path, 0, series};

    return get_dataset(&request, pz_text_format("stack:%s/%s", group->path, series->parts[0]), out,
                       err);
}
