/* A worker's answer to each kind of request. */
#ifndef PZ_FORMATS_HDF5_WORKER_ANSWERS_H
#define PZ_FORMATS_HDF5_WORKER_ANSWERS_H

#include <jansson.h>

#include "formats/hdf5/worker/dataset.h"
#include "formats/wire.h"

enum pz_status pz_answer_list(hid_t file, const char *path, bool names_only,
                              struct pz_wire_writer *body, struct pz_error *err);
enum pz_status pz_answer_storage(const struct pz_h5_dataset *dataset, struct pz_wire_writer *body,
                                 struct pz_error *err);
enum pz_status pz_answer_describe(const struct pz_h5_dataset *dataset, struct pz_wire_writer *body,
                                  struct pz_error *err);
enum pz_status pz_answer_locate(const struct pz_h5_dataset *dataset,
                                const struct pz_request *request, struct pz_wire_writer *body,
                                struct pz_error *err);
/* READ and CONVERT. */
enum pz_status pz_answer_elements(const struct pz_h5_dataset *dataset,
                                  const struct pz_request *request, struct pz_error *err);

/* Puts its text as a counted string, and drops the reference. NULL stands for lack of memory. */
enum pz_status pz_answer_json(json_t *json, struct pz_wire_writer *body, struct pz_error *err);

#endif
