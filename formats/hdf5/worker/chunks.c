#include <stdio.h>

#include "formats/hdf5/worker/answers.h"
#include "formats/hdf5/worker/driver.h"

/* libhdf5 reports a chunk that was never written as a failure, and only its words differ. */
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

    struct pz_chunk_page page = {0};
    struct pz_chunk_place places[PZ_HDF5_PAGE_CHUNKS_MAX] = {0};
    for (size_t i = 0; i < request->count; i++) {
        hsize_t corner[H5S_MAX_RANK];
        bool partial = find_corner(dataset, request->extent, request->first + i, corner);
        if (pz_driver_locate(dataset->id, corner, &places[i]) >= 0) {
            /* Such a chunk is stored raw, yet its mask says that no filter was skipped. */
            if (partial && options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS)
                places[i].skipped = UINT32_MAX;
        } else if (was_never_written(pz_h5_cause())) {
            places[i].state = PZ_CHUNK_ABSENT;
        } else {
            if (!pz_status_is_lasting(pz_h5_fail(err, "the chunk index is damaged")))
                return pz_error_status(err);
            places[i].state = PZ_CHUNK_LOST;
            if (!page.problem[0])
                snprintf(page.problem, sizeof page.problem, "%.*s", (int)sizeof page.problem - 1,
                         err->text);
        }
    }
    pz_wire_put_raw(body, &page, sizeof page);
    pz_wire_put_raw(body, places, request->count * sizeof places[0]);
    return PZ_OK;
}
