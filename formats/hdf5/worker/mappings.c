#include "formats/hdf5/worker/mappings.h"

#include <stdlib.h>

#include "formats/mapping.h"

static bool is_unlimited(hid_t space)
{
    hsize_t start[H5S_MAX_RANK], stride[H5S_MAX_RANK], count[H5S_MAX_RANK], block[H5S_MAX_RANK];
    if (H5Sget_select_type(space) != H5S_SEL_HYPERSLABS || H5Sis_regular_hyperslab(space) <= 0 ||
        H5Sget_regular_hyperslab(space, start, stride, count, block) < 0)
        return false;
    for (int axis = H5Sget_simple_extent_ndims(space); axis-- > 0;)
        if (count[axis] == H5S_UNLIMITED || block[axis] == H5S_UNLIMITED)
            return true;
    return false;
}

hid_t pz_worker_virtual_space(hid_t dataset, hid_t dcpl, bool *open_ended)
{
    size_t count = 0;
    *open_ended = false;
    if (H5Pget_virtual_count(dcpl, &count) < 0)
        return H5I_INVALID_HID;
    if (count == 0)
        return H5Dget_space(dataset);
    for (size_t i = 0; i < count && !*open_ended; i++) {
        hid_t space = H5Pget_virtual_vspace(dcpl, i);
        if (space < 0)
            return space;
        *open_ended = is_unlimited(space);
        H5Sclose(space);
    }
    /* Opening the dataset gave each mapping the dataset's extent. */
    hid_t space = H5Pget_virtual_vspace(dcpl, 0);
    if (space >= 0)
        H5Sselect_all(space);
    return space;
}

static bool put_regular(struct pz_wire_writer *body, hid_t space, int rank)
{
    hsize_t start[H5S_MAX_RANK], stride[H5S_MAX_RANK], count[H5S_MAX_RANK], block[H5S_MAX_RANK];
    if (H5Sget_regular_hyperslab(space, start, stride, count, block) < 0)
        return false;
    for (int axis = 0; axis < rank; axis++) {
        pz_wire_put(body, start[axis]);
        pz_wire_put(body, stride[axis]);
        pz_wire_put(body, count[axis]);
        pz_wire_put(body, block[axis]);
    }
    return true;
}

static bool put_blocks(struct pz_wire_writer *body, hid_t space, int rank)
{
    hssize_t count = H5Sget_select_hyper_nblocks(space);
    if (count <= 0 || count > PZ_MOSAIC_TILES_MAX)
        return false;
    hsize_t *corners = calloc((size_t)count * 2 * (size_t)rank, sizeof *corners);
    bool ok = corners && H5Sget_select_hyper_blocklist(space, 0, (hsize_t)count, corners) >= 0;
    pz_wire_put(body, (uint64_t)count);
    for (hssize_t i = 0; ok && i < count; i++) {
        const hsize_t *first = corners + i * 2 * rank, *last = first + rank;
        for (int axis = 0; axis < rank; axis++) {
            pz_wire_put(body, first[axis]);
            pz_wire_put(body, last[axis] - first[axis] + 1);
        }
    }
    free(corners);
    return ok;
}

static bool put_selection(struct pz_wire_writer *body, hid_t space)
{
    H5S_sel_type type = H5Sget_select_type(space);
    if (type == H5S_SEL_ALL || type == H5S_SEL_NONE) {
        pz_wire_put(body, type == H5S_SEL_ALL ? PZ_SELECT_ALL : PZ_SELECT_NONE);
        return true;
    }
    int rank = H5Sget_simple_extent_ndims(space);
    if (type != H5S_SEL_HYPERSLABS || rank <= 0)
        return false;
    bool regular = H5Sis_regular_hyperslab(space) > 0;
    pz_wire_put(body, regular ? PZ_SELECT_REGULAR : PZ_SELECT_BLOCKS);
    pz_wire_put(body, (uint64_t)rank);
    return (regular ? put_regular : put_blocks)(body, space, rank);
}

static bool put_name(struct pz_wire_writer *body, hid_t dcpl, size_t index,
                     ssize_t (*get)(hid_t, size_t, char *, size_t))
{
    ssize_t length = get(dcpl, index, NULL, 0);
    char *name = length < 0 ? NULL : malloc((size_t)length + 1);
    bool ok = name && get(dcpl, index, name, (size_t)length + 1) == length;
    pz_wire_put_text(body, ok ? name : NULL);
    free(name);
    return ok;
}

static bool put_mapping(struct pz_wire_writer *body, hid_t dcpl, size_t index)
{
    PZ_H5_SCOPED hid_t target = H5Pget_virtual_vspace(dcpl, index);
    /* libhdf5 cannot hand out the source's side of a mapping that selects nothing. */
    if (H5Sget_select_type(target) == H5S_SEL_NONE)
        return true;
    PZ_H5_SCOPED hid_t source = H5Pget_virtual_srcspace(dcpl, index);
    return put_selection(body, target) && put_selection(body, source) &&
           put_name(body, dcpl, index, H5Pget_virtual_filename) &&
           put_name(body, dcpl, index, H5Pget_virtual_dsetname);
}

enum pz_status pz_put_mappings(hid_t dcpl, struct pz_wire_writer *body, struct pz_error *err)
{
    size_t count = 0;
    if (H5Pget_virtual_count(dcpl, &count) < 0)
        return pz_fail(err, PZ_DAMAGED, "its mappings cannot be read");
    for (size_t i = 0; i < count; i++)
        if (!put_mapping(body, dcpl, i))
            return pz_fail(err, PZ_UNSUPPORTED, "mapping %zu cannot be read, or is too intricate",
                           i);
    return PZ_OK;
}
