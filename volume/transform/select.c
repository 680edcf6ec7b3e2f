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

static uint64_t magnitude(int64_t step)
{
    return step < 0 ? -(uint64_t)step : (uint64_t)step;
}

static enum pz_status visit(struct pz_volume *volume, const struct pz_box *box,
                            struct pz_gather *gather, struct pz_error *err)
{
    const struct selected *selected = PZ_CONTAINER(volume, struct selected, volume);
    const struct pz_selection *selection = &selected->selection;
    struct pz_box mapped;

    mapped.offset = box->offset;
    mapped.cut_axis = mapped.cut_parts = 0;
    for (unsigned axis = 0; axis < selected->source->array.rank; axis++)
        mapped.spans[axis] = (struct pz_span){selection->origin[axis], 1, 1, 0};

    for (unsigned axis = 0; axis < selection->rank; axis++) {
        const struct pz_select_axis *map = &selection->axes[axis];
        struct pz_span span = box->spans[axis];
        if (map->source_axis == PZ_NEW_AXIS)
            continue;
        if (map->step < 0) {
            /* Sources are walked forwards, so the buffer is filled from its far end. */
            span.start += (span.count - 1) * span.step;
            mapped.offset += (int64_t)(span.count - 1) * span.stride;
            span.stride = -span.stride;
        }
        span.start = selection->origin[map->source_axis] + span.start * (uint64_t)map->step;
        span.step = span.count > 1 ? span.step * magnitude(map->step) : 1;
        mapped.spans[map->source_axis] = span;
        if (axis == box->cut_axis) {
            mapped.cut_axis = map->source_axis;
            mapped.cut_parts = box->cut_parts;
        }
    }
    return selected->source->visit(selected->source, &mapped, gather, err);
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
    volume->grain_bytes = source->grain_bytes;
    for (unsigned axis = 0; axis < selection->rank; axis++) {
        const struct pz_select_axis *map = &selection->axes[axis];
        volume->grain[axis] =
            map->source_axis == PZ_NEW_AXIS
                ? 1
                : pz_div_up(source->grain[map->source_axis], magnitude(map->step));
    }
    *out = volume;
    return PZ_OK;
}
