/* The memory that a worker shares with the daemon. */
#ifndef PZ_FORMATS_HDF5_WORKER_SHARED_H
#define PZ_FORMATS_HDF5_WORKER_SHARED_H

#include "formats/hdf5/protocol/protocol.h"

bool pz_shared_attach(void);

/* Tells the daemon that the worker is not stuck. A request may take only a bounded number of steps.
 */
void pz_heartbeat_step(void);
/* Goes around waits for storage, which may last any time. */
void pz_heartbeat_reading(bool reading);

/* The room for elements, or NULL. `bytes` is the request's `shared_bytes`. */
uint8_t *pz_shared_elements(size_t bytes);
/* Gives its pages back to the system. */
void pz_shared_release(void);

#endif
