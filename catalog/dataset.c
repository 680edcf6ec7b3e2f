#include "catalog/dataset.h"

#include "base/counters.h"
#include "catalog/metadata_cache.h"
#include "catalog/virtual.h"

struct request {
    struct pz_catalog *catalog;
    const struct pz_object *object;
    unsigned depth;
};

static enum pz_status open_record(const struct pz_parts_job *job, const struct pz_object *object,
                                  struct pz_error *err)
{
    const struct pz_record *record = &object->record;
    struct pz_opened *out = &job->whole->opened;
    struct pz_source *source;

    out->has_array = record->has_array;
    out->array = record->array;
    out->type_signature = record->type_signature;
    out->lossy = record->lossy;
    pz_dependencies_merge(&out->dependencies, &object->records->answer.dependencies);
    if (record->fault)
        return pz_fail(err, record->fault, "%s", record->reason);
    if (record->kind != PZ_RECORD_DATASET)
        return pz_fail(err, PZ_STALE, "it is no longer a dataset");

    PZ_TRY(pz_catalog_source(job->catalog, job->file, &source, err));
    pz_count(PZ_DATASETS_OPENED, 1);
    enum pz_status status =
        source->format->open(source->context, source->file, object->place.path, record, out, err);
    PZ_DROP(source);
    return status != PZ_OK || out->volume ? status : pz_virtual_open(job, err);
}

static enum pz_status open_dataset(const struct request *request, struct pz_dataset *outdated,
                                   struct pz_dataset **out, struct pz_error *err)
{
    const struct pz_place *place = &request->object->place;
    struct pz_parts_job job = {.catalog = request->catalog,
                               .file = place->file,
                               .kind = PZ_REFERENCE_VIRTUAL,
                               .depth = request->depth + 1,
                               .open = pz_catalog_part,
                               .whole = pz_dataset_new(),
                               .outdated = outdated};
    struct pz_object full = {0};

    if (!job.whole)
        return pz_fail_memory(err);
    enum pz_status status =
        pz_object_complete(request->catalog, request->object, PZ_WANT_STORAGE, &full, err);
    if (status == PZ_OK && open_record(&job, &full, err) != PZ_OK)
        status = pz_fail_in(err, "%s:%s", place->file->label, place->path);
    pz_object_clear(&full);
    PZ_TRY(pz_dataset_finish(job.whole, place->file, status, err));
    *out = job.whole;
    return PZ_OK;
}

static enum pz_status make(void *arg, struct pz_ref *outdated, struct pz_metadata *out,
                           struct pz_error *err)
{
    struct pz_dataset *dataset = NULL;

    PZ_TRY(open_dataset(arg, outdated ? PZ_CONTAINER(outdated, struct pz_dataset, ref) : NULL,
                        &dataset, err));
    *out = (struct pz_metadata){&dataset->ref, &dataset->opened.dependencies,
                                pz_dataset_bytes(dataset)};
    return PZ_OK;
}

static enum pz_status get(struct request *request, struct pz_dataset **out, struct pz_error *err)
{
    const struct pz_place *place = &request->object->place;
    /* The limit on nesting can make the outcome depend on the depth. */
    struct pz_metadata_key key = {make, place->file, place->path, request->depth};
    struct pz_ref *ref;

    PZ_TRY(pz_metadata_get(request->catalog->metadata, &key, request, &ref, err));
    *out = PZ_CONTAINER(ref, struct pz_dataset, ref);
    return PZ_OK;
}

enum pz_status pz_catalog_dataset(struct pz_catalog *catalog, const struct pz_object *object,
                                  struct pz_dataset **out, struct pz_error *err)
{
    return get(&(struct request){catalog, object, 0}, out, err);
}

enum pz_status pz_catalog_part(struct pz_catalog *catalog, const struct pz_object *object,
                               unsigned depth, struct pz_dataset **out, struct pz_error *err)
{
    struct request request = {catalog, object, depth};

    return object->record.indirect ? get(&request, out, err)
                                   : open_dataset(&request, NULL, out, err);
}
