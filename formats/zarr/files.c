#include "formats/zarr/files.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/table.h"
#include "store/filesystem.h"
#include "store/paths.h"

enum { KEY_MAX = 2 + 21 * PZ_RANK_MAX };

static uint64_t stamp_of(const struct pz_zarr_files *files, const struct pz_file *file)
{
    struct pz_version version = file ? file->version : (struct pz_version){0};

    if (!files->inodes_last)
        version.inode = 0;
    return pz_hash(0, &version, sizeof version) | 1;
}

static void destroy(struct pz_ref *ref)
{
    struct pz_zarr_files *files = PZ_CONTAINER(ref, struct pz_zarr_files, ref);

    pz_zarr_array_clear(&files->array);
    PZ_DROP(files->folder.source);
    free((char *)files->folder.path);
    free(files);
}

/* Stores from before 2021 may keep their chunks in nested folders without saying so. */
static enum pz_status guess_separator(struct pz_zarr_files *files,
                                      struct pz_dependencies *dependencies, struct pz_error *err)
{
    char *path = pz_path_join(files->folder.path, "0");
    struct stat st;

    if (!path)
        return pz_fail_memory(err);
    enum pz_status status = pz_store_stat(files->folder.store, path, &st, NULL, err);
    files->separator = status == PZ_OK && S_ISDIR(st.st_mode) ? '/' : '.';
    if (status == PZ_NOT_FOUND)
        pz_dependencies_add(dependencies, path, &(struct pz_version){0});
    free(path);
    return status == PZ_NOT_FOUND ? PZ_OK : status;
}

static enum pz_status set_up(struct pz_zarr_files *files, const char *path,
                             const struct pz_zarr_node *node, struct pz_dependencies *dependencies,
                             struct pz_error *err)
{
    struct pz_zarr_array *array = &files->array;
    char *real_path;
    struct stat st;

    PZ_TRY(pz_zarr_array_parse(node->kind, node->metadata, array, err));
    PZ_TRY(pz_store_stat(files->folder.store, path, &st, &real_path, err));
    files->folder.path = real_path;
    files->separator = array->layout.separator;
    if (!files->separator && array->array.rank > 1)
        PZ_TRY(guess_separator(files, dependencies, err));
    files->device = st.st_dev;
    /* sshfs and rclone give a file a new number whenever the kernel has forgotten it. */
    files->inodes_last = pz_filesystem_of(st.st_dev) < PZ_FILESYSTEM_SSHFS;
    files->array_hash = pz_zarr_array_hash(array);
    files->metadata_stamp = stamp_of(files, node->file);

    /* The source has a part in it because it bounds where links may lead. */
    uint64_t hash = pz_array_hash(files->array_hash + (uint8_t)files->separator, &array->array);
    hash = pz_hash(hash, &files->folder.store, sizeof(void *));
    files->identity = pz_hash_text(pz_hash_text(hash, real_path), files->folder.source->real_path);
    return PZ_OK;
}

enum pz_status pz_zarr_files_new(const struct pz_key_folder *folder,
                                 const struct pz_zarr_node *node,
                                 struct pz_dependencies *dependencies, struct pz_zarr_files **out,
                                 struct pz_error *err)
{
    struct pz_zarr_files *files = calloc(1, sizeof *files);

    if (!files)
        return pz_fail_memory(err);
    pz_ref_init(&files->ref, destroy);
    files->folder = (struct pz_key_folder){folder->store, PZ_HOLD(folder->source), NULL};

    enum pz_status status = set_up(files, folder->path, node, dependencies, err);
    if (status == PZ_OK)
        *out = files;
    else
        PZ_DROP(files);
    return status;
}

static uint64_t files_along(const struct pz_zarr_array *array, unsigned axis)
{
    return pz_div_up(array->array.shape[axis], array->layout.file_shape[axis]);
}

uint64_t pz_zarr_file_number(const struct pz_zarr_files *files, const uint64_t *position)
{
    const struct pz_zarr_array *array = &files->array;
    uint64_t number = 0;

    for (unsigned axis = 0; axis < array->array.rank; axis++)
        number =
            number * files_along(array, axis) + position[axis] / array->layout.file_shape[axis];
    return number;
}

static void write_key(const struct pz_zarr_files *files, uint64_t number, char key[KEY_MAX])
{
    const struct pz_zarr_array *array = &files->array;
    unsigned rank = array->array.rank;
    uint64_t cell[PZ_RANK_MAX];

    for (unsigned axis = rank; axis-- > 0; number /= files_along(array, axis))
        cell[axis] = number % files_along(array, axis);

    char *next = stpcpy(key, array->layout.has_prefix ? "c" : rank == 0 ? "0" : "");
    for (unsigned place = 0; place < rank; place++) {
        if (next > key)
            *next++ = files->separator;
        next +=
            sprintf(next, "%" PRIu64, cell[array->layout.kind == PZ_N5 ? rank - 1 - place : place]);
    }
}

enum pz_status pz_zarr_file(const struct pz_zarr_files *files, uint64_t number,
                            struct pz_file **out, uint64_t *stamp, struct pz_error *err)
{
    char key[KEY_MAX];

    write_key(files, number, key);
    PZ_TRY(pz_store_key(&files->folder, key, NULL, out, err));
    *stamp = stamp_of(files, *out);
    return PZ_OK;
}

/* Writers rewrite the metadata to change an attribute or to append, which harms no reader. */
static enum pz_status compare(struct pz_zarr_files *files, struct pz_zarr_node *node,
                              struct pz_error *err)
{
    const struct pz_array *ours = &files->array.array;
    struct pz_zarr_array now;

    PZ_TRY(pz_zarr_node_read(node, err));
    enum pz_status status = pz_zarr_array_parse(node->kind, node->metadata, &now, err);
    bool agrees = status == PZ_OK && pz_zarr_array_hash(&now) == files->array_hash;
    for (unsigned axis = 0; axis < ours->rank; axis++)
        agrees = agrees && now.array.shape[axis] >= ours->shape[axis];
    pz_zarr_array_clear(&now);
    if (!agrees)
        return status == PZ_OK ? PZ_STALE : status;
    files->metadata_stamp = stamp_of(files, node->file);
    return PZ_OK;
}

enum pz_status pz_zarr_files_confirm(struct pz_zarr_files *files, struct pz_error *err)
{
    struct pz_zarr_node node = {0};
    enum pz_status status =
        pz_zarr_node_find(&files->folder, files->array.layout.kind, NULL, &node, err);

    if (status == PZ_NOT_FOUND || (status == PZ_OK && !node.file))
        status = pz_fail(err, PZ_IO, "the array has gone");
    else if (status == PZ_OK && stamp_of(files, node.file) != files->metadata_stamp)
        status = compare(files, &node, err);
    pz_zarr_node_clear(&node);
    return status == PZ_STALE || pz_status_is_lasting(status)
               ? pz_fail(err, PZ_STALE, "the array has changed since it was opened")
               : status;
}
