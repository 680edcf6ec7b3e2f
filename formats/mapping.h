/*
 * One mapping of a virtual dataset. A worker reports them as {"rank": of the dataspace, "list":
 * [...]}, each a string:
 *
 *     TARGET SOURCE FILE;DATASET;
 *
 * The names are in hexadecimal. Each selection is one of these:
 *
 *     none
 *     all
 *     regular RANK, then START STRIDE COUNT BLOCK for each axis (2^64 - 1 is unlimited)
 *     blocks RANK COUNT, then START LENGTH for each axis of each block
 */
#ifndef PZ_FORMATS_MAPPING_H
#define PZ_FORMATS_MAPPING_H

#include "volume/mosaic/hyperslab.h"

enum { PZ_LIMITED = PZ_RANK_MAX };

struct pz_mapping_side {
    bool none, all;     /* with either, `slab` is unset */
    unsigned open_axis; /* the one whose stripe is endless, or PZ_LIMITED */
    struct pz_hyperslab slab;
};

struct pz_mapping {
    struct pz_mapping_side target, source;
    char *file, *dataset; /* patterns, for pz_mapping_name() */
    bool numbered;        /* each block along the target's open axis has a source of its own */
};

/* Safe on any text. `out` needs pz_mapping_clear() even after a failure. */
enum pz_status pz_mapping_parse(const char *text, struct pz_mapping *out, struct pz_error *err);
void pz_mapping_clear(struct pz_mapping *mapping);

/* For free(): `pattern` with "%%" as "%" and "%b" as `block`. NULL when out of memory. */
char *pz_mapping_name(const char *pattern, uint64_t block);

#endif
