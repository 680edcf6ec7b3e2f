/* Finds which of many bounding boxes meet a given one, without looking at them all. */
#ifndef PZ_VOLUME_MOSAIC_BOUNDS_H
#define PZ_VOLUME_MOSAIC_BOUNDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/range.h"

/* A bounding box is a range for each axis. */
struct pz_bounds;

/* Indexes `count` boxes that lie back to back, and keeps no pointer. NULL when out of memory. */
struct pz_bounds *pz_bounds_new(const struct pz_range *boxes, uint32_t count, unsigned rank);
void pz_bounds_free(struct pz_bounds *bounds);

/* Calls `found` for each box that meets `box`, in no fixed order. False once `found` is. */
bool pz_bounds_search(const struct pz_bounds *bounds, const struct pz_range *box,
                      bool (*found)(void *arg, uint32_t index), void *arg);

#endif
