/* Integers that use only some of the bits of their word. */
#ifndef PZ_CODECS_NARROW_H
#define PZ_CODECS_NARROW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pz_narrow {
    unsigned bits, offset; /* from the lowest bit; `bits` is 0 for any other type */
    bool is_signed, big_endian;
};

/* Gives `count` whole little-endian integers of the same `width`, which is 1, 2, 4 or 8. */
void pz_narrow_widen(const struct pz_narrow *narrow, unsigned width, const uint8_t *in,
                     size_t count, uint8_t *out);

#endif
