/* Writes an HDF5 file with one dataset, whose chunks pzfs compresses itself, in parallel. */
#ifndef PZ_PACK_HDF5_WRITER_H
#define PZ_PACK_HDF5_WRITER_H

#include "pack/job.h"

/* A frame where that is a good size, so that showing one decodes little else. */
void pz_hdf5_default_chunks(const struct pz_array *array, uint64_t chunk[PZ_RANK_MAX]);

/* Refuses, before anything is read, what libhdf5 or the filter's own plugin could not read. */
enum pz_status pz_hdf5_writer_check(const struct pz_pack_job *job, struct pz_error *err);

/* The input must be seekable, unless the job's boxes are in order (pack/input_boxes.h). */
enum pz_status pz_hdf5_write(const struct pz_pack_job *job, struct pz_error *err);

#endif
