/* An open dataset, and what its header says. */
#ifndef PZ_FORMATS_HDF5_WORKER_DATASET_H
#define PZ_FORMATS_HDF5_WORKER_DATASET_H

#include "codecs/pipeline.h"
#include "formats/hdf5/protocol/protocol.h"
#include "formats/hdf5/worker/types.h"

struct pz_h5_dataset {
    hid_t id, type, space;
    hid_t creation; /* the creation properties; see pz_h5_dataset_load() */
    H5D_layout_t layout;
    bool open_ended;
    unsigned rank; /* of the dataspace */
    hsize_t shape[H5S_MAX_RANK], max_shape[H5S_MAX_RANK];
    hsize_t chunk[H5S_MAX_RANK]; /* if it is chunked and `creation` is there */

    bool has_array; /* and with it these two */
    struct pz_element element;
    struct pz_array array;
    struct pz_error why_no_array;
};

/*
 * Takes over `id`, and `out` is for pz_h5_dataset_close() whatever happens. Copying the creation
 * properties is slow, so if `brief` is set they may be left out.
 */
enum pz_status pz_h5_dataset_load(hid_t id, bool brief, struct pz_h5_dataset *out,
                                  struct pz_error *err);
void pz_h5_dataset_close(struct pz_h5_dataset *dataset);

struct pz_h5_filter {
    struct pz_filter filter;
    uint32_t values[PZ_HDF5_FILTER_VALUES_MAX];
    char name[80]; /* as the file has it; may be empty */
};

/* Filter `index` of the pipeline, in writing order. */
enum pz_status pz_h5_dataset_filter(const struct pz_h5_dataset *dataset, unsigned index,
                                    struct pz_h5_filter *out, struct pz_error *err);
/* pzfs's own name for it, or else the file's. */
const char *pz_h5_filter_name(const struct pz_h5_filter *stored);

#endif
