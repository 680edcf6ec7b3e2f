#include "volume/transform/select.h"

#include <stdlib.h>

#include "base/arith.h"

struct selected {
    struct pz_volume volume;
    struct pz_volume *source;
    struct pz_selection selection;
};

void pz_selection_all(const struct pz_array *source, struct pz_selection *out)
{
    *out = (struct pz_selection){.rank = source->rank};
    for (unsigned axis = 0; axis < source->rank; axis++)
        out->axes[axis] = (struct pz_select_axis){axis, 1, source->shape[axis]};
}

void pz_selection_array(const struct pz_selection *selection, struct pz_dtype dtype,
                        struct pz_array *out)
{
    *out = (struct pz_array){.dtype = dtype, .rank = selection->rank};
    for (unsigned axis = 0; axis < selection->rank; axis++)
        out->shape[axis] = selection->axes[axis].count;
}

/* Maps the axes from `first` on. The spans of `mapped` start out as the source's origin. */
static void map_spans(const struct pz_selection *selection, unsigned first,
                      const struct pz_box *box, struct pz_box *mapped)
{
    for (unsigned axis = first; axis < selection->rank; axis++) {
        const struct pz_select_axis *map = &selection->axes[axis];
        struct pz_span span = box->spans[axis];
        if (map->source_axis == PZ_NEW_AXIS)
            continue;
        if (map->step < 0) {
            /* Sources are walked forwards, so the buffer is filled from its far end. */
            span.start += (span.count - 1) * span.step;
            mapped->offset += (int64_t)(span.count - 1) * span.stride;
            span.stride = -span.stride;
        }
        span.start = mapped->spans[map->source_axis].start + span.start * (uint64_t)map->step;
        span.step = span.count > 1 ? span.step * pz_select_axis_pace(map) : 1;
        mapped->spans[map->source_axis] = span;
    }
}

static bool repeats_first_axis(const struct pz_selection *selection)
{
    for (unsigned axis = 1; axis < selection->rank; axis++)
        if (selection->axes[axis].source_axis == selection->axes[0].source_axis)
            return selection->axes[0].source_axis != PZ_NEW_AXIS;
    return false;
}

static enum pz_status visit(struct pz_volume *volume, const struct pz_box *box,
                            struct pz_visitor *visitor, struct pz_error *err)
{
    const struct selected *selected = PZ_CONTAINER(volume, struct selected, volume);
    const struct pz_selection *selection = &selected->selection;
    const struct pz_span *outer = box->spans;
    /* Two spans along one source axis make no box, so the outer one is taken an index at a time. */
    bool repeats = repeats_first_axis(selection);
    struct pz_box mapped;

    for (uint64_t i = 0; i < (repeats ? outer->count : 1); i++) {
        mapped.offset = box->offset;
        for (unsigned axis = 0; axis < selected->source->array.rank; axis++)
            mapped.spans[axis] = (struct pz_span){selection->origin[axis], 1, 1, 0};
        if (repeats) {
            mapped.offset += (int64_t)i * outer->stride;
            mapped.spans[selection->axes[0].source_axis].start +=
                (outer->start + i * outer->step) * (uint64_t)selection->axes[0].step;
        }
        map_spans(selection, repeats, box, &mapped);
        PZ_TRY(selected->source->visit(selected->source, &mapped, visitor, err));
    }
    return PZ_OK;
}

enum pz_status pz_selection_visit_flat(struct pz_volume *source,
                                       const struct pz_selection *selection,
                                       struct pz_flat_range range, struct pz_visitor *visitor,
                                       struct pz_error *err)
{
    struct selected selected = {.volume.visit = visit, .source = source, .selection = *selection};

    pz_selection_array(selection, source->array.dtype, &selected.volume.array);
    return pz_volume_visit_flat(&selected.volume, range, visitor, err);
}

struct pz_volume *pz_select_source(struct pz_volume *volume, struct pz_selection *selection)
{
    if (volume->visit != visit) {
        pz_selection_all(&volume->array, selection);
        return volume;
    }
    const struct selected *selected = PZ_CONTAINER(volume, struct selected, volume);
    *selection = selected->selection;
    return selected->source;
}

static void destroy(struct pz_ref *ref)
{
    struct selected *selected = PZ_CONTAINER(ref, struct selected, volume.ref);

    PZ_DROP(selected->source);
    free(selected);
}

enum pz_status pz_select_new(struct pz_volume *source, const struct pz_selection *selection,
                             struct pz_volume **out, struct pz_error *err)
{
    struct selected *selected = calloc(1, sizeof *selected);

    if (!selected)
        return pz_fail_memory(err);
    selected->source = PZ_HOLD(source);
    selected->selection = *selection;

    struct pz_volume *volume = &selected->volume;
    pz_ref_init(&volume->ref, destroy);
    pz_selection_array(selection, source->array.dtype, &volume->array);
    volume->visit = visit;
    volume->overdraw = source->overdraw;
    volume->identity = pz_hash(source->identity, selection->origin,
                               source->array.rank * sizeof *selection->origin);
    volume->chunking = source->chunking;
    volume->chunking.is_exact = false;
    for (unsigned axis = 0; axis < selection->rank; axis++) {
        const struct pz_select_axis *map = &selection->axes[axis];
        volume->identity = pz_select_axis_hash(volume->identity, map);
        volume->chunking.shape[axis] =
            map->source_axis == PZ_NEW_AXIS
                ? 1
                : pz_div_up(source->chunking.shape[map->source_axis], pz_select_axis_pace(map));
    }
    *out = volume;
    return PZ_OK;
}
