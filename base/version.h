/* One file in one state. */
#ifndef PZ_BASE_VERSION_H
#define PZ_BASE_VERSION_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

/* All zero for a file that is absent. It has no padding, so it can be hashed and compared whole. */
struct pz_version {
    uint64_t device, inode, size;
    int64_t modified_ns, changed_ns; /* ctime too, since writers can put mtime back */
    uint64_t place; /* a hash of its real path, where that is known: a folder above it can move */
};

static inline int64_t pz_timespec_ns(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

static inline int64_t pz_statx_ns(struct statx_timestamp time)
{
    return pz_timespec_ns((struct timespec){time.tv_sec, time.tv_nsec});
}

static inline struct pz_version pz_version_of(const struct stat *st)
{
    return (struct pz_version){st->st_dev,
                               st->st_ino,
                               (uint64_t)st->st_size,
                               pz_timespec_ns(st->st_mtim),
                               pz_timespec_ns(st->st_ctim),
                               0};
}

/*
 * Whether a further change could still leave the times as they are. Where those are whole seconds,
 * the filesystem's clock may tick only every two.
 */
static inline bool pz_version_is_recent(const struct pz_version *version)
{
    const int64_t second_ns = 1000000000;
    int64_t window_ns = second_ns / 10 + (version->changed_ns % second_ns ? 0 : 2 * second_ns);
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return version->changed_ns > pz_timespec_ns(now) - window_ns &&
           version->changed_ns < pz_timespec_ns(now) + window_ns;
}

static inline bool pz_version_equal(const struct pz_version *a, const struct pz_version *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

#endif
