/* A worker's answer to each kind of request. */
#ifndef PZ_FORMATS_HDF5_WORKER_ANSWERS_H
#define PZ_FORMATS_HDF5_WORKER_ANSWERS_H

#include <jansson.h>

#include "formats/hdf5/worker/dataset.h"

enum pz_status pz_answer_list(hid_t group, struct pz_wire_writer *body, struct pz_error *err);
enum pz_status pz_answer_describe(hid_t group, const struct pz_request *request,
                                  struct pz_wire_writer *body, struct pz_error *err);
enum pz_status pz_answer_locate(const struct pz_h5_dataset *dataset,
                                const struct pz_request *request, struct pz_wire_writer *body,
                                struct pz_error *err);
/* READ and CONVERT. */
enum pz_status pz_answer_elements(const struct pz_h5_dataset *dataset,
                                  const struct pz_request *request, struct pz_error *err);

/* The parts of a dataset's record. The first needs a dataset with an array. */
enum pz_status pz_answer_storage(const struct pz_h5_dataset *dataset, struct pz_wire_writer *body,
                                 struct pz_error *err);
/* Sets all of the summary but the codec. */
void pz_answer_summary(const struct pz_h5_dataset *dataset, struct pz_record *record);
/* NULL when out of memory. */
json_t *pz_answer_details(const struct pz_h5_dataset *dataset);
/* The record's `value`, for free(), of a dataset with an array. NULL if it must go in the details.
 */
char *pz_answer_numbers(const struct pz_h5_dataset *dataset);

#endif
