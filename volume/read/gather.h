/*
 * The visitor of one read. It collects copies, has the cache load their chunks together, and makes
 * them in order on the reader's own thread.
 */
#ifndef PZ_VOLUME_READ_GATHER_H
#define PZ_VOLUME_READ_GATHER_H

#include "cache/batch.h"
#include "volume/read/chunk_walk.h"
#include "volume/read/reader.h"

enum pz_gather_mode {
    PZ_GATHER_COPY,
    PZ_GATHER_PREFETCH, /* queues the chunks and copies nothing */
    PZ_GATHER_SCAN,     /* waits for them and copies nothing; offsets count elements */
};

enum { PZ_GATHER_COPIES = 2 * PZ_BATCH_MAX, PZ_GATHER_LOOPS = 2 * PZ_GATHER_COPIES };

struct pz_gather {
    struct pz_visitor visitor;
    struct pz_cache *cache;
    enum pz_gather_mode mode;
    uint8_t *buffer;
    struct pz_zero_copy *zero_copy; /* may be NULL */
    const struct pz_scan *scan;     /* in that mode */
    size_t scan_element_bytes;

    bool passing, started;
    size_t copy_count, loop_count;
    struct pz_batch batch;
    struct pz_gather_copy {
        const uint8_t *value; /* a constant; NULL to copy from an entry of the batch */
        size_t entry;
        struct pz_chunk_copy part; /* `to` is in the buffer */
    } copies[PZ_GATHER_COPIES];
    struct pz_loop loops[PZ_GATHER_LOOPS];
};

/* `run` is for pz_batch, and `passing` for pz_want. */
void pz_gather_init(struct pz_gather *gather, struct pz_cache *cache, enum pz_gather_mode mode,
                    uint64_t run, bool passing);
/* Adds a copy from any entry, to a gather that has room for it, as a new one does. */
void pz_gather_add(struct pz_gather *gather, const struct pz_want *want, struct pz_chunk_copy part);
/* Has the team start on what is collected. pz_gather_flush() must come next. */
enum pz_status pz_gather_start(struct pz_gather *gather, struct pz_error *err);
/* Makes the copies collected so far. Afterwards only `zero_copy` pins anything, even on failure. */
enum pz_status pz_gather_flush(struct pz_gather *gather, struct pz_error *err);

#endif
