/* element_size_um, of Fiji's HDF5 plugin and ilastik: a voxel's size along z, y and x. */
#include "catalog/conventions/subject.h"

/* The last axis of which nothing else is said, or else the rank. */
static unsigned last_free_axis(const struct pz_meaning *meaning, bool may_be_named)
{
    for (unsigned axis = meaning->array.rank; axis-- > 0;)
        if (!meaning->axes[axis].role && (may_be_named || !*meaning->axes[axis].name))
            return axis;
    return meaning->array.rank;
}

void pz_read_element_size(struct pz_subject *subject)
{
    json_t *list = json_object_get(subject->attributes, "element_size_um");
    unsigned rank = subject->meaning->array.rank;
    double sizes[PZ_RANK_MAX];

    if (!list)
        return;
    if (json_array_size(list) == 1) /* MATLAB writes a matrix of one row */
        list = json_array_get(list, 0);
    size_t count = json_array_size(list);
    bool is_sound = rank >= 2 && (count == 2 || count == 3 || count == rank);
    for (size_t i = 0; is_sound && i < count; i++)
        is_sound = pz_number_of(json_array_get(list, i), &sizes[i]) && sizes[i] > 0;
    if (!is_sound) {
        pz_subject_note(subject, "element_size_um is ignored: it is not a positive size for each "
                                 "of an image's z, y and x");
        return;
    }

    /* The plugin writes an RGB image with one more axis than it has sizes, of three bytes. */
    const struct pz_array *array = &subject->meaning->array;
    if (rank == count + 1 && array->shape[count] == 3 && !*subject->meaning->axes[count].name &&
        pz_dtype_equal(array->dtype, (struct pz_dtype){PZ_UINT, 1}))
        pz_subject_set_role(subject, rank - 1, 's');

    /* Beside an x that the file names, an axis such as "theta" is no z. */
    bool may_be_named = pz_axis_find(subject->meaning, 'x') == rank;
    for (size_t i = 0; i < pz_min(count, 3); i++) {
        unsigned axis = pz_axis_find(subject->meaning, "xyz"[i]);
        if (axis == rank && (axis = last_free_axis(subject->meaning, may_be_named)) == rank)
            continue;
        double size = sizes[count > 3 ? axis : count - 1 - i];
        size = (float)size == size ? pz_float_as_typed((float)size) : size;
        pz_subject_set_voxel_size(subject, axis, "xyz"[i], size, "um");
    }
    if (count == 2 && last_free_axis(subject->meaning, false) < rank)
        pz_subject_note(subject, "element_size_um has two sizes, which are taken as y and x");
}
