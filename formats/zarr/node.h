/* A group or an array: a folder, and the metadata file in it. Any thread may call any function. */
#ifndef PZ_FORMATS_ZARR_NODE_H
#define PZ_FORMATS_ZARR_NODE_H

#include "formats/zarr/array.h"
#include "store/keys.h"

/* Starts zeroed, and is for pz_zarr_node_clear() whatever happens. */
struct pz_zarr_node {
    enum pz_zarr_kind kind;
    bool is_array;
    struct pz_file *file; /* NULL if the folder has no metadata of that kind */
    json_t *metadata;     /* NULL until it is read */
};

void pz_zarr_node_clear(struct pz_zarr_node *node);

/* In all of these `dependencies` may be NULL, and messages name the metadata file. */

/* Looks for the metadata of one kind, without reading it. */
enum pz_status pz_zarr_node_find(const struct pz_key_folder *folder, enum pz_zarr_kind kind,
                                 struct pz_dependencies *dependencies, struct pz_zarr_node *out,
                                 struct pz_error *err);
/* The same for whichever kind is there. After a failure, `kind` tells whose file was at fault. */
enum pz_status pz_zarr_node_find_any(const struct pz_key_folder *folder,
                                     struct pz_dependencies *dependencies, struct pz_zarr_node *out,
                                     struct pz_error *err);
/* Sets `metadata` and `is_array`, if there is a file. */
enum pz_status pz_zarr_node_read(struct pz_zarr_node *node, struct pz_error *err);

/* The user's attributes of a node that has been read: a new object, or NULL if there are none. */
enum pz_status pz_zarr_node_attributes(const struct pz_key_folder *folder,
                                       const struct pz_zarr_node *node,
                                       struct pz_dependencies *dependencies, json_t **out,
                                       struct pz_error *err);

#endif
