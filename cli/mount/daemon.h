/* Runs a mount, in this process or in a new one. */
#ifndef PZ_CLI_MOUNT_DAEMON_H
#define PZ_CLI_MOUNT_DAEMON_H

#include "cli/arguments/options.h"

/* The exit status of a temporary daemon that may have served wrong bytes from the GPU. */
enum { PZ_DAEMON_GPU_MISLED = 3 };

struct pz_daemon {
    const struct pz_options *options;
    const char *source, *mountpoint; /* absolute and checked */
    bool temporary; /* it ends with the calling process, and then removes the mount point */
};

/* Returns once the filesystem is unmounted. Failures are logged to standard error meanwhile. */
enum pz_status pz_daemon_serve(const struct pz_daemon *daemon, struct pz_error *err);

/*
 * Returns once the mount answers, or with the reason why not: PZ_DENIED if the kernel or
 * fusermount3 refuses it. No thread may have started yet.
 */
enum pz_status pz_daemon_start(const struct pz_daemon *daemon, pid_t *out, struct pz_error *err);

#endif
