/* The chunk files of an open array. Any thread may call any function. */
#ifndef PZ_FORMATS_ZARR_FILES_H
#define PZ_FORMATS_ZARR_FILES_H

#include "formats/format.h"
#include "formats/zarr/node.h"

/* Files are numbered in C order, by their place in the array. */
struct pz_zarr_files {
    struct pz_ref ref;
    struct pz_zarr_array array;
    struct pz_key_folder folder; /* by its real path */
    uint64_t identity;           /* of the folder, the layout and the shape */
    uint64_t device;

    /* Its own */
    char separator;
    bool inodes_last;
    uint64_t array_hash;
    _Atomic uint64_t metadata_stamp; /* of the latest metadata that is known to agree */
};

/* `node` is an array in `folder`, and has been read. */
enum pz_status pz_zarr_files_new(const struct pz_key_folder *folder,
                                 const struct pz_zarr_node *node,
                                 struct pz_dependencies *dependencies, struct pz_zarr_files **out,
                                 struct pz_error *err);

/* Of the file that holds the element at `position`. */
uint64_t pz_zarr_file_number(const struct pz_zarr_files *files, const uint64_t *position);

/* As pz_store_key(). `stamp` stands for the file's version or its absence, and is never 0. */
enum pz_status pz_zarr_file(const struct pz_zarr_files *files, uint64_t number,
                            struct pz_file **out, uint64_t *stamp, struct pz_error *err);

/*
 * Whether what has been found so far belongs to this array. PZ_IO if the array has gone, and
 * PZ_STALE if it has shrunk or another has taken its place.
 */
enum pz_status pz_zarr_files_confirm(struct pz_zarr_files *files, struct pz_error *err);

#endif
