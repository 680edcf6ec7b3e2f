#include <limits.h>
#include <stdlib.h>

#include "formats/hdf5/worker/answers.h"
#include "formats/hdf5/worker/mappings.h"
#include "formats/hdf5/worker/plugins.h"

static enum pz_storage_kind kind_of(const struct pz_h5_dataset *dataset)
{
    if (dataset->layout == H5D_VIRTUAL)
        return PZ_STORED_VIRTUAL;
    if (pz_array_bytes(&dataset->array) == 0)
        return PZ_STORED_NOWHERE;
    if (dataset->layout == H5D_CHUNKED)
        return PZ_STORED_CHUNKED;
    if (dataset->layout == H5D_COMPACT)
        return PZ_STORED_COMPACT;
    if (H5Pget_external_count(dataset->creation) > 0)
        return PZ_STORED_EXTERNAL;
    /* With a user block, H5Dget_offset() makes up an address for what was never written. */
    return H5Dget_storage_size(dataset->id) > 0 ? PZ_STORED_CONTIGUOUS : PZ_STORED_NOWHERE;
}

static enum pz_status put_fill(const struct pz_h5_dataset *dataset, struct pz_wire_writer *body,
                               struct pz_error *err)
{
    H5D_fill_value_t defined;
    H5D_fill_time_t time;
    if (H5Pfill_value_defined(dataset->creation, &defined) < 0 ||
        H5Pget_fill_time(dataset->creation, &time) < 0)
        return pz_h5_fail(err, "cannot read its fill value");
    /* Told never to fill, H5Dread() leaves its buffer alone, and h5py's is zeros. */
    if (defined != H5D_FILL_VALUE_USER_DEFINED ||
        (time == H5D_FILL_TIME_NEVER && dataset->layout != H5D_VIRTUAL)) {
        pz_wire_put_bytes(body, NULL, 0);
        return PZ_OK;
    }

    hid_t type = dataset->element.converted >= 0 ? dataset->element.converted : dataset->type;
    size_t size = H5Tget_size(type);
    void *fill = calloc(1, size);
    if (!fill)
        return pz_fail_memory(err);
    enum pz_status status = PZ_OK;
    if (H5Pget_fill_value(dataset->creation, type, fill) < 0)
        status = pz_h5_fail(err, "cannot read its fill value");
    if (dataset->element.swap_width)
        pz_swap_bytes(fill, size, dataset->element.swap_width);
    pz_wire_put_bytes(body, fill, size);
    free(fill);
    return status;
}

static enum pz_status put_contiguous(const struct pz_h5_dataset *dataset,
                                     struct pz_wire_writer *body, struct pz_error *err)
{
    uint64_t elements = pz_array_bytes(&dataset->array) / pz_array_bytes(&dataset->element.array);
    haddr_t address = H5Dget_offset(dataset->id);
    if (address > INT64_MAX ||
        H5Dget_storage_size(dataset->id) < pz_mul_capped(elements, dataset->element.stored_bytes))
        return pz_fail(err, PZ_DAMAGED, "its storage is smaller than its shape");
    pz_wire_put(body, address);
    return PZ_OK;
}

static enum pz_status put_chunked(const struct pz_h5_dataset *dataset, struct pz_wire_writer *body,
                                  struct pz_error *err)
{
    uint64_t bytes = pz_max(dataset->element.stored_bytes, pz_array_bytes(&dataset->element.array));
    for (unsigned axis = 0; axis < dataset->rank; axis++) {
        bytes = pz_mul_capped(bytes, dataset->chunk[axis]);
        pz_wire_put(body, dataset->chunk[axis]);
    }
    if (bytes > PZ_HDF5_CHUNK_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "its chunks are over the limit of %d GiB",
                       (int)(PZ_HDF5_CHUNK_MAX / PZ_GIB));

    int count = H5Pget_nfilters(dataset->creation);
    if (count < 0 || count > PZ_PIPELINE_MAX)
        return pz_h5_fail(err, "cannot read its filters");
    pz_wire_put(body, (uint64_t)count);
    for (unsigned i = 0; i < (unsigned)count; i++) {
        struct pz_h5_filter stored;
        PZ_TRY(pz_h5_dataset_filter(dataset, i, &stored, err));
        PZ_TRY(pz_plugins_check(dataset, i, &stored, err));
        pz_wire_put(body, stored.filter.id);
        pz_wire_put_bytes(body, stored.values, stored.filter.value_count * sizeof stored.values[0]);
    }
    return PZ_OK;
}

static enum pz_status put_external(const struct pz_h5_dataset *dataset, struct pz_wire_writer *body,
                                   struct pz_error *err)
{
    int count = H5Pget_external_count(dataset->creation);
    pz_wire_put(body, (uint64_t)count);
    for (int i = 0; i < count; i++) {
        char name[PATH_MAX + 1] = {0};
#if H5_VERSION_GE(2, 0, 0)
        HDoff_t offset;
#else
        off_t offset;
#endif
        hsize_t bytes;
        if (H5Pget_external(dataset->creation, (unsigned)i, PATH_MAX, name, &offset, &bytes) < 0)
            return pz_h5_fail(err, "cannot read its list of external files");
        pz_wire_put_text(body, name);
        pz_wire_put(body, (uint64_t)offset);
        pz_wire_put(body, bytes);
    }
    return PZ_OK;
}

enum pz_status pz_answer_storage(const struct pz_h5_dataset *dataset, struct pz_wire_writer *body,
                                 struct pz_error *err)
{
    enum pz_storage_kind kind = kind_of(dataset);
    pz_wire_put(body, kind);
    pz_wire_put(body, dataset->rank);
    pz_wire_put(body, dataset->element.stored_bytes);
    pz_wire_put(body, dataset->element.converted >= 0);
    pz_wire_put(body, dataset->element.swap_width);
    if (dataset->element.converted >= 0) {
        pz_wire_put(body, dataset->element.narrow.bits);
        pz_wire_put(body, dataset->element.narrow.offset);
        pz_wire_put(body, dataset->element.narrow.is_signed);
        pz_wire_put(body, dataset->element.narrow.big_endian);
    }
    PZ_TRY(put_fill(dataset, body, err));
    switch (kind) {
    case PZ_STORED_CONTIGUOUS:
        return put_contiguous(dataset, body, err);
    case PZ_STORED_CHUNKED:
        return put_chunked(dataset, body, err);
    case PZ_STORED_EXTERNAL:
        return put_external(dataset, body, err);
    case PZ_STORED_VIRTUAL:
        return pz_put_mappings(dataset->creation, body, err);
    default:
        return PZ_OK;
    }
}
