/* What the files of the FUSE layer share. */
#ifndef PZ_FS_FUSE_SESSION_H
#define PZ_FS_FUSE_SESSION_H

#include <fuse_lowlevel.h>
#include <pthread.h>
#include <semaphore.h>

#include "base/list.h"
#include "base/table.h"
#include "cache/pool.h"
#include "fs/directory_prefetch.h"
#include "fs/fuse/numbers.h"
#include "fs/mount.h"

/* The nodes that the kernel knows. An id is one path at one version, and lives until forgotten. */
struct pz_inodes {
    pthread_mutex_t lock;
    struct pz_node *root;
    struct pz_table known;
    struct pz_list leaves; /* all but the directories, the latest first */
    size_t leaf_count;
    size_t most_known;          /* since the heap was last given back */
    _Atomic uint64_t walked_ms; /* when a tree walker last read a large directory */
    bool pruning;
    struct pz_numbers numbers;
};

/* The program behind one request. */
struct pz_sender {
    fuse_req_t req;
    bool is_retried, gave_up;
    uint64_t looked_ms, signalled_ms;
};

/* A request that may touch storage. If its sender gives up, another thread answers it. */
struct pz_call {
    struct pz_list link;
    struct pz_sender sender;
    struct pz_mount *mount;
    struct pz_node *node; /* held, since after that answer the kernel may forget it */
    atomic_bool answered;
};

struct pz_calls {
    pthread_mutex_t lock;
    pthread_cond_t woken;
    struct pz_list open;
    pthread_t watcher;
    bool watcher_idle, closing;
};

/* The threads that take requests. It starts zeroed. */
struct pz_loop {
    struct fuse_session *session;
    pthread_mutex_t lock;
    pthread_cond_t emptied;
    struct pz_list threads;
    unsigned count, idle;
    int error;
    atomic_bool stopping, ended;
    sem_t *on_end;
};

/* Handles that wait for the kernel to repeat an open. It starts zeroed. */
struct pz_retries {
    pthread_mutex_t lock;
    struct pz_retry *first; /* the latest */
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
    struct pz_loop loop;
    struct pz_inodes inodes;
    struct pz_calls calls;
    struct pz_retries retries;
    struct pz_pool *replies;
    struct pz_directory_prefetch *prefetch;
    /* What programs have been asking for, which tells whether they will stat what they list. */
    atomic_uint lookups[256];
    _Atomic uint64_t json_wanted_ms;

    sem_t wakeup; /* of the thread in pz_mount_serve() */
    atomic_bool contacted, stopping;
};

extern const struct fuse_lowlevel_ops pz_fuse_operations;

/* loop.c */

/* When the session is unmounted or fails, it sets `ended` and posts `on_end`. Returns errno. */
int pz_loop_start(struct pz_loop *loop, struct fuse_session *session, sem_t *on_end);
/* Has each thread end after its present request. Returns why the session failed, as an errno. */
int pz_loop_stop(struct pz_loop *loop);
/* Waits for the threads to end, or for pz_now_ms() to reach `until_ms`. */
void pz_loop_wait(struct pz_loop *loop, uint64_t until_ms);

/* inodes.c */

void pz_inodes_init(struct pz_inodes *inodes, struct pz_node *root); /* takes the reference */
void pz_inodes_clear(struct pz_inodes *inodes);
struct pz_node *pz_inodes_node(struct pz_inodes *inodes, fuse_ino_t id); /* borrowed */

/* Counts one lookup of `node`, or of its equal that is known already. 0 when out of memory. */
fuse_ino_t pz_inodes_remember(struct pz_mount *mount, fuse_ino_t parent, struct pz_node *node);
void pz_inodes_forget(struct pz_inodes *inodes, fuse_ino_t id, uint64_t lookups);

/* The st_ino of an identity. It cannot fail for a node that the kernel knows; otherwise 0. */
uint32_t pz_inodes_number(struct pz_inodes *inodes, uint64_t identity);

/*
 * Has the kernel drop old names while there are too many. That waits for locks which the kernel
 * holds until requests are answered, so no thread of the loop may call it.
 */
void pz_inodes_prune(struct pz_mount *mount);

/* calls.c */

int pz_calls_start(struct pz_calls *calls); /* Returns errno. */
void pz_calls_stop(struct pz_calls *calls);

/*
 * Between these two, a thread may use neither the request nor anything that the kernel can then
 * release. The second is false if the request has been answered, and the result is not wanted.
 */
void pz_call_begin(struct pz_call *call, fuse_req_t req, fuse_ino_t id);
bool pz_call_end(struct pz_call *call);

/* retries.c */

/* Takes over a node and its open handle. */
void pz_retries_keep(struct pz_retries *retries, pid_t sender, struct pz_node *node,
                     struct pz_handle *handle);
/* These two are NULL unless one was kept for this sender. The first gives a reference. */
struct pz_node *pz_retries_node(struct pz_retries *retries, pid_t sender,
                                const struct pz_node *directory, const char *name);
struct pz_handle *pz_retries_take(struct pz_retries *retries, pid_t sender,
                                  const struct pz_node *node);
void pz_retries_clear(struct pz_retries *retries);

/* sender.c */

/*
 * `is_retried` is for a read into the page cache. The kernel lets a killed sender go without
 * telling us, and repeats a failed read for any other program that waits for those pages.
 */
struct pz_sender pz_sender_of(fuse_req_t req, bool is_retried);
/* For pz_set_interrupt_check(). Also true once the mount is ending. */
bool pz_sender_gave_up(void *sender);

#endif
