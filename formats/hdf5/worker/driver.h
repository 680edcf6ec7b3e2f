/*
 * The only way in which libhdf5 reaches a file: a virtual file driver over a descriptor. It takes
 * no lock, cannot write, and refuses every file that libhdf5 tries to open by itself.
 */
#ifndef PZ_FORMATS_HDF5_WORKER_DRIVER_H
#define PZ_FORMATS_HDF5_WORKER_DRIVER_H

#include "formats/hdf5/protocol/protocol.h"
#include "formats/hdf5/worker/library.h"

/* A file access list that selects the driver, or a negative value. */
hid_t pz_driver_access_list(void);

/*
 * Opens the file behind `fd`, which stays the caller's and must outlive it. `swmr_mark_at` is as
 * in pz_reply_header.
 */
enum pz_status pz_driver_open(int fd, uint64_t size, hid_t access, hid_t *file,
                              uint64_t *swmr_mark_at, struct pz_error *err);

/* Begins a request. */
void pz_driver_reset(void);
/* The errno of a read that has failed since then, or 0. libhdf5 passes some over in silence. */
int pz_driver_failure(void);
/* Of the last metadata that was read since then. */
void pz_driver_samples(struct pz_file_sample out[PZ_HDF5_SAMPLES]);

/* Sets the address and size in `place` to what H5Dread_chunk() would have read, and its mask. */
herr_t pz_driver_locate(hid_t dataset, const hsize_t *corner, struct pz_chunk_place *place);

/* Reads metadata from the file that holds `object`, at an address as HDF5 counts them. */
bool pz_driver_read(hid_t object, uint64_t address, uint8_t *out, size_t length);

/*
 * Opens an object header that is only in memory, as if it lay in the file that holds `neighbour`.
 * Use the object at once: it works only while libhdf5 keeps the header in its cache.
 */
hid_t pz_driver_open_header(hid_t neighbour, const uint8_t *header, size_t length);

#endif
