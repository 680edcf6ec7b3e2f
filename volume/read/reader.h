/* Reads a volume as flat bytes, and prefetches along the runs that its readers follow. */
#ifndef PZ_VOLUME_READ_READER_H
#define PZ_VOLUME_READ_READER_H

#include <sys/uio.h>

#include "cache/cache.h"
#include "volume/volume.h"

enum { PZ_ZERO_COPY_MAX = 16 };

/* Ranges of a buffer that were left unwritten, because a pinned chunk holds those very bytes. */
struct pz_zero_copy {
    struct pz_cache *cache;
    size_t count;
    struct pz_pinned_range {
        uint8_t *place; /* in the buffer; these rise and do not overlap */
        const uint8_t *bytes;
        size_t length;
        struct pz_entry *entry;
    } items[PZ_ZERO_COPY_MAX];
};

enum { PZ_ZERO_COPY_IOV_MAX = 2 * PZ_ZERO_COPY_MAX + 1 };

/* Lists the pieces of a buffer and of its zero_copy in order. Returns how many there are. */
int pz_zero_copy_iov(const struct pz_zero_copy *zero_copy, uint8_t *buffer, size_t length,
                     struct iovec iov[PZ_ZERO_COPY_IOV_MAX]);
void pz_zero_copy_release(struct pz_zero_copy *zero_copy);

struct pz_flat_read {
    struct pz_volume *volume;
    uint64_t stream; /* reads with the same number are followed together, whatever the handle */
    bool whole;      /* the reader is known to go on to the end */
    uint64_t offset; /* the range lies inside the volume, at any alignment */
    size_t length;
    uint8_t *out;
    struct pz_zero_copy
        *zero_copy; /* zeroed, or NULL to have everything copied; empty after a failure */
};

enum pz_status pz_volume_read(struct pz_cache *cache, const struct pz_flat_read *read,
                              struct pz_error *err);

struct pz_scan {
    void *arg;
    void (*progress)(void *arg, uint64_t bytes); /* a further `bytes` of the volume were tried */
    /* Elements from `first` to `last` of the flat array, though not all between, are affected. */
    void (*failed)(void *arg, uint64_t first, uint64_t last, const struct pz_error *err);
};

/* Decodes every chunk, in parallel and in the order of the grid. Bad chunks do not stop it. */
enum pz_status pz_volume_scan(struct pz_cache *cache, struct pz_volume *volume,
                              const struct pz_scan *scan, struct pz_error *err);

#endif
