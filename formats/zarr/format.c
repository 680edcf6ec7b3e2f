/* Zarr 2, Zarr 3 and N5 as sources. A store's members are those folders that are of its own kind.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/table.h"
#include "base/text.h"
#include "base/wait.h"
#include "formats/zarr/describe.h"
#include "formats/zarr/volume.h"
#include "store/paths.h"

#define ROOT_ARRAY "data" /* an array at the root is shown as the one member of a group */

enum { KNOWN_GROUPS = 256 }; /* more stores than are usually browsed at once */

/* Whether the folder has an attributes.json with the version of N5 in it. */
static bool is_n5_root(const struct pz_store *store, struct pz_file *file)
{
    struct pz_zarr_node node = {0};
    struct pz_error ignored;
    bool found = pz_zarr_node_find(&(struct pz_key_folder){store, file, file->path}, PZ_N5, NULL,
                                   &node, &ignored) == PZ_OK &&
                 pz_zarr_node_read(&node, &ignored) == PZ_OK &&
                 json_object_get(node.metadata, "n5");

    pz_zarr_node_clear(&node);
    return found;
}

/* N5's groups need no metadata, so one that is SOURCE is known only by a folder above it. */
static bool lies_in_n5(const struct pz_store *store, const char *real_path)
{
    char *parent = pz_path_parent(real_path);
    struct pz_file *file = NULL;
    struct pz_error ignored;
    bool found = parent && parent[1] && pz_store_file(store, parent, &file, &ignored) == PZ_OK &&
                 (is_n5_root(store, file) || lies_in_n5(store, parent));

    PZ_DROP(file);
    free(parent);
    return found;
}

static bool has_entry(const struct pz_store *store, const struct pz_file *folder, const char *name)
{
    char *path = pz_path_join(folder->path, name);
    struct pz_error ignored;
    struct stat st;
    enum pz_status status = path ? pz_store_stat(store, path, &st, NULL, &ignored) : PZ_NO_MEMORY;

    free(path);
    return status == PZ_OK;
}

/* Metadata that is there but cannot be used makes a store too, which then shows the reason. */
static enum pz_status probe(const struct pz_store *store, struct pz_file *file, bool *is_mine,
                            struct pz_error *err)
{
    static const char *const zarr_names[] = {"zarr.json", ".zarray", ".zgroup"};
    struct pz_zarr_node node = {0};
    enum pz_status status =
        pz_zarr_node_find_any(&(struct pz_key_folder){store, file, file->path}, NULL, &node, err);

    if (node.kind != PZ_N5) {
        /* A link that leads out of bounds is denied, but so is a folder that cannot be searched. */
        *is_mine = status != PZ_DENIED;
        for (size_t i = 0; i < PZ_COUNT(zarr_names); i++)
            *is_mine = *is_mine || has_entry(store, file, zarr_names[i]);
    } else if (status != PZ_OK || (status = pz_zarr_node_read(&node, err)) != PZ_OK) {
        /* Anything may be called attributes.json, so it takes a first block beside it. */
        *is_mine = has_entry(store, file, "0");
    } else {
        *is_mine =
            node.is_array || json_object_get(node.metadata, "n5") ||
            (strcmp(file->path, pz_store_root(store)) == 0 && lies_in_n5(store, file->real_path));
    }
    pz_zarr_node_clear(&node);
    return pz_status_rests_on_files(status) ? PZ_OK : status;
}

/* The folder of a group, or of its member `name`. */
struct place {
    struct pz_key_folder folder;
    char path[PATH_MAX];
};

static enum pz_status set_place(const struct pz_format_context *context, struct pz_file *source,
                                const char *group, const char *name, struct place *out,
                                struct pz_error *err)
{
    out->folder = (struct pz_key_folder){context->store, source, out->path};
    return snprintf(out->path, sizeof out->path, "%s%s%s%s", source->path, group[1] ? group : "",
                    *name ? "/" : "", name) < PATH_MAX
               ? PZ_OK
               : pz_fail(err, PZ_TOO_LARGE, "the path is too long");
}

/*
 * Finds the kind of a store, and whether it is one array. Consolidated metadata grows with the
 * number of members, so parsing it for each of them would take quadratic time.
 */
static enum pz_status find_root(const struct pz_format_context *context, struct pz_file *source,
                                struct pz_dependencies *dependencies, struct pz_zarr_node *out,
                                struct pz_error *err)
{
    static _Atomic uint64_t known_groups[KNOWN_GROUPS];

    /* The folder's own version tells which files there are, and the catalog goes by that. */
    PZ_TRY(pz_zarr_node_find_any(&(struct pz_key_folder){context->store, source, source->path},
                                 NULL, out, err));
    if (!out->file)
        return PZ_OK;
    pz_dependencies_add(dependencies, out->file->path, &out->file->version);

    uint64_t hash = pz_hash(out->kind, &out->file->version, sizeof out->file->version);
    if (known_groups[hash % KNOWN_GROUPS] != hash)
        PZ_TRY(pz_zarr_node_read(out, err));
    if (!out->is_array)
        known_groups[hash % KNOWN_GROUPS] = hash;
    return PZ_OK;
}

/* The catalog takes a lasting failure to rest on the source alone, but here it rests on files in
 * it. */
static enum pz_status not_lasting(enum pz_status status, struct pz_error *err)
{
    return pz_status_is_lasting(status) ? err->status = PZ_IO : status;
}

static enum pz_status put_name(void *answer, const char *name, bool is_regular,
                               struct pz_error *err)
{
    struct pz_wire_writer *body = &((struct pz_answer *)answer)->body;

    (void)err;
    if (!is_regular) {
        pz_wire_put_text(body, name);
        pz_wire_put(body, 0);
    }
    return PZ_OK;
}

/* Names whatever may be a folder. describe() then finds the members among those. */
static enum pz_status list_group(const struct place *place, struct pz_zarr_node *node,
                                 struct pz_answer *out, struct pz_error *err)
{
    struct pz_file *folder;

    PZ_TRY(pz_zarr_node_find(&place->folder, node->kind, &out->dependencies, node, err));
    PZ_TRY(pz_zarr_node_read(node, err));
    if (node->is_array)
        return pz_fail(err, PZ_STALE, "it is no longer a group");
    PZ_TRY(pz_store_file(place->folder.store, place->path, &folder, err));
    pz_dependencies_add(&out->dependencies, folder->path, &folder->version);
    out->dependencies.unsure |= pz_version_is_recent(&folder->version);
    PZ_DROP(folder);
    return pz_store_list(place->folder.store, place->path, put_name, out, err);
}

static enum pz_status list(const struct pz_format_context *context, const struct pz_query *query,
                           struct pz_answer *out, struct pz_error *err)
{
    struct pz_zarr_node root = {0}, group = {0};
    struct place place;
    enum pz_status status = find_root(context, query->file, &out->dependencies, &root, err);

    group.kind = root.kind;
    if (status == PZ_OK && root.is_array)
        status = put_name(out, ROOT_ARRAY, false, err);
    else if (status == PZ_OK &&
             (status = set_place(context, query->file, query->group, "", &place, err)) == PZ_OK)
        status = list_group(&place, &group, out, err);
    pz_zarr_node_clear(&group);
    pz_zarr_node_clear(&root);
    return not_lasting(status, err);
}

/* Puts the record of what is in the folder, unless it fails. It sets the record's `object`. */
static enum pz_status describe_place(const struct place *place, enum pz_zarr_kind kind,
                                     unsigned wanted, struct pz_record *record,
                                     struct pz_answer *out, struct pz_error *err)
{
    struct pz_zarr_node node = {0};
    struct pz_file *folder = NULL;
    enum pz_status status = pz_store_file(place->folder.store, place->path, &folder, err);

    if (status != PZ_OK && !pz_status_rests_on_files(status))
        return status;
    struct pz_version version = folder ? folder->version : (struct pz_version){0};
    bool is_folder = folder && folder->is_folder;
    PZ_DROP(folder);
    record->object = version.place | 1;

    status =
        is_folder ? pz_zarr_node_find(&place->folder, kind, &out->dependencies, &node, err) : PZ_OK;
    /* An array must not rest on its folder, which changes with every chunk that is replaced. */
    if (!node.file)
        pz_dependencies_add(&out->dependencies, place->path, &version);
    if (status == PZ_OK && (node.file || (is_folder && kind == PZ_N5)))
        status = pz_zarr_describe(&place->folder, &node, wanted, *record, out, err);
    else if (status == PZ_OK)
        pz_record_put(&out->body, record);
    pz_zarr_node_clear(&node);
    return status;
}

static enum pz_status describe_member(const struct pz_format_context *context,
                                      const struct pz_query *query, const struct pz_zarr_node *root,
                                      const char *name, struct pz_answer *out, struct pz_error *err)
{
    const uint8_t storage[] = {(uint8_t)root->kind, root->is_array};
    struct pz_record record = {
        .name = name, .object = 2, .storage = {storage, sizeof storage, false}};
    struct place place;

    if (root->is_array ? strcmp(name, ROOT_ARRAY) != 0 || query->group[1]
                       : strcmp(name, "..") == 0) {
        record.kind = *name || query->group[1] ? PZ_RECORD_ABSENT : PZ_RECORD_GROUP;
        pz_record_put(&out->body, &record);
        return PZ_OK;
    }
    enum pz_status status =
        set_place(context, query->file, query->group, root->is_array ? "" : name, &place, err);
    if (status == PZ_OK)
        status = describe_place(&place, root->kind, query->wanted, &record, out, err);
    if (!pz_status_rests_on_files(status))
        return status;
    record.kind = *name ? PZ_RECORD_DATASET : PZ_RECORD_GROUP;
    record.indirect = *name;
    record.fault = status;
    record.reason = err->text;
    pz_record_put(&out->body, &record);
    return PZ_OK;
}

static enum pz_status describe(const struct pz_format_context *context,
                               const struct pz_query *query, struct pz_answer *out,
                               struct pz_error *err)
{
    struct pz_zarr_node root = {0};
    enum pz_status status = find_root(context, query->file, &out->dependencies, &root, err);

    for (size_t i = 0; status == PZ_OK && i < query->count && (i == 0 || !pz_interrupted()); i++)
        status = describe_member(context, query, &root, query->members[i].name, out, err);
    pz_zarr_node_clear(&root);
    return not_lasting(status, err);
}

static enum pz_status open_node(const struct pz_format_context *context, const struct place *place,
                                struct pz_zarr_node *node, const char *label, struct pz_opened *out,
                                struct pz_error *err)
{
    struct pz_zarr_files *files = NULL;

    PZ_TRY(pz_zarr_node_find(&place->folder, node->kind, &out->dependencies, node, err));
    PZ_TRY(pz_zarr_node_read(node, err));
    if (!node->is_array)
        return pz_fail(err, PZ_STALE, "it is no longer an array");
    PZ_TRY(pz_zarr_files_new(&place->folder, node, &out->dependencies, &files, err));
    enum pz_status status = pz_zarr_volume_new(context->cache, files, label, out, err);
    PZ_DROP(files);
    return status;
}

/* If the metadata has changed since the record was made, the dependencies show two versions of it.
 */
static enum pz_status open_array(const struct pz_format_context *context, struct pz_file *file,
                                 const char *path, const struct pz_record *record,
                                 struct pz_opened *out, struct pz_error *err)
{
    struct pz_zarr_node node = {.kind = record->storage.next[0]};
    bool is_root = record->storage.next[1];
    struct place place;

    PZ_TRY(set_place(context, file, is_root ? "/" : path, "", &place, err));
    char *label = pz_text_format("%s:%s", file->label, path);
    enum pz_status status =
        label ? open_node(context, &place, &node, label, out, err) : pz_fail_memory(err);
    free(label);
    pz_zarr_node_clear(&node);
    return status;
}

const struct pz_format pz_format_zarr = {
    .name = "zarr",
    .is_folder = true,
    .own_files = " zarr.json .zgroup .zattrs .zmetadata attributes.json ",
    .probe = probe,
    .list = list,
    .describe = describe,
    .open = open_array,
};
