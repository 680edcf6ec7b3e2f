#include <stdlib.h>

#include "formats/hdf5/worker/answers.h"
#include "formats/hdf5/worker/plugins.h"
#include "formats/hdf5/worker/shared.h"

static enum pz_status read_box(const struct pz_h5_dataset *dataset,
                               const struct pz_request *request, uint8_t *out, struct pz_error *err)
{
    hsize_t start[H5S_MAX_RANK], count[H5S_MAX_RANK], extent[H5S_MAX_RANK] = {0};
    const hsize_t origin[H5S_MAX_RANK] = {0};
    bool partial = false;
    for (unsigned axis = 0; axis < dataset->rank; axis++) {
        start[axis] = request->box_start[axis];
        count[axis] = request->box_count[axis];
        extent[axis] = request->extent[axis];
        partial |= count[axis] != extent[axis];
    }
    PZ_H5_SCOPED hid_t room = H5Screate_simple((int)dataset->rank, extent, NULL);
    if (room < 0 ||
        (partial && H5Sselect_hyperslab(room, H5S_SELECT_SET, origin, NULL, count, NULL) < 0) ||
        (dataset->rank > 0 &&
         H5Sselect_hyperslab(dataset->space, H5S_SELECT_SET, start, NULL, count, NULL) < 0))
        return pz_h5_fail(err, "cannot select the elements");

    PZ_TRY(pz_plugins_prepare(dataset, start, count, err));
    if (H5Dread(dataset->id, dataset->type, room, dataset->space, H5P_DEFAULT, out) < 0)
        return pz_h5_fail(err, "libhdf5 cannot decode it");
    return PZ_OK;
}

static enum pz_status convert(const struct pz_h5_dataset *dataset, size_t count, uint8_t *elements,
                              struct pz_error *err)
{
    /* A record's padding comes from the background. */
    uint8_t *background = NULL;
    if (H5Tdetect_class(dataset->type, H5T_COMPOUND) > 0 &&
        !(background = calloc(count, pz_array_bytes(&dataset->element.array))))
        return pz_fail_memory(err);
    enum pz_status status = PZ_OK;
    if (H5Tconvert(dataset->type, dataset->element.converted, count, elements, background,
                   H5P_DEFAULT) < 0)
        status = pz_h5_fail(err, "libhdf5 cannot convert its type");
    free(background);
    return status;
}

/* With the fill time "never", H5Dread() leaves its buffer alone where nothing was written. */
static bool may_skip_elements(const struct pz_h5_dataset *dataset)
{
    H5D_fill_time_t time = H5D_FILL_TIME_NEVER;
    H5D_fill_value_t defined = H5D_FILL_VALUE_UNDEFINED;
    H5Pget_fill_time(dataset->creation, &time);
    H5Pfill_value_defined(dataset->creation, &defined);
    return time == H5D_FILL_TIME_NEVER || defined == H5D_FILL_VALUE_UNDEFINED;
}

enum pz_status pz_answer_elements(const struct pz_h5_dataset *dataset,
                                  const struct pz_request *request, struct pz_error *err)
{
    const struct pz_element *element = &dataset->element;
    if (!dataset->has_array || dataset->layout == H5D_VIRTUAL)
        return pz_fail(err, PZ_STALE, "the dataset has changed");
    uint64_t count = request->count;
    if (request->operation == PZ_ASK_READ) {
        count = 1;
        for (unsigned axis = 0; axis < dataset->rank; axis++)
            count = pz_mul_capped(count, request->extent[axis]);
    }
    if (pz_mul_capped(count, pz_max(element->stored_bytes, pz_array_bytes(&element->array))) >
        request->shared_bytes)
        return pz_fail(err, PZ_STALE, "the dataset has changed");

    uint8_t *elements = pz_shared_elements(request->shared_bytes);
    if (!elements)
        return pz_fail_memory(err);
    if (request->operation == PZ_ASK_READ) {
        if (may_skip_elements(dataset))
            memset(elements, 0, count * element->stored_bytes);
        PZ_TRY(read_box(dataset, request, elements, err));
    }
    return element->converted >= 0 ? convert(dataset, count, elements, err) : PZ_OK;
}
