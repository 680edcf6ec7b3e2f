/* Copies between strided buffers. */
#ifndef PZ_VOLUME_READ_STRIDED_H
#define PZ_VOLUME_READ_STRIDED_H

#include <stddef.h>

#include "volume/volume.h"

/* One loop of a copy: its length, and how far each side moves in a turn. */
struct pz_loop {
    uint64_t count;
    int64_t from, to;
};

/* Nested loops, outermost first, around a copy of `run` adjacent bytes. */
struct pz_strided {
    struct pz_loop *loops;
    unsigned depth;
    size_t run;
};

/* Makes the fewest loops for a box, given room for `rank`. A NULL `from` repeats one element. */
void pz_strided_plan(struct pz_strided *plan, const struct pz_span *spans, unsigned rank,
                     const int64_t *from, size_t element_bytes);

/* The lowest offset written, and the one after the highest. */
void pz_strided_extent(const struct pz_strided *plan, int64_t *low, int64_t *high);

uint64_t pz_strided_bytes(const struct pz_strided *plan); /* how many are copied */
uint64_t
pz_strided_source_bytes(const struct pz_strided *plan); /* from the first read to the last */

void pz_strided_copy(const struct pz_strided *plan, const uint8_t *from, uint8_t *to);

#endif
