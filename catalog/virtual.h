/* Opens a virtual dataset as a volume over the volumes of its sources. */
#ifndef PZ_CATALOG_VIRTUAL_H
#define PZ_CATALOG_VIRTUAL_H

#include "formats/format.h"

struct pz_virtual_spec {
    const json_t *mappings; /* as pz_worker_mappings() made them; nothing in them is trusted */
    struct pz_array array;  /* the stored extent, followed by the axes of an array type */
    uint64_t type_print;    /* from pz_worker_type_print() */
    const void *fill;       /* one value of the stored type, little-endian; NULL for zeros */
    size_t fill_bytes;      /* the element size, times the length of an array type */
};

/* As pz_format.open. It sets every member of `out`, and borrows `spec` only for the call. */
enum pz_status pz_hdf5_virtual_open(struct pz_sources *sources, struct pz_file *file,
                                    unsigned depth, const struct pz_virtual_spec *spec,
                                    struct pz_opened *out, struct pz_error *err);

#endif
