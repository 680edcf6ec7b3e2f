/* The byte-moving kernels behind the filters. Buffers need no alignment and no slack. */
#ifndef PZ_CODECS_SIMD_KERNELS_H
#define PZ_CODECS_SIMD_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#include "base/cpu.h"

/* Elements of `width` bytes that are stored as one plane for each of their bytes. */
struct pz_planes {
    const uint8_t *first;
    size_t stride; /* from one plane to the next */
    size_t width;
    size_t flip; /* byte j comes from plane j ^ flip, so 1, 3 or 7 swaps words on the way */
};

/* Fletcher's running sums. */
struct pz_sums {
    uint64_t words, totals;
};

struct pz_byte_kernels {
    /* Writes `count` elements. */
    void (*unshuffle)(uint8_t *out, const struct pz_planes *planes, size_t count);
    /* Writes 8 * `row_bytes` bytes. Bit j of byte i is bit i of row j, lowest bit first. */
    void (*join_bits)(uint8_t *out, const uint8_t *rows, size_t stride, size_t row_bytes);
    /* Reverses words of 2, 4 or 8 bytes, and copies what is left over. `out` may equal `in`. */
    void (*swap)(uint8_t *out, const uint8_t *in, size_t bytes, unsigned width);
    /* Adds at most PZ_SUM_WORDS little-endian 16-bit words, without reducing the sums. */
    void (*sum)(struct pz_sums *sums, const uint8_t *in, size_t words);
};

enum { PZ_SUM_WORDS = 1 << 20 };

/* Only those of this architecture are defined. */
extern const struct pz_byte_kernels pz_byte_kernels_c, pz_byte_kernels_neon, pz_byte_kernels_avx2,
    pz_byte_kernels_avx512;

const struct pz_byte_kernels *pz_byte_kernels(void);
/* For an `isa` that pz_cpu_has(). */
const struct pz_byte_kernels *pz_byte_kernels_for(enum pz_isa isa);

/* Undoes one block of bitshuffle. `count` is a multiple of 8. */
void pz_unshuffle_bits(const struct pz_byte_kernels *kernels, uint8_t *out, const uint8_t *in,
                       size_t count, size_t width);

/* HDF5's checksum. */
uint32_t pz_fletcher32(const struct pz_byte_kernels *kernels, const uint8_t *in, size_t bytes);

#endif
