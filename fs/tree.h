/*
 * The tree of names that a mount shows, usable without FUSE. Any thread may call any function.
 * Each node that is handed out comes with a reference.
 */
#ifndef PZ_FS_TREE_H
#define PZ_FS_TREE_H

#include "catalog/catalog.h"
#include "fs/views/views.h"
#include "volume/read/reader.h"

struct pz_tree;
struct pz_handle;

struct pz_tree_settings {
    struct pz_source_settings sources;
    unsigned listed_views; /* a bit for each pz_view to list besides the usual ones */
};

/* Starts threads, so a daemon calls it after it has forked. It opens no source file. */
enum pz_status pz_tree_new(const struct pz_tree_settings *settings, struct pz_tree **out,
                           struct pz_error *err);
void pz_tree_free(struct pz_tree *tree); /* Handles must be closed. */
struct pz_catalog *pz_tree_catalog(struct pz_tree *tree);

enum pz_node_kind {
    /* Directories */
    PZ_NODE_FOLDER,
    PZ_NODE_GROUP, /* a source file, or a group in one */
    PZ_NODE_FRAMES,
    PZ_NODE_CONTROL, /* .pzfs */
    /* Files */
    PZ_NODE_VIEW,
    PZ_NODE_ATTRIBUTES, /* attributes.json */
    PZ_NODE_ERROR,      /* ERROR.txt */
    PZ_NODE_STATS,
    PZ_NODE_LOG,
    /* Symbolic links */
    PZ_NODE_LINK,
    PZ_NODE_DANGLING,
};

/* A path as it was when it was looked up. It never changes. */
struct pz_node {
    struct pz_ref ref;
    struct pz_node *parent; /* NULL for the root */
    enum pz_node_kind kind;
    enum pz_view view; /* of a PZ_NODE_VIEW */
    uint64_t inode;    /* a hash of the path */
    uint64_t identity; /* shared by the hard links to one file; otherwise the hash of the path */
    unsigned links;    /* how many names have this identity */
    uint64_t stamp;    /* changes with a file's bytes, a link's target or a directory's place */
    uint64_t size;
    int64_t modified_ns;
    const char *name;
    const char *target; /* of a symbolic link */
    /* Private to fs/: the folder or file on disk, and the group in it. */
    const char *disk_path, *group_path;
    unsigned paths; /* how many lead to the group, by hard links */
};

static inline bool pz_node_is_directory(const struct pz_node *node)
{
    return node->kind <= PZ_NODE_CONTROL;
}

struct pz_node *pz_tree_root(struct pz_tree *tree);
enum pz_status pz_tree_lookup(struct pz_tree *tree, struct pz_node *directory, const char *name,
                              struct pz_node **out, struct pz_error *err);
/* The size and time now. They differ from the node's only for directories and those of .pzfs. */
void pz_tree_restat(struct pz_tree *tree, struct pz_node *node, uint64_t *size,
                    int64_t *modified_ns);
uint64_t pz_node_child_inode(const struct pz_node *directory, const char *name);
/* Follows a relative path, and the symbolic links on it and at its end. */
enum pz_status pz_tree_walk(struct pz_tree *tree, struct pz_node *from, const char *path,
                            struct pz_node **out, struct pz_error *err);

/* A directory's names at one moment, in a stable order. */
struct pz_directory;
struct pz_name {
    const char *text; /* valid until the next call on the directory */
    enum pz_node_kind kind;
    enum pz_view view; /* of a dataset's file or a link to one; PZ_VIEW_COUNT for a group's link */
    bool is_slow;      /* to look up, because something must be opened first */
    uint64_t identity; /* as its node will have it; 0 stands for the hash of the path */
};

enum pz_status pz_directory_open(struct pz_tree *tree, struct pz_node *node,
                                 struct pz_directory **out, struct pz_error *err);
uint64_t pz_directory_count(const struct pz_directory *directory);
/* Of a folder: the names of the files in it that are not shown, because they are not sources. */
struct pz_wire_reader pz_directory_passed_over(const struct pz_directory *directory);
struct pz_name pz_directory_name(struct pz_directory *directory, uint64_t index);
/*
 * The node for a name, or NULL: after a failure, for one that rests on other files than its own,
 * and unless `patient` for a slow one. It `is_checked` if it was right a tenth of a second ago.
 */
struct pz_node *pz_directory_node(struct pz_directory *directory, uint64_t index, bool patient,
                                  bool *is_checked);
/*
 * Says that every node will be wanted. It prepares slow ones until the rest look like taking no
 * more than `background_ms`, and leaves those to the background.
 */
void pz_directory_expect_all(struct pz_directory *directory, uint64_t background_ms);
void pz_directory_close(struct pz_directory *directory);

/*
 * Opens the file that is now at a node's path. It fails for whatever is known to stop a read, and
 * with PZ_STALE if the path holds another kind of thing. Handles may be shared between threads.
 */
enum pz_status pz_handle_open(struct pz_tree *tree, struct pz_node *node, struct pz_handle **out,
                              struct pz_error *err);
/* The same. If the bytes are no longer those of `node`, `newer` gets the node that has them. */
enum pz_status pz_handle_open_latest(struct pz_tree *tree, struct pz_node *node,
                                     struct pz_handle **out, struct pz_node **newer,
                                     struct pz_error *err);
void pz_handle_close(struct pz_handle *handle);
uint64_t pz_handle_size(const struct pz_handle *handle);
struct pz_volume *pz_handle_volume(const struct pz_handle *handle); /* borrowed; may be NULL */
/* Promises that the file will be read to its end, so that prefetching starts at full width. */
void pz_handle_expect_whole(struct pz_handle *handle);

/* Reads all of a range that lies inside the file. `zero_copy` as in volume/read/reader.h. */
enum pz_status pz_handle_read(struct pz_handle *handle, uint64_t offset, size_t length,
                              uint8_t *out, struct pz_zero_copy *zero_copy, struct pz_error *err);

#endif
