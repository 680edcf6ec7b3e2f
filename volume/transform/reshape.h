/* The elements of a volume, in the same order, under another shape. */
#ifndef PZ_VOLUME_TRANSFORM_RESHAPE_H
#define PZ_VOLUME_TRANSFORM_RESHAPE_H

#include "volume/volume.h"

/* `array` has the type and the size of `source`, which is not empty. It takes a reference. */
enum pz_status pz_reshape_new(struct pz_volume *source, const struct pz_array *array,
                              struct pz_volume **out, struct pz_error *err);

#endif
