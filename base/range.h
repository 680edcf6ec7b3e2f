/* The part of a buffer that its reader will look at. */
#ifndef PZ_BASE_RANGE_H
#define PZ_BASE_RANGE_H

#include <stdbool.h>
#include <stddef.h>

/* From `start` up to `end`. Zeroed, it stands for the whole buffer. */
struct pz_window {
    size_t start, end;
};

static inline bool pz_window_misses(struct pz_window window, size_t start, size_t bytes)
{
    return window.end && (start >= window.end || start + bytes <= window.start);
}

#endif
