/* The first byte picks a shape, and the rest is a name. What parses must lie inside the array. */
#include <stdlib.h>

#include "base/arith.h"
#include "fs/operations.h"
#include "fs/views/views.h"
#include "tests/support/buffers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct pz_array arrays[] = {
    {{PZ_UINT, 2}, 3, {4, 5, 6}},
    {{PZ_FLOAT, 8}, 0, {0}},
    {{PZ_INT, 4}, 2, {0, 3}},
    {{PZ_UINT, 1}, 1, {((uint64_t)1 << 62) - 1}},
    {{PZ_INT, 1}, 4, {70000, 1, 1 << 20, 1 << 20}},
};

static void check_inside(const struct pz_selection *selection, const struct pz_array *array)
{
    uint64_t used = 0;

    for (unsigned axis = 0; axis < array->rank; axis++)
        CHECK(selection->origin[axis] < pz_max(array->shape[axis], 1), "origin %u", axis);
    for (unsigned i = 0; i < selection->rank; i++) {
        struct pz_select_axis axis = selection->axes[i];

        CHECK(axis.step != 0, "axis %u", i);
        if (axis.source_axis == PZ_NEW_AXIS) {
            CHECK(axis.count <= 1, "axis %u", i);
            continue;
        }
        CHECK(axis.source_axis < array->rank && !(used >> axis.source_axis & 1), "axis %u", i);
        used |= (uint64_t)1 << axis.source_axis;

        __int128 last =
            selection->origin[axis.source_axis] + ((__int128)axis.count - 1) * axis.step;
        CHECK(!axis.count || (last >= 0 && last < array->shape[axis.source_axis]), "axis %u", i);
    }
}

/* CSV and the traces of SEG-Y need values, which are not here. */
static void wrap_in_every_view(const struct pz_operand *operand, const char *name)
{
    for (enum pz_view view = 0; view < PZ_VIEW_CSV; view++) {
        const struct pz_view_context context = {.raw_name = name};
        struct pz_operand copy = *operand;
        struct pz_wrapping wrapping;
        struct pz_error err;
        uint8_t end[300];

        if (pz_view_wrap(view, &copy, &context, &wrapping, &err) != PZ_OK)
            continue;
        const struct pz_generated *tail = wrapping.tail;
        if (tail && view != PZ_VIEW_SGY) {
            size_t length = pz_min(sizeof end, tail->bytes);
            CHECK(tail->read(tail, NULL, tail->bytes - length, length, end, &err) == PZ_OK, "%s",
                  err.text);
        }
        pz_wrapping_clear(&wrapping);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = size ? strndup((const char *)data + 1, size - 1) : NULL;
    struct pz_operand operand;
    struct pz_error err;

    if (!text)
        return 0;
    const struct pz_array *array = &arrays[data[0] % PZ_COUNT(arrays)];
    pz_operand_init(&operand, &(struct pz_meaning){.array = *array}, NULL);
    if (pz_chain_apply(text, &operand, &err) == PZ_OK) {
        if (pz_chain_only_selects(text))
            check_inside(&operand.selection, array);
        wrap_in_every_view(&operand, text);
    }
    free(text);
    return 0;
}
