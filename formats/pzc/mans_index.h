/* Finds the blocks of an R-mode stream in a file. It has no directory: each header leads on. */
#ifndef PZ_FORMATS_PZC_MANS_INDEX_H
#define PZ_FORMATS_PZC_MANS_INDEX_H

#include "codecs/mans/frame.h"
#include "formats/pzc/stream.h"

/*
 * Follows `count` headers from that of block `first`, whose position is in `positions[0]`, and
 * stores the next `count` positions after it.
 */
enum pz_status pz_pzc_mans_walk(const struct pz_pzc_payload *payload,
                                const struct pz_mans_frame *frame, uint64_t first, size_t count,
                                uint64_t *positions, const struct pz_parallel *parallel,
                                struct pz_error *err);

/* Fails unless a last block could end where the stream does, which tells of a cut without a walk.
 */
enum pz_status pz_pzc_mans_check_end(const struct pz_pzc_payload *payload,
                                     const struct pz_mans_frame *frame, struct pz_error *err);

#endif
