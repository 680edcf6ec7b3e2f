/* Divides the memory among the runs, and chooses between chunks and slabs for each. */
#include "cache/planner/planner.h"

#include <stdlib.h>

#include "cache/planner/slabs.h"

enum {
    /*
     * A slab decodes its whole layer, so a run must first have read this fraction of a plane. That
     * bounds both the waste for a reader that stops, and the chunks decoded again for one that does
     * not.
     */
    COMMITMENT = 8,
    RAMP = 4, /* prefetching goes at most this many times as far as the run has come */
    CHUNKS_AHEAD_MAX = 2048,
    IDLE_SHARE = 8, /* a run that seems to have stopped gets this fraction of a share */
    /* A run that skips seems to have stopped after this many; with fewer, slow workers lose theirs.
     */
    SLABS_MISSED_MAX = 2,
    SLIDING_SLABS = 3, /* the one being read, and one on either side */
};

#define SMALL_READ (256 * PZ_KIB)  /* a look at a header or a few values starts no prefetch */
#define AHEAD_MIN (16 * PZ_MIB)    /* hides 10 ms of latency at the speed of a fast codec */
#define LONG_PASS (32 * PZ_MIB)    /* from here on, fresh pages cost more than keeping is worth */
#define SLIDING_BYTES (4 * PZ_MIB) /* thin layers are joined into slabs of about this size */

struct pz_planner {
    struct pz_slabs slabs;
    struct pz_runs runs;
};

/* The runs that are reading now, and how they divide the memory. */
struct crowd {
    unsigned count;
    const struct pz_run *runs[PZ_RUNS_MAX];
    uint64_t usable, loads; /* the memory, and the part of it that loads in flight may take */
    uint64_t layers;        /* what keeping every run's layer would take */
    uint64_t kept;          /* the same, for the runs that do not use slabs */
    bool fits, is_modest;   /* those layers fit; and even leave room for slabs besides */
    bool can_regroup;       /* a slab for a scattered run would not cost the chunks their place */
    struct pz_claims claims;
};

struct pz_planner *pz_planner_new(void)
{
    struct pz_planner *planner = calloc(1, sizeof *planner);

    if (planner)
        pz_list_init(&planner->slabs.all);
    return planner;
}

void pz_planner_free(struct pz_planner *planner)
{
    for (struct pz_list *at = planner ? planner->slabs.all.next : NULL;
         at && at != &planner->slabs.all;) {
        struct pz_slab *slab = PZ_CONTAINER(at, struct pz_slab, link);
        at = at->next;
        PZ_DROP(slab);
    }
    free(planner);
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

/* The outermost layer that the run is really going to return to, or that costs little to keep. */
static void find_layer(const struct pz_grid *grid, struct pz_run *run, uint64_t memory)
{
    struct pz_layer *layer = &run->layer, inner;

    pz_pass_layer(grid, &run->pass, run->position, 0, layer);
    inner = *layer;
    while (!run->whole && run->length < inner.plane_bytes / COMMITMENT &&
           inner.memory > memory / 2 &&
           pz_pass_layer(grid, &run->pass, run->position, inner.axis + 1, &inner))
        if (inner.memory <= pz_max(memory / 2, layer->memory / COMMITMENT))
            *layer = inner;
}

static double overlap(const struct pz_run *a, const struct pz_run *b)
{
    return a->dataset == b->dataset ? pz_layer_overlap(&a->layer, &b->layer, a->grid_rank) : 0;
}

/* Chunks that several runs need count once. */
static uint64_t memory_of(const struct pz_run *const *runs, unsigned count)
{
    uint64_t sum = 0;

    for (unsigned i = 0; i < count; i++) {
        double shared = 0;
        for (unsigned j = 0; j < i && shared < 1; j++) {
            double fraction = overlap(runs[i], runs[j]);
            shared = fraction > shared ? fraction : shared;
        }
        sum += (uint64_t)((1 - shared) * (double)runs[i]->layer.memory);
    }
    return sum;
}

static bool uses_slabs(const struct crowd *crowd, const struct pz_run *run)
{
    /* A run that one read takes through its layer has nothing to come back for. */
    if (pz_range_length(run->layer.bytes) <= pz_min(run->read_bytes, SMALL_READ) &&
        !run->is_scattered)
        return false;
    return (!crowd->fits && run->layer.memory > crowd->usable / 4 / crowd->count) ||
           (run->is_scattered && crowd->can_regroup && (run->in_loop || run->length > SMALL_READ));
}

/* What a slab's loads may take at once. Whatever they get, the slab lacks. */
static uint64_t memory_for_loads(const struct pz_resources *resources, uint64_t load, bool is_tight)
{
    /* A few threads on large chunks are worth two sevenths of the memory; many on small ones, a
     * twelfth. */
    uint64_t few = pz_min(pz_min(resources->threads, 3), resources->memory / 7 * 2 / load);
    uint64_t many = pz_min(resources->loads, resources->memory / 12 / load);

    return pz_max(pz_max(is_tight ? 0 : few, many), 1) * load;
}

static void count_crowd(const struct pz_planner *planner, const struct pz_run *own,
                        const struct pz_access *access, const struct pz_resources *resources,
                        struct crowd *crowd)
{
    const struct pz_runs *runs = &planner->runs;
    const struct pz_grid *grid = &access->grid;
    const struct pz_run *keepers[PZ_RUNS_MAX];
    struct pz_claims *claims = &crowd->claims;
    uint64_t load = grid->load_bytes, memory = resources->memory;
    unsigned keeper_count = 0;

    claims->count = 0;
    crowd->runs[0] = own;
    crowd->count = 1;
    for (const struct pz_run *run = runs->items; run < runs->items + runs->count; run++)
        if (run != own && pz_run_is_active(run, own, access->now_ms))
            crowd->runs[crowd->count++] = run;
    crowd->usable = memory - memory / 32; /* side tables, such as a chunk index, take the rest */
    crowd->layers = memory_of(crowd->runs, crowd->count);
    /* A loop's first selection costs a pass of its own, so a short loop needs larger slabs. */
    crowd->loads = memory_for_loads(resources, load, own->in_loop && crowd->layers <= 2 * memory);
    crowd->fits = crowd->layers + grid->scratch_bytes <= crowd->usable;
    /* Half of the memory, with the quarter more that chunks of 1 KiB take for their entries. */
    uint64_t modest = memory / 8 * 5;
    crowd->is_modest = crowd->fits && crowd->layers <= modest;

    crowd->can_regroup = crowd->is_modest ? modest + crowd->loads + memory / 16 <= crowd->usable
                                          : !crowd->fits || load <= memory / 4;

    for (unsigned i = 0; i < crowd->count; i++) {
        if (uses_slabs(crowd, crowd->runs[i]))
            claims->items[claims->count++].run = crowd->runs[i];
        else
            keepers[keeper_count++] = crowd->runs[i];
    }
    crowd->kept = crowd->is_modest ? crowd->layers : memory_of(keepers, keeper_count);

    /* Unless the chunks are huge, a sixteenth stays with those that others keep coming back to. */
    uint64_t taken = pz_max(crowd->kept, load > memory / 8 ? 0 : memory / 16) + crowd->loads +
                     pz_slabs_pending(&planner->slabs, grid->device, true);
    claims->room = pz_max(less(crowd->usable, taken), memory / 16);
    if (crowd->is_modest)
        claims->room = pz_min(claims->room, less(crowd->usable, modest + crowd->loads));
    claims->room -= claims->room / 17; /* the pool rounds sizes up by as much as a sixteenth */
    for (unsigned i = 0; i < claims->count; i++)
        claims->items[i].share = claims->room / claims->count;
}

/*
 * Whole layers, from the one at `position` on in the run's direction. Empty if the run's share is
 * too small to hold the next slab too.
 */
static struct pz_range sliding_window(const struct pz_grid *grid, const struct pz_run *run,
                                      uint64_t position, uint64_t share)
{
    struct pz_layer layer;

    pz_pass_layer(grid, &run->pass, position, run->layer.axis, &layer);
    struct pz_range window = layer.bytes;
    uint64_t most = pz_min(share / SLIDING_SLABS, pz_max(SLIDING_BYTES, pz_range_length(window)));
    if (!run->whole)
        most = pz_min(most, scale(2 * RAMP, run->unbroken, 1));
    if (pz_range_length(window) > most || !pz_run_is_predictable(run))
        return (struct pz_range){0};
    uint64_t far = run->backwards ? less(window.end, most + 1) : window.start + most;
    if (run->backwards ? window.end <= most : far >= run->pass.bytes)
        return run->backwards ? (struct pz_range){0, window.end}
                              : (struct pz_range){window.start, run->pass.bytes};
    pz_pass_layer(grid, &run->pass, far, run->layer.axis, &layer);
    return run->backwards ? (struct pz_range){layer.bytes.end, window.end}
                          : (struct pz_range){window.start, layer.bytes.start};
}

/* Whether a run has probably stopped, or was left behind by a worker that skips. */
static bool is_idle(const struct pz_planner *planner, const struct pz_run *run,
                    unsigned claim_count)
{
    /* Readers that each need a slab in turn make one wait for those of all the others. */
    uint64_t slabs_missed_max =
        pz_run_is_predictable(run) ? claim_count : pz_min(claim_count, SLABS_MISSED_MAX);

    return !run->reading && (planner->slabs.made - run->slabs_made > slabs_missed_max ||
                             pz_runs_has_arrived(&planner->runs, run));
}

/* One decode of a layer serves all the runs in it, so each gets its next bytes now. */
static void add_windows(struct pz_slab *slab, const struct pz_planner *planner,
                        const struct crowd *crowd, const struct pz_run *own,
                        const struct pz_grid *grid, bool *returns)
{
    const struct pz_claims *claims = &crowd->claims;
    uint64_t weights[PZ_RUNS_MAX], total = 0, room = 0;

    for (unsigned i = 0; i < claims->count; i++) {
        const struct pz_run *run = claims->items[i].run;
        bool joins = run == own || (!crowd->is_modest && overlap(run, own) > 0.5);
        weights[i] = !joins ? 0 : is_idle(planner, run, claims->count) ? 1 : IDLE_SHARE;
        total += weights[i];
        room += joins ? claims->items[i].share : 0;
    }
    /*
     * The windows of runs that are close together overlap. So each first gets all of the room, and
     * then less and less until they fit, as they must once the room is in `total` parts.
     */
    for (uint64_t parts = pz_min(IDLE_SHARE, total);; parts = pz_min(parts + parts / 2, total)) {
        slab->window_count = 0;
        for (unsigned i = 0; i < claims->count; i++) {
            const struct pz_run *run = claims->items[i].run;
            if (!weights[i])
                continue;
            uint64_t share = scale(room, weights[i], parts);
            /* Chunks that stay can be copied from again, so a slab need not run far ahead. */
            if (crowd->is_modest && !run->whole)
                share = pz_min(share, scale(2 * RAMP, run->length, 1));
            *returns |= share < pz_range_length(run->layer.bytes);
            pz_slab_add_run(slab, run, share, grid->element_bytes);
        }
        if (parts == total || slab->bytes <= room)
            return;
    }
}

/* A slab for the run's own position, or a sliding one for a position ahead. NULL for none. */
static struct pz_slab *make_slab(struct pz_planner *planner, const struct crowd *crowd,
                                 const struct pz_run *run, uint64_t position,
                                 const struct pz_grid *grid, struct pz_plan *plan)
{
    const struct pz_claims *claims = &crowd->claims;
    struct pz_range sliding = sliding_window(grid, run, position, claims->items[0].share);
    bool is_sliding = sliding.end > 0, returns = !grid->is_exact;
    struct pz_slab *slab = is_sliding || position == run->position
                               ? pz_slab_new(is_sliding ? 1 : claims->count)
                               : NULL;
    if (!slab)
        return NULL;
    if (is_sliding)
        pz_slab_add(slab, &run->pass, sliding);
    else
        add_windows(slab, planner, crowd, run, grid, &returns);

    slab->is_sliding = is_sliding;
    slab->device = grid->device;
    slab->keeping = !crowd->is_modest ? PZ_KEEP_NONE : returns ? PZ_KEEP_ALL : PZ_KEEP_IF_SEEN;
    slab->scratch_bytes = crowd->loads;
    pz_slabs_admit(&planner->slabs, slab, claims, &plan->dropped);
    return slab;
}

static void plan_next_slab(struct pz_planner *planner, const struct crowd *crowd,
                           const struct pz_run *run, struct pz_range window,
                           const struct pz_grid *grid, struct pz_plan *plan)
{
    uint64_t next = run->backwards ? window.start - 1 : window.end;
    struct pz_slab *slab;

    if (pz_range_holds(pz_runs_territory(&planner->runs, run), next) &&
        !pz_slabs_find(&planner->slabs, &run->pass, next, &slab) &&
        (slab = make_slab(planner, crowd, run, next, grid, plan)))
        plan->next_slab = PZ_HOLD(slab);
}

/*
 * A reader that jumps from frame to frame makes the kernel read on into each next frame. Those
 * pages get a slab, so that only their blocks are decoded and nothing is kept.
 */
static bool make_overshoot_slab(struct pz_planner *planner, const struct crowd *crowd,
                                const struct pz_run *run, const struct pz_access *access,
                                struct pz_plan *plan)
{
    const struct pz_grid *grid = &access->grid;
    struct pz_range layer = run->layer.bytes;
    struct pz_range bytes = {run->position, run->position + pz_range_length(access->bytes)};
    bool has_jumped = run->stride && !run->backwards && !run->in_loop && !pz_run_is_steady(run);

    if (!grid->has_blocks || !has_jumped || run->layer.memory != grid->chunk_bytes ||
        run->segment.start + run->frame_bytes / 2 > layer.start ||
        pz_max(run->segment.end, bytes.end) > layer.start + pz_range_length(layer) / 2)
        return false;
    struct pz_slab *slab = pz_slab_new(1);
    if (!slab)
        return false;
    pz_slab_add(slab, &run->pass, bytes);
    slab->device = grid->device;
    slab->keeping = PZ_KEEP_NONE;
    slab->scratch_bytes = grid->load_bytes;
    pz_slabs_admit(&planner->slabs, slab, &crowd->claims, &plan->dropped);
    return true;
}

/* How far ahead of a run to prefetch chunks, in bytes of its pass. */
static uint64_t prefetch_distance(const struct crowd *crowd, const struct pz_run *run,
                                  const struct pz_grid *grid, const struct pz_resources *resources,
                                  uint64_t slab_bytes)
{
    const struct pz_layer *layer = &run->layer;
    uint64_t loads =
        pz_min(pz_mul_capped(grid->scratch_bytes, resources->threads), crowd->usable / 4);
    uint64_t spare =
        less(crowd->usable - crowd->usable / 8, crowd->kept + slab_bytes + loads) / crowd->count;
    /* Two chunks for each thread, and a few more for the reader to copy from meanwhile. */
    uint64_t ahead =
        pz_max(AHEAD_MIN, pz_mul_capped(2 * resources->threads + 4, grid->chunk_bytes));

    /* With no latency to hide, a short window reuses buffers that the processor's cache holds. */
    if (resources->reads_are_instant)
        ahead = pz_mul_capped(resources->threads + 1, pz_max(grid->chunk_bytes, PZ_MIB));
    ahead = pz_min(ahead, pz_mul_capped(CHUNKS_AHEAD_MAX, grid->chunk_bytes));
    /* Small pieces gain little from more, and would push out the side tables that they share. */
    if (grid->chunk_bytes <= 2 * PZ_MIB)
        ahead = pz_min(ahead, resources->memory / 8);
    ahead = pz_max(ahead, resources->ahead_bytes);

    uint64_t layers = pz_min(spare / layer->memory, 1 + ahead / layer->memory);
    /* Even a few bytes of the next layer may need all of its chunks. */
    uint64_t distance = scale(layers, pz_range_length(layer->bytes), 1);
    if (!layers && !run->backwards)
        distance = less(layer->bytes.end, run->segment.end);
    if (run->whole)
        return distance;
    return run->unbroken > SMALL_READ ? pz_min(distance, scale(RAMP, run->unbroken, 1)) : 0;
}

/* Walking the chunks costs about the same for a short range as for a long one. */
static bool is_worth_a_walk(struct pz_range range, uint64_t distance, bool is_last)
{
    return range.start < range.end && (is_last || pz_range_length(range) >= distance / 8);
}

static void plan_prefetch(const struct pz_runs *runs, struct pz_run *run, uint64_t distance,
                          const struct pz_grid *grid, struct pz_plan *plan)
{
    struct pz_range territory = pz_runs_territory(runs, run);
    bool is_steady = pz_run_is_predictable(run);
    /* A reader of single frames gets the rest of its frame, and no more. */
    uint64_t limit = run->backwards ? run->segment_limit
                     : is_steady
                         ? territory.end
                         : pz_round_up(run->segment.start + PZ_READAHEAD + 1, run->frame_bytes);
    if (run->in_loop && !is_steady)
        limit = pz_min(limit, run->segment.start + run->view_bytes);
    uint64_t end = run->segment.end + distance;
    struct pz_range ahead = {pz_max(run->issued.end, run->segment.end),
                             pz_min(end, pz_min(limit, run->pass.bytes))};

    if (is_worth_a_walk(ahead, distance, ahead.end < end)) {
        struct pz_layer last;
        plan->ahead = ahead;
        /* Once a plane of a layer is asked for, all of its chunks are. */
        pz_pass_layer(grid, &run->pass, ahead.end - 1, run->layer.axis, &last);
        run->issued.end =
            ahead.end >= last.bytes.start + last.plane_bytes ? last.bytes.end : ahead.end;
    }
    if (!run->backwards || !is_steady)
        return;
    uint64_t start = less(run->segment.start, less(end, pz_max(limit, run->segment.end)));
    struct pz_range behind = {pz_max(start, territory.start),
                              pz_min(run->issued.start, run->segment.start)};
    if (is_worth_a_walk(behind, distance, behind.start == territory.start)) {
        plan->behind = behind;
        run->issued.start = behind.start;
    }
}

void pz_planner_begin(struct pz_planner *planner, const struct pz_access *access,
                      struct pz_plan *plan)
{
    plan->slab = plan->next_slab = NULL;
    plan->ahead = plan->behind = (struct pz_range){0};
    plan->state = pz_runs_follow(&planner->runs, access, &plan->is_late);
    plan->run = plan->state ? plan->state->number : UINT64_MAX;
    plan->position = plan->state ? plan->state->position : 0;
    plan->passing = plan->wait = false;
    plan->working_set = plan->slab_bytes = 0;
    pz_list_init(&plan->dropped);
}

void pz_planner_decide(struct pz_planner *planner, const struct pz_access *access,
                       const struct pz_resources *resources, struct pz_plan *plan)
{
    const struct pz_grid *grid = &access->grid;
    struct pz_run *run = plan->state;
    struct pz_slab *slab = NULL;
    struct crowd crowd;

    if (!run)
        return;
    run->position = plan->position;
    run->slabs_made = planner->slabs.made;
    find_layer(grid, run, resources->memory);
    if (!plan->wait)
        run->touched =
            pz_min(run->touched + scale(pz_range_length(access->bytes), run->layer.memory,
                                        pz_range_length(run->layer.bytes)),
                   UINT64_MAX / 4);
    /* The first frames of a large volume are of little use without the rest. */
    uint64_t long_pass = run->pass.bytes > 4 * LONG_PASS ? LONG_PASS / 4 : LONG_PASS;
    plan->passing = run->whole || run->touched > pz_min(long_pass, resources->memory / 8);
    count_crowd(planner, run, access, resources, &crowd);

    bool wants_slab = uses_slabs(&crowd, run);
    const struct pz_slab_window *window =
        pz_slabs_find(&planner->slabs, &run->pass, run->position, &slab);
    bool lacks_slab = wants_slab && !window && !plan->is_late;
    /* A large slab that is being made has to be read from before it can give way. */
    plan->wait =
        lacks_slab && !crowd.is_modest && pz_slabs_pending(&planner->slabs, grid->device, false);
    if (lacks_slab && !plan->wait && make_slab(planner, &crowd, run, run->position, grid, plan))
        window = pz_slabs_find(&planner->slabs, &run->pass, run->position, &slab);
    if (!wants_slab && !window && make_overshoot_slab(planner, &crowd, run, access, plan))
        window = pz_slabs_find(&planner->slabs, &run->pass, run->position, &slab);
    if (window) {
        plan->slab = PZ_HOLD(slab);
        plan->offset = window->offset + run->position - window->bytes.start;
        plan->length = pz_min(pz_range_length(access->bytes), window->bytes.end - run->position);
        slab->readers++;
        run->lacks_room |= !crowd.fits;
        pz_run_cut_read(run, pz_range_length(access->bytes) - plan->length);
        if (wants_slab && slab->is_sliding)
            plan_next_slab(planner, &crowd, run, window->bytes, grid, plan);
    } else if (!wants_slab) {
        /* A slab that the cache had to evict would be made again and again. A smaller one will
         * stay. */
        pz_slabs_trim(&planner->slabs, less(crowd.usable, crowd.kept + grid->scratch_bytes),
                      &plan->dropped);
        plan_prefetch(&planner->runs, run,
                      prefetch_distance(&crowd, run, grid, resources,
                                        crowd.claims.count ? planner->slabs.bytes : 0),
                      grid, plan);
        if (plan->ahead.end || plan->behind.end)
            plan->pass = run->pass;
    }
    plan->working_set =
        crowd.kept + pz_min(2 * PZ_REORDERING * crowd.count, resources->memory / 32);
    plan->slab_bytes = crowd.claims.count ? planner->slabs.bytes : 0;
}

void pz_planner_end(struct pz_plan *plan, uint64_t now_ms, bool succeeded)
{
    if (plan->state) {
        plan->state->reading--;
        plan->state->used_ms = now_ms;
    }
    if (plan->slab) {
        plan->slab->readers--;
        plan->slab->ready |= succeeded;
    }
    PZ_DROP(plan->slab);
    PZ_DROP(plan->next_slab);
}
