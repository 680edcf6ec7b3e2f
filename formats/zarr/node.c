#include "formats/zarr/node.h"

#include <stdlib.h>

#include "base/arith.h"

/* The consolidated metadata of 50,000 arrays fits. Parsing takes about ten times the memory. */
#define METADATA_MAX (64 * PZ_MIB)

void pz_zarr_node_clear(struct pz_zarr_node *node)
{
    PZ_DROP(node->file);
    json_decref(node->metadata);
    *node = (struct pz_zarr_node){0};
}

enum pz_status pz_zarr_node_find(const struct pz_key_folder *folder, enum pz_zarr_kind kind,
                                 struct pz_dependencies *dependencies, struct pz_zarr_node *out,
                                 struct pz_error *err)
{
    static const char *const names[] = {
        [PZ_ZARR_3] = "zarr.json", [PZ_ZARR_2] = ".zarray", [PZ_N5] = "attributes.json"};

    out->kind = kind;
    PZ_TRY(pz_store_key(folder, names[kind], dependencies, &out->file, err));
    out->is_array = kind == PZ_ZARR_2 && out->file;
    return kind == PZ_ZARR_2 && !out->file
               ? pz_store_key(folder, ".zgroup", dependencies, &out->file, err)
               : PZ_OK;
}

enum pz_status pz_zarr_node_find_any(const struct pz_key_folder *folder,
                                     struct pz_dependencies *dependencies, struct pz_zarr_node *out,
                                     struct pz_error *err)
{
    for (enum pz_zarr_kind kind = 0; kind < PZ_ZARR_KINDS && !out->file; kind++)
        PZ_TRY(pz_zarr_node_find(folder, kind, dependencies, out, err));
    return PZ_OK;
}

static enum pz_status fail_in(const struct pz_file *file, struct pz_error *err)
{
    return pz_fail_in(err, "%s", strrchr(file->path, '/') + 1);
}

static enum pz_status read_json(struct pz_file *file, json_t **out, struct pz_error *err)
{
    size_t length = file->version.size;

    if (length > METADATA_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "it is over the limit of 64 MiB");
    char *text = malloc(length + 1);
    enum pz_status status = text ? pz_file_read(file, text, length, 0, err) : pz_fail_memory(err);
    if (status == PZ_OK)
        status = pz_zarr_parse_json(text, length, out, err);
    free(text);
    return status;
}

static enum pz_status classify(struct pz_zarr_node *node, struct pz_error *err)
{
    json_t *json = node->metadata;
    const json_t *type = json_object_get(json, "node_type");
    json_int_t version = json_integer_value(json_object_get(json, "zarr_format"));

    if (node->kind == PZ_N5) {
        node->is_array = json_object_get(json, "dimensions") && json_object_get(json, "dataType");
        return PZ_OK;
    }
    if (version != (node->kind == PZ_ZARR_2 ? 2 : 3))
        return pz_fail(err, PZ_UNSUPPORTED, "zarr_format %lld is not supported", version);
    if (node->kind == PZ_ZARR_2)
        return PZ_OK;
    if ((node->is_array = pz_zarr_text_is(type, "array")))
        return PZ_OK;
    if (!pz_zarr_text_is(type, "group"))
        return pz_fail(err, PZ_UNSUPPORTED, "the node type \"%s\" is not supported",
                       pz_zarr_text(type));
    return pz_zarr_check_extensions(json, err);
}

enum pz_status pz_zarr_node_read(struct pz_zarr_node *node, struct pz_error *err)
{
    if (node->file && !node->metadata &&
        (read_json(node->file, &node->metadata, err) != PZ_OK || classify(node, err) != PZ_OK))
        return fail_in(node->file, err);
    return PZ_OK;
}

enum pz_status pz_zarr_node_attributes(const struct pz_key_folder *folder,
                                       const struct pz_zarr_node *node,
                                       struct pz_dependencies *dependencies, json_t **out,
                                       struct pz_error *err)
{
    static const char *const structural[] = {"dimensions", "blockSize", "dataType", "compression",
                                             "compressionType"};
    struct pz_file *file;

    *out = NULL;
    if (node->kind == PZ_ZARR_2) {
        PZ_TRY(pz_store_key(folder, ".zattrs", dependencies, &file, err));
        enum pz_status status =
            !file || read_json(file, out, err) == PZ_OK ? PZ_OK : fail_in(file, err);
        PZ_DROP(file);
        PZ_TRY(status);
    } else if (node->kind == PZ_ZARR_3) {
        *out = json_incref(json_object_get(node->metadata, "attributes"));
    } else if (node->metadata) {
        if (!(*out = json_copy(node->metadata)))
            return pz_fail_memory(err);
        json_object_del(*out, "n5");
        for (size_t i = 0; node->is_array && i < PZ_COUNT(structural); i++)
            json_object_del(*out, structural[i]);
    }
    if (json_object_size(*out) == 0) {
        json_decref(*out);
        *out = NULL;
    }
    return PZ_OK;
}
