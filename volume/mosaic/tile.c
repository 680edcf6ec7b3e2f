#include "volume/mosaic/tile.h"

#include <stdlib.h>

enum { NO_AXIS = PZ_RANK_MAX };

struct tile_axis {
    struct pz_stripe to, from; /* equally long */
    unsigned source_axis;      /* NO_AXIS for a length of 1 */
};

struct pz_tile {
    struct pz_volume *source;
    unsigned rank;
    uint64_t *corner; /* the first element, by source axis */
    struct tile_axis axes[];
};

/* Blocks that touch, and a lone block, are dense. Afterwards a block of 1 means an even step. */
static struct pz_stripe shortened(struct pz_stripe stripe, uint64_t length)
{
    if (stripe.block == stripe.stride || length <= stripe.block)
        return pz_stripe_dense(stripe.start, length);
    stripe.length = length;
    return stripe;
}

/* False if nothing is left. */
static bool pair_axes(struct pz_tile *tile, const struct pz_array *array,
                      const struct pz_stripe *to, const struct pz_stripe *from)
{
    const struct pz_array *source = &tile->source->array;
    for (unsigned axis = 0; axis < source->rank; axis++) {
        if (pz_stripe_below(&from[axis], source->shape[axis]) == 0)
            return false;
        tile->corner[axis] = from[axis].start;
    }
    unsigned next = 0;
    for (unsigned axis = 0; axis < array->rank; axis++) {
        uint64_t length = pz_stripe_below(&to[axis], array->shape[axis]);
        if (length == 0)
            return false;
        struct tile_axis pair = {.from = pz_stripe_dense(0, 1), .source_axis = NO_AXIS};
        if (to[axis].length > 1) {
            while (from[next].length == 1)
                next++;
            length = pz_min(length, pz_stripe_below(&from[next], source->shape[next]));
            pair.from = shortened(from[next], length);
            pair.source_axis = next++;
        }
        pair.to = shortened(to[axis], length);
        tile->axes[axis] = pair;
    }
    return true;
}

enum pz_status pz_tile_new(const struct pz_array *array, const struct pz_stripe *to,
                           struct pz_volume *source, const struct pz_stripe *from,
                           struct pz_tile **out, struct pz_error *err)
{
    struct pz_tile *tile = malloc(sizeof *tile + array->rank * sizeof(struct tile_axis) +
                                  source->array.rank * sizeof(uint64_t));
    if (!tile)
        return pz_fail_memory(err);
    *tile = (struct pz_tile){PZ_HOLD(source), array->rank, (uint64_t *)(tile->axes + array->rank)};
    *out = pair_axes(tile, array, to, from) ? tile : NULL;
    if (!*out)
        pz_tile_free(tile);
    return PZ_OK;
}

void pz_tile_free(struct pz_tile *tile)
{
    PZ_DROP(tile->source);
    free(tile);
}

const struct pz_volume *pz_tile_source(const struct pz_tile *tile)
{
    return tile->source;
}

uint64_t pz_tile_elements(const struct pz_tile *tile)
{
    uint64_t elements = 1;
    for (unsigned axis = 0; axis < tile->rank; axis++)
        elements *= tile->axes[axis].to.length;
    return elements;
}

void pz_tile_bounds(const struct pz_tile *tile, struct pz_range *box)
{
    for (unsigned axis = 0; axis < tile->rank; axis++) {
        const struct pz_stripe *to = &tile->axes[axis].to;
        box[axis] = (struct pz_range){to->start, pz_stripe_end(to)};
    }
}

bool pz_tiles_share_first_chunk(const struct pz_tile *a, const struct pz_tile *b)
{
    for (unsigned axis = 0; a->source == b->source && axis < a->source->array.rank; axis++)
        if (a->corner[axis] / a->source->chunking.shape[axis] !=
            b->corner[axis] / a->source->chunking.shape[axis])
            return false;
    return a->source == b->source;
}

uint64_t pz_tile_first_chunk(const struct pz_tile *tile, struct pz_range *bounds)
{
    uint64_t elements = 1;
    for (unsigned axis = 0; axis < tile->rank; axis++) {
        const struct tile_axis *pair = &tile->axes[axis];
        uint64_t used = 1;
        if (pair->source_axis != NO_AXIS)
            used = pz_stripe_below(
                &pair->from, pair->from.start + tile->source->chunking.shape[pair->source_axis]);
        /* Up to where the next chunk would begin, so that interleaved sources get a common extent.
         */
        bounds[axis] = (struct pz_range){pair->to.start, used > 1 ? pz_stripe_at(&pair->to, used)
                                                                  : pair->to.start + 1};
        elements *= used;
    }
    return elements;
}

uint64_t pz_tile_hash(uint64_t seed, const struct pz_tile *tile)
{
    seed = pz_hash(seed ^ tile->source->identity, tile->corner,
                   tile->source->array.rank * sizeof *tile->corner);
    for (const struct tile_axis *pair = tile->axes; pair < tile->axes + tile->rank; pair++)
        seed = pz_hash(pz_hash(seed + pair->source_axis, &pair->to, sizeof pair->to), &pair->from,
                       sizeof pair->from);
    return seed;
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    for (uint64_t rest = a % b; rest != 0; rest = a % b) {
        a = b;
        b = rest;
    }
    return b;
}

/* Whether no index of `b`, folded onto the period of `a`, falls into its block. */
static bool misses(const struct pz_stripe *a, const struct pz_stripe *b)
{
    bool dense = b->stride == 1;
    uint64_t period = dense ? a->stride : common_divisor(a->stride, b->stride);
    uint64_t phase = (b->start % period + period - a->start % period) % period;
    return phase >= a->block && phase + (dense ? b->length : b->block) <= period;
}

bool pz_tiles_interleave(const struct pz_tile *a, const struct pz_tile *b)
{
    for (unsigned axis = 0; axis < a->rank; axis++) {
        const struct pz_stripe *x = &a->axes[axis].to, *y = &b->axes[axis].to;
        if (x->stride > 1 ? misses(x, y) : y->stride > 1 && misses(y, x))
            return true;
    }
    return false;
}

/* Elements of a span that are evenly spaced both in it and in the source. */
struct run {
    uint64_t first, step, count; /* within the span */
    uint64_t source_start, source_step;
};

/* Moves `*at` to the span's next element that `to` holds, and gives its number in the stripe. */
static bool seek(const struct pz_stripe *to, const struct pz_span *span, uint64_t *at,
                 uint64_t *number)
{
    while (*at < span->count) {
        uint64_t place = span->start + *at * span->step;
        *number = pz_stripe_below(to, place);
        if (*number == to->length)
            return false;
        uint64_t next = pz_stripe_at(to, *number);
        if (next == place)
            return true;
        *at += pz_div_up(next - place, span->step);
    }
    return false;
}

/* How many steps from index `number` on stay inside the stripe's block. */
static uint64_t steps_in_block(const struct pz_stripe *stripe, uint64_t number, uint64_t step)
{
    return stripe->block == 1 ? UINT64_MAX
                              : pz_div_up(stripe->block - number % stripe->block, step);
}

/* Finds the run after `run`, which starts zeroed. */
static bool next_run(const struct tile_axis *pair, const struct pz_span *span, struct run *run)
{
    const struct pz_stripe *to = &pair->to, *from = &pair->from;
    uint64_t at = run->count ? run->first + (run->count - 1) * run->step + 1 : 0;
    uint64_t number;
    if (!seek(to, span, &at, &number))
        return false;
    /* Two even steps meet again after their least common multiple. */
    uint64_t divisor = to->block == 1 ? common_divisor(span->step, to->stride) : 1;
    uint64_t step = to->block == 1 ? to->stride / divisor : 1;
    uint64_t number_step = span->step / divisor;

    uint64_t count =
        pz_min(pz_div_up(span->count - at, step), pz_div_up(to->length - number, number_step));
    count = pz_min(count, steps_in_block(to, number, number_step));
    count = pz_min(count, steps_in_block(from, number, number_step));
    *run = (struct run){at, 1, count, pz_stripe_at(from, number), 1};
    if (count > 1) {
        run->step = step;
        run->source_step = number_step * (from->block == 1 ? from->stride : 1);
    }
    return true;
}

uint64_t pz_tile_share(const struct pz_tile *tile, const struct pz_box *box)
{
    uint64_t elements = 1;
    for (unsigned axis = 0; axis < tile->rank && elements > 0; axis++) {
        const struct tile_axis *pair = &tile->axes[axis];
        const struct pz_span *span = &box->spans[axis];
        uint64_t length = 0;
        if (span->step == 1)
            length = pz_stripe_below(&pair->to, span->start + span->count) -
                     pz_stripe_below(&pair->to, span->start);
        else
            for (struct run run = {0}; next_run(pair, span, &run);)
                length += run.count;
        elements *= length;
    }
    return elements;
}

struct walk {
    const struct pz_tile *tile;
    const struct pz_box *box;
    struct pz_box part; /* in the source */
    struct pz_visitor *visitor;
};

static enum pz_status visit_runs(struct walk *walk, unsigned axis, int64_t offset,
                                 struct pz_error *err)
{
    const struct pz_tile *tile = walk->tile;
    if (axis == tile->rank) {
        walk->part.offset = offset;
        return tile->source->visit(tile->source, &walk->part, walk->visitor, err);
    }
    const struct tile_axis *pair = &tile->axes[axis];
    const struct pz_span *span = &walk->box->spans[axis];
    for (struct run run = {0}; next_run(pair, span, &run);) {
        if (pair->source_axis != NO_AXIS)
            walk->part.spans[pair->source_axis] = (struct pz_span){
                run.source_start, run.source_step, run.count, span->stride * (int64_t)run.step};
        PZ_TRY(visit_runs(walk, axis + 1, offset + (int64_t)run.first * span->stride, err));
    }
    return PZ_OK;
}

enum pz_status pz_tile_visit(const struct pz_tile *tile, const struct pz_box *box,
                             struct pz_visitor *visitor, struct pz_error *err)
{
    struct walk walk = {.tile = tile, .box = box, .visitor = visitor};
    const struct pz_array *source = &tile->source->array;
    for (unsigned axis = 0; axis < source->rank; axis++)
        walk.part.spans[axis] = (struct pz_span){tile->corner[axis], 1, 1, source->dtype.size};
    return visit_runs(&walk, 0, box->offset, err);
}
