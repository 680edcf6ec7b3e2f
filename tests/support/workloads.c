#include "tests/support/workloads.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/arith.h"
#include "volume/transform/select.h"

/* Spread evenly over the orders of magnitude. */
static double draw_between(struct rng *rng, double low, double high)
{
    return low * pow(high / low, (double)rng_below(rng, 1 << 20) / (1 << 20));
}

static bool draw_dataset(struct rng *rng, uint64_t bytes, uint64_t chunks, struct workload *out)
{
    struct pz_array *array = &out->array;

    *array = (struct pz_array){.dtype = {PZ_UINT, 1U << rng_below(rng, 4)},
                               .rank = 2 + rng_below(rng, 4)};
    out->chunk_bytes = array->dtype.size;
    out->chunk_count = 1;
    double side = pow((double)bytes / array->dtype.size, 1.0 / array->rank);
    for (unsigned axis = 0; axis < array->rank; axis++) {
        uint64_t length = array->shape[axis] = 2 + (uint64_t)draw_between(rng, side / 8, side * 8);
        uint64_t kind = rng_below(rng, 4);
        out->chunk[axis] = kind == 0   ? 1
                           : kind == 1 ? length
                                       : (uint64_t)draw_between(rng, 2, (double)length);
        out->chunk_bytes *= out->chunk[axis];
        out->chunk_count *= pz_div_up(length, out->chunk[axis]);
    }
    return pz_array_bytes(array) >= bytes / 4 && pz_array_bytes(array) <= bytes &&
           out->chunk_bytes >= PZ_KIB && out->chunk_count <= chunks;
}

static void draw_view(struct rng *rng, struct workload *out)
{
    struct pz_selection *view = &out->view;
    bool transposed = rng_below(rng, 3);

    pz_selection_all(&out->array, view);
    out->touched_bytes = out->chunk_bytes;
    for (unsigned axis = 0; axis < view->rank; axis++) {
        uint64_t length = out->array.shape[axis], cells = 0, last = UINT64_MAX;
        uint64_t first = rng_below(rng, 5) ? 0 : rng_below(rng, length / 2);
        uint64_t step = rng_below(rng, 5) ? 1 : 2 + rng_below(rng, 3);
        uint64_t count = pz_div_up(length - first, step);
        bool reversed = rng_below(rng, 8) == 0;
        for (uint64_t at = first; at < length; last = at / out->chunk[axis], at += step)
            cells += at / out->chunk[axis] != last;
        out->touched_bytes *= cells;
        view->origin[axis] = reversed ? first + (count - 1) * step : first;
        unsigned place = transposed ? rng_below(rng, axis + 1) : axis;
        view->axes[axis] = view->axes[place];
        view->axes[place] =
            (struct pz_select_axis){axis, reversed ? -(int64_t)step : (int64_t)step, count};
    }
}

static uint64_t bytes_of(const struct workload *workload, const struct pz_selection *selection)
{
    struct pz_array array;

    pz_selection_array(selection, workload->array.dtype, &array);
    return pz_array_bytes(&array);
}

static bool draw_readers(struct rng *rng, struct workload *out)
{
    uint64_t bytes = bytes_of(out, &out->view);

    out->style = rng_below(rng, 2) ? BY_RANGES : rng_below(rng, 3) ? BY_SLICES : BY_BLOCKS;
    out->sharing = IN_PARTS;
    out->backwards = rng_below(rng, 3) == 0;
    out->read_bytes = rng_below(rng, 2) ? 128 * PZ_KIB : PZ_MIB;
    out->loop_axis = out->style == BY_BLOCKS ? 1 + rng_below(rng, out->view.rank - 1) : 0;
    uint64_t length = out->view.axes[out->loop_axis].count;
    if (out->style == BY_RANGES) {
        /* Frames as ImageJ reads them, or blocks as dd does. */
        uint64_t frame = out->array.dtype.size * out->view.axes[out->view.rank - 1].count *
                         out->view.axes[out->view.rank - 2].count;
        out->unit_size = rng_below(rng, 2) && frame >= 64 * PZ_KIB && frame < bytes
                             ? frame
                             : PZ_MIB << rng_below(rng, 3);
        out->units = pz_div_up(bytes, out->unit_size);
    } else {
        out->unit_size =
            out->style == BY_BLOCKS || rng_below(rng, 3) == 0 ? 1 + rng_below(rng, 8) : 1;
        out->units = length / out->unit_size;
        if (length % out->unit_size || out->units > 1024)
            return false;
    }
    out->reader_count =
        rng_below(rng, 3) ? (unsigned)draw_between(rng, 1, WORKLOAD_READERS_MAX + 1) : 1;
    for (unsigned i = 0; i < out->reader_count; i++)
        out->readers[i] = (struct workload_reader){
            .units = {out->units * i / out->reader_count, out->units * (i + 1) / out->reader_count},
            .speed = (unsigned)draw_between(rng, 1, 17)};
    return out->units >= out->reader_count;
}

void workload_draw(struct rng *rng, uint64_t bytes, uint64_t chunks, struct workload *out)
{
    do {
        while (!draw_dataset(rng, bytes, chunks, out))
            continue;
        draw_view(rng, out);
        out->cache_bytes = (uint64_t)((double)out->touched_bytes * draw_between(rng, 1.0 / 16, 4));
        out->threads = (unsigned)draw_between(rng, 1, 129);
    } while (out->chunk_bytes > out->cache_bytes / 3 || !draw_readers(rng, out));
}

void workload_rewind(struct workload *workload)
{
    workload->units_taken = 0;
    for (unsigned i = 0; i < workload->reader_count; i++)
        workload->readers[i].units_done = 0;
}

/* `units` or more if none is left for the reader. */
static uint64_t take_unit(struct workload *workload, unsigned index)
{
    const struct workload_reader *reader = &workload->readers[index];

    if (workload->sharing == IN_TURN)
        return index + reader->units_done * workload->reader_count;
    if (workload->sharing == FROM_QUEUE)
        return workload->units_taken++;
    if (reader->units_done == pz_range_length(reader->units))
        return workload->units;
    return workload->backwards ? reader->units.end - 1 - reader->units_done
                               : reader->units.start + reader->units_done;
}

bool workload_next(struct workload *workload, unsigned index, struct pz_selection *selection,
                   struct pz_range *bytes)
{
    struct workload_reader *reader = &workload->readers[index];

    if (reader->bytes_done == 0 && (reader->unit = take_unit(workload, index)) >= workload->units)
        return false;
    uint64_t first = reader->unit * workload->unit_size;
    *selection = workload->view;
    if (workload->style != BY_RANGES) {
        struct pz_select_axis *axis = &selection->axes[workload->loop_axis];
        selection->origin[axis->source_axis] += first * (uint64_t)axis->step;
        axis->count = workload->unit_size;
    }
    struct pz_range all = {0, bytes_of(workload, selection)};
    if (workload->style == BY_RANGES)
        all = (struct pz_range){first, pz_min(first + workload->unit_size, all.end)};
    bytes->start = all.start + reader->bytes_done;
    bytes->end = pz_min(bytes->start + workload->read_bytes, all.end);
    reader->bytes_done = bytes->end < all.end ? bytes->end - all.start : 0;
    reader->units_done += bytes->end == all.end;
    return true;
}

uint64_t workload_bound(const struct workload *workload)
{
    uint64_t v = workload->touched_bytes, c = workload->cache_bytes;
    uint64_t bound = 2 * workload->reader_count * pz_div_up(4 * v + c, 4 * c) * v;

    return workload->chunk_bytes > c / 8 ? 2 * bound : bound;
}

const char *workload_text(const struct workload *workload)
{
    static const char *const styles[] = {"ranges", "slices", "blocks"};
    static const char *const sharings[] = {"", " in turn", " from a queue"};
    static char text[1024];
    int used = sprintf(text, "%u-byte", workload->array.dtype.size);

    for (unsigned axis = 0; axis < workload->array.rank; axis++)
        used += sprintf(text + used, " %" PRIu64 "/%" PRIu64, workload->array.shape[axis],
                        workload->chunk[axis]);
    used += sprintf(text + used, ", view");
    for (const struct pz_select_axis *axis = workload->view.axes;
         axis < workload->view.axes + workload->view.rank; axis++)
        used += sprintf(text + used, " %u:%" PRIu64 "*%" PRId64, axis->source_axis, axis->count,
                        axis->step);
    sprintf(text + used,
            ", %u readers%s by %s of %" PRIu64 " on axis %u in reads of %" PRIu64
            ", %u threads, cache %" PRIu64 " KiB = %.2f V = %.1f chunks",
            workload->reader_count,
            workload->backwards ? " backwards" : sharings[workload->sharing],
            styles[workload->style], workload->unit_size, workload->loop_axis, workload->read_bytes,
            workload->threads, workload->cache_bytes / PZ_KIB,
            (double)workload->cache_bytes / (double)workload->touched_bytes,
            (double)workload->cache_bytes / (double)workload->chunk_bytes);
    return text;
}
