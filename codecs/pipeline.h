/* Undoes all the filters of a chunk. Any thread may call any function. */
#ifndef PZ_CODECS_PIPELINE_H
#define PZ_CODECS_PIPELINE_H

#include "codecs/codec.h"

enum { PZ_PIPELINE_MAX = 32 };

struct pz_pipeline {
    const struct pz_filter *filters; /* in writing order; borrowed */
    size_t filter_count;
    size_t chunk_bytes;
    unsigned swap_width; /* 2, 4 or 8 to reverse the bytes of each word afterwards; otherwise 0 */
};

/* PZ_UNSUPPORTED if a filter is not built in, or whatever a codec has against its values. */
enum pz_status pz_pipeline_check(const struct pz_pipeline *pipeline, struct pz_error *err);

/* No sound chunk is stored in more bytes than this. */
size_t pz_pipeline_stored_bound(const struct pz_pipeline *pipeline);
size_t pz_pipeline_scratch_bytes(const struct pz_pipeline *pipeline); /* often 0 */

struct pz_stored_chunk {
    const uint8_t *bytes; /* followed by PZ_SLACK readable bytes */
    size_t length;
    uint32_t skipped;       /* HDF5's filter mask */
    struct pz_range wanted; /* of the decoded chunk; the rest of it may be left unwritten */
    size_t
        needed; /* a chunk at the dataset's edge may end after this many bytes; 0 for a whole one */
    struct pz_watermark *watermark; /* of the decoded chunk; may be NULL */
};

/*
 * Decodes to `out`, or fails and names the filter. PZ_TOO_LARGE means that the stream gives more
 * than `chunk_bytes`.
 */
enum pz_status pz_pipeline_decode(const struct pz_pipeline *pipeline,
                                  const struct pz_stored_chunk *stored, uint8_t *out,
                                  uint8_t *scratch, const struct pz_parallel *parallel,
                                  struct pz_error *err);

/* For bytes of unknown length: `chunk_bytes` is the most that they can be, and nothing is swapped.
 */
enum pz_status pz_pipeline_decode_bytes(const struct pz_pipeline *pipeline,
                                        const struct pz_stored_chunk *stored, uint8_t *out,
                                        size_t *out_bytes, uint8_t *scratch, struct pz_error *err);

/* Reverses each `width`-byte word of `bytes` in place. `width` is 2, 4 or 8. */
void pz_swap_bytes(uint8_t *bytes, size_t length, unsigned width);

#endif
