/* The traits of a filesystem that change how it is best read. */
#ifndef PZ_STORE_FILESYSTEM_H
#define PZ_STORE_FILESYSTEM_H

#include "base/range.h"

enum pz_filesystem {
    PZ_FILESYSTEM_LOCAL,
    PZ_FILESYSTEM_FAT,      /* local, with a clock that ticks every two seconds */
    PZ_FILESYSTEM_REMOTE,   /* each request may be a round trip, but many can be under way */
    PZ_FILESYSTEM_SSHFS,    /* remote, and only an open gets past its own cache of attributes */
    PZ_FILESYSTEM_STREAMED, /* remote, and a seek starts a new download */
};

enum { PZ_STREAM_REQUEST_BYTES = 128 << 10 }; /* the most that rclone is asked for at once */

/* By the type in the kernel's list of mounts, so it never waits for a server. For any thread. */
enum pz_filesystem pz_filesystem_of(uint64_t device);

/*
 * For a worker, before it reads `next` from a streamed file: reads whatever short gap lies between
 * `recent` and there. `recent` starts zeroed, and is updated.
 */
void pz_filesystem_read_up_to(int fd, struct pz_range *recent, struct pz_range next);

#endif
