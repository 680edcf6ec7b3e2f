/* The mean of each block of a volume, rounded to the nearest value of its type, ties to even. */
#ifndef PZ_VOLUME_TRANSFORM_BIN_H
#define PZ_VOLUME_TRANSFORM_BIN_H

#include "volume/volume.h"

/* PZ_UNSUPPORTED, with the reason, for a type that has no mean. */
enum pz_status pz_bin_check(struct pz_dtype dtype, struct pz_error *err);

/*
 * A block has `factors` elements along each axis. `result` has as many whole blocks as fit, and is
 * not empty. Its type is that in which the source's bytes are read. It takes a reference.
 */
enum pz_status pz_bin_new(struct pz_volume *source, const struct pz_array *result,
                          const uint64_t *factors, struct pz_volume **out, struct pz_error *err);

#endif
