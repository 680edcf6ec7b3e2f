/*
 * One mapping of a virtual dataset. Its encoding is the target's selection, the source's, and then
 * the names of the source's file and dataset. A selection is its form, followed by:
 *
 *     regular   RANK, then START STRIDE COUNT BLOCK for each axis (2^64 - 1 is unlimited)
 *     blocks    RANK COUNT, then START LENGTH for each axis of each block
 */
#ifndef PZ_FORMATS_MAPPING_H
#define PZ_FORMATS_MAPPING_H

#include "formats/wire.h"
#include "volume/mosaic/hyperslab.h"

enum pz_selection_form { PZ_SELECT_NONE, PZ_SELECT_ALL, PZ_SELECT_REGULAR, PZ_SELECT_BLOCKS };

enum { PZ_LIMITED = PZ_RANK_MAX };

struct pz_mapping_side {
    bool none, all;     /* with either, `slab` is unset */
    unsigned open_axis; /* the one that is unlimited, or PZ_LIMITED */
    struct pz_hyperslab slab;
};

struct pz_mapping {
    struct pz_mapping_side target, source;
    const char *file, *dataset; /* patterns for pz_mapping_name(), within the reader's bytes */
    bool numbered;              /* each block along the target's open axis has its own source */
};

/* Safe on any bytes. `out` needs pz_mapping_clear() even after a failure. */
enum pz_status pz_mapping_take(struct pz_wire_reader *reader, struct pz_mapping *out,
                               struct pz_error *err);
void pz_mapping_clear(struct pz_mapping *mapping);

/* For free(): `pattern` with "%%" as "%" and "%b" as `block`. NULL when out of memory. */
char *pz_mapping_name(const char *pattern, uint64_t block);

#endif
