/*
 * The visitor of a load that is made from other volumes, such as a slab. It collects boxes, and
 * then decodes each chunk under them once, in parallel, and copies it wherever it belongs.
 */
#ifndef PZ_VOLUME_READ_SCATTER_H
#define PZ_VOLUME_READ_SCATTER_H

#include "cache/planner/planner.h"
#include "volume/volume.h"

/* The caller sets the fields up to `passing` and zeroes the rest. */
struct pz_scatter {
    struct pz_cache *cache;
    uint8_t *buffer;
    uint64_t memory; /* for chunks in flight; there is always room for one */
    enum pz_keeping keeping;
    bool keeps_leftovers; /* chunks that are only partly used are kept too, for the next load */
    bool passing;         /* for pz_want */

    struct pz_visitor visitor;
    struct pz_scatter_box *boxes;
    struct pz_span *spans;
    size_t box_count, box_capacity, span_count, span_capacity;
};

struct pz_visitor *pz_scatter_begin(struct pz_scatter *scatter);
/* Makes the copies if `status`, that of the visits, is PZ_OK. It frees the lists in any case. */
enum pz_status pz_scatter_end(struct pz_scatter *scatter, enum pz_status status,
                              struct pz_error *err);

#endif
