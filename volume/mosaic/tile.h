/* One tile of a mosaic: which part of a box it holds, and where that lies in its source. */
#ifndef PZ_VOLUME_MOSAIC_TILE_H
#define PZ_VOLUME_MOSAIC_TILE_H

#include "volume/mosaic/bounds.h"
#include "volume/mosaic/stripe.h"
#include "volume/volume.h"

struct pz_tile;

/* The arguments are those of pz_mosaic_add(). `out` is NULL if no element lies in both arrays. */
enum pz_status pz_tile_new(const struct pz_array *array, const struct pz_stripe *to,
                           struct pz_volume *source, const struct pz_stripe *from,
                           struct pz_tile **out, struct pz_error *err);
void pz_tile_free(struct pz_tile *tile);

const struct pz_volume *pz_tile_source(const struct pz_tile *tile);
uint64_t pz_tile_elements(const struct pz_tile *tile);
void pz_tile_bounds(const struct pz_tile *tile, struct pz_range *box);
uint64_t pz_tile_hash(uint64_t seed, const struct pz_tile *tile);

/* Where the first chunk of its source lies in the mosaic. Returns the elements used from it. */
uint64_t pz_tile_first_chunk(const struct pz_tile *tile, struct pz_range *bounds);
bool pz_tiles_share_first_chunk(const struct pz_tile *a, const struct pz_tile *b);

/* Whether two tiles take turns along an axis, and so share no element. It may miss some that do. */
bool pz_tiles_interleave(const struct pz_tile *a, const struct pz_tile *b);

/* How many elements of `box` it holds. */
uint64_t pz_tile_share(const struct pz_tile *tile, const struct pz_box *box);
/* Visits those in the source, in as few boxes as the stripes allow. */
enum pz_status pz_tile_visit(const struct pz_tile *tile, const struct pz_box *box,
                             struct pz_visitor *visitor, struct pz_error *err);

#endif
