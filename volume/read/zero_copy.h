/* Ranges of a buffer that were left unwritten, because a pinned entry holds those very bytes. */
#ifndef PZ_VOLUME_READ_ZERO_COPY_H
#define PZ_VOLUME_READ_ZERO_COPY_H

#include <sys/uio.h>

#include "cache/cache.h"

enum { PZ_ZERO_COPY_MAX = 16, PZ_ZERO_COPY_IOV_MAX = 2 * PZ_ZERO_COPY_MAX + 1 };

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

/* Lists the pieces of a buffer in order, wherever each is. Returns how many there are. */
int pz_zero_copy_iov(const struct pz_zero_copy *zero_copy, uint8_t *buffer, size_t length,
                     struct iovec iov[PZ_ZERO_COPY_IOV_MAX]);
void pz_zero_copy_release(struct pz_zero_copy *zero_copy); /* Unpins the entries. */

/* Whether a further range may be added, and is worth it. */
bool pz_zero_copy_accepts(const struct pz_zero_copy *zero_copy, const uint8_t *place,
                          size_t length);
/* Makes the copies after all, and releases. */
void pz_zero_copy_undo(struct pz_zero_copy *zero_copy);
/* The same, if a range lies in the part of the buffer that is about to be written. */
void pz_zero_copy_make_way(struct pz_zero_copy *zero_copy, const uint8_t *low, const uint8_t *high);

#endif
