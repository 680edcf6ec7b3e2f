#include "volume/mosaic/bounds.h"

#include <stdlib.h>

#include "base/arith.h"

/*
 * A balanced tree in preorder. The node over n boxes is followed by the subtree over the first
 * n / 2 of them, then by that over the rest. Each node has the box that encloses all below it.
 */
struct pz_bounds {
    unsigned rank;
    uint32_t count;
    uint32_t *order;
    struct pz_range nodes[];
};

struct subtree {
    size_t node;
    uint32_t first, count;
};

static struct subtree left_of(struct subtree tree)
{
    return (struct subtree){tree.node + 1, tree.first, tree.count / 2};
}

static struct subtree right_of(struct subtree tree)
{
    uint32_t half = tree.count / 2;
    return (struct subtree){tree.node + 2 * (size_t)half, tree.first + half, tree.count - half};
}

struct sorting {
    const struct pz_range *boxes;
    unsigned rank, axis;
};

static int by_first(const void *a, const void *b, void *arg)
{
    const struct sorting *by = arg;
    uint64_t x = by->boxes[(size_t) * (const uint32_t *)a * by->rank + by->axis].start;
    uint64_t y = by->boxes[(size_t) * (const uint32_t *)b * by->rank + by->axis].start;
    return (x > y) - (x < y);
}

/* `sorted.axis` is the axis by which the boxes are in order already, or the rank for none. */
static void build(struct pz_bounds *bounds, struct subtree tree, struct sorting sorted)
{
    unsigned rank = bounds->rank, best_axis = sorted.axis;
    uint32_t *order = bounds->order + tree.first;
    double best_spread = 0;
    for (unsigned axis = 0; axis < rank; axis++) {
        struct pz_range all = {UINT64_MAX, 0};
        double widths = 0;
        for (uint32_t i = 0; i < tree.count; i++) {
            struct pz_range range = sorted.boxes[(size_t)order[i] * rank + axis];
            all = (struct pz_range){pz_min(all.start, range.start), pz_max(all.end, range.end)};
            widths += (double)(range.end - range.start);
        }
        bounds->nodes[tree.node * rank + axis] = all;
        /* Split along the axis that has room for the most boxes side by side. */
        double spread = (double)(all.end - all.start) / widths;
        if (spread > best_spread) {
            best_spread = spread;
            best_axis = axis;
        }
    }
    if (tree.count == 1)
        return;
    if (best_axis != sorted.axis) {
        sorted.axis = best_axis;
        qsort_r(order, tree.count, sizeof *order, by_first, &sorted);
    }
    build(bounds, left_of(tree), sorted);
    build(bounds, right_of(tree), sorted);
}

struct pz_bounds *pz_bounds_new(const struct pz_range *boxes, uint32_t count, unsigned rank)
{
    size_t ranges = 2 * (size_t)count * rank;
    struct pz_bounds *bounds =
        malloc(sizeof *bounds + ranges * sizeof(struct pz_range) + count * sizeof(uint32_t));
    if (!bounds)
        return NULL;
    *bounds = (struct pz_bounds){rank, count, (uint32_t *)(bounds->nodes + ranges)};
    for (uint32_t i = 0; i < count; i++)
        bounds->order[i] = i;
    if (count > 0)
        build(bounds, (struct subtree){0, 0, count}, (struct sorting){boxes, rank, rank});
    return bounds;
}

void pz_bounds_free(struct pz_bounds *bounds)
{
    free(bounds);
}

static bool search(const struct pz_bounds *bounds, struct subtree tree, const struct pz_range *box,
                   bool (*found)(void *arg, uint32_t index), void *arg)
{
    const struct pz_range *node = bounds->nodes + tree.node * bounds->rank;
    for (unsigned axis = 0; axis < bounds->rank; axis++)
        if (node[axis].start >= box[axis].end || box[axis].start >= node[axis].end)
            return true;
    if (tree.count == 1)
        return found(arg, bounds->order[tree.first]);
    return search(bounds, left_of(tree), box, found, arg) &&
           search(bounds, right_of(tree), box, found, arg);
}

bool pz_bounds_search(const struct pz_bounds *bounds, const struct pz_range *box,
                      bool (*found)(void *arg, uint32_t index), void *arg)
{
    return bounds->count == 0 ||
           search(bounds, (struct subtree){0, 0, bounds->count}, box, found, arg);
}
