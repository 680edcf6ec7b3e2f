/* Workloads drawn from a seed: a dataset, a cache, and readers that each pass through their part.
 */
#ifndef PZ_TESTS_SUPPORT_WORKLOADS_H
#define PZ_TESTS_SUPPORT_WORKLOADS_H

#include "base/range.h"
#include "tests/support/buffers.h"
#include "volume/array.h"

enum { WORKLOAD_READERS_MAX = 16 };

enum workload_style {
    BY_RANGES,
    BY_SLICES, /* data[i], data[i + 1], ... along the view's first axis */
    BY_BLOCKS, /* data[:, i:i + n], ... along a later one */
};

/* How readers divide the units. Only in parts may they go backwards. */
enum workload_sharing {
    IN_PARTS,
    IN_TURN,    /* reader k of R takes the units k, k + R, ... */
    FROM_QUEUE, /* each takes the next unit that nobody has */
};

struct workload {
    struct pz_array array;
    uint64_t chunk[PZ_RANK_MAX], chunk_bytes, chunk_count;
    struct pz_selection view;
    enum workload_style style;
    enum workload_sharing sharing;
    uint64_t units_taken;
    bool backwards;
    unsigned loop_axis;
    uint64_t units, unit_size; /* of bytes by ranges, and otherwise of indices */
    uint64_t read_bytes;
    uint64_t touched_bytes; /* of the chunks under the view */
    uint64_t cache_bytes;
    unsigned threads, reader_count;
    struct workload_reader {
        struct pz_range units;
        uint64_t unit, units_done, bytes_done;
        unsigned speed;
    } readers[WORKLOAD_READERS_MAX];
};

/* The dataset has at most about `bytes`, in at most `chunks` chunks of 1 KiB or more. */
void workload_draw(struct rng *rng, uint64_t bytes, uint64_t chunks, struct workload *out);
void workload_rewind(struct workload *workload);
/* A reader's next read: a range of a selection. False when it has finished. */
bool workload_next(struct workload *workload, unsigned reader, struct pz_selection *selection,
                   struct pz_range *bytes);

/* The most that one pass may decode when the chunks take more than half of the cache. */
uint64_t workload_bound(const struct workload *workload);
const char *workload_text(const struct workload *workload); /* valid until the next call */

#endif
