#include <stdlib.h>

#include "catalog/virtual.h"
#include "formats/hdf5/dataset/dataset.h"

static enum pz_status ask(struct pz_sources *sources, enum pz_operation operation,
                          struct pz_file *file, const char *path, struct pz_reply *reply,
                          struct pz_error *err)
{
    struct pz_question question = {.file = file, .path = path, .request.operation = operation};
    return pz_workers_ask(sources->workers, &question, reply, err);
}

static enum pz_status list_group(struct pz_sources *sources, struct pz_file *file, const char *path,
                                 struct pz_members *out, struct pz_error *err)
{
    struct pz_question question = {.file = file, .path = path, .request.operation = PZ_ASK_LIST};
    struct pz_reply reply;
    enum pz_status status = pz_workers_ask(sources->workers, &question, &reply, err);
    /* One member may have crashed or hung libhdf5. Opened one by one, the others can be read. */
    if (status == PZ_DAMAGED) {
        question.request.names_only = true;
        status = pz_workers_ask(sources->workers, &question, &reply, err);
    }
    PZ_TRY(status);
    status = pz_reply_members(&reply, out, err);
    free(reply.body);
    for (size_t i = 0; status == PZ_OK && question.request.names_only && i < out->count; i++)
        out->items[i].indirect = out->items[i].kind == PZ_MEMBER_DATASET;
    return status;
}

static enum pz_status open_virtual(struct pz_sources *sources, struct pz_file *file, unsigned depth,
                                   const struct pz_storage *storage, struct pz_opened *out,
                                   struct pz_error *err)
{
    uint8_t *fill = NULL;
    if (storage->fill) {
        fill = malloc(storage->element_bytes);
        if (!fill)
            return pz_fail_memory(err);
        memcpy(fill, storage->fill, storage->element_bytes);
        pz_hdf5_swap(storage, fill, storage->element_bytes);
    }
    struct pz_virtual_spec spec = {.mappings = storage->mappings,
                                   .array = storage->array,
                                   .type_print = storage->type_print,
                                   .fill = fill,
                                   .fill_bytes = storage->element_bytes};
    enum pz_status status = pz_hdf5_virtual_open(sources, file, depth, &spec, out, err);
    free(fill);
    return status;
}

static enum pz_status open_dataset(struct pz_sources *sources, struct pz_file *file,
                                   const char *path, unsigned depth, struct pz_opened *out,
                                   struct pz_error *err)
{
    struct pz_reply reply;
    struct pz_storage storage;
    PZ_TRY(ask(sources, PZ_ASK_STORAGE, file, path, &reply, err));
    enum pz_status status = pz_reply_storage(&reply, &storage, err);
    if (status == PZ_OK) {
        out->has_array = !storage.open_ended;
        out->array = storage.array;
        out->type_print = storage.type_print;
        for (size_t i = 0; i < storage.filter_count; i++)
            out->lossy |= pz_filter_is_lossy(&storage.filters[i]);
        if (storage.kind == PZ_STORED_REFUSED)
            status = pz_reply_failure(storage.refusal, storage.reason, strlen(storage.reason), err);
        else if (storage.kind == PZ_STORED_VIRTUAL)
            status = open_virtual(sources, file, depth, &storage, out, err);
        else
            status = pz_hdf5_dataset_open(sources, file, path, &reply, &storage, out, err);
    }
    pz_storage_clear(&storage);
    free(reply.body);
    return status;
}

static enum pz_status describe_dataset(struct pz_sources *sources, struct pz_file *file,
                                       const char *path, json_t *json, struct pz_error *err)
{
    struct pz_reply reply;
    PZ_TRY(ask(sources, PZ_ASK_DESCRIBE, file, path, &reply, err));
    enum pz_status status = pz_reply_description(&reply, json, err);
    free(reply.body);
    return status;
}

const struct pz_format pz_format_hdf5 = {
    .name = "HDF5",
    .list = list_group,
    .open = open_dataset,
    .describe = describe_dataset,
};
