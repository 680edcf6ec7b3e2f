#include "catalog/catalog.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/grow.h"
#include "base/text.h"
#include "catalog/metadata_cache.h"
#include "catalog/stack.h"
#include "catalog/virtual.h"
#include "formats/formats.h"
#include "store/paths.h"
#include "volume/gpu_offload.h"

static enum pz_status is_source(const struct pz_store *store, struct pz_file *file,
                                struct pz_error *err)
{
    size_t index;

    return pz_probe(store, file, &index, err);
}

static enum pz_status start(struct pz_catalog *catalog, struct pz_error *err)
{
    const struct pz_source_settings *settings = &catalog->settings;

    PZ_TRY(pz_store_new(settings->source, settings->allow_paths, settings->mountpoint, is_source,
                        &catalog->store, err));
    PZ_TRY(pz_sched_new(settings->threads, &catalog->sched, err));
    PZ_TRY(pz_cache_new(settings->cache_bytes, catalog->sched, &catalog->cache, err));
    if (!(catalog->metadata = pz_metadata_cache_new(catalog->store)))
        return pz_fail_memory(err);
    for (size_t i = 0; pz_formats[i]; i++) {
        catalog->contexts[i] =
            (struct pz_format_context){*settings, catalog->cache, catalog->store, NULL};
        if (pz_formats[i]->start)
            PZ_TRY(pz_formats[i]->start(&catalog->contexts[i], err));
    }
    return pz_gpu_offload_new(catalog->cache, settings->backend, &catalog->offload, err);
}

enum pz_status pz_catalog_new(const struct pz_source_settings *settings, struct pz_catalog **out,
                              struct pz_error *err)
{
    size_t formats = 0;

    while (pz_formats[formats])
        formats++;
    struct pz_catalog *catalog = calloc(1, sizeof *catalog + formats * sizeof *catalog->contexts);
    if (!catalog)
        return pz_fail_memory(err);
    catalog->settings = *settings;

    enum pz_status status = start(catalog, err);
    if (status == PZ_OK)
        *out = catalog;
    else
        pz_catalog_free(catalog);
    return status;
}

void pz_catalog_stop(struct pz_catalog *catalog)
{
    for (size_t i = 0; pz_formats[i]; i++)
        if (catalog->contexts[i].state && pz_formats[i]->stop)
            pz_formats[i]->stop(catalog->contexts[i].state);
}

void pz_catalog_free(struct pz_catalog *catalog)
{
    if (!catalog)
        return;
    pz_catalog_stop(catalog);
    pz_metadata_cache_free(catalog->metadata);
    pz_gpu_offload_stop(catalog->offload);
    pz_cache_free(catalog->cache);
    pz_gpu_offload_free(catalog->offload);
    pz_sched_free(catalog->sched);
    for (size_t i = 0; pz_formats[i]; i++)
        if (catalog->contexts[i].state)
            pz_formats[i]->free(catalog->contexts[i].state);
    pz_store_free(catalog->store);
    free(catalog);
}

/* What the recipes below are asked for. */
struct request {
    struct pz_catalog *catalog;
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
    const struct pz_format_context *context;
};

static void destroy_source(struct pz_ref *ref)
{
    struct source *source = PZ_CONTAINER(ref, struct source, ref);

    PZ_DROP(source->file);
    free(source);
}

static enum pz_status make_source(void *arg, struct pz_made *out, struct pz_error *err)
{
    const struct request *request = arg;
    struct pz_file *file = request->file;
    size_t index;

    if (pz_probe(request->catalog->store, file, &index, err) != PZ_OK)
        return pz_fail_in(err, "%s", file->label);

    struct source *source = malloc(sizeof *source);
    if (!source)
        return pz_fail_memory(err);
    pz_ref_init(&source->ref, destroy_source);
    source->file = PZ_HOLD(file);
    source->format = pz_formats[index];
    source->context = &request->catalog->contexts[index];
    *out = (struct pz_made){.object = &source->ref, .bytes = 256 + 3 * strlen(file->path)};
    return PZ_OK;
}

static enum pz_status get_source(struct pz_catalog *catalog, struct pz_file *file,
                                 struct source **out, struct pz_error *err)
{
    static const struct pz_recipe recipe = {make_source, .exclusive = true};
    struct pz_ref *ref;

    PZ_TRY(pz_metadata_cache_get(catalog->metadata, &recipe, file, "",
                                 &(struct request){.catalog = catalog, .file = file}, &ref, err));
    *out = PZ_CONTAINER(ref, struct source, ref);
    return PZ_OK;
}

enum pz_status pz_catalog_probe(struct pz_catalog *catalog, struct pz_file *file,
                                struct pz_error *err)
{
    struct source *source;

    PZ_TRY(get_source(catalog, file, &source, err));
    PZ_DROP(source);
    return PZ_OK;
}

void pz_answer_clear(struct pz_answer *answer)
{
    free(answer->body.bytes);
    pz_dependencies_clear(&answer->dependencies);
}

enum pz_status pz_catalog_record(struct pz_catalog *catalog, struct pz_file *file, const char *path,
                                 unsigned wanted, struct pz_answer *answer, struct pz_record *out,
                                 struct pz_error *err)
{
    struct source *source;

    PZ_TRY(get_source(catalog, file, &source, err));
    char *group = pz_path_parent(path);
    struct pz_member member = {strrchr(path, '/') + 1, 0};
    struct pz_query query = {source->file, group, &member, 1, wanted};
    enum pz_status status = group ? source->format->describe(source->context, &query, answer, err)
                                  : pz_fail_memory(err);
    free(group);
    PZ_DROP(source);
    PZ_TRY(status);
    PZ_TRY(pz_wire_check(&answer->body, err));
    struct pz_wire_reader reader = pz_wire_read(&answer->body);
    pz_record_take(&reader, out);
    return PZ_OK;
}

static void destroy_listing(struct pz_ref *ref)
{
    struct pz_listing *listing = PZ_CONTAINER(ref, struct pz_listing, ref);

    free(listing->members.items);
    pz_answer_clear(&listing->members.answer);
    PZ_DROP(listing->file);
    free(listing);
}

static int compare_members(const void *a, const void *b)
{
    return strcmp(((const struct pz_record *)a)->name, ((const struct pz_record *)b)->name);
}

const struct pz_record *pz_listing_find(const struct pz_listing *listing, const char *name)
{
    const struct pz_members *members = &listing->members;
    struct pz_record key = {.name = name};

    return members->count
               ? bsearch(&key, members->items, members->count, sizeof key, compare_members)
               : NULL;
}

static enum pz_status describe_all(const struct source *source, struct pz_query *query,
                                   struct pz_members *out, struct pz_error *err)
{
    struct pz_wire_writer *body = &out->answer.body;
    struct pz_wire_reader reader = {0};
    struct pz_record record;

    if (!(out->items = calloc(query->count, sizeof *out->items)))
        return pz_fail_memory(err);
    while (query->count > 0) {
        size_t before = body->length;
        PZ_TRY(source->format->describe(source->context, query, &out->answer, err));
        PZ_TRY(pz_wire_check(body, err));
        reader = (struct pz_wire_reader){body->bytes + before, body->length - before, false};
        for (; reader.left; query->count--, query->members++)
            pz_record_take(&reader, &record);
    }
    for (reader = pz_wire_read(body); reader.left;) {
        pz_record_take(&reader, &record);
        if (!*record.name)
            out->object = record.object;
        else if (record.kind != PZ_RECORD_ABSENT)
            out->items[out->count++] = record;
    }
    qsort(out->items, out->count, sizeof *out->items, compare_members);
    return PZ_OK;
}

static enum pz_status list_members(const struct source *source, const char *path,
                                   struct pz_members *out, struct pz_error *err)
{
    struct pz_query query = {.file = source->file, .group = path};
    struct pz_answer names = {0};
    struct pz_member *members = NULL;
    size_t capacity = 0;
    enum pz_status status = source->format->list(source->context, &query, &names, err);

    pz_wire_put_text(&names.body, "");
    pz_wire_put(&names.body, 0);
    for (struct pz_wire_reader reader = pz_wire_read(&names.body);
         status == PZ_OK && reader.left;) {
        const char *name = pz_wire_take_text(&reader);
        if (PZ_GROW(members, capacity, query.count + 1))
            members[query.count++] = (struct pz_member){name, pz_wire_take(&reader, UINT64_MAX)};
        else
            status = pz_fail_memory(err);
    }
    query.members = members;
    if (status == PZ_OK && (status = pz_wire_check(&names.body, err)) == PZ_OK)
        status = describe_all(source, &query, out, err);
    free(members);
    pz_answer_clear(&names);
    return status;
}

static enum pz_status make_listing(void *arg, struct pz_made *out, struct pz_error *err)
{
    const struct request *request = arg;
    struct source *source;

    PZ_TRY(get_source(request->catalog, request->file, &source, err));
    struct pz_listing *listing = calloc(1, sizeof *listing);
    enum pz_status status = listing ? PZ_OK : pz_fail_memory(err);
    if (listing) {
        pz_ref_init(&listing->ref, destroy_listing);
        listing->file = PZ_HOLD(source->file);
        status = list_members(source, request->path, &listing->members, err);
    }
    PZ_DROP(source);
    if (status != PZ_OK) {
        PZ_DROP(listing);
        return pz_fail_in(err, "%s%s%s", request->file->label, request->path[1] ? ":" : "",
                          request->path[1] ? request->path : "");
    }
    *out = (struct pz_made){.object = &listing->ref,
                            .bytes = 64 + listing->members.count * sizeof(struct pz_record)};
    return PZ_OK;
}

enum pz_status pz_catalog_listing(struct pz_catalog *catalog, struct pz_file *file,
                                  const char *path, struct pz_listing **out, struct pz_error *err)
{
    static const struct pz_recipe recipe = {make_listing, .exclusive = true};
    struct request request = {.catalog = catalog, .file = file, .path = path};
    struct pz_ref *ref;

    PZ_TRY(pz_metadata_cache_get(catalog->metadata, &recipe, file, path, &request, &ref, err));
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

static enum pz_status open_record(const struct request *request, const struct source *source,
                                  const struct pz_record *record, struct pz_opened *out,
                                  struct pz_error *err)
{
    out->has_array = record->has_array;
    out->array = record->array;
    out->type_signature = record->type_signature;
    out->lossy = record->lossy;
    if (record->fault)
        return pz_fail(err, record->fault, "%s", record->reason);
    if (record->kind != PZ_RECORD_DATASET)
        return pz_fail(err, PZ_STALE, "it is no dataset any more");
    PZ_TRY(source->format->open(source->context, source->file, request->path, record, out, err));
    return out->volume ? PZ_OK
                       : pz_virtual_open(request->catalog, source->file, request->depth, out, err);
}

static enum pz_status open_dataset(const struct request *request, struct pz_opened *opened,
                                   struct pz_error *err)
{
    struct source *source;

    PZ_TRY(get_source(request->catalog, request->file, &source, err));
    struct pz_place place = {source->file, (char *)request->path};
    struct pz_answer answer = {0};
    struct pz_record record;
    enum pz_status status =
        request->series ? pz_stack_open(request->catalog, &place, request->series, opened, err)
                        : pz_catalog_record(request->catalog, source->file, request->path,
                                            PZ_WANT_STORAGE, &answer, &record, err);
    if (status == PZ_OK && !request->series)
        status = open_record(request, source, &record, opened, err);
    pz_answer_clear(&answer);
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
    enum pz_status status = key ? pz_metadata_cache_get(request->catalog->metadata, &recipe,
                                                        request->file, key, request, &ref, err)
                                : pz_fail_memory(err);

    free(key);
    if (status == PZ_OK)
        *out = PZ_CONTAINER(ref, struct pz_dataset, ref);
    return status;
}

enum pz_status pz_catalog_dataset(struct pz_catalog *catalog, const struct pz_place *place,
                                  unsigned depth, struct pz_dataset **out, struct pz_error *err)
{
    struct request request = {catalog, place->file, place->path, depth, NULL};

    /* The depth is in the key because the limit on nesting can make the outcome differ. */
    return get_dataset(&request, pz_text_format("%u:%s", depth, place->path), out, err);
}

enum pz_status pz_catalog_stack(struct pz_catalog *catalog, const struct pz_place *group,
                                const struct pz_series *series, struct pz_dataset **out,
                                struct pz_error *err)
{
    struct request request = {catalog, group->file, group->path, 0, series};

    return get_dataset(&request, pz_text_format("stack:%s/%s", group->path, series->parts[0]), out,
                       err);
}
