/*
 * Collects the copies that one read needs, so that their chunks are decoded together, and makes
 * them in the order given: where boxes overlap, the last wins. One thread uses it at a time.
 */
#ifndef PZ_VOLUME_READ_GATHER_H
#define PZ_VOLUME_READ_GATHER_H

#include "cache/cache.h"
#include "volume/volume.h"

struct pz_chunk_part {
    struct pz_want chunk;
    uint64_t offset;
    const int64_t *strides; /* in the chunk, for each span of the box */
    bool to_the_end;        /* flat order will want nothing of the chunk after this */
};

/* Copies from a chunk. Of the box's spans, only the counts and the strides are used. */
enum pz_status pz_gather_chunk(struct pz_gather *gather, const struct pz_chunk_part *part,
                               const struct pz_array *array, const struct pz_box *box,
                               struct pz_error *err);

/* Sets every element of `box` to `value`, which must outlive the read. */
enum pz_status pz_gather_fill(struct pz_gather *gather, const void *value,
                              const struct pz_array *array, const struct pz_box *box,
                              struct pz_error *err);

/* Turns `count` adjacent elements into as many of another type. */
typedef void pz_convert_fn(const void *arg, const uint8_t *from, uint8_t *to, size_t count);

/* Visits `box` of `source`, converting each element to one of `to_size` bytes on the way. */
enum pz_status pz_gather_converted(struct pz_gather *gather, struct pz_volume *source,
                                   const struct pz_box *box, pz_convert_fn *convert,
                                   const void *arg, size_t to_size, struct pz_error *err);

#endif
