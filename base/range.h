/* A range of indices, or of offsets in bytes. */
#ifndef PZ_BASE_RANGE_H
#define PZ_BASE_RANGE_H

#include <stdbool.h>
#include <stdint.h>

/* From `start` up to, but not including, `end`. */
struct pz_range {
    uint64_t start, end;
};

static inline uint64_t pz_range_length(struct pz_range range)
{
    return range.end - range.start;
}

static inline bool pz_range_holds(struct pz_range range, uint64_t index)
{
    return index >= range.start && index < range.end;
}

static inline bool pz_ranges_meet(struct pz_range a, struct pz_range b)
{
    return a.start < b.end && b.start < a.end;
}

/* Whether a decoder may skip some bytes of its output. A zeroed `wanted` asks for all of it. */
static inline bool pz_range_skips(struct pz_range wanted, uint64_t start, uint64_t bytes)
{
    return wanted.end && !pz_ranges_meet(wanted, (struct pz_range){start, start + bytes});
}

#endif
