#include "formats/hdf5/dataset/dataset.h"

#include <stdlib.h>

#include "base/counters.h"
#include "base/table.h"
#include "base/text.h"

void pz_hdf5_swap(const struct pz_storage *storage, uint8_t *elements, size_t bytes)
{
    if (storage->swap_width)
        pz_swap_bytes(elements, bytes, storage->swap_width);
}

enum pz_status pz_hdf5_load_fill(struct pz_hdf5_dataset *dataset, const struct pz_chunk_load *load,
                                 struct pz_error *err)
{
    (void)err;
    const struct pz_storage *storage = &dataset->storage;
    if (!storage->fill) {
        memset(load->out, 0, load->bytes);
        return PZ_OK;
    }
    memcpy(load->out, storage->fill, storage->element_bytes);
    for (size_t done = storage->element_bytes; done < load->bytes; done *= 2)
        memcpy(load->out + done, load->out, pz_min(done, load->bytes - done));
    return PZ_OK;
}

enum pz_status pz_hdf5_load_by_worker(struct pz_hdf5_dataset *dataset,
                                      const struct pz_chunk_load *load, struct pz_error *err)
{
    const struct pz_storage *storage = &dataset->storage;
    struct pz_question question = {.file = dataset->file,
                                   .path = dataset->path,
                                   .request.operation = PZ_ASK_READ,
                                   .output = load->out,
                                   .output_bytes = load->bytes};
    struct pz_request *request = &question.request;
    request->shared_bytes =
        pz_mul_capped(load->bytes / storage->element_bytes,
                      pz_max(storage->element_bytes, storage->stored_element_bytes));
    for (unsigned axis = 0; axis < storage->space_rank; axis++) {
        request->extent[axis] = dataset->piece[axis];
        request->box_start[axis] = load->corner[axis];
        request->box_count[axis] =
            pz_min(dataset->piece[axis], storage->array.shape[axis] - load->corner[axis]);
    }
    PZ_TRY(pz_workers_ask(dataset->context->state, &question, NULL, err));
    pz_hdf5_swap(storage, load->out, load->bytes);
    pz_count(PZ_BYTES_DECODED_BY_WORKERS, load->bytes);
    return PZ_OK;
}

enum pz_status pz_hdf5_convert(const struct pz_hdf5_dataset *dataset, const uint8_t *stored,
                               size_t count, uint8_t *out, struct pz_error *err)
{
    if (dataset->storage.narrow.bits) {
        pz_narrow_widen(&dataset->storage.narrow, (unsigned)dataset->storage.element_bytes, stored,
                        count, out);
        return PZ_OK;
    }
    struct pz_question question = {.file = dataset->file,
                                   .path = dataset->path,
                                   .request.operation = PZ_ASK_CONVERT,
                                   .request.count = count,
                                   .input = stored,
                                   .input_bytes = count * dataset->storage.stored_element_bytes,
                                   .output_bytes = count * dataset->storage.element_bytes};
    question.output = out;
    question.request.shared_bytes = pz_max(question.input_bytes, question.output_bytes);
    PZ_TRY(pz_workers_ask(dataset->context->state, &question, NULL, err));
    pz_count(PZ_BYTES_DECODED_BY_WORKERS, question.output_bytes);
    return PZ_OK;
}

static void destroy(struct pz_ref *ref)
{
    struct pz_hdf5_dataset *dataset = PZ_CONTAINER(ref, struct pz_hdf5_dataset, pages.ref);
    for (size_t i = 0; dataset->part_files && i < dataset->storage.part_count; i++)
        PZ_DROP(dataset->part_files[i]);
    free(dataset->part_files);
    pz_storage_clear(&dataset->storage);
    free(dataset->path);
    PZ_DROP(dataset->file);
    free(dataset);
}

static enum pz_status load_chunk(void *opaque, const struct pz_chunk_load *load,
                                 struct pz_error *err)
{
    struct pz_hdf5_dataset *dataset = opaque;
    return dataset->load(dataset, load, err);
}

static void drop(void *opaque)
{
    struct pz_hdf5_dataset *dataset = opaque;
    pz_ref_drop(&dataset->pages.ref);
}

/* Two things can change while the file keeps its version: external data, and a growing shape. */
static uint64_t object_key(const struct pz_hdf5_dataset *dataset,
                           struct pz_dependencies *dependencies)
{
    const struct pz_storage *storage = &dataset->storage;
    uint64_t names[] = {storage->object, storage->kind == PZ_STORED_EXTERNAL
                                             ? pz_dependencies_seal(dependencies)
                                             : 0};
    return pz_hash(pz_hash(0, names, sizeof names), storage->array.shape,
                   storage->space_rank * sizeof storage->array.shape[0]);
}

static enum pz_status make_volume(struct pz_hdf5_dataset *dataset, struct pz_opened *out,
                                  struct pz_error *err)
{
    static const struct pz_chunk_source_ops ops = {.load = load_chunk,
                                                   .free = drop,
                                                   .plan_job = pz_hdf5_plan_job,
                                                   .do_job_on_cpu = pz_hdf5_do_job_on_cpu};
    static const struct pz_chunk_source_ops grouping_ops = {.load = load_chunk,
                                                            .free = drop,
                                                            .load_together = pz_hdf5_load_together,
                                                            .plan_job = pz_hdf5_plan_job,
                                                            .do_job_on_cpu = pz_hdf5_do_job_on_cpu};
    if (!dataset->path)
        return pz_fail_memory(err);
    if (dataset->storage.kind == PZ_STORED_CHUNKED)
        pz_hdf5_plan_chunked(dataset);
    else
        PZ_TRY(pz_hdf5_plan_flat(dataset, &out->dependencies, err));
    char *label = pz_text_format("%s:%s", dataset->file->label, dataset->path);
    if (!label)
        return pz_fail_memory(err);

    struct pz_stored_spec spec = {
        .array = dataset->storage.array,
        .origin = {dataset->file->version, object_key(dataset, &out->dependencies), 0},
        .scratch_bytes = dataset->scratch_bytes,
        .suits_gpu = pz_hdf5_suits_gpu(dataset),
        .is_seekable = dataset->storage.filter_count == 0 && !dataset->storage.converted,
        .has_blocks = dataset->has_blocks,
        .label = label,
        .ops = dataset->loads_together ? &grouping_ops : &ops,
        .store = dataset};
    memcpy(spec.chunk, dataset->piece, sizeof spec.chunk);
    dataset->pages.origin = spec.origin;
    dataset->pages.origin.table = 1;
    pz_ref_take(&dataset->pages.ref);
    enum pz_status status = pz_stored_new(dataset->context->cache, &spec, &out->volume, err);
    free(label);
    return status;
}

enum pz_status pz_hdf5_dataset_open(const struct pz_format_context *context, struct pz_file *file,
                                    const char *path, struct pz_storage *storage,
                                    struct pz_opened *out, struct pz_error *err)
{
    struct pz_hdf5_dataset *dataset = malloc(sizeof *dataset);
    if (!dataset)
        return pz_fail_memory(err);
    *dataset = (struct pz_hdf5_dataset){
        .context = context, .file = PZ_HOLD(file), .path = strdup(path), .storage = *storage};
    *storage = (struct pz_storage){0};
    pz_ref_init(&dataset->pages.ref, destroy);
    enum pz_status status = make_volume(dataset, out, err);
    drop(dataset);
    return status;
}
