/*
 * A few slices of running sums in an unnamed temporary file, for slices too large for the cache.
 * Without them, every slice of a sequential read would be summed from the first. Any thread may
 * call, and a failure only loses what could be worked out again.
 */
#ifndef PZ_FORMATS_PZC_SPILL_H
#define PZ_FORMATS_PZC_SPILL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pz_spill;

/* The part of slice `slice` that lies in `column`. */
struct pz_spill_key {
    uint64_t slice, column;
    size_t bytes;
};

/* Makes no file until something is kept. NULL when out of memory. */
struct pz_spill *pz_spill_new(uint64_t columns, size_t column_bytes);
void pz_spill_free(struct pz_spill *spill); /* Accepts NULL. */

bool pz_spill_read(struct pz_spill *spill, const struct pz_spill_key *key, uint8_t *out);

/* Takes the place of slice `instead_of` if the column has it, and otherwise of its oldest. */
void pz_spill_write(struct pz_spill *spill, const struct pz_spill_key *key, uint64_t instead_of,
                    const uint8_t *bytes);

#endif
