/*
 * Differences between slices of 16-bit samples, modulo 2^16. `bias` is 0 or 0x8000, so adding and
 * subtracting it are the same. Counts are in samples, and no pointer needs any alignment.
 */
#ifndef PZ_CODECS_DELTA_H
#define PZ_CODECS_DELTA_H

#include <stddef.h>
#include <stdint.h>

#include "base/cpu.h"

/* out[i] = a[i] + b[i] + bias. `out` may be `a` or `b`, but must not otherwise overlap them. */
void pz_delta_add(uint8_t *out, const uint8_t *a, const uint8_t *b, size_t count, uint16_t bias);

/*
 * out[i] = a[i] - b[i] + bias, likewise. This encodes, and loses nothing: `b` is one slice before
 * `a`, and the two may overlap. The first slice of an array is stored as it is.
 */
void pz_delta_subtract(uint8_t *out, const uint8_t *a, const uint8_t *b, size_t count,
                       uint16_t bias);

/* Decodes in place: samples[i] += samples[i - slice] + bias, for i rising from `slice`. */
void pz_delta_accumulate(uint8_t *samples, size_t count, size_t slice, uint16_t bias);

/*
 * The kernels of one instruction set. When `b` lies before `out` in the same buffer, `add` reads
 * the sums that it has just written, and needs a gap of 32 samples. `add_falling` runs from the
 * end, so it reads the old samples, at any gap.
 */
typedef void pz_delta_fn(uint8_t *out, const uint8_t *a, const uint8_t *b, size_t count,
                         uint16_t bias);

struct pz_delta_kernels {
    pz_delta_fn *add, *subtract, *add_falling;
};

const struct pz_delta_kernels *pz_delta_kernels_for(enum pz_isa isa); /* needs pz_cpu_has(isa) */

#endif
