#include "cache/planner/pass.h"

#include "base/arith.h"
#include "base/table.h"

enum {
    TYPICAL_READ = 128 * 1024, /* the kernel's, through the page cache */
    /* Visiting a chunk costs about as much as copying this much. */
    VISIT_BYTES = 1024,
    /* Memory is fetched in lines of 64 bytes, and runs shorter than this waste most of each. */
    SHORT_RUN_BYTES = 32,
    GAIN_MIN = 4, /* how much longer a slab must make the pieces, to be worth its copy */
};

static void seal(const struct pz_grid *grid, struct pz_pass *pass)
{
    const struct pz_selection *selection = &pass->selection;

    pass->identity = pz_hash(grid->identity, selection->origin, grid->rank * sizeof(uint64_t));
    pass->bytes = grid->element_bytes;
    for (const struct pz_select_axis *axis = selection->axes;
         axis < selection->axes + selection->rank; axis++) {
        pass->identity = pz_select_axis_hash(pass->identity, axis);
        pass->bytes *= axis->count;
    }
}

void pz_pass_of_view(const struct pz_grid *grid, const struct pz_selection *view,
                     struct pz_pass *out)
{
    memcpy(out->selection.origin, view->origin, sizeof view->origin);
    out->selection.rank = 0;
    for (unsigned axis = 0; axis < view->rank; axis++)
        if (view->axes[axis].count > 1)
            out->selection.axes[out->selection.rank++] = view->axes[axis];
    seal(grid, out);
}

bool pz_pass_of_loop(const struct pz_grid *grid, const struct pz_pass *single,
                     struct pz_loop_move move, struct pz_pass *out, uint64_t *offset)
{
    const struct pz_selection *from = &single->selection;
    unsigned axis = move.axis, place = from->rank;
    struct pz_select_axis moved = {axis, 1, 1};

    for (unsigned i = 0; i < from->rank; i++)
        if (from->axes[i].source_axis == axis)
            moved = from->axes[place = i];
    /* Moving along the outermost axis only makes that axis longer. Any other gets a new one. */
    bool extends = place == 0 && from->rank > 0;
    uint64_t pace = pz_select_axis_pace(&moved), origin = from->origin[axis];
    uint64_t below = origin / pace, above = (grid->shape[axis] - 1 - origin) / pace;
    uint64_t block = extends ? 1 : moved.count,
             advance = move.distance ? move.distance / pace : block;
    /* Blocks that lie further apart are a loop that skips some. */
    if (move.distance % pace || advance >= 2 * block)
        return false;
    uint64_t before = (moved.step > 0 ? below : above) / advance;
    uint64_t count = before + ((moved.step > 0 ? above : below) + 1 - block) / advance + 1;
    if (count == (extends ? moved.count : 1) || from->rank + !extends > PZ_RANK_MAX ||
        (!extends && pz_mul_capped(count, single->bytes) > INT64_MAX / 2))
        return false;

    struct pz_selection *to = &out->selection;
    *to = *from;
    to->rank += !extends;
    memcpy(to->axes + !extends, from->axes, from->rank * sizeof *from->axes);
    to->axes[0] = (struct pz_select_axis){axis, moved.step * (int64_t)advance, count};
    to->origin[axis] -= before * (uint64_t)to->axes[0].step;
    seal(grid, out);
    *offset = before * (out->bytes / count);
    return true;
}

/* How many indices along an axis of the pass fall into one chunk, at most. */
static uint64_t depth_of(const struct pz_grid *grid, const struct pz_select_axis *axis)
{
    return pz_min(pz_div_up(grid->chunk[axis->source_axis], pz_select_axis_pace(axis)),
                  axis->count);
}

/* Blocks that are thicker than a chunk still share one with the next, unless they meet at its edge.
 */
static bool straddles(const struct pz_grid *grid, const struct pz_selection *selection)
{
    const struct pz_select_axis *loop = selection->axes;
    uint64_t chunk = grid->chunk[loop->source_axis];
    uint64_t edge = selection->origin[loop->source_axis] + (loop->step < 0);

    for (unsigned axis = 1; axis < selection->rank; axis++)
        if (selection->axes[axis].source_axis == loop->source_axis)
            return pz_select_axis_pace(loop) % chunk || edge % chunk ||
                   pz_select_axis_pace(loop) <
                       selection->axes[axis].count * pz_select_axis_pace(&selection->axes[axis]);
    return false;
}

/* Bounds the chunks under `corner` and the axes from `first` on. That one has `planes` indices. */
static void bound_cells(const struct pz_grid *grid, const struct pz_selection *selection,
                        const uint64_t *corner, unsigned first, uint64_t planes,
                        struct pz_layer *out)
{
    out->memory = grid->chunk_bytes;
    for (unsigned source_axis = 0; source_axis < grid->rank; source_axis++) {
        uint64_t low = corner[source_axis], high = low, points = 1;
        for (unsigned i = first; i < selection->rank; i++) {
            const struct pz_select_axis *axis = &selection->axes[i];
            uint64_t count = i == first ? planes : axis->count;
            if (axis->source_axis != source_axis)
                continue;
            *(axis->step < 0 ? &low : &high) += (count - 1) * (uint64_t)axis->step;
            points *= count;
        }
        struct pz_range cells = {low / grid->chunk[source_axis],
                                 high / grid->chunk[source_axis] + 1};
        out->cells[source_axis] = cells;
        out->memory = pz_mul_capped(out->memory, pz_min(points, pz_range_length(cells)));
    }
    out->memory = pz_min(out->memory, UINT64_MAX >> 8); /* so that sums cannot overflow */
}

bool pz_pass_layer(const struct pz_grid *grid, const struct pz_pass *pass, uint64_t position,
                   unsigned first_axis, struct pz_layer *out)
{
    const struct pz_selection *selection = &pass->selection;
    uint64_t corner[PZ_RANK_MAX], plane = pass->bytes, index = 0, planes = 1;
    unsigned i = 0;

    if (first_axis > 0 && first_axis >= selection->rank)
        return false;
    memcpy(corner, selection->origin, grid->rank * sizeof *corner);
    for (; i < selection->rank; i++) {
        const struct pz_select_axis *axis = &selection->axes[i];
        plane /= axis->count;
        index = position / plane % axis->count;
        corner[axis->source_axis] += index * (uint64_t)axis->step;
        if (i + 1 < selection->rank &&
            (i < first_axis ||
             (depth_of(grid, axis) == 1 && !(i == 0 && straddles(grid, selection)))))
            continue;
        uint64_t chunk = grid->chunk[axis->source_axis], pace = pz_select_axis_pace(axis);
        uint64_t below = corner[axis->source_axis] % chunk, above = chunk - 1 - below;
        uint64_t before = pz_min((axis->step > 0 ? below : above) / pace, index);
        planes = before + pz_min((axis->step > 0 ? above : below) / pace + 1, axis->count - index);
        corner[axis->source_axis] -= before * (uint64_t)axis->step;
        position -= before * plane;
        break;
    }
    out->axis = i;
    out->plane_bytes = plane;
    out->bytes.start = position - position % plane;
    out->bytes.end = out->bytes.start + planes * plane;
    bound_cells(grid, selection, corner, i, planes, out);
    return true;
}

double pz_layer_overlap(const struct pz_layer *a, const struct pz_layer *b, unsigned rank)
{
    double fraction = 1;

    for (unsigned axis = 0; axis < rank; axis++) {
        struct pz_range x = a->cells[axis], y = b->cells[axis];
        if (!pz_ranges_meet(x, y))
            return 0;
        fraction *=
            (double)(pz_min(x.end, y.end) - pz_max(x.start, y.start)) / (double)pz_range_length(x);
    }
    return fraction;
}

bool pz_pass_is_scattered(const struct pz_grid *grid, const struct pz_pass *pass,
                          uint64_t view_bytes)
{
    const struct pz_selection *selection = &pass->selection;
    uint64_t size = grid->element_bytes, left = pz_div_up(pz_min(TYPICAL_READ, view_bytes), size);
    /* What one read takes from a chunk, and what the whole pass does: in all, and side by side. */
    uint64_t piece = size, all = size, run = size, longest_run = size;
    unsigned innermost = 0;

    for (unsigned i = selection->rank; i-- > 0;) {
        const struct pz_select_axis *axis = &selection->axes[i];
        uint64_t depth = depth_of(grid, axis), covered = pz_min(depth, left);
        piece *= covered;
        all *= depth;
        left = pz_div_up(left, axis->count);
        if (depth > 1 && axis->source_axis >= innermost) {
            innermost = axis->source_axis + 1;
            run = size * covered;
            longest_run = size * depth;
        }
    }
    return (piece < VISIT_BYTES && GAIN_MIN * piece <= all) ||
           (run < SHORT_RUN_BYTES && GAIN_MIN * run <= longest_run);
}
