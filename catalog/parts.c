#include "catalog/parts.h"

#include "base/grow.h"
#include "base/wait.h"
#include "catalog/links.h"
#include "catalog/metadata_cache.h"

enum {
    TRIES = 3,           /* for a file that changes while it is being opened */
    VOLUME_BYTES = 2560, /* a stored volume with its format's state, as measured for HDF5 */
};

static struct pz_part *find(struct pz_parts *parts, const char *file, const char *path,
                            uint64_t hash)
{
    PZ_TABLE_EACH (link, &parts->table, hash) {
        struct pz_part *part = PZ_CONTAINER(link, struct pz_part, by_name);
        if (strcmp(part->file, file) == 0 && strcmp(part->path, path) == 0)
            return part;
    }
    return NULL;
}

struct pz_part *pz_parts_add(const struct pz_parts_job *job, const char *file, const char *path)
{
    struct pz_parts *parts = &job->whole->parts;
    uint64_t hash = pz_hash_text(pz_hash_text(0, file), path);
    struct pz_part *part = find(parts, file, path, hash);

    if (part || !PZ_GROW(parts->items, parts->capacity, parts->count + 1) ||
        !(part = calloc(1, sizeof *part + strlen(file) + strlen(path) + 2)))
        return part;
    char *copy = stpcpy(part->file, file) + 1;
    stpcpy(copy, path);
    part->path = copy;
    pz_table_add(&parts->table, &part->by_name, hash);
    return parts->items[parts->count++] = part;
}

static bool still_hold(const struct pz_store *store, const struct pz_dependencies *dependencies)
{
    return !dependencies->unsure && pz_store_confirms(store, dependencies);
}

/* Takes the same part of the whole's previous version, if nothing behind it has changed. */
static bool reuse(const struct pz_parts_job *job, struct pz_part *part)
{
    const struct pz_part *old =
        job->outdated ? find(&job->outdated->parts, part->file, part->path, part->by_name.hash)
                      : NULL;

    if (!old || !old->dataset || !still_hold(job->catalog->store, &old->dependencies))
        return false;
    /* Reaching it has checked its own file. */
    const struct pz_dependencies *own = &old->dataset->opened.dependencies;
    if (own->unsure || (own->count > 1 && !still_hold(job->catalog->store, own)))
        return false;
    pz_dependencies_merge(&part->dependencies, &old->dependencies);
    part->dataset = PZ_HOLD(old->dataset);
    return true;
}

static enum pz_status open_fresh(const struct pz_parts_job *job, struct pz_part *part,
                                 struct pz_error *err)
{
    struct pz_file *file = job->file;
    struct pz_object object = {0};

    if (strcmp(part->file, ".") == 0)
        pz_dependencies_add(&part->dependencies, PZ_HOLD(file)->path, &file->version);
    else
        PZ_TRY(pz_store_reference(job->catalog->store, job->file, job->kind, part->file,
                                  &part->dependencies, &file, err));
    enum pz_status status =
        pz_catalog_resolve(job->catalog, file, part->path, &part->dependencies, &object, err);
    if (status == PZ_OK && object.record.kind == PZ_RECORD_DATASET)
        status = job->open(job->catalog, &object, job->depth, &part->dataset, err);
    pz_object_clear(&object);
    PZ_DROP(file);
    return status;
}

static enum pz_status open_part(void *arg, size_t index, struct pz_error *err)
{
    const struct pz_parts_job *job = arg;
    struct pz_part *part = job->whole->parts.items[job->whole->parts.opened + index];
    enum pz_status status = PZ_STALE;

    if (pz_interrupted())
        return pz_fail(err, PZ_INTERRUPTED, "interrupted");
    if (reuse(job, part))
        return PZ_OK;
    for (int turn = 0; turn < TRIES && status == PZ_STALE; turn++) {
        pz_dependencies_clear(&part->dependencies);
        status = open_fresh(job, part, err);
    }
    if (status == PZ_OK || status == PZ_INTERRUPTED || status == PZ_NO_MEMORY)
        return status;
    /* A change needs no such mark, since the dependencies will show it. */
    part->dependencies.unsure |= !pz_status_rests_on_files(status) && status != PZ_STALE;
    part->failure = status;
    return (part->message = strdup(err->text)) ? PZ_OK : pz_fail_memory(err);
}

enum pz_status pz_parts_open(const struct pz_parts_job *job, struct pz_error *err)
{
    struct pz_parts *parts = &job->whole->parts;

    if (parts->opened < parts->count)
        PZ_TRY(pz_sched_for(job->catalog->sched, parts->count - parts->opened,
                            pz_catalog_width(job->catalog), open_part, (void *)job, err));
    parts->opened = parts->count;
    return PZ_OK;
}

void pz_parts_depend(const struct pz_parts_job *job, const struct pz_part *part)
{
    struct pz_dependencies *dependencies = &job->whole->opened.dependencies;

    pz_dependencies_merge(dependencies, &part->dependencies);
    if (part->dataset)
        pz_dependencies_merge(dependencies, &part->dataset->opened.dependencies);
}

static void destroy(struct pz_ref *ref)
{
    struct pz_dataset *dataset = PZ_CONTAINER(ref, struct pz_dataset, ref);
    struct pz_parts *parts = &dataset->parts;

    pz_table_clear(&parts->table, NULL);
    for (size_t i = 0; i < parts->count; i++) {
        PZ_DROP(parts->items[i]->dataset);
        pz_dependencies_clear(&parts->items[i]->dependencies);
        free(parts->items[i]->message);
        free(parts->items[i]);
    }
    free(parts->items);
    PZ_DROP(dataset->opened.volume);
    pz_dependencies_clear(&dataset->opened.dependencies);
    json_decref(dataset->opened.json_keys);
    free(dataset->error);
    free(dataset);
}

struct pz_dataset *pz_dataset_new(void)
{
    struct pz_dataset *dataset = calloc(1, sizeof *dataset);

    if (dataset)
        pz_ref_init(&dataset->ref, destroy);
    return dataset;
}

enum pz_status pz_dataset_finish(struct pz_dataset *dataset, const struct pz_file *file,
                                 enum pz_status status, struct pz_error *err)
{
    struct pz_opened *opened = &dataset->opened;

    if (pz_status_rests_on_files(status)) {
        PZ_DROP(opened->volume);
        opened->volume = NULL;
        if ((dataset->error = malloc(sizeof *err)))
            *dataset->error = *err;
        status = dataset->error ? PZ_OK : pz_fail_memory(err);
    }
    opened->virtual = (struct pz_virtual){0}; /* it pointed into the record */
    /* A folder changes with each chunk that is replaced in it. Its format names what counts. */
    if (!file->is_folder)
        pz_dependencies_add(&opened->dependencies, file->path, &file->version);
    dataset->stamp = pz_dependencies_seal(&opened->dependencies);
    dataset->modified_ns = file->version.modified_ns;
    for (size_t i = 0; i < opened->dependencies.count; i++)
        if (opened->dependencies.items[i].version.modified_ns > dataset->modified_ns)
            dataset->modified_ns = opened->dependencies.items[i].version.modified_ns;
    if (status == PZ_OK && opened->dependencies.torn)
        status =
            pz_fail(err, PZ_STALE, "%s: a source changed while it was being opened", file->label);
    if (status != PZ_OK)
        PZ_DROP(dataset);
    return status;
}

size_t pz_dataset_bytes(const struct pz_dataset *dataset)
{
    const struct pz_volume *volume = dataset->opened.volume;
    size_t bytes = sizeof *dataset + (volume ? VOLUME_BYTES + volume->table_bytes : 0) +
                   (dataset->error ? sizeof *dataset->error : 0);

    /* A mosaic's `table_bytes` has the volumes of the parts. */
    for (size_t i = 0; i < dataset->parts.count; i++) {
        const struct pz_part *part = dataset->parts.items[i];
        bytes += sizeof *part + 2 * pz_dependencies_bytes(&part->dependencies);
        if (part->dataset)
            bytes += sizeof *part->dataset + (volume ? 0 : VOLUME_BYTES);
        else if (part->message)
            bytes += strlen(part->message);
    }
    return bytes;
}
