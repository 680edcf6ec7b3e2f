/* HDF5 as a source. Every question about a file goes to a worker. */
#include <stdlib.h>

#include "formats/hdf5/client/workers.h"
#include "formats/hdf5/dataset/dataset.h"

static enum pz_status probe(const struct pz_store *store, struct pz_file *file, bool *is_mine,
                            struct pz_error *err)
{
    char bytes[sizeof PZ_HDF5_SIGNATURE - 1];

    (void)store;
    for (uint64_t at = 0; !*is_mine && at < file->version.size; at = pz_hdf5_next_superblock(at)) {
        PZ_TRY(pz_file_peek(file, bytes, sizeof bytes, at, err));
        *is_mine = memcmp(bytes, PZ_HDF5_SIGNATURE, sizeof bytes) == 0;
    }
    return PZ_OK;
}

static enum pz_status start(struct pz_format_context *context, struct pz_error *err)
{
    struct pz_workers *workers = NULL;

    PZ_TRY(pz_workers_new(&context->settings, &workers, err));
    context->state = workers;
    return PZ_OK;
}

static void stop(void *workers)
{
    pz_workers_stop(workers);
}

static void free_workers(void *workers)
{
    pz_workers_free(workers);
}

static enum pz_status ask(const struct pz_format_context *context, enum pz_operation operation,
                          const struct pz_query *query, struct pz_answer *out, struct pz_error *err)
{
    struct pz_wire_writer members = {0};
    struct pz_reply reply = {0};

    for (size_t i = 0; i < query->count; i++) {
        pz_wire_put_text(&members, query->members[i].name);
        pz_wire_put(&members, query->members[i].hint);
    }
    struct pz_question question = {.file = query->file,
                                   .path = query->group,
                                   .member = query->count == 1 ? query->members->name : NULL,
                                   .request.operation = operation,
                                   .request.wanted = query->wanted,
                                   .request.members = pz_wire_read(&members)};
    enum pz_status status = pz_wire_check(&members, err);
    if (status == PZ_OK)
        status = pz_workers_ask(context->state, &question, &reply, err);
    if (status == PZ_OK)
        status = operation == PZ_ASK_LIST ? pz_reply_check_members(&reply, err)
                                          : pz_reply_check_records(&reply, query, err);
    if (status == PZ_OK)
        pz_wire_put_raw(&out->body, reply.body, reply.length);
    free(members.bytes);
    free(reply.body);
    return status;
}

static enum pz_status list(const struct pz_format_context *context, const struct pz_query *query,
                           struct pz_answer *out, struct pz_error *err)
{
    return ask(context, PZ_ASK_LIST, query, out, err);
}

static enum pz_status describe(const struct pz_format_context *context,
                               const struct pz_query *query, struct pz_answer *out,
                               struct pz_error *err)
{
    struct pz_query one = *query;

    if (query->count > 1 && ask(context, PZ_ASK_DESCRIBE, query, out, err) == PZ_OK)
        return PZ_OK;
    if (query->count > 1 && err->status != PZ_DAMAGED)
        return pz_error_status(err);

    /* One member may have crashed or hung libhdf5. Asked for one by one, the others can be read. */
    for (one.count = 1; one.members < query->members + query->count; one.members++) {
        if (ask(context, PZ_ASK_DESCRIBE, &one, out, err) == PZ_OK)
            continue;
        if (err->status != PZ_DAMAGED || !*one.members->name)
            return pz_error_status(err);
        pz_record_put(&out->body, &(struct pz_record){.name = one.members->name,
                                                      .kind = PZ_RECORD_DATASET,
                                                      .fault = err->status,
                                                      .reason = err->text});
    }
    return PZ_OK;
}

static enum pz_status open_dataset(const struct pz_format_context *context, struct pz_file *file,
                                   const char *path, const struct pz_record *record,
                                   struct pz_opened *out, struct pz_error *err)
{
    struct pz_storage storage;
    enum pz_status status = pz_storage_take(record, &storage, err);

    if (status == PZ_OK && storage.kind == PZ_STORED_VIRTUAL)
        out->virtual = (struct pz_virtual){storage.space_rank, storage.mappings, storage.fill,
                                           storage.element_bytes};
    else if (status == PZ_OK)
        status = pz_hdf5_dataset_open(context, file, path, &storage, out, err);
    pz_storage_clear(&storage);
    return status;
}

const struct pz_format pz_format_hdf5 = {
    .name = "HDF5",
    .extensions = " h5 hdf5 he5 hd5 nxs nx5 nxspe nc4 ims cxi h5ad h5oina ",
    .probe = probe,
    .start = start,
    .stop = stop,
    .free = free_workers,
    .list = list,
    .describe = describe,
    .open = open_dataset,
};
