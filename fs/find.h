/*
 * What a name in a directory stands for right now. Looking up and opening both ask this, so nodes
 * need to hold nothing but a stamp, and an open notices when its node is out of date.
 */
#ifndef PZ_FS_FIND_H
#define PZ_FS_FIND_H

#include <stdio.h>

#include "fs/describe.h"
#include "fs/names.h"

struct pz_tree {
    struct pz_catalog *catalog;
    struct pz_node *root;
    unsigned listed_views;
    int64_t started_ns;
};

/* Starts zeroed, and owns all it points to. */
struct pz_found {
    enum pz_node_kind kind;
    enum pz_view view;
    uint64_t stamp;
    uint64_t identity; /* of a file with several names; 0 stands for the hash of the path */
    unsigned links;    /* how many names it has; 0 stands for 1 */
    unsigned paths;    /* likewise, for a group */
    int64_t modified_ns;
    char *target, *disk_path, *group_path;

    /* A file's bytes */
    struct pz_wrapping wrapping;
    struct pz_array array;
    struct pz_volume *volume;  /* only when opening */
    struct pz_kept_files kept; /* those that it reads */
    uint64_t volume_offset;    /* where the file's values start in it */
};

struct pz_search {
    struct pz_tree *tree;
    struct pz_node *directory;
    const char *name;
    bool opening;
};

/* tree.c */

enum pz_status pz_find(const struct pz_search *search, struct pz_found *found,
                       struct pz_error *err);
enum pz_status pz_fail_absent(const struct pz_search *search, struct pz_error *err);
/* Makes `text` the file's bytes and takes it over. NULL stands for having run out of memory. */
enum pz_status pz_found_text(struct pz_found *found, char *text, struct pz_error *err);
uint64_t pz_found_size(const struct pz_found *found);
void pz_found_clear(struct pz_found *found);
struct pz_node *pz_node_new(struct pz_node *parent, const char *name,
                            const struct pz_found *found); /* NULL when out of memory */
/* Makes the node if `status` is PZ_OK, and clears `found` in any case. */
enum pz_status pz_found_node(const struct pz_search *search, enum pz_status status,
                             struct pz_found *found, struct pz_node **out, struct pz_error *err);

/* directory.c */

enum pz_status pz_directory_add(struct pz_directory *directory, struct pz_name name,
                                struct pz_error *err);
/* For the names that are added from now on: the identity of a .raw, and whether they rest on other
 * files. */
void pz_directory_mark(struct pz_directory *directory, uint64_t raw_identity, bool is_indirect);
enum pz_status pz_directory_pass_over(struct pz_directory *directory, const char *name,
                                      struct pz_error *err);

/* Each kind of directory finds one name, and lists all of them. */

#define PZ_CONTROL_NAME ".pzfs"

/* In these two, `folder` is where the directory lies on disk. */
enum pz_status pz_folder_find(const struct pz_search *search, const char *folder,
                              struct pz_found *found, struct pz_error *err);
enum pz_status pz_folder_list_entry(struct pz_tree *tree, struct pz_node *node, const char *folder,
                                    const char *disk_name, bool is_regular,
                                    struct pz_directory *out, struct pz_error *err);
enum pz_status pz_folder_list(struct pz_tree *tree, struct pz_node *node, struct pz_directory *out,
                              struct pz_error *err);
/* PZ_NOT_FOUND unless the file or folder is a source. */
enum pz_status pz_folder_probe(struct pz_tree *tree, const char *disk_path, struct pz_error *err);
/* Writes the path under which the tree shows a path below SOURCE. */
void pz_folder_write_shown(const char *below_root, FILE *out);

enum pz_status pz_control_find(const struct pz_search *search, struct pz_found *found,
                               struct pz_error *err);
enum pz_status pz_control_list(struct pz_directory *out, struct pz_error *err);

enum pz_status pz_group_node_find(const struct pz_search *search, struct pz_found *found,
                                  struct pz_error *err);
/* The same in one version of the directory's file. */
enum pz_status pz_group_find_in(const struct pz_search *search, struct pz_file *file,
                                struct pz_found *found, struct pz_error *err);
/* `file` gets a reference to the version that was listed, unless the group shows only ERROR.txt. */
enum pz_status pz_group_node_list(struct pz_tree *tree, struct pz_node *node,
                                  const struct pz_describer *describer, struct pz_directory *out,
                                  struct pz_file **file, struct pz_error *err);

/* What else lies in the folder of a store's group. The first gives PZ_OK, or else `failure`. */
enum pz_status pz_group_folder_find(const struct pz_search *search, enum pz_status failure,
                                    struct pz_found *found);
enum pz_status pz_group_folder_list(struct pz_tree *tree, struct pz_node *node,
                                    struct pz_file *file, struct pz_directory *out,
                                    struct pz_error *err);

enum pz_status pz_frames_find(const struct pz_search *search, struct pz_found *found,
                              struct pz_error *err);
enum pz_status pz_frames_count(struct pz_tree *tree, struct pz_node *node, uint64_t *count,
                               struct pz_error *err);
enum { PZ_FRAME_NAME_ROOM = 32 };
void pz_frame_name(uint64_t index, uint64_t count, char out[PZ_FRAME_NAME_ROOM]);

/* describe.c */

/* Hands the plain datasets of a listed group over. `rest` gets the other members, for free(). */
enum pz_status pz_group_describe(const struct pz_group *group, struct pz_node *node,
                                 const struct pz_describer *describer, uint32_t **rest,
                                 size_t *rest_count, struct pz_error *err);

/* dataset_files.c: a dataset's views, its selections and its link for ImageJ. */

enum pz_status pz_dataset_file_find(const struct pz_search *search, struct pz_names *names,
                                    struct pz_found *found, struct pz_error *err);
enum pz_status pz_dataset_files_list(struct pz_tree *tree, struct pz_names *names,
                                     const struct pz_shown *shown, struct pz_directory *out,
                                     struct pz_error *err);

/* attributes_file.c */

/* Whether `name` is that of the group's attributes.json, which gives way to every member. */
bool pz_attributes_file_is(struct pz_names *names, const char *name);
enum pz_status pz_attributes_file_find(const struct pz_group *group, struct pz_found *found,
                                       struct pz_error *err);
enum pz_status pz_attributes_file_list(struct pz_names *names, struct pz_directory *out,
                                       struct pz_error *err);

/* symlinks.c */

/* Whether the item is a link to something that the tree shows elsewhere. */
bool pz_item_is_symlink(const struct pz_tree *tree, const struct pz_item *item);
/* These make `found` a symbolic link. `extension` is NULL for a group. */
enum pz_status pz_symlink_to_item(const struct pz_search *search, const struct pz_item *item,
                                  const char *extension, struct pz_found *found,
                                  struct pz_error *err);
enum pz_status pz_symlink_to_ancestor(const struct pz_search *search,
                                      const struct pz_node *ancestor, struct pz_found *found,
                                      struct pz_error *err);
/* Takes `target` over, as pz_found_text() does. */
enum pz_status pz_symlink_to_text(struct pz_found *found, char *target, struct pz_error *err);

#endif
