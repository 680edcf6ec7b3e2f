/* Mount points as the kernel's table shows them: checking one before use, and unmounting it. */
#ifndef PZ_CLI_MOUNT_MOUNTPOINT_H
#define PZ_CLI_MOUNT_MOUNTPOINT_H

#include "base/error.h"

#define PZ_WITHOUT_FUSE "'pzfs cat' reads the same files without a mount"

/* Explains whatever would stop a mount of `source` at `typed`. `out` is absolute, for free(). */
enum pz_status pz_mountpoint_prepare(const char *typed, const char *source, char **out,
                                     struct pz_error *err);

/* Fails if the real `path` lies in a mount of pzfs, where there are no source files to find. */
enum pz_status pz_mountpoint_refuse_inside(const char *path, const char *typed,
                                           struct pz_error *err);

/*
 * A daemon calls this before it mounts. It holds a lock on the folder underneath until it exits,
 * which is how pz_mountpoint_unmount() knows that it has.
 */
void pz_mountpoint_hold(const char *mountpoint);

/* Fails unless the daemon ends too. A mount whose daemon is dead goes even if it is in use. */
enum pz_status pz_mountpoint_unmount(const char *typed, struct pz_error *err);

/* Takes whatever pzfs has mounted at an absolute path out of the tree, in use or not. */
void pz_mountpoint_detach(const char *mountpoint);

#endif
