/* Opens a virtual dataset as a volume over the volumes of its sources. */
#ifndef PZ_CATALOG_VIRTUAL_H
#define PZ_CATALOG_VIRTUAL_H

#include "catalog/parts.h"

enum { PZ_VIRTUAL_DEPTH_MAX = 16 };

/* Makes the volume of the job's whole, from the mappings that its format has returned. */
enum pz_status pz_virtual_open(const struct pz_parts_job *job, struct pz_error *err);

#endif
