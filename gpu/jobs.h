/*
 * The kinds of job, to be called between pz_gpu_plan_begin() and pz_gpu_plan_end(). They copy what
 * they need. PZ_UNSUPPORTED is for what only the CPU decodes.
 */
#ifndef PZ_GPU_JOBS_H
#define PZ_GPU_JOBS_H

#include "codecs/lc/stream.h"
#include "codecs/mans/tiles.h"
#include "gpu/plan.h"

/* The CPU's counterpart of the kernels for a filter. NULL if there are none. */
const struct pz_codec *pz_job_codec(const struct pz_filter *filter);

/* A whole stream, followed by PZ_SLACK readable bytes, that must decode to `bytes`. */
enum pz_status pz_job_chunk(struct pz_job *job, const struct pz_filter *filter, const uint8_t *in,
                            size_t in_bytes, size_t bytes, struct pz_error *err);

/* A run that has passed pz_lc_measure(). The caller then writes its stored blocks to `*blocks`. */
enum pz_status pz_job_lc_run(struct pz_job *job, const struct pz_lc_header *header,
                             const struct pz_lc_run *run, uint64_t stored_bytes, uint8_t **blocks,
                             struct pz_error *err);

/* Elements `first` onwards, which lie within the array. A mapped stream must have its layout. */
enum pz_status pz_job_mans_range(struct pz_job *job, struct pz_mans_stream *stream,
                                 pz_mans_head_fn *read_head, uint64_t first, size_t count,
                                 struct pz_error *err);
enum pz_status pz_job_mans_stream(struct pz_job *job, const uint8_t *in, size_t in_bytes,
                                  struct pz_error *err);

/* These two add a step to a job that is already planned. The first keeps part of its result. */
void pz_job_trim(struct pz_job *job, size_t skip, size_t bytes);
/* As pz_delta_accumulate(). */
enum pz_status pz_job_delta(struct pz_job *job, size_t slice, uint16_t bias, struct pz_error *err);

#endif
