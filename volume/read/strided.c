#include "volume/read/strided.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/cpu.h"
#include "volume/read/transpose.h"

enum {
    LINE_BYTES = 64,
    SHORT_LOOP = 8, /* an innermost loop with fewer turns spends its time starting and ending */
    BAND = 128,     /* turns of the innermost loop whose lines stay in the L1 cache together */
};

void pz_strided_plan(struct pz_strided *plan, const struct pz_span *spans, unsigned rank,
                     const int64_t *from, size_t element_bytes)
{
    struct pz_loop *loops = plan->loops;
    unsigned depth = 0;

    for (unsigned axis = 0; axis < rank; axis++) {
        const struct pz_span *span = &spans[axis];
        struct pz_loop loop = {span->count, from ? from[axis] : 0, span->stride};
        if (loop.count == 1)
            continue;
        if (depth > 0 && loops[depth - 1].from == loop.from * (int64_t)loop.count &&
            loops[depth - 1].to == loop.to * (int64_t)loop.count)
            loop.count *= loops[--depth].count;
        loops[depth++] = loop;
    }

    plan->run = element_bytes;
    if (depth > 0 && loops[depth - 1].from == (int64_t)element_bytes &&
        loops[depth - 1].to == (int64_t)element_bytes)
        plan->run *= loops[--depth].count;
    plan->depth = depth;
}

void pz_strided_extent(const struct pz_strided *plan, int64_t *low, int64_t *high)
{
    *low = 0;
    *high = (int64_t)plan->run;
    for (unsigned i = 0; i < plan->depth; i++) {
        int64_t span = plan->loops[i].to * (int64_t)(plan->loops[i].count - 1);
        *(span < 0 ? low : high) += span;
    }
}

uint64_t pz_strided_bytes(const struct pz_strided *plan)
{
    uint64_t bytes = plan->run;

    for (unsigned i = 0; i < plan->depth; i++)
        bytes *= plan->loops[i].count;
    return bytes;
}

uint64_t pz_strided_source_bytes(const struct pz_strided *plan)
{
    uint64_t bytes = plan->run;

    for (unsigned i = 0; i < plan->depth; i++)
        bytes += (plan->loops[i].count - 1) * (uint64_t)plan->loops[i].from;
    return bytes;
}

/* Inlined with a constant `run`, the memcpy() becomes a few moves. */
PZ_INLINE void copy_runs(struct pz_loop loop, size_t run, const uint8_t *from, uint8_t *to)
{
    for (int64_t i = 0; i < (int64_t)loop.count; i++)
        memcpy(to + i * loop.to, from + i * loop.from, run);
}

static void repeat(const uint8_t *value, size_t value_bytes, uint8_t *to, size_t bytes)
{
    memcpy(to, value, value_bytes);
    for (size_t done = value_bytes; done < bytes; done *= 2)
        memcpy(to + done, to, pz_min(done, bytes - done));
}

static void copy_innermost(struct pz_loop loop, size_t run, const uint8_t *from, uint8_t *to)
{
    if (loop.from == 0 && loop.to == (int64_t)run) {
        repeat(from, run, to, run * loop.count);
        return;
    }
#define FIXED(size)                                                                                \
    case size:                                                                                     \
        copy_runs(loop, size, from, to);                                                           \
        break
    switch (run) {
        FIXED(1);
        FIXED(2);
        FIXED(4);
        FIXED(8);
        FIXED(16);
        FIXED(32);
        FIXED(64);
        FIXED(128);
        FIXED(256);
    default:
        copy_runs(loop, run, from, to);
    }
}

/* The two innermost loops, when neither side is read or written in long runs. */
static void copy_matrix(struct pz_loop outer, struct pz_loop inner, size_t run, const uint8_t *from,
                        uint8_t *to)
{
    struct pz_transpose matrix = {run, inner.count, outer.count, inner.from, outer.to};

    if (outer.from == (int64_t)run && inner.to == (int64_t)run && pz_transpose_suits(&matrix)) {
        pz_transpose(&matrix, from, to);
        return;
    }
    if (inner.count < SHORT_LOOP && outer.count > inner.count) {
        struct pz_loop shorter = inner;
        inner = outer;
        outer = shorter;
    }
    for (int64_t done = 0; done < (int64_t)inner.count; done += BAND) {
        struct pz_loop band = {pz_min(BAND, inner.count - (uint64_t)done), inner.from, inner.to};
        for (int64_t i = 0; i < (int64_t)outer.count; i++)
            copy_innermost(band, run, from + done * inner.from + i * outer.from,
                           to + done * inner.to + i * outer.to);
    }
}

static void copy_loops(const struct pz_loop *loops, unsigned depth, size_t run, const uint8_t *from,
                       uint8_t *to)
{
    if (depth == 0)
        memcpy(to, from, run);
    else if (depth == 1)
        copy_innermost(*loops, run, from, to);
    else if (depth == 2 && run < LINE_BYTES)
        copy_matrix(loops[0], loops[1], run, from, to);
    else
        for (int64_t i = 0; i < (int64_t)loops->count; i++)
            copy_loops(loops + 1, depth - 1, run, from + i * loops->from, to + i * loops->to);
}

void pz_strided_copy(const struct pz_strided *plan, const uint8_t *from, uint8_t *to)
{
    struct pz_loop loops[PZ_RANK_MAX];
    unsigned depth = plan->depth;

    if (depth < 2 || plan->run >= LINE_BYTES) {
        copy_loops(plan->loops, depth, plan->run, from, to);
        return;
    }
    /* Writes go in the order of the buffer, since a line that is half written costs the most. */
    for (unsigned i = 0; i < depth; i++) {
        unsigned at = i;
        for (; at > 0 && llabs(loops[at - 1].to) < llabs(plan->loops[i].to); at--)
            loops[at] = loops[at - 1];
        loops[at] = plan->loops[i];
    }
    /* The loop that reads side by side comes next, so that each line that is read is used up too.
     */
    for (unsigned i = 0; i + 2 < depth; i++) {
        struct pz_loop loop = loops[i];
        if (loop.from < loops[i + 1].from && loop.from < loops[depth - 1].from) {
            loops[i] = loops[i + 1];
            loops[i + 1] = loop;
        }
    }
    copy_loops(loops, depth, plan->run, from, to);
}
