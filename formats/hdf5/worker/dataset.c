#include "formats/hdf5/worker/dataset.h"

#include "formats/hdf5/worker/mappings.h"

static enum pz_status load_layout(struct pz_h5_dataset *dataset, bool brief, struct pz_error *err)
{
    H5D_chunk_index_t index;
    /* Where there is no offset, as for external storage, this is 0 or the user block's size. */
    haddr_t past_offset = brief ? H5Dget_offset(dataset->id) + 1 : 0;
    if (past_offset & (past_offset - 1)) {
        dataset->layout = H5D_CONTIGUOUS;
    } else if (brief && H5Dget_chunk_index_type(dataset->id, &index) >= 0) {
        dataset->layout = H5D_CHUNKED;
    } else {
        dataset->creation = H5Dget_create_plist(dataset->id);
        if (dataset->creation < 0)
            return pz_h5_fail(err, "cannot read how it is stored");
        dataset->layout = H5Pget_layout(dataset->creation);
    }
    return PZ_OK;
}

static enum pz_status load_extent(struct pz_h5_dataset *dataset, struct pz_error *err)
{
    /* Given a virtual dataset, H5Dget_space() would go looking for its sources. */
    dataset->space =
        dataset->layout == H5D_VIRTUAL
            ? pz_worker_virtual_space(dataset->id, dataset->creation, &dataset->open_ended)
            : H5Dget_space(dataset->id);
    int rank = dataset->space < 0 ? -1 : H5Sget_simple_extent_ndims(dataset->space);
    if (rank < 0 || rank > H5S_MAX_RANK ||
        H5Sget_simple_extent_dims(dataset->space, dataset->shape, dataset->max_shape) < 0)
        return pz_h5_fail(err, "cannot read its shape");
    dataset->rank = (unsigned)rank;

    if (dataset->layout != H5D_CHUNKED || dataset->creation < 0)
        return PZ_OK;
    bool sound = H5Pget_chunk(dataset->creation, H5S_MAX_RANK, dataset->chunk) == rank;
    for (int axis = 0; axis < rank; axis++)
        sound &= dataset->chunk[axis] > 0 && dataset->shape[axis] <= dataset->max_shape[axis];
    return sound ? PZ_OK : pz_fail(err, PZ_DAMAGED, "its chunks do not match its shape");
}

static enum pz_status find_array(struct pz_h5_dataset *dataset, struct pz_error *err)
{
    if (H5Sget_simple_extent_type(dataset->space) == H5S_NULL)
        return pz_fail(err, PZ_UNSUPPORTED, "it has a null dataspace, and so no raw form");
    PZ_TRY(pz_element_of(dataset->type, &dataset->element, err));
    const struct pz_array *inner = &dataset->element.array;
    struct pz_array *array = &dataset->array;
    if (dataset->rank + inner->rank > PZ_RANK_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "it has more than %d axes", PZ_RANK_MAX);

    *array = (struct pz_array){.dtype = inner->dtype, .rank = dataset->rank + inner->rank};
    for (unsigned axis = 0; axis < array->rank; axis++)
        array->shape[axis] =
            axis < dataset->rank ? dataset->shape[axis] : inner->shape[axis - dataset->rank];
    return pz_array_check(array, err);
}

enum pz_status pz_h5_dataset_load(hid_t id, bool brief, struct pz_h5_dataset *out,
                                  struct pz_error *err)
{
    out->id = id;
    out->space = out->creation = out->element.converted = H5I_INVALID_HID;
    out->open_ended = out->has_array = false;
    out->type = H5Dget_type(id);
    if (out->type < 0)
        return pz_h5_fail(err, "cannot read its type");
    PZ_TRY(load_layout(out, brief, err));
    PZ_TRY(load_extent(out, err));

    enum pz_status status = find_array(out, &out->why_no_array);
    out->has_array = status == PZ_OK;
    if (out->has_array || pz_status_is_lasting(status))
        return PZ_OK;
    *err = out->why_no_array;
    return status;
}

void pz_h5_dataset_close(struct pz_h5_dataset *dataset)
{
    pz_h5_close(dataset->element.converted);
    pz_h5_close(dataset->creation);
    pz_h5_close(dataset->space);
    pz_h5_close(dataset->type);
    pz_h5_close(dataset->id);
}

enum pz_status pz_h5_dataset_filter(const struct pz_h5_dataset *dataset, unsigned index,
                                    struct pz_h5_filter *out, struct pz_error *err)
{
    unsigned flags;
    size_t count = PZ_COUNT(out->values);
    H5Z_filter_t id = H5Pget_filter2(dataset->creation, index, &flags, &count, out->values,
                                     sizeof out->name, out->name, NULL);
    if (id < 0)
        return pz_h5_fail(err, "cannot read its filters");
    out->name[sizeof out->name - 1] = '\0';
    out->filter =
        (struct pz_filter){(uint32_t)id, pz_min(count, PZ_COUNT(out->values)), out->values};
    return PZ_OK;
}

const char *pz_h5_filter_name(const struct pz_h5_filter *stored)
{
    const char *name = pz_filter_name(stored->filter.id);
    return name ? name : stored->name[0] ? stored->name : "unknown";
}
