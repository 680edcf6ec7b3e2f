#include "cache/prefetch.h"

#include <stdlib.h>

#include "base/wait.h"
#include "cache/internal.h"

enum {
    RUNS_MAX = 128,
    ACTIVE_MS = 3000,
    RAMP = 8, /* the window is at most this many times what the run has read */
    CHUNKS_AHEAD_MAX = 2048,
    CUT_PARTS_MAX = 1 << 20,
};

#define REORDERING (2 * PZ_MIB)  /* how far out of order the kernel's requests arrive */
#define READAHEAD (512 * PZ_KIB) /* how far it reads past what was asked for */
#define SMALL_READ (256 * PZ_KIB)
#define AHEAD_MIN (16 * PZ_MIB)
#define LONG_PASS (32 * PZ_MIB)
#define ALWAYS_KEPT (256 * PZ_MIB)

struct run {
    uint64_t stream, number;
    uint64_t low, high; /* the ends of what it has read */
    uint64_t length;    /* bytes read since it last turned */
    uint64_t issued;    /* prefetches reach up, or down, to here */
    uint64_t layer_bytes, layer_index;
    uint64_t used_ms, runs_started; /* both as of its last read */
    bool backwards;
    bool steady; /* it has gone on past a frame */
};

struct pz_prefetcher {
    pthread_mutex_t lock;
    uint64_t runs_started;
    struct run runs[RUNS_MAX];
};

/* What the steady runs need together, the one being planned included. */
struct crowd {
    uint64_t runs, layer_bytes;
    bool retraced; /* a long run has been where this one is */
};

struct pz_prefetcher *pz_prefetcher_new(void)
{
    struct pz_prefetcher *prefetcher = calloc(1, sizeof *prefetcher);

    if (prefetcher)
        pthread_mutex_init(&prefetcher->lock, NULL);
    return prefetcher;
}

void pz_prefetcher_free(struct pz_prefetcher *prefetcher)
{
    if (prefetcher)
        pthread_mutex_destroy(&prefetcher->lock);
    free(prefetcher);
}

static uint64_t less(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/* a * b / c, sticking at a value that can still be added to. */
static uint64_t scale(uint64_t a, uint64_t b, uint64_t c)
{
    unsigned __int128 result = (unsigned __int128)a * b / c;

    return result > UINT64_MAX / 4 ? UINT64_MAX / 4 : (uint64_t)result;
}

static bool is_active(const struct run *run, uint64_t now)
{
    return run->steady && now - run->used_ms < ACTIVE_MS;
}

/* Going backwards, a viewer steps back by a frame and then reads that frame forwards. */
static bool continues(const struct run *run, const struct pz_layout *layout,
                      const struct pz_access *access)
{
    uint64_t step = layout->frame_bytes < layout->file_bytes ? layout->frame_bytes : 0;
    uint64_t offset = access->offset;

    if (run->length == 0 || run->stream != access->stream)
        return false;
    if (offset < run->low)
        return run->low - offset <= step + pz_min(REORDERING, 4 * access->length);
    if (run->backwards)
        return offset - run->low <= step + REORDERING;
    return offset + access->length + REORDERING >= run->high && offset <= run->high + REORDERING;
}

/*
 * A reader of random frames leaves short runs all over the file, and its later reads would seem to
 * continue them. If it was a crowd that started so many, that keeps the team busy anyway.
 */
static bool is_abandoned(const struct pz_cache *cache, const struct run *own)
{
    const struct run *runs = cache->prefetcher->runs;
    unsigned newer = 0;

    for (const struct run *run = runs; !own->steady && run < runs + RUNS_MAX; run++)
        newer += run->stream == own->stream && run->number > own->runs_started;
    return newer > 2 * pz_cache_threads(cache);
}

static struct run *find_run(struct pz_cache *cache, const struct pz_layout *layout,
                            const struct pz_access *access, uint64_t now)
{
    struct pz_prefetcher *prefetcher = cache->prefetcher;
    struct run *best = NULL, *victim = &prefetcher->runs[0];

    for (struct run *run = prefetcher->runs; run < prefetcher->runs + RUNS_MAX; run++) {
        if (continues(run, layout, access) && (!best || run->used_ms > best->used_ms) &&
            !is_abandoned(cache, run))
            best = run;
        /* Scattered reads must not displace the runs of other readers. */
        bool active = is_active(run, now);
        if (active != is_active(victim, now) ? !active : run->used_ms < victim->used_ms)
            victim = run;
    }
    if (best)
        return best;
    *victim = (struct run){.stream = access->stream,
                           .number = ++prefetcher->runs_started,
                           .low = access->offset,
                           .high = access->offset};
    return victim;
}

static void advance(struct run *run, const struct pz_layout *layout, const struct pz_access *access)
{
    uint64_t end = access->offset + access->length;
    bool backwards = access->offset < run->low || (run->backwards && end <= run->high);

    if (backwards != run->backwards) {
        run->backwards = backwards;
        run->length = 0;
        run->issued = access->offset;
    }
    run->low = pz_min(run->low, access->offset);
    run->high = pz_max(run->high, end);
    run->length += access->length;
    run->steady =
        access->whole || run->length > pz_min(layout->frame_bytes * 3 / 2, LONG_PASS) + READAHEAD;
    run->layer_bytes = layout->layer_bytes;
    run->layer_index = access->offset / layout->plane_bytes / layout->planes;
}

static struct crowd count_crowd(const struct pz_prefetcher *prefetcher, const struct run *own)
{
    struct crowd crowd = {1, own->layer_bytes, false};

    for (const struct run *run = prefetcher->runs; run < prefetcher->runs + RUNS_MAX; run++) {
        crowd.retraced |= run != own && run->stream == own->stream && run->length > LONG_PASS &&
                          run->low < own->high && run->high > own->low;
        if (is_active(run, own->used_ms) &&
            (run->stream != own->stream || run->layer_index != own->layer_index)) {
            crowd.runs++;
            crowd.layer_bytes = pz_min(crowd.layer_bytes + run->layer_bytes, UINT64_MAX / 4);
        }
    }
    return crowd;
}

/*
 * If the layers do not fit, plain LRU decodes each chunk once for every plane. Keeping only the
 * next few planes of each chunk costs one decode for every slice instead.
 */
static uint32_t choose_cut(const struct pz_layout *layout, struct crowd crowd, uint64_t room)
{
    if (crowd.layer_bytes <= room || crowd.layer_bytes == layout->chunk_bytes)
        return 1;

    uint64_t planes_kept = scale(layout->planes, room, crowd.layer_bytes);
    uint64_t parts = planes_kept ? pz_div_up(layout->planes, planes_kept)
                                 : pz_div_up(crowd.layer_bytes, pz_max(room, 1));
    return (uint32_t)pz_min(parts, CUT_PARTS_MAX);
}

/* How far ahead of a reader to prefetch, in bytes of the file, given `spare` bytes of memory. */
static uint64_t full_window(const struct pz_cache *cache, const struct pz_layout *layout,
                            uint32_t cut_parts, uint64_t spare)
{
    const struct pz_offloader *offloader = cache->offloader;
    uint64_t ahead =
        pz_max(AHEAD_MIN, pz_mul_capped(2 * pz_cache_threads(cache) + 4, layout->chunk_bytes));

    ahead = pz_min(ahead, pz_mul_capped(CHUNKS_AHEAD_MAX, layout->chunk_bytes));
    /* Small pieces gain little from more, and would push out the side tables that they share. */
    if (layout->chunk_bytes <= PZ_MIB)
        ahead = pz_min(ahead, cache->budget / 8);
    if (offloader && pz_now_ms() - cache->offload_wanted_ms < ACTIVE_MS)
        ahead = pz_max(ahead, (offloader->lanes + 1) * offloader->most_bytes);

    uint64_t layer = pz_div_up(layout->layer_bytes, cut_parts);
    uint64_t layers = pz_min(spare / layer, 1 + ahead / layer);
    if (layers > 0)
        return scale(layers, pz_div_up(layout->planes, cut_parts) * layout->plane_bytes, 1);
    /* The first plane of the next layer needs all of it, so only part of that plane fits. */
    return scale(layout->plane_bytes, less(spare, layout->chunk_bytes / cut_parts) / 2, layer);
}

static void choose_range(struct run *run, const struct pz_layout *layout,
                         const struct pz_access *access, uint64_t window, struct pz_plan *plan)
{
    if (!access->whole)
        window = run->length > SMALL_READ ? pz_min(window, pz_mul_capped(RAMP, run->length)) : 0;

    if (run->backwards) {
        plan->from = less(run->low, run->steady ? window : 0);
        plan->to = pz_min(run->issued, run->low);
    } else {
        /* A reader of single frames gets the rest of its frame, and no more. */
        uint64_t limit = run->steady ? layout->file_bytes
                                     : pz_round_up(run->low + READAHEAD + 1, layout->frame_bytes);
        plan->from = pz_max(run->issued, run->high);
        plan->to = pz_min(run->high + window, pz_min(limit, layout->file_bytes));
    }

    /* Walking the chunks costs about the same for a short range as for a long one. */
    bool at_end = run->backwards ? plan->from == 0 : plan->to < run->high + window;
    if (plan->from >= plan->to || (!at_end && plan->to - plan->from < window / 8))
        plan->from = plan->to = 0;
    else
        run->issued = run->backwards ? plan->from : plan->to;
}

/*
 * Touching fresh memory costs as much as a fast codec, and most large volumes are read once. So one
 * is kept only if it fits well, and then only from its second reading on.
 */
static bool is_passing(const struct pz_cache *cache, const struct pz_layout *layout,
                       const struct run *run, struct crowd crowd)
{
    uint64_t period = layout->planes * layout->plane_bytes;
    uint64_t read = scale(run->length, layout->layer_bytes, period);
    uint64_t all = scale(layout->file_bytes, layout->layer_bytes, period);

    return read > pz_min(LONG_PASS, cache->budget / 8) &&
           (all > cache->budget / 2 || (all > ALWAYS_KEPT && !crowd.retraced));
}

void pz_prefetch_plan(struct pz_cache *cache, const struct pz_layout *layout,
                      const struct pz_access *access, struct pz_plan *plan)
{
    struct pz_prefetcher *prefetcher = cache->prefetcher;
    uint64_t loads = pz_mul_capped(3 * (uint64_t)pz_cache_threads(cache), layout->chunk_bytes);
    uint64_t usable = less(cache->budget - pz_min(loads, cache->budget / 4), cache->outside_bytes);

    pthread_mutex_lock(&prefetcher->lock);
    uint64_t now = pz_now_ms();
    struct run *run = find_run(cache, layout, access, now);
    run->used_ms = now;
    run->runs_started = prefetcher->runs_started;
    advance(run, layout, access);

    struct crowd crowd = count_crowd(prefetcher, run);
    plan->cut_parts = choose_cut(layout, crowd, usable - usable / 12);
    uint64_t kept =
        pz_min(scale(crowd.layer_bytes, pz_div_up(layout->planes, plan->cut_parts), layout->planes),
               usable);
    /* The pool rounds sizes up by as much as a sixteenth. */
    kept += kept / 16;
    uint64_t spare = less(usable - usable / 16, kept) / crowd.runs;
    plan->backwards = run->backwards;
    choose_range(run, layout, access, full_window(cache, layout, plan->cut_parts, spare), plan);

    plan->run = run->number;
    plan->passing = access->whole || is_passing(cache, layout, run, crowd);
    cache->working_set = kept + pz_min(2 * REORDERING * crowd.runs, cache->budget / 16);

    if (run->backwards ? run->low == 0 : run->high == layout->file_bytes)
        run->steady = false; /* it is over, so its layer no longer counts */
    pthread_mutex_unlock(&prefetcher->lock);
}
