/* The arithmetic of binning: rows of numbers are added up, and the sums become means. */
#ifndef PZ_VOLUME_TRANSFORM_SUMS_H
#define PZ_VOLUME_TRANSFORM_SUMS_H

#include <stddef.h>

#include "volume/array.h"

/* A row is a run of cells of `width` numbers, and `factor` neighbouring cells form a block. */
struct pz_row {
    size_t cells, width;
    uint64_t factor;
    uint64_t phase; /* how far into its block the first cell is */
};

/* Sums are aligned, start as zero bytes, and take `sum_bytes` each. */
struct pz_sum_kernels {
    size_t sum_bytes;
    void (*add)(struct pz_dtype dtype, const uint8_t *values, void *sums, size_t count);
    /* Adds each cell of a row of sums to the cell of its block. */
    void (*fold)(const struct pz_row *row, const void *sums, void *blocks);
    /* Each sum has `terms` numbers. The sums are left undefined. */
    void (*average)(void *sums, uint64_t terms, struct pz_dtype dtype, uint8_t *out, size_t count);
};

/* For an integer, float32 or float64. Means of integers are exact before they are rounded. */
const struct pz_sum_kernels *pz_sum_kernels(struct pz_dtype dtype, uint64_t terms);

#endif
