#include "catalog/virtual_sources.h"

#include <stdlib.h>

#include "catalog/missing.h"
#include "formats/mapping.h"
#include "volume/transform/convert.h"

void pz_virtual_sources_clear(const struct pz_parts_job *job)
{
    const struct pz_parts *parts = &job->whole->parts;
    for (size_t i = 0; i < parts->count; i++) {
        struct pz_virtual_source *source = parts->items[i]->user;
        if (source) {
            PZ_DROP(source->volume);
            free(source->error);
            free(source);
        }
        parts->items[i]->user = NULL;
    }
}

enum pz_status pz_virtual_source_blame(const struct pz_virtual_source *source, struct pz_error *err)
{
    if (strcmp(source->part->file, ".") == 0)
        return pz_fail_in(err, "source %s", source->part->path);
    return pz_fail_in(err, "source %s in %s", source->part->path, source->part->file);
}

static enum pz_status adapt(struct pz_opened *opened, const struct pz_opened *source,
                            struct pz_volume **out, struct pz_error *err)
{
    opened->lossy |= source->lossy;
    opened->narrowed |= source->narrowed;
    PZ_TRY(pz_missing_inherit(opened, source, err));

    uint64_t signature = opened->type_signature;
    bool from_big = source->type_signature & PZ_TYPE_BIG_ENDIAN;
    /* h5py reads into the dataset's own byte order, which a single byte does not have. */
    bool to_big = signature & PZ_TYPE_BIG_ENDIAN && opened->array.dtype.size > 1;
    struct pz_conversion how = {source->array.dtype, opened->array.dtype, from_big || to_big,
                                .swapped = from_big != to_big};
    bool same_dtype = pz_dtype_equal(how.from, how.to);
    bool numbers =
        pz_signatures_match(signature, 0) && !(source->type_signature & PZ_TYPE_NO_NUMBER);
    if (same_dtype && (numbers || pz_signatures_match(signature, source->type_signature))) {
        *out = PZ_HOLD(source->volume);
        return PZ_OK;
    }
    if (!numbers && !(how.to.kind == PZ_BOOL && pz_signatures_match(source->type_signature, 0)))
        return pz_fail(err, PZ_UNSUPPORTED,
                       "its type is not the virtual dataset's, and only numbers are converted");
    /* libhdf5 converts straight from the innermost type to the outermost, and loses less. */
    if (source->narrowed)
        return pz_fail(err, PZ_UNSUPPORTED, "it narrows its own catalog, to be converted again");
    opened->narrowed |= !pz_conversion_is_exact(&how);
    return pz_convert_new(source->volume, &how, out, err);
}

static enum pz_status open_source(const struct pz_parts_job *job, struct pz_virtual_source *source,
                                  struct pz_error *err)
{
    const struct pz_part *part = source->part;
    const struct pz_dataset *dataset = part->dataset;
    pz_parts_depend(job, part);
    source->absent = part->failure == PZ_NOT_FOUND;
    if (dataset)
        source->array = dataset->opened.array;

    if (part->failure) /* That message names the file already, as does the next. */
        pz_error_set(err, part->failure, 0, "source: %s", part->message);
    else if (dataset && dataset->error)
        pz_error_set(err, dataset->error->status, 0, "source: %s", dataset->error->text);
    else if (!dataset)
        pz_error_set(err, PZ_DAMAGED, 0, "source: %s:%s is a group", part->file, part->path);
    else if (adapt(&job->whole->opened, &dataset->opened, &source->volume, err) != PZ_OK)
        pz_virtual_source_blame(source, err);
    else
        return PZ_OK;

    if (!source->absent && (!dataset || !dataset->opened.has_array || err->status == PZ_NO_MEMORY))
        return pz_error_status(err);
    if (!(source->error = malloc(sizeof *source->error)))
        return pz_fail_memory(err);
    *source->error = *err;
    return PZ_OK;
}

static struct pz_part *add_part(const struct pz_parts_job *job, const char *file_pattern,
                                const char *path_pattern, uint64_t block)
{
    char *file = pz_mapping_name(file_pattern, block), *path = pz_mapping_name(path_pattern, block);
    struct pz_part *part = file && path ? pz_parts_add(job, file, path) : NULL;
    free(file);
    free(path);
    return part;
}

enum pz_status pz_virtual_source_expect(const struct pz_parts_job *job, const char *file_pattern,
                                        const char *path_pattern, uint64_t block,
                                        struct pz_error *err)
{
    return add_part(job, file_pattern, path_pattern, block) ? PZ_OK : pz_fail_memory(err);
}

enum pz_status pz_virtual_source_get(const struct pz_parts_job *job, const char *file_pattern,
                                     const char *path_pattern, uint64_t block,
                                     struct pz_virtual_source **out, struct pz_error *err)
{
    struct pz_part *part = add_part(job, file_pattern, path_pattern, block);
    if (!part)
        return pz_fail_memory(err);
    if ((*out = part->user))
        return PZ_OK;
    PZ_TRY(pz_parts_open(job, err));
    if (!(*out = part->user = calloc(1, sizeof **out)))
        return pz_fail_memory(err);
    (*out)->part = part;
    return open_source(job, *out, err);
}
