/* Follows readers. They are known only by what they read, since many reopen the file each time. */
#ifndef PZ_CACHE_PLANNER_RUNS_H
#define PZ_CACHE_PLANNER_RUNS_H

#include "base/arith.h"
#include "cache/planner/pass.h"

enum { PZ_RUNS_MAX = 128 };

#define PZ_REORDERING (2 * PZ_MIB)  /* how far out of order the kernel's requests arrive */
#define PZ_READAHEAD (512 * PZ_KIB) /* how far it reads past what was asked for */

/*
 * A run is made of segments, each of which is read forwards. A viewer that scrolls back reads one
 * frame as a segment, and then the frame before it. Offsets are bytes of the pass.
 */
struct pz_run {
    uint64_t number, dataset;
    uint64_t first;          /* where it began */
    uint64_t position;       /* of its latest read */
    struct pz_range segment; /* what it has read of the present one */
    uint64_t segment_limit;  /* going backwards: where the previous segment began */
    int64_t stride;          /* from the start of the previous segment to that of this one */
    uint64_t late_end;       /* of the last read that came out of order */
    uint64_t length;         /* all that it has read */
    uint64_t unbroken;       /* the same, since it last skipped or turned */
    uint64_t touched;        /* about the memory of the chunks under all that it has read */
    struct pz_range issued;  /* how far prefetches reach, either way */
    uint64_t view_bytes, frame_bytes, read_bytes; /* of its latest read */
    unsigned grid_rank;

    /* When it last read: by the clock, and by the counts of reads, runs and slabs. */
    uint64_t used_ms, turn, turn_before, started, slabs_made;
    uint64_t patience_ms; /* how long it may rest before it is taken to have left */
    unsigned reading;

    bool lacks_room; /* it has needed a slab because its layer did not fit */
    bool backwards, whole, in_loop, is_scattered;
    struct pz_pass pass;
    struct pz_layer layer;
};

struct pz_runs {
    uint64_t turns, started; /* how many reads, and how many runs, there have been */
    unsigned count;
    struct pz_run items[PZ_RUNS_MAX];
};

/*
 * Advances the run that `access` continues, or a new one. NULL if every run is in the middle of a
 * read. A read `is_late` if it was overtaken by the next one.
 */
struct pz_run *pz_runs_follow(struct pz_runs *runs, const struct pz_access *access, bool *is_late);

/* Takes back the end of the latest read, which is to come again as a read of its own. */
void pz_run_cut_read(struct pz_run *run, uint64_t bytes);

/* Whether it has read more than a viewer does for a single frame. */
bool pz_run_is_steady(const struct pz_run *run);
/* The same, without a break, so that what comes next is worth loading ahead. */
bool pz_run_is_predictable(const struct pz_run *run);
/* Whether `other` is still reading, and so has a claim on memory, as `own` sees it. */
bool pz_run_is_active(const struct pz_run *other, const struct pz_run *own, uint64_t now_ms);

/* The part of the pass around `own` up to where others began. Readers often divide it that way. */
struct pz_range pz_runs_territory(const struct pz_runs *runs, const struct pz_run *own);
/* Whether a run has just come to where another began, and so has probably read its part. */
bool pz_runs_has_arrived(const struct pz_runs *runs, const struct pz_run *own);

#endif
