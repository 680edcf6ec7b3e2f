/* Undoes delta on top of any payload codec: each slice is the sum of all the slices up to it. */
#ifndef PZ_FORMATS_PZC_DELTA_H
#define PZ_FORMATS_PZC_DELTA_H

#include "formats/pzc/stream.h"

struct pz_pzc_sums;

/* The array is not empty, and `chunk` gives its flat pieces. `stream` is borrowed until freed. */
enum pz_status pz_pzc_sums_new(const struct pz_pzc_payload *payload,
                               const struct pz_pzc_stream *stream, const uint64_t *chunk,
                               struct pz_pzc_sums **out, struct pz_error *err);
void pz_pzc_sums_free(struct pz_pzc_sums *sums); /* Accepts NULL. */

/* As pz_chunk_source_ops.load. */
enum pz_status pz_pzc_sums_load(struct pz_pzc_sums *sums, const struct pz_chunk_load *load,
                                struct pz_error *err);

/* The GPU sums a piece's own differences. Its load then adds the pieces before it. */
enum pz_status pz_pzc_sums_plan_job(const struct pz_pzc_sums *sums, struct pz_job *job,
                                    struct pz_error *err);
enum pz_status pz_pzc_sums_do_job_on_cpu(struct pz_pzc_sums *sums, const struct pz_chunk_load *load,
                                         struct pz_error *err);

#endif
