/* Questions that operations and views ask about the axes of an array. */
#ifndef PZ_FS_AXES_H
#define PZ_FS_AXES_H

#include "catalog/meaning.h"

/*
 * The axes that form the rows and the columns of an image, for rank 2 or more. With `by_role`
 * they are y and x if both are known. Otherwise they are the last two that are no channels.
 */
void pz_axes_find_frame(const struct pz_meaning *meaning, bool by_role, unsigned frame[2]);

static inline bool pz_axis_is_channel(const struct pz_axis *axis)
{
    return axis->role == 'c' || axis->role == 's';
}

/* How struct pz_axis spells this unit of length or time; NULL for any other word. */
const char *pz_unit_find(const char *word, size_t length);

/* The spacing in `unit`. 0 if it is unknown, or does not measure the same thing. */
double pz_axis_spacing_in(const struct pz_axis *axis, const char *unit);

/* Gives every length in the unit of the last one, since most formats have room for only one. */
void pz_axes_unify_lengths(struct pz_meaning *meaning);

#endif
