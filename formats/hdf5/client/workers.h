/* The processes in which libhdf5 runs. Any thread may call any function. */
#ifndef PZ_FORMATS_HDF5_CLIENT_WORKERS_H
#define PZ_FORMATS_HDF5_CLIENT_WORKERS_H

#include "formats/format.h"

/* A worker is pzfs-hdf5, with this as its first argument. */
#define PZ_WORKER_ARGUMENT "--hdf5-worker"
int pz_worker_main(int argc, char **argv);

struct pz_workers;

/* Starts no process until there is work. */
enum pz_status pz_workers_new(const struct pz_source_settings *settings, struct pz_workers **out,
                              struct pz_error *err);
/* Makes every request fail at once, now and from now on, so that shutting down never waits. */
void pz_workers_stop(struct pz_workers *workers);
void pz_workers_free(struct pz_workers *workers);

#endif
