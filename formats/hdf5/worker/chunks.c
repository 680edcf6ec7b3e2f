#include "formats/hdf5/worker/answers.h"
#include "formats/hdf5/worker/driver.h"

/* libhdf5 reports a chunk that was never written as a failure, which only its text tells apart. */
static bool was_never_written(const char *cause)
{
    return strcmp(cause, "chunk address isn't defined") == 0 ||
           strcmp(cause, "storage is not initialized") == 0;
}

/* Returns whether the chunk crosses the end of the dataset. */
static bool find_corner(const struct pz_h5_dataset *dataset, const uint64_t *grid, uint64_t index,
                        hsize_t *corner)
{
    bool partial = false;
    for (unsigned axis = dataset->rank; axis-- > 0;) {
        corner[axis] = index % grid[axis] * dataset->chunk[axis];
        index /= grid[axis];
        partial |= corner[axis] + dataset->chunk[axis] > dataset->shape[axis];
    }
    return partial;
}

enum pz_status pz_answer_locate(const struct pz_h5_dataset *dataset,
                                const struct pz_request *request, struct pz_wire_writer *body,
                                struct pz_error *err)
{
    unsigned options;
    if (dataset->layout != H5D_CHUNKED || H5Pget_chunk_opts(dataset->creation, &options) < 0)
        return pz_h5_fail(err, "cannot read how it is stored");

    struct pz_error first_loss = {0};
    for (size_t i = 0; i < request->count; i++) {
        struct pz_chunk_place place = {0};
        hsize_t corner[H5S_MAX_RANK];
        bool partial = find_corner(dataset, request->extent, request->first + i, corner);
        if (pz_driver_locate(dataset->id, corner, &place) >= 0) {
            /* Such a chunk is stored raw, yet its mask says that no filter was skipped. */
            if (partial && options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS)
                place.skipped = UINT32_MAX;
        } else if (was_never_written(pz_h5_cause())) {
            place.state = PZ_CHUNK_ABSENT;
        } else {
            if (!pz_status_is_lasting(pz_h5_fail(err, "the chunk index is damaged")))
                return pz_error_status(err);
            place.state = PZ_CHUNK_LOST;
            if (first_loss.status == PZ_OK)
                first_loss = *err;
        }
        pz_wire_put(body, place.state);
        pz_wire_put(body, place.address);
        pz_wire_put(body, place.bytes);
        pz_wire_put(body, place.skipped);
    }
    pz_wire_put_text(body, first_loss.text);
    return PZ_OK;
}
