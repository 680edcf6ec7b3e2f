/*
 * Decides, for each read, what to load and what to keep. It only computes: it takes no lock, reads
 * no clock and touches no chunk. docs/architecture.md explains the method and its bound.
 *
 * A *pass* is an order in which a dataset's elements may be read, and a *run* is one reader on its
 * way along a pass. A *layer* is the chunks to which a run keeps returning before it moves on. A
 * *slab* holds the next bytes of one or more runs, made by decoding their layer once.
 */
#ifndef PZ_CACHE_PLANNER_PLANNER_H
#define PZ_CACHE_PLANNER_PLANNER_H

#include <stdbool.h>

#include "base/list.h"
#include "base/range.h"
#include "base/ref.h"
#include "base/selection.h"

/* A dataset and its chunks. */
struct pz_grid {
    uint64_t identity, device;
    unsigned rank;
    const uint64_t *shape, *chunk;
    uint64_t element_bytes;
    uint64_t chunk_bytes;   /* what one takes in the cache; for interleaved sources, several */
    uint64_t load_bytes;    /* what a load takes in all */
    uint64_t scratch_bytes; /* the part of that which is not kept */
    uint64_t shared_bytes;  /* side tables that successive loads must find still there */
    bool has_blocks;        /* a part of a chunk is decoded without the rest */
    bool is_exact;          /* otherwise the true chunks may be offset from these */
};

/* A read of whole elements, from a view that is flat in C order. */
struct pz_access {
    struct pz_grid grid;
    const struct pz_selection *view;
    struct pz_range bytes;
    bool whole; /* the reader will go on to the end */
    uint64_t now_ms;
};

struct pz_resources {
    uint64_t memory;
    unsigned threads, loads; /* how many may compute at once, and how many may be in flight */
    uint64_t ahead_bytes;    /* how far to prefetch at least, for the sake of a GPU */
    bool reads_are_instant;  /* lately, all that was read from sources was in the page cache */
};

/*
 * Its axes all have a length above 1. The first may name the same source axis as a later one: that
 * is a loop over blocks, such as data[:, i:i+8, :], laid end to end.
 */
struct pz_pass {
    uint64_t identity, bytes;
    struct pz_selection selection;
};

/* Whether the chunks that are decoded for a slab enter the cache. */
enum pz_keeping { PZ_KEEP_NONE, PZ_KEEP_IF_SEEN, PZ_KEEP_ALL };

struct pz_slab {
    struct pz_ref ref;
    uint64_t number, device, bytes;
    enum pz_keeping keeping;
    uint64_t scratch_bytes; /* for the chunks that are being loaded */
    atomic_bool dropped;    /* it must not be loaded any more */

    /* The planner's own */
    struct pz_list link;
    unsigned readers;
    bool ready, is_sliding;

    unsigned window_count;
    struct pz_slab_window {
        struct pz_range bytes; /* of the pass */
        uint64_t offset;       /* in the slab */
        struct pz_pass pass;
    } windows[];
};

struct pz_plan {
    uint64_t run;
    bool passing; /* for pz_want */
    bool wait;    /* nothing can be decided until another read has ended */

    /* If there is a slab, the first `length` bytes of the read are at `offset` in it. */
    struct pz_slab *slab;
    uint64_t offset, length;

    /* What to load meanwhile: a slab, or the chunks under two ranges of `pass`. */
    struct pz_slab *next_slab;
    struct pz_range ahead, behind; /* often empty; the second is wanted from its end */
    struct pz_pass pass;

    struct pz_list dropped; /* slabs to forget; the caller empties it and drops each */
    uint64_t working_set;   /* the memory of the chunks to which all runs will return */
    uint64_t slab_bytes;

    /* The planner's own */
    struct pz_run *state;
    uint64_t position;
    bool is_late;
};

struct pz_planner *pz_planner_new(void); /* NULL when out of memory */
void pz_planner_free(struct pz_planner *planner);

/* Each read calls the first, then the second until the plan is not to wait, and then the third. */
void pz_planner_begin(struct pz_planner *planner, const struct pz_access *access,
                      struct pz_plan *plan);
void pz_planner_decide(struct pz_planner *planner, const struct pz_access *access,
                       const struct pz_resources *resources, struct pz_plan *plan);
void pz_planner_end(struct pz_plan *plan, uint64_t now_ms, bool succeeded);

#endif
