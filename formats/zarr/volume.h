/* An array at one snapshot, as a volume. */
#ifndef PZ_FORMATS_ZARR_VOLUME_H
#define PZ_FORMATS_ZARR_VOLUME_H

#include "formats/zarr/files.h"

/* It takes a reference to `files`. `label` is as in pz_stored_spec. */
enum pz_status pz_zarr_volume_new(struct pz_cache *cache, struct pz_zarr_files *files,
                                  const char *label, struct pz_opened *out, struct pz_error *err);

#endif
