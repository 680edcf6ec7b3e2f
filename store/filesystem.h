/* The traits of a filesystem that change how it is best read. Any thread may ask. */
#ifndef PZ_STORE_FILESYSTEM_H
#define PZ_STORE_FILESYSTEM_H

#include <stdint.h>

enum pz_filesystem {
    PZ_FILESYSTEM_LOCAL,
    PZ_FILESYSTEM_FAT,      /* local, with a clock that ticks every two seconds */
    PZ_FILESYSTEM_REMOTE,   /* each request may be a round trip, but many can be under way */
    PZ_FILESYSTEM_STREAMED, /* remote, and a seek starts a new download */
};

/* By the type in the kernel's list of mounts, so it never waits for a server. */
enum pz_filesystem pz_filesystem_of(uint64_t device);

#endif
