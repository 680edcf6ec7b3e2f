/* Datasets that are one stream of elements: contiguous, external, compact or never written. */
#include <stdlib.h>

#include "formats/hdf5/dataset/dataset.h"

/* An external file that ends early reads as zeros from there, if `missing=fill` let it pass. */
static enum pz_status read_part(struct pz_file *file, uint8_t *out, size_t length, uint64_t offset,
                                struct pz_error *err)
{
    uint64_t size = file ? file->version.size : 0;
    size_t present = offset < size ? pz_min(length, size - offset) : 0;
    memset(out + present, 0, length - present);
    if (present && pz_file_read(file, out, present, offset, err) != PZ_OK)
        return pz_fail_in(err, "external file %s", file->label);
    return PZ_OK;
}

static enum pz_status read_stream(const struct pz_hdf5_dataset *dataset, uint8_t *out,
                                  size_t length, uint64_t offset, struct pz_error *err)
{
    const struct pz_storage *storage = &dataset->storage;
    if (storage->kind == PZ_STORED_CONTIGUOUS)
        return pz_file_read(dataset->file, out, length, storage->address + offset, err);
    for (size_t i = 0; length > 0 && i < storage->part_count; i++) {
        const struct pz_external_part *part = &storage->parts[i];
        if (offset >= part->bytes) {
            offset -= part->bytes;
            continue;
        }
        size_t here = pz_min(length, part->bytes - offset);
        PZ_TRY(read_part(dataset->part_files[i], out, here, part->offset + offset, err));
        out += here;
        length -= here;
        offset = 0;
    }
    return PZ_OK;
}

static enum pz_status load_stream(struct pz_hdf5_dataset *dataset, const struct pz_chunk_load *load,
                                  struct pz_error *err)
{
    uint64_t offset;
    size_t length;
    pz_stored_flat_range(&dataset->storage.array, load, &offset, &length);
    struct pz_range part = pz_chunk_load_part(load, length);
    PZ_TRY(read_stream(dataset, load->out + part.start, pz_range_length(part), offset + part.start,
                       err));
    pz_hdf5_swap(&dataset->storage, load->out + part.start, pz_range_length(part));
    return PZ_OK;
}

static enum pz_status load_converted(struct pz_hdf5_dataset *dataset,
                                     const struct pz_chunk_load *load, struct pz_error *err)
{
    const struct pz_storage *storage = &dataset->storage;
    uint64_t offset;
    size_t length;
    pz_stored_flat_range(&storage->array, load, &offset, &length);
    size_t count = length / storage->element_bytes;
    size_t stored_bytes = count * storage->stored_element_bytes;
    uint8_t *stored = pz_cache_alloc(load->cache, stored_bytes);
    if (!stored)
        return pz_fail_memory(err);

    offset = offset / storage->element_bytes * storage->stored_element_bytes;
    enum pz_status status = read_stream(dataset, stored, stored_bytes, offset, err);
    if (status == PZ_OK)
        status = pz_hdf5_convert(dataset, stored, count, load->out, err);
    pz_cache_release(load->cache, stored, stored_bytes);
    return status;
}

static enum pz_status open_part(struct pz_hdf5_dataset *dataset, size_t index,
                                struct pz_dependencies *dependencies, struct pz_error *err)
{
    const struct pz_external_part *part = &dataset->storage.parts[index];
    struct pz_file **file = &dataset->part_files[index];
    bool lenient = dataset->context->settings.fill_missing;
    enum pz_status status =
        pz_store_reference(dataset->context->store, dataset->file, PZ_REFERENCE_STORAGE, part->name,
                           dependencies, file, err);
    if (status != PZ_OK) {
        *file = NULL;
        return status == PZ_NOT_FOUND && lenient ? PZ_OK : pz_fail_in(err, "external storage");
    }
    if ((*file)->version.size < part->offset + part->bytes && !lenient)
        return pz_fail(err, PZ_DAMAGED,
                       "external storage: %s ends before its data does; -o missing=fill reads the "
                       "rest as zeros",
                       (*file)->label);
    return PZ_OK;
}

/* Pieces hold whole elements, which is what fill values and workers deal in. */
static void cut_pieces(struct pz_hdf5_dataset *dataset)
{
    const struct pz_storage *storage = &dataset->storage;
    struct pz_array elements = storage->array;
    elements.rank = storage->space_rank;
    elements.dtype = (struct pz_dtype){
        PZ_RECORD, (uint32_t)pz_max(storage->element_bytes, storage->stored_element_bytes)};
    pz_stored_flat_chunks(&elements, pz_stored_piece_bytes(dataset->context->cache),
                          dataset->piece);
    for (unsigned axis = storage->space_rank; axis < storage->array.rank; axis++)
        dataset->piece[axis] = storage->array.shape[axis];
}

enum pz_status pz_hdf5_plan_flat(struct pz_hdf5_dataset *dataset,
                                 struct pz_dependencies *dependencies, struct pz_error *err)
{
    const struct pz_storage *storage = &dataset->storage;
    cut_pieces(dataset);
    dataset->load = storage->converted ? load_converted : load_stream;
    if (storage->kind == PZ_STORED_NOWHERE) {
        dataset->load = pz_hdf5_load_fill;
    } else if (storage->kind == PZ_STORED_COMPACT) {
        dataset->load = pz_hdf5_load_by_worker;
    } else if (storage->kind == PZ_STORED_CONTIGUOUS) {
        uint64_t size = dataset->file->version.size;
        uint64_t bytes = pz_mul_capped(pz_array_bytes(&storage->array) / storage->element_bytes,
                                       storage->stored_element_bytes);
        if (storage->address > size || bytes > size - storage->address)
            return pz_fail(err, PZ_DAMAGED, "its data runs past the end of the file");
    } else {
        dataset->part_files = calloc(pz_max(storage->part_count, 1), sizeof(struct pz_file *));
        if (!dataset->part_files)
            return pz_fail_memory(err);
        for (size_t i = 0; i < storage->part_count; i++)
            PZ_TRY(open_part(dataset, i, dependencies, err));
    }
    return PZ_OK;
}
