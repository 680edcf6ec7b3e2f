#include "cache/planner/runs.h"

#include <stdlib.h>

enum {
    PATIENCE_MS = 3000,
    /* The kernel has about this many requests of one reader in flight. */
    REQUESTS_IN_FLIGHT = 8,
    /* Frames rarely start on a page, and the kernel reads whole pages. */
    STRIDE_JITTER = 8192,
    /* If more runs than this have begun since one last read, its reader is probably jumping about.
     */
    NEWER_RUNS_MAX = 2,
    /* A worker that takes turns skips a selection for each other worker. Two allows for uneven
       speeds. */
    SKIPS_PER_RUN = 2,
};

/* Even where a frame is larger, this much is plainly a pass. */
#define LONG_READING (32 * PZ_MIB)

static bool exceeds_frame(const struct pz_run *run, uint64_t length)
{
    return run->whole || length > pz_min(run->frame_bytes * 3 / 2, LONG_READING) + PZ_READAHEAD;
}

bool pz_run_is_steady(const struct pz_run *run)
{
    return exceeds_frame(run, run->length);
}

bool pz_run_is_predictable(const struct pz_run *run)
{
    /* A loop may skip, so one selection must have followed another. */
    return exceeds_frame(run, run->unbroken) && (!run->in_loop || run->unbroken > run->view_bytes);
}

static bool is_under_way(const struct pz_run *run, uint64_t now_ms)
{
    bool is_over = run->segment.end >= (run->backwards ? run->segment_limit : run->pass.bytes) &&
                   (!run->backwards || run->segment.start == 0);
    /* One that has read about a frame and no more is most likely a viewer's, and done. */
    bool goes_on = pz_run_is_steady(run) || run->lacks_room ||
                   (run->length > PZ_READAHEAD && run->length < run->frame_bytes);

    return run->reading || (goes_on && !is_over && now_ms - run->used_ms < run->patience_ms);
}

bool pz_run_is_active(const struct pz_run *other, const struct pz_run *own, uint64_t now_ms)
{
    /* Readers that have only just begun show by taking turns with this one. */
    return is_under_way(other, now_ms) ||
           (other->turn > own->turn_before && !pz_run_is_steady(other));
}

struct pz_range pz_runs_territory(const struct pz_runs *runs, const struct pz_run *own)
{
    struct pz_range territory = {0, own->pass.bytes};

    for (const struct pz_run *run = runs->items; run < runs->items + runs->count; run++) {
        if (run->pass.identity != own->pass.identity || run->backwards != own->backwards ||
            !pz_run_is_steady(run))
            continue;
        if (run->first >= own->segment.end && !own->backwards)
            territory.end = pz_min(territory.end, run->first);
        if (run->first < own->segment.start && own->backwards)
            territory.start = pz_max(territory.start, run->first);
    }
    return territory;
}

bool pz_runs_has_arrived(const struct pz_runs *runs, const struct pz_run *own)
{
    uint64_t overshoot = pz_min(PZ_READAHEAD, own->length / 8);
    uint64_t edge = own->backwards ? own->segment.start + overshoot : own->segment.end;

    for (const struct pz_run *run = runs->items; run < runs->items + runs->count; run++)
        if (run != own && run->pass.identity == own->pass.identity && run->first <= edge &&
            edge - run->first <= overshoot)
            return !own->backwards || own->segment.end >= own->segment_limit;
    return false;
}

static unsigned count_runs(const struct pz_runs *runs, const struct pz_pass *pass)
{
    unsigned count = 0;

    for (const struct pz_run *run = runs->items; run < runs->items + runs->count; run++)
        count += run->pass.identity == pass->identity;
    return count;
}

/* Moves onto `loop` each run that has read one selection of it to the end. */
static void join_loop(struct pz_runs *runs, const struct pz_grid *grid, const struct pz_pass *loop,
                      struct pz_loop_move move)
{
    for (struct pz_run *run = runs->items; run < runs->items + runs->count; run++) {
        struct pz_pass pass;
        uint64_t offset;
        if (run->dataset != grid->identity || run->in_loop || run->reading ||
            run->segment.end < run->pass.bytes ||
            !pz_pass_of_loop(grid, &run->pass, move, &pass, &offset) ||
            pass.identity != loop->identity)
            continue;
        run->pass = pass;
        run->in_loop = true;
        run->is_scattered = pz_pass_is_scattered(grid, &pass, run->view_bytes);
        run->first += offset;
        run->position += offset;
        run->segment = (struct pz_range){run->segment.start + offset, run->segment.end + offset};
        run->issued = run->segment;
        pz_pass_layer(grid, &pass, run->position, 0, &run->layer);
    }
}

/* Turns `pass` into that of a loop, if a run is on that or can be moved onto it. */
static bool enter_loop(struct pz_runs *runs, const struct pz_access *access,
                       struct pz_loop_move move, struct pz_pass *pass, uint64_t *offset)
{
    struct pz_pass loop;

    if (!pz_pass_of_loop(&access->grid, pass, move, &loop, offset))
        return false;
    if (access->bytes.start == 0)
        join_loop(runs, &access->grid, &loop, move);
    if (count_runs(runs, &loop) == 0)
        return false;
    *pass = loop;
    return true;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

/* How a loop would have to move for `run` to come to `single`. */
static struct pz_loop_move move_between(const struct pz_run *run, const struct pz_pass *single)
{
    const struct pz_selection *from = &run->pass.selection;

    if (run->in_loop)
        return (struct pz_loop_move){from->axes[0].source_axis, pz_select_axis_pace(from->axes)};
    for (unsigned axis = 0; axis < run->grid_rank; axis++)
        if (from->origin[axis] != single->selection.origin[axis])
            return (struct pz_loop_move){
                axis, distance(from->origin[axis], single->selection.origin[axis])};
    return (struct pz_loop_move){0};
}

/* A view is a pass of its own until it turns out to be one step of a loop. Returns its offset. */
static uint64_t choose_pass(struct pz_runs *runs, const struct pz_access *access,
                            struct pz_pass *pass)
{
    uint64_t offset = 0;

    if (access->grid.rank == 0 || count_runs(runs, pass) > 0)
        return 0;
    for (unsigned axis = 0; axis < access->grid.rank; axis++)
        if (enter_loop(runs, access, (struct pz_loop_move){axis, 0}, pass, &offset))
            return offset;
    for (const struct pz_run *run = runs->items; run < runs->items + runs->count; run++)
        if (run->dataset == access->grid.identity &&
            enter_loop(runs, access, move_between(run, pass), pass, &offset))
            return offset;
    return 0;
}

enum move { GOES_ON, STEPS_BACK, SKIPS, IS_UNRELATED };

/* How a read relates to a run, and how far it is from where that would have put it. */
struct match {
    struct pz_run *run;
    enum move move;
    uint64_t error;
};

static void consider(struct match *best, struct match match, uint64_t tolerance)
{
    if (match.error > tolerance || (match.move == IS_UNRELATED && best->move != IS_UNRELATED))
        return;
    if (!best->run || (best->move == IS_UNRELATED && match.move != IS_UNRELATED) ||
        (match.error != best->error ? match.error < best->error
         : match.move != best->move ? match.move < best->move
                                    : match.run->turn > best->run->turn))
        *best = match;
}

/*
 * A read just behind a run that has skipped forwards is more likely a slower worker's. Turning
 * would make the run's next slab hold the wrong bytes.
 */
static bool may_turn(const struct pz_run *run, bool opens)
{
    bool has_skipped =
        run->stride > 0 && run->length > (opens ? run->view_bytes : pz_range_length(run->segment));

    return !has_skipped || !(opens || run->lacks_room);
}

/* A read that `opens` a selection of a loop is not the kernel's doing, and so is taken literally.
 */
static void match_run(struct match *best, struct pz_run *run, struct pz_range bytes, bool opens)
{
    const struct pz_range segment = run->segment;
    uint64_t slack = opens ? 0 : pz_min(PZ_REORDERING, REQUESTS_IN_FLIGHT * pz_range_length(bytes));
    uint64_t off_stride = distance(bytes.start, segment.start + (uint64_t)run->stride);

    if (bytes.start < segment.start) {
        uint64_t step = segment.start - bytes.start;
        uint64_t unit = opens                                ? run->view_bytes
                        : run->frame_bytes < run->pass.bytes ? run->frame_bytes
                                                             : 0;
        uint64_t off_unit = pz_min(distance(step, unit), distance(step, pz_range_length(segment)));
        bool is_a_step =
            opens ? off_unit == 0 : off_unit <= PZ_READAHEAD || step <= unit + slack / 2;
        if (is_a_step && may_turn(run, opens))
            consider(best, (struct match){run, STEPS_BACK, pz_min(off_unit, off_stride)},
                     UINT64_MAX);
    } else if (bytes.start != run->late_end || bytes.start >= segment.end) {
        /* Two late reads in a row would come from a second reader, close behind. */
        consider(best, (struct match){run, GOES_ON, distance(bytes.start, segment.end)}, slack);
    }
    if (run->stride)
        consider(best, (struct match){run, SKIPS, off_stride}, opens ? 0 : STRIDE_JITTER);
    consider(best, (struct match){run, IS_UNRELATED, distance(bytes.start, segment.start)},
             UINT64_MAX);
}

/*
 * The workers of a pool take selections or ranges in turn, so each skips by steps that vary. Its
 * next one takes over a run that rests a little way behind. A new run for each would leave ever
 * more of them with a share of the memory. `count` is how many runs the pass has.
 */
static void match_worker(struct match *best, struct pz_run *run, uint64_t start, bool opens,
                         unsigned count)
{
    const struct pz_range segment = run->segment;
    /* What a worker takes at a time. Of ranges only the last segment tells, and it may be many. */
    uint64_t unit = opens
                        ? run->view_bytes
                        : pz_min(pz_range_length(segment), pz_max(run->frame_bytes, PZ_REORDERING));
    /* Skips through a volume that fits are more likely a viewer's jumps. */
    bool is_free =
        opens ? segment.end % unit == 0 : !run->in_loop && run->lacks_room && !run->backwards;
    uint64_t from = run->backwards ? segment.start : segment.end;
    uint64_t gap_max = pz_mul_capped(unit, (uint64_t)SKIPS_PER_RUN * count);

    /* A run of one segment may yet go backwards, and a far read may be its neighbour's first. */
    if (!opens && run->length <= pz_range_length(segment))
        gap_max = pz_min(gap_max, PZ_REORDERING);
    if (is_free && !run->reading && (run->backwards ? start < from : start > from))
        consider(best, (struct match){run, SKIPS, distance(start, from)}, gap_max);
}

/* The run of this pass that the read relates to best; failing that, the nearest one, or none. */
static struct match find_run(struct pz_runs *runs, const struct pz_pass *pass,
                             struct pz_range bytes, bool opens)
{
    struct match best = {.move = IS_UNRELATED};
    unsigned count = count_runs(runs, pass);

    for (struct pz_run *run = runs->items; run < runs->items + runs->count; run++)
        if (run->pass.identity == pass->identity) {
            match_run(&best, run, bytes, opens);
            match_worker(&best, run, bytes.start, opens, count);
        }
    return best;
}

/* Scattered reads must not displace the runs of other readers. */
static struct pz_run *find_place(struct pz_runs *runs, uint64_t now_ms)
{
    struct pz_run *place = NULL;

    if (runs->count < PZ_RUNS_MAX)
        return &runs->items[runs->count++];
    for (struct pz_run *run = runs->items; run < runs->items + PZ_RUNS_MAX; run++) {
        bool busy = is_under_way(run, now_ms);
        if (!run->reading &&
            (!place || (busy != is_under_way(place, now_ms) ? !busy : run->turn < place->turn)))
            place = run;
    }
    return place;
}

static uint64_t frame_bytes_of(const struct pz_access *access)
{
    const struct pz_selection *view = access->view;
    uint64_t bytes = access->grid.element_bytes;

    for (unsigned axis = view->rank < 2 ? 0 : view->rank - 2; axis < view->rank; axis++)
        bytes *= view->axes[axis].count;
    return bytes;
}

static void begin_segment(struct pz_run *run, uint64_t start, enum move move)
{
    const struct pz_range last = run->segment;
    bool backwards = start < last.start, turns = backwards != run->backwards;

    if (turns)
        run->first = backwards ? last.end : last.start;
    if (turns || move == SKIPS) {
        run->unbroken = 0;
        run->issued.start = start;
    }
    run->backwards = backwards;
    run->stride = (int64_t)(start - last.start);
    run->segment_limit =
        move == SKIPS ? pz_min(last.start, start + pz_range_length(last)) : last.start;
    run->segment = (struct pz_range){start, start};
    /* What a step back arrives at may have been prefetched already. */
    run->issued.end =
        backwards && !turns && move != SKIPS && run->issued.start <= start ? last.start : start;
}

struct pz_run *pz_runs_follow(struct pz_runs *runs, const struct pz_access *access, bool *is_late)
{
    struct pz_pass pass;
    pz_pass_of_view(&access->grid, access->view, &pass);
    uint64_t view_bytes = pass.bytes, offset = choose_pass(runs, access, &pass);
    struct pz_range bytes = {offset + access->bytes.start, offset + access->bytes.end};
    struct match match =
        find_run(runs, &pass, bytes, view_bytes < pass.bytes && access->bytes.start == 0);
    struct pz_run *run = match.run;
    enum move move = match.move;

    if (move == IS_UNRELATED) {
        int64_t stride = run ? (int64_t)(bytes.start - run->segment.start) : 0;
        /* After a single selection, this is most likely the same reader in a loop that skips. */
        if (run && run->in_loop && run->length == view_bytes)
            run->patience_ms = 0;
        if (!(run = find_place(runs, access->now_ms)))
            return NULL;
        *run =
            (struct pz_run){.number = ++runs->started,
                            .dataset = access->grid.identity,
                            .grid_rank = access->grid.rank,
                            .first = bytes.start,
                            .segment = {bytes.start, bytes.start},
                            .issued = {bytes.start, bytes.start},
                            .stride = stride,
                            .late_end = UINT64_MAX,
                            .frame_bytes = frame_bytes_of(access),
                            .used_ms = access->now_ms,
                            .turn = runs->turns,
                            .patience_ms = PATIENCE_MS,
                            .in_loop = view_bytes < pass.bytes,
                            .is_scattered = pz_pass_is_scattered(&access->grid, &pass, view_bytes),
                            .pass = pass};
        pz_pass_layer(&access->grid, &pass, bytes.start, 0, &run->layer);
    } else if (move != GOES_ON) {
        begin_segment(run, bytes.start, move);
    } else if (run->backwards && bytes.start >= run->segment_limit) {
        run->backwards = false;
        run->first = run->segment.start;
    }
    /* A reader of random frames leaves short runs all over, and now and then lands beside one. */
    if (move != IS_UNRELATED && !pz_run_is_steady(run) && run->length >= run->frame_bytes &&
        runs->started - run->started > NEWER_RUNS_MAX) {
        run->length = run->unbroken = 0;
        run->segment.start = pz_min(bytes.start, run->segment.end);
    }

    *is_late = move == GOES_ON && bytes.end <= run->segment.end;
    run->late_end = *is_late ? bytes.end : run->late_end;
    run->position = bytes.start;
    run->segment.end = pz_max(run->segment.end, bytes.end);
    run->length += pz_range_length(bytes);
    run->unbroken += pz_range_length(bytes);
    run->read_bytes = pz_range_length(bytes);
    run->view_bytes = view_bytes;
    run->whole = access->whole;
    if (!run->reading++)
        run->patience_ms =
            pz_max(pz_max(run->patience_ms, PATIENCE_MS), 2 * (access->now_ms - run->used_ms));
    run->turn_before = run->turn;
    run->turn = ++runs->turns;
    run->started = runs->started;
    return run;
}

void pz_run_cut_read(struct pz_run *run, uint64_t bytes)
{
    if (run->segment.end == run->position + run->read_bytes)
        run->segment.end -= bytes;
    run->length -= pz_min(bytes, run->length);
    run->unbroken -= pz_min(bytes, run->unbroken);
}
