/* Undoes the entropy stage of a MANS stream, for any range of its payload. */
#ifndef PZ_CODECS_MANS_PAYLOAD_H
#define PZ_CODECS_MANS_PAYLOAD_H

#include "base/parallel.h"
#include "codecs/mans/frame.h"
#include "codecs/mans/kernels.h"

struct pz_mans_stream;
struct pz_mans_tiles;

/* What decoding needs from whoever holds a stream. Any thread may call any of them. */
struct pz_mans_ops {
    /* Working memory, followed by PZ_SLACK bytes. Releasing NULL does nothing. */
    uint8_t *(*alloc)(struct pz_mans_stream *stream, size_t bytes);
    void (*release)(struct pz_mans_stream *stream, uint8_t *memory, size_t bytes);

    /* Copies a range that lies within the stream. Not called if the stream has `memory`. */
    enum pz_status (*read)(struct pz_mans_stream *stream, uint64_t at, size_t bytes, uint8_t *out,
                           struct pz_error *err);
    /* R-mode: where a block's header starts, for a block up to and including `frame.blocks`. */
    enum pz_status (*locate)(struct pz_mans_stream *stream, uint64_t block, uint64_t *at,
                             struct pz_error *err);

    /*
     * Fills in a run of tiles that includes number `tile`, with at least the lanes of `layer` (see
     * tiles.h). In two dimensions, every run must come with the same layers.
     */
    enum pz_status (*borrow_tiles)(struct pz_mans_stream *stream, uint64_t tile, unsigned layer,
                                   struct pz_mans_tiles *out, struct pz_error *err);
    void (*return_tiles)(struct pz_mans_stream *stream, const struct pz_mans_tiles *tiles);
};

/* `alloc` and `release` for a stream whose memory no cache counts. */
uint8_t *pz_mans_heap_alloc(struct pz_mans_stream *stream, size_t bytes);
void pz_mans_heap_release(struct pz_mans_stream *stream, uint8_t *memory, size_t bytes);

/* Embedded in whatever holds a stream. */
struct pz_mans_stream {
    const struct pz_mans_ops *ops;
    const uint8_t *memory; /* the whole stream and PZ_SLACK, or NULL */
    const struct pz_mans_kernels *kernels;
    struct pz_mans_frame frame;
    struct pz_mans_layout layout; /* set by pz_mans_layout_find() */
    struct pz_rans_table rans;
};

/* `start` is as for pz_mans_frame_parse(). Leaves `memory` NULL. */
enum pz_status pz_mans_stream_init(struct pz_mans_stream *stream, const struct pz_mans_ops *ops,
                                   const uint8_t *start, uint64_t stream_bytes,
                                   struct pz_error *err);

/* The payload that is decoded at one go: enough blocks to interleave, yet within the L2 cache. */
enum { PZ_MANS_BATCH_BYTES = 3 * PZ_FSE_RUNS_MAX * PZ_FSE_BLOCK };

/* Where a batch that starts at `at` ends, in a range that ends at `end`. */
uint64_t pz_mans_batch_end(uint64_t at, uint64_t end);

/* Decodes a range that lies within the payload, from the blocks that it touches and no others. */
enum pz_status pz_mans_payload_read(struct pz_mans_stream *stream, uint64_t at, size_t bytes,
                                    uint8_t *out, const struct pz_parallel *parallel,
                                    struct pz_error *err);

#endif
