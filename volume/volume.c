#include "volume/volume.h"

#include "base/arith.h"

enum pz_status pz_volume_visit_flat(struct pz_volume *volume, struct pz_flat_range range,
                                    struct pz_visitor *visitor, struct pz_error *err)
{
    const struct pz_array *array = &volume->array;
    uint64_t first = range.first, count = range.count;
    struct pz_box box;

    box.offset = range.offset;
    while (count > 0) {
        /* The largest box that starts here takes whole inner axes for as long as it can. */
        uint64_t taken = 1, inner = 1, index = first;
        bool growing = true;
        for (unsigned axis = array->rank; axis-- > 0;) {
            uint64_t length = array->shape[axis], start = index % length;
            uint64_t along = growing ? pz_max(pz_min(length - start, count / inner), 1) : 1;
            box.spans[axis] =
                (struct pz_span){start, 1, along, (int64_t)(pz_min(inner, count)) * range.stride};
            growing = growing && along == length;
            taken *= along;
            inner *= length;
            index /= length;
        }
        PZ_TRY(volume->visit(volume, &box, visitor, err));
        first += taken;
        count -= taken;
        box.offset += (int64_t)taken * range.stride;
    }
    return PZ_OK;
}
