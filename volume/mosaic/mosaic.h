/* A volume made of tiles from other volumes, with a fill value in the gaps. */
#ifndef PZ_VOLUME_MOSAIC_MOSAIC_H
#define PZ_VOLUME_MOSAIC_MOSAIC_H

#include "volume/mosaic/stripe.h"
#include "volume/volume.h"

enum { PZ_MOSAIC_TILES_MAX = 1 << 18, PZ_MOSAIC_OVERDRAW_MAX = 1 << 17 };

struct pz_mosaic;

/* Whether two sets of stripes have the same lengths in the same order, leaving out those of 1. */
bool pz_stripes_match(const struct pz_stripe *a, unsigned a_rank, const struct pz_stripe *b,
                      unsigned b_rank);

/* `fill` is one element, which is copied, or NULL for zeros. */
enum pz_status pz_mosaic_new(const struct pz_array *array, const void *fill, struct pz_mosaic **out,
                             struct pz_error *err);

/*
 * Shows the elements `from` of `source` at `to`, over any earlier tiles. There is a stripe for
 * each axis, the two sets match, and the types are equal. Whatever lies outside either array is
 * left out. The mosaic takes its own reference to `source`.
 */
enum pz_status pz_mosaic_add(struct pz_mosaic *mosaic, const struct pz_stripe *to,
                             struct pz_volume *source, const struct pz_stripe *from,
                             struct pz_error *err);

/* Uses up `mosaic`, even on failure. `status` is that of building it, and is passed on. */
enum pz_status pz_mosaic_finish(struct pz_mosaic *mosaic, enum pz_status status,
                                struct pz_volume **out, struct pz_error *err);

#endif
