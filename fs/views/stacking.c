#include "fs/views/stacking.h"

#include <string.h>

#include "fs/axes.h"

static bool is_rgb(const struct pz_array *array, unsigned axis)
{
    return array->shape[axis] == 3 && pz_dtype_equal(array->dtype, (struct pz_dtype){PZ_UINT, 1});
}

/* After @axes= the frame is what the user put last, so that sinograms stay sinograms. */
static void assign_roles(struct pz_operand *operand, bool has_rgb)
{
    struct pz_meaning *meaning = &operand->meaning;
    unsigned frame[2], rank = meaning->array.rank, depth = pz_axis_find(meaning, 'z');

    pz_axes_find_frame(meaning, !operand->transposed, frame);
    if (depth == frame[0] || depth == frame[1])
        depth = rank;
    for (unsigned i = rank; i-- > 0;) {
        char *role = &meaning->axes[i].role;

        if (i == frame[0] || i == frame[1]) {
            *role = i == frame[0] ? 'y' : 'x';
        } else if (*role == 's') {
            *role = has_rgb && is_rgb(&meaning->array, i) ? 's' : 'c';
        } else if (*role != 'c' && *role != 't') {
            depth = depth == rank ? i : depth;
            *role = i == depth ? 'z' : 't';
        }
    }
}

void pz_stacking_arrange(struct pz_operand *operand, const char *order)
{
    const struct pz_meaning *meaning = &operand->meaning;
    struct pz_selection sorted = {0};

    assign_roles(operand, strchr(order, 's'));
    for (; *order; order++)
        for (unsigned axis = 0; axis < meaning->array.rank; axis++)
            if (meaning->axes[axis].role == *order)
                sorted.axes[sorted.rank++] =
                    (struct pz_select_axis){axis, 1, meaning->array.shape[axis]};
    pz_operand_select(operand, &sorted);
}

uint64_t pz_stacking_extent(const struct pz_meaning *meaning, char role)
{
    uint64_t extent = 1;

    for (unsigned axis = 0; axis < meaning->array.rank; axis++)
        if (meaning->axes[axis].role == role)
            extent *= meaning->array.shape[axis];
    return extent;
}

const struct pz_axis *pz_stacking_axis(const struct pz_meaning *meaning, char role)
{
    static const struct pz_axis unknown;
    unsigned axis = pz_axis_find(meaning, role);

    return axis < meaning->array.rank &&
                   meaning->array.shape[axis] == pz_stacking_extent(meaning, role)
               ? &meaning->axes[axis]
               : &unknown;
}
