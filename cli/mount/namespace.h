/* Mounting without privileges or fusermount3, which Linux allows from 4.18 on. */
#ifndef PZ_CLI_MOUNT_NAMESPACE_H
#define PZ_CLI_MOUNT_NAMESPACE_H

#include "base/error.h"

/*
 * Moves this process into a user and a mount namespace of its own, where it and its forks may
 * mount. Its user and group stay, and a program that it executes gets no privilege. No thread may
 * have started. After a failure the process is only fit to report it.
 */
enum pz_status pz_namespace_enter(struct pz_error *err);

#endif
