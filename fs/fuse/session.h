/* What the files of the FUSE layer share. */
#ifndef PZ_FS_FUSE_SESSION_H
#define PZ_FS_FUSE_SESSION_H

#include <fuse_lowlevel.h>
#include <pthread.h>
#include <semaphore.h>

#include "base/list.h"
#include "base/table.h"
#include "cache/pool.h"
#include "fs/mount.h"

/* The nodes that the kernel knows. An id is one path at one version, and lives until forgotten. */
struct pz_inodes {
    pthread_mutex_t lock;
    struct pz_node *root;
    struct pz_table known;
    struct pz_list leaves; /* those that may be taken from the kernel, the latest first */
    size_t leaf_count;
};

struct pz_mount {
    struct pz_tree *tree;
    struct fuse_session *session;
    bool mounted;
    bool direct_io;
    unsigned max_read; /* as in the options; 0 if absent */
    uid_t uid;
    gid_t gid;
    mode_t umask;
    struct pz_inodes inodes;
    struct pz_pool *replies;

    sem_t chores; /* wakes the keeper, a thread for what a request's own thread must not do */
    atomic_bool contacted, stopping;
};

extern const struct fuse_lowlevel_ops pz_fuse_operations;

void pz_inodes_init(struct pz_inodes *inodes, struct pz_node *root); /* takes the reference */
void pz_inodes_clear(struct pz_inodes *inodes);
struct pz_node *pz_inodes_node(struct pz_inodes *inodes, fuse_ino_t id); /* borrowed */

/* Counts one lookup of `node`, or of its equal that is known already. 0 when out of memory. */
fuse_ino_t pz_inodes_remember(struct pz_mount *mount, fuse_ino_t parent, struct pz_node *node);
void pz_inodes_forget(struct pz_inodes *inodes, fuse_ino_t id, uint64_t lookups);

/* Has the kernel drop old names while there are too many. Only the keeper may call it. */
void pz_inodes_prune(struct pz_mount *mount);

#endif
