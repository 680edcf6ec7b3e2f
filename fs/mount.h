/* Serves a tree through FUSE. */
#ifndef PZ_FS_MOUNT_H
#define PZ_FS_MOUNT_H

#include <sys/types.h>

#include "fs/tree.h"

struct pz_mount;

struct pz_mount_settings {
    const char *mountpoint;   /* absolute, with no symbolic links */
    const char *source;       /* as the mount table will show it */
    const char *fuse_options; /* passed to libfuse, separated by commas; may be NULL */
    bool allow_other;         /* adds allow_other and default_permissions */
    bool direct_io;
    gid_t gid;
    mode_t umask;
};

/* PZ_USAGE for an option that libfuse refuses. Otherwise `err` holds what libfuse said. */
enum pz_status pz_mount_new(struct pz_tree *tree, const struct pz_mount_settings *settings,
                            struct pz_mount **out, struct pz_error *err);

/*
 * Serves until the filesystem is unmounted, or SIGINT, SIGTERM or SIGHUP arrives, and then
 * unmounts. Stalled storage does not keep it from returning. It calls `ready` once, when the kernel
 * has made contact.
 */
enum pz_status pz_mount_serve(struct pz_mount *mount, void (*ready)(void *arg), void *arg,
                              struct pz_error *err);

/* Unmounts if need be, and waits for every request to end, which stalled storage may prevent. */
void pz_mount_free(struct pz_mount *mount);

#endif
