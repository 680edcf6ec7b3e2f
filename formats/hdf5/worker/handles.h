/* The few files, groups and datasets that a worker keeps open. Each lasts at least for the request.
 */
#ifndef PZ_FORMATS_HDF5_WORKER_HANDLES_H
#define PZ_FORMATS_HDF5_WORKER_HANDLES_H

#include "formats/hdf5/worker/dataset.h"

enum { PZ_HANDLE_IDLE_MS = 2000 }; /* a file that is unused for so long is closed */

bool pz_handles_init(void);

/* Takes over `fd`. Sets what `header` says about the file. */
enum pz_status pz_handles_file(const struct pz_version *version, int fd, hid_t *out,
                               struct pz_reply_header *header, struct pz_error *err);
enum pz_status pz_handles_group(hid_t id, const char *path, hid_t *out, struct pz_error *err);
enum pz_status pz_handles_dataset(hid_t file, const char *path, const struct pz_h5_dataset **out,
                                  struct pz_error *err);
void pz_handles_close_all(void);

#endif
