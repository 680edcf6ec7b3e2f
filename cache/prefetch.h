/* Follows the runs that readers make through flat files, and plans each read. Thread-safe. */
#ifndef PZ_CACHE_PREFETCH_H
#define PZ_CACHE_PREFETCH_H

#include "cache/batch.h"

/*
 * How flat order meets the chunks. A reader passes `planes` times through the same layer of
 * chunks, `plane_bytes` of the file each time, and then moves on to the next layer.
 */
struct pz_layout {
    uint64_t file_bytes, frame_bytes;
    uint64_t planes, plane_bytes;
    uint64_t layer_bytes, chunk_bytes; /* of memory */
};

struct pz_access {
    uint64_t stream;
    uint64_t offset, length;
    bool whole; /* the reader will go on to the end */
};

struct pz_plan {
    uint32_t cut_parts; /* keep each chunk in this many slices, one at a time */
    uint64_t run;
    bool passing;
    bool backwards;
    uint64_t from, to; /* the range to prefetch now; often empty */
};

void pz_prefetch_plan(struct pz_cache *cache, const struct pz_layout *layout,
                      const struct pz_access *access, struct pz_plan *plan);

#endif
