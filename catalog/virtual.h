/* Opens a virtual dataset as a volume over the volumes of its sources. */
#ifndef PZ_CATALOG_VIRTUAL_H
#define PZ_CATALOG_VIRTUAL_H

#include "catalog/catalog.h"

/* Makes the volume of what a format has opened as `out->virtual`. `depth` counts those above it. */
enum pz_status pz_virtual_open(struct pz_catalog *catalog, struct pz_file *file, unsigned depth,
                               struct pz_opened *out, struct pz_error *err);

#endif
