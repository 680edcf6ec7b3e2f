/* The volume of a dataset that has storage of its own, and the ways of loading its chunks. */
#ifndef PZ_FORMATS_HDF5_DATASET_DATASET_H
#define PZ_FORMATS_HDF5_DATASET_DATASET_H

#include "formats/hdf5/client/ask.h"
#include "volume/stored.h"

/* As pz_format.open. It may take over `storage`, and then leaves it zeroed. */
enum pz_status pz_hdf5_dataset_open(const struct pz_format_context *context, struct pz_file *file,
                                    const char *path, struct pz_storage *storage,
                                    struct pz_opened *out, struct pz_error *err);

/* The rest is shared by dataset.c, flat.c and chunked.c. */

struct pz_hdf5_dataset {
    struct pz_loader
        pages; /* makes pages of chunk places; it holds this struct's reference count */
    const struct pz_format_context *context;
    struct pz_file *file;
    char *path;
    struct pz_storage storage;
    enum pz_status (*load)(struct pz_hdf5_dataset *dataset, const struct pz_chunk_load *load,
                           struct pz_error *err);
    uint64_t piece[PZ_RANK_MAX]; /* the volume's chunk shape */
    size_t scratch_bytes;

    struct pz_pipeline pipeline;
    uint32_t worker_filters; /* a bit for each filter of the pipeline that only a worker can undo */
    size_t stored_bound, padded_bound; /* the most that a chunk may take as stored, and decoded */
    uint64_t grid[PZ_RANK_MAX], chunk_count, page_chunks;
    bool loads_together, has_blocks; /* as in volume/stored.h */

    struct pz_file **part_files; /* one for each external part; NULL where it reads as zeros */
};

/* Each sets `load`, `piece` and what else it needs. */
void pz_hdf5_plan_chunked(struct pz_hdf5_dataset *dataset);
enum pz_status pz_hdf5_plan_flat(struct pz_hdf5_dataset *dataset,
                                 struct pz_dependencies *dependencies, struct pz_error *err);

/* For whole chunks that the daemon decodes; see pz_chunk_source_ops.load_together. */
bool pz_hdf5_load_together(void *opaque, const struct pz_chunk_load *loads, size_t count);

/* For chunks that one filter with a kernel decodes; see pz_chunk_source_ops.plan_job. */
bool pz_hdf5_suits_gpu(const struct pz_hdf5_dataset *dataset);
enum pz_status pz_hdf5_do_job_on_cpu(void *opaque, const struct pz_chunk_load *load,
                                     struct pz_error *err);
enum pz_status pz_hdf5_plan_job(void *opaque, const struct pz_chunk_load *load, struct pz_job *job,
                                struct pz_error *err);

/* Two loads that any layout may use: the fill value, and whatever H5Dread() gives. */
enum pz_status pz_hdf5_load_fill(struct pz_hdf5_dataset *dataset, const struct pz_chunk_load *load,
                                 struct pz_error *err);
enum pz_status pz_hdf5_load_by_worker(struct pz_hdf5_dataset *dataset,
                                      const struct pz_chunk_load *load, struct pz_error *err);

/* Turns `count` stored elements into shown ones, for most types with a worker's help. */
enum pz_status pz_hdf5_convert(const struct pz_hdf5_dataset *dataset, const uint8_t *stored,
                               size_t count, uint8_t *out, struct pz_error *err);

/* Makes stored elements that need no conversion little-endian. */
void pz_hdf5_swap(const struct pz_storage *storage, uint8_t *elements, size_t bytes);

#endif
