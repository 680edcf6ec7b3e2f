/* The memory of the blocks through which remote files are read. The whole process shares it. */
#ifndef PZ_STORE_BLOCKS_H
#define PZ_STORE_BLOCKS_H

#include <stdint.h>

/*
 * Counts that memory in `*account` from now on, up to `most_bytes`. A later call moves the count to
 * its own account, which may be NULL.
 */
void pz_blocks_charge_to(_Atomic uint64_t *account, uint64_t most_bytes);

#endif
