/* A gather as the code that starts one sees it. Volumes need only gather.h. */
#ifndef PZ_VOLUME_READ_GATHER_STATE_H
#define PZ_VOLUME_READ_GATHER_STATE_H

#include "cache/batch.h"
#include "volume/read/gather.h"
#include "volume/read/reader.h"
#include "volume/read/strided.h"

enum pz_gather_mode {
    PZ_GATHER_COPY,
    PZ_GATHER_PREFETCH, /* queues the chunks and copies nothing */
    PZ_GATHER_SCAN,     /* waits for them and copies nothing; offsets count elements */
};

enum { PZ_GATHER_COPIES = 2 * PZ_BATCH_MAX, PZ_GATHER_LOOPS = 2 * PZ_GATHER_COPIES };

struct pz_copy {
    const uint8_t *value; /* a fill value; NULL to copy from a chunk of the batch */
    size_t chunk;
    bool is_last; /* of those from its chunk */
    uint64_t from;
    uint8_t *buffer;
    int64_t to;
    struct pz_strided plan;
};

struct pz_gather {
    struct pz_cache *cache;
    enum pz_gather_mode mode;
    uint8_t *buffer;                /* for the boxes visited from now on */
    struct pz_zero_copy *zero_copy; /* may be NULL */
    const struct pz_scan *scan;     /* in that mode */
    size_t scan_element_bytes;

    bool passing, started;
    size_t copy_count, loop_count;
    struct pz_batch batch;
    struct pz_copy copies[PZ_GATHER_COPIES];
    struct pz_loop loops[PZ_GATHER_LOOPS];
};

void pz_gather_init(struct pz_gather *gather, struct pz_cache *cache, enum pz_gather_mode mode,
                    uint64_t run, bool passing);

/* Has the team start on what is collected. pz_gather_flush() must come next. */
enum pz_status pz_gather_start(struct pz_gather *gather, struct pz_error *err);
/* Makes the copies collected so far. Afterwards nothing but zero_copy is pinned, even on failure.
 */
enum pz_status pz_gather_flush(struct pz_gather *gather, struct pz_error *err);

/* zero_copy.c: takes over the entry's pin, if a loan of this range is possible and worthwhile. */
bool pz_zero_copy_take(struct pz_zero_copy *zero_copy, struct pz_pinned_range loan);
/* Turns the zero_copy into copies. */
void pz_zero_copy_undo(struct pz_zero_copy *zero_copy);
/* The same, if one lies in the range, which is about to be written. */
void pz_zero_copy_make_way(struct pz_zero_copy *zero_copy, const uint8_t *low, const uint8_t *high);

#endif
