/* Lets the writer of a buffer say how much of its start is final, so that others can begin. */
#ifndef PZ_BASE_WATERMARK_H
#define PZ_BASE_WATERMARK_H

#include <stddef.h>

struct pz_watermark {
    /*
     * The first `bytes` are right, have passed every checksum that covers them, and will not be
     * written again, even if the rest fails. Calls may come from several threads, and out of order.
     */
    void (*raise)(struct pz_watermark *self, size_t bytes);
};

#endif
