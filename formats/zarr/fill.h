/* The value of the elements of an absent chunk. */
#ifndef PZ_FORMATS_ZARR_FILL_H
#define PZ_FORMATS_ZARR_FILL_H

#include "formats/zarr/types.h"

/*
 * Takes the spellings of both versions of Zarr. `out` starts as one element of zeros, which null
 * leaves as they are. The result is little-endian, given that bytes in base64 have the order of
 * `type`.
 */
enum pz_status pz_zarr_parse_fill(const json_t *json, const struct pz_zarr_type *type, uint8_t *out,
                                  struct pz_error *err);

#endif
