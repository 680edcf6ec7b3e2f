/* Any array as a stack of frames, for the formats that have a fixed order of axes. */
#ifndef PZ_FS_VIEWS_STACKING_H
#define PZ_FS_VIEWS_STACKING_H

#include "fs/operations.h"

/*
 * Gives every axis one of the roles in `order`, such as "tzcyxs", and sorts the axes by it. Several
 * may then be t or c. Only three samples of uint8 stay s, and others count as channels. The
 * operand has rank 2 or more.
 */
void pz_stacking_arrange(struct pz_operand *operand, const char *order);

/* For an arranged array: the product of the axes with this role, which is 1 if there are none. */
uint64_t pz_stacking_extent(const struct pz_meaning *meaning, char role);
/* The only axis with this role, or else one of which nothing is known. */
const struct pz_axis *pz_stacking_axis(const struct pz_meaning *meaning, char role);

#endif
