/* One member of each record of a volume. */
#ifndef PZ_VOLUME_TRANSFORM_FIELD_H
#define PZ_VOLUME_TRANSFORM_FIELD_H

#include "volume/volume.h"

/*
 * `result` has the axes of `source`, then those of the member if that is an array. The member lies
 * inside the record, from byte `offset` on. It takes a reference.
 */
enum pz_status pz_field_new(struct pz_volume *source, const struct pz_array *result,
                            uint32_t offset, struct pz_volume **out, struct pz_error *err);

#endif
