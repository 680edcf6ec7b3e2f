#include "cache/planner/slabs.h"

#include <math.h>
#include <stdlib.h>

enum {
    SLABS_MAX = 64, /* each read looks through them all */
    WINDOWS_PER_RUN = 3,
};

#define EACH_SLAB(slab, slabs)                                                                     \
    for (struct pz_slab * (slab) = PZ_CONTAINER((slabs)->all.next, struct pz_slab, link);          \
         &(slab)->link != &(slabs)->all;                                                           \
         (slab) = PZ_CONTAINER((slab)->link.next, struct pz_slab, link))

static const struct pz_slab_window *
window_meeting(const struct pz_slab *slab, const struct pz_pass *pass, struct pz_range bytes)
{
    for (const struct pz_slab_window *window = slab->windows;
         window < slab->windows + slab->window_count; window++)
        if (window->pass.identity == pass->identity && pz_ranges_meet(window->bytes, bytes))
            return window;
    return NULL;
}

const struct pz_slab_window *pz_slabs_find(const struct pz_slabs *slabs, const struct pz_pass *pass,
                                           uint64_t position, struct pz_slab **out)
{
    EACH_SLAB(slab, slabs)
    {
        const struct pz_slab_window *window =
            window_meeting(slab, pass, (struct pz_range){position, position + 1});
        if (window) {
            *out = slab;
            return window;
        }
    }
    return NULL;
}

static bool is_pending(const struct pz_slab *slab)
{
    return slab->readers && !slab->ready;
}

uint64_t pz_slabs_pending(const struct pz_slabs *slabs, uint64_t device, bool others)
{
    uint64_t bytes = 0;

    EACH_SLAB(slab, slabs)
    if (is_pending(slab) && (slab->device != device) == others)
        bytes += slab->bytes;
    return bytes;
}

static void destroy(struct pz_ref *ref)
{
    free(PZ_CONTAINER(ref, struct pz_slab, ref));
}

struct pz_slab *pz_slab_new(unsigned runs)
{
    struct pz_slab *slab =
        calloc(1, sizeof *slab + (size_t)runs * WINDOWS_PER_RUN * sizeof *slab->windows);

    if (slab)
        pz_ref_init(&slab->ref, destroy);
    return slab;
}

void pz_slab_add(struct pz_slab *slab, const struct pz_pass *pass, struct pz_range bytes)
{
    for (const struct pz_slab_window *met; (met = window_meeting(slab, pass, bytes));) {
        bytes.start = pz_min(bytes.start, met->bytes.start);
        bytes.end = pz_max(bytes.end, met->bytes.end);
        slab->windows[met - slab->windows] = slab->windows[--slab->window_count];
    }
    slab->windows[slab->window_count++] = (struct pz_slab_window){.bytes = bytes, .pass = *pass};
    slab->bytes = 0;
    for (unsigned i = 0; i < slab->window_count; i++) {
        slab->windows[i].offset = slab->bytes;
        slab->bytes += pz_range_length(slab->windows[i].bytes);
    }
}

/* What is still to be added for one run. */
struct allotment {
    struct pz_slab *slab;
    const struct pz_run *run;
    uint64_t left, element_bytes;
};

/* Adds as much of a range as is left, from its start. Offsets may lie before the pass begins. */
static void allot(struct allotment *allotment, int64_t start, int64_t end)
{
    const struct pz_range layer = allotment->run->layer.bytes;
    struct pz_range bytes = {start > (int64_t)layer.start ? (uint64_t)start : layer.start, 0};

    bytes.start -= bytes.start % allotment->element_bytes;
    bytes.end =
        pz_min(pz_min(end > 0 ? (uint64_t)end : 0, layer.end), bytes.start + allotment->left);
    bytes.end -= bytes.end % allotment->element_bytes;
    if (bytes.start < bytes.end) {
        pz_slab_add(allotment->slab, &allotment->run->pass, bytes);
        allotment->left -= pz_range_length(bytes);
    }
}

void pz_slab_add_run(struct pz_slab *slab, const struct pz_run *run, uint64_t share,
                     uint64_t element_bytes)
{
    struct allotment allotment = {slab, run, pz_max(share, 2 * element_bytes), element_bytes};
    /* A request that was overtaken must not find its bytes gone. */
    int64_t margin = run->whole ? 0 : (int64_t)pz_min(PZ_REORDERING, share / 16);
    int64_t start = (int64_t)run->position - margin, layer_end = (int64_t)run->layer.bytes.end;

    if (pz_range_length(run->layer.bytes) <= share) {
        allot(&allotment, 0, layer_end);
    } else if (!run->backwards) {
        /* A reader that has only just begun near the end may turn out to be going backwards. */
        int64_t filling = layer_end - (int64_t)share + (int64_t)element_bytes;
        allot(&allotment, !pz_run_is_steady(run) && filling < start ? filling : start, layer_end);
    } else {
        /* The rest of this segment, then whole earlier ones, then the beginning of one more. */
        int64_t segment = (int64_t)run->segment.start, step = -run->stride;
        allot(&allotment, start > segment ? start : segment,
              (int64_t)pz_max(run->segment_limit, run->segment.end + element_bytes));
        int64_t whole = segment - (int64_t)allotment.left / step * step;
        allot(&allotment, whole, segment);
        allot(&allotment, whole - step, whole);
    }
}

/* The shares of the runs that still need a slab, once `successor` is there. */
static uint64_t due_of(const struct pz_slab *slab, const struct pz_slab *successor,
                       const struct pz_claims *claims)
{
    uint64_t due = 0;

    for (const struct pz_claim *claim = claims->items; claim < claims->items + claims->count;
         claim++) {
        const struct pz_run *run = claim->run;
        struct pz_range here = {run->position, run->position + 1};
        /* A run whose slabs slide has room for the one before it and the one after it. */
        uint64_t behind = pz_min(PZ_REORDERING, slab->bytes), ahead = claim->share;
        struct pz_range near = {here.start - pz_min(here.start, run->backwards ? ahead : behind),
                                here.end + (run->backwards ? behind : ahead)};
        if (!successor->is_sliding && window_meeting(successor, &run->pass, here))
            continue;
        if (window_meeting(slab, &run->pass, slab->is_sliding ? near : here))
            due += claim->share;
    }
    return due;
}

static void drop(struct pz_slabs *slabs, struct pz_slab *slab, struct pz_list *dropped)
{
    slab->dropped = true;
    slabs->bytes -= slab->bytes;
    pz_list_remove(&slab->link);
    pz_list_push_back(dropped, &slab->link);
}

void pz_slabs_trim(struct pz_slabs *slabs, uint64_t room, struct pz_list *dropped)
{
    for (struct pz_list *at = slabs->all.next; slabs->bytes > room && at != &slabs->all;) {
        struct pz_slab *slab = PZ_CONTAINER(at, struct pz_slab, link);
        at = at->next;
        if (!is_pending(slab))
            drop(slabs, slab, dropped);
    }
}

void pz_slabs_admit(struct pz_slabs *slabs, struct pz_slab *successor,
                    const struct pz_claims *claims, struct pz_list *dropped)
{
    for (;;) {
        struct pz_slab *worst = NULL;
        double worst_excess = 0;
        unsigned count = 0;
        bool is_spent = false;
        EACH_SLAB(slab, slabs)
        {
            uint64_t due = due_of(slab, successor, claims);
            double excess = due ? (double)slab->bytes / (double)due : INFINITY;
            count++;
            if (is_pending(slab) || is_spent)
                continue;
            /* What the same pass has left behind goes at once, so that its memory is reused. */
            is_spent = !due && window_meeting(slab, &successor->windows->pass,
                                              (struct pz_range){0, UINT64_MAX});
            if (is_spent || excess > worst_excess) {
                worst = slab;
                worst_excess = excess;
            }
        }
        if (!worst ||
            !(is_spent || count >= SLABS_MAX || slabs->bytes + successor->bytes > claims->room))
            break;
        drop(slabs, worst, dropped);
    }
    successor->number = ++slabs->made;
    slabs->bytes += successor->bytes;
    pz_list_push_back(&slabs->all, &successor->link);
}
