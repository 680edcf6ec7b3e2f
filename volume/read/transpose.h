/* Swaps the rows and columns of a matrix while copying it. */
#ifndef PZ_VOLUME_READ_TRANSPOSE_H
#define PZ_VOLUME_READ_TRANSPOSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pz_transpose {
    size_t element_bytes;
    uint64_t rows, columns;       /* of the source */
    int64_t from_pitch, to_pitch; /* the bytes between rows, on each side */
};

/* It takes elements of 1, 2, 4 or 8 bytes, and 16 bytes or more along each side. */
bool pz_transpose_suits(const struct pz_transpose *matrix);
void pz_transpose(const struct pz_transpose *matrix, const uint8_t *from, uint8_t *to);

#endif
