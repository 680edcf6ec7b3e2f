#include "catalog/virtual_sources.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/wait.h"
#include "catalog/catalog.h"
#include "catalog/missing.h"
#include "formats/mapping.h"
#include "volume/transform/convert.h"

static int by_name(const void *a, const void *b)
{
    const struct pz_virtual_source *x = a, *y = b;
    int order = strcmp(x->file, y->file);
    return order ? order : strcmp(x->path, y->path);
}

static void free_source(void *arg)
{
    struct pz_virtual_source *source = arg;
    PZ_DROP(source->volume);
    free(source->error);
    free(source->file);
    free(source->path);
    free(source);
}

void pz_virtual_sources_clear(struct pz_virtual_sources *all)
{
    tdestroy(all->known, free_source);
    all->known = NULL;
}

enum pz_status pz_virtual_source_blame(const struct pz_virtual_source *source, struct pz_error *err)
{
    if (strcmp(source->file, ".") == 0)
        return pz_fail_in(err, "source %s", source->path);
    return pz_fail_in(err, "source %s in %s", source->path, source->file);
}

static enum pz_status find_dataset(struct pz_virtual_sources *all,
                                   const struct pz_virtual_source *source, struct pz_dataset **out,
                                   struct pz_error *err)
{
    struct pz_dependencies *dependencies = &all->opened->dependencies;
    struct pz_file *file = NULL;
    if (strcmp(source->file, ".") == 0)
        file = PZ_HOLD(all->file);
    else
        PZ_TRY(pz_store_reference(all->catalog->store, all->file, PZ_REFERENCE_VIRTUAL,
                                  source->file, dependencies, &file, err));
    struct pz_place place = {0};
    struct pz_record found = {0};
    enum pz_status status =
        pz_catalog_resolve(all->catalog, file, source->path, dependencies, &place, &found, err);
    if (status == PZ_OK && found.kind != PZ_RECORD_DATASET)
        status = pz_fail(err, PZ_DAMAGED, "%s:%s is a group", place.file->label, place.path);
    if (status == PZ_OK)
        status = pz_catalog_dataset(all->catalog, &place, all->depth + 1, out, err);
    if (status == PZ_OK)
        pz_dependencies_merge(dependencies, &(*out)->opened.dependencies);
    pz_place_clear(&place);
    PZ_DROP(file);
    return status;
}

static enum pz_status adapt(struct pz_virtual_sources *all, const struct pz_opened *source,
                            struct pz_volume **out, struct pz_error *err)
{
    struct pz_opened *opened = all->opened;
    opened->lossy |= source->lossy;
    opened->narrowed |= source->narrowed;
    PZ_TRY(pz_missing_inherit(opened, source, err));

    uint64_t print = opened->type_signature;
    bool from_big = source->type_signature & PZ_TYPE_BIG_ENDIAN;
    /* h5py reads into the dataset's own byte order, which a single byte does not have. */
    bool to_big = print & PZ_TYPE_BIG_ENDIAN && opened->array.dtype.size > 1;
    struct pz_conversion how = {source->array.dtype, opened->array.dtype, from_big || to_big,
                                .swapped = from_big != to_big};
    bool same_dtype = pz_dtype_equal(how.from, how.to);
    bool numbers = pz_signatures_match(print, 0) && !(source->type_signature & PZ_TYPE_NO_NUMBER);
    if (same_dtype && (numbers || pz_signatures_match(print, source->type_signature))) {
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

static enum pz_status open_source(struct pz_virtual_sources *all, struct pz_virtual_source *source,
                                  struct pz_error *err)
{
    struct pz_dataset *dataset = NULL;
    enum pz_status status = pz_interrupted() ? pz_fail(err, PZ_INTERRUPTED, "interrupted")
                                             : find_dataset(all, source, &dataset, err);
    source->absent = status == PZ_NOT_FOUND;
    bool described = false;
    if (status == PZ_OK) {
        described = dataset->opened.has_array;
        source->array = dataset->opened.array;
        if (dataset->error) {
            *err = *dataset->error;
            status = pz_error_status(err);
        }
    }
    if (status != PZ_OK) /* Those messages name the file already. */
        pz_error_prefix(err, "source");
    else if (adapt(all, &dataset->opened, &source->volume, err) != PZ_OK)
        status = pz_virtual_source_blame(source, err);
    PZ_DROP(dataset);
    if (status == PZ_OK)
        return PZ_OK;
    if (!source->absent && (!described || status == PZ_NO_MEMORY))
        return status;
    source->error = malloc(sizeof *source->error);
    if (!source->error)
        return pz_fail_memory(err);
    *source->error = *err;
    return PZ_OK;
}

enum pz_status pz_virtual_source_get(struct pz_virtual_sources *all, const char *file_pattern,
                                     const char *path_pattern, uint64_t block,
                                     struct pz_virtual_source **out, struct pz_error *err)
{
    struct pz_virtual_source *source = calloc(1, sizeof *source);
    if (!source)
        return pz_fail_memory(err);
    source->file = pz_mapping_name(file_pattern, block);
    source->path = pz_mapping_name(path_pattern, block);
    struct pz_virtual_source **slot =
        source->file && source->path ? tsearch(source, &all->known, by_name) : NULL;
    if (!slot) {
        free_source(source);
        return pz_fail_memory(err);
    }
    *out = *slot;
    if (*slot == source)
        return open_source(all, source, err);
    free_source(source);
    return PZ_OK;
}
