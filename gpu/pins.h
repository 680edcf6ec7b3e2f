/*
 * The blocks of the caller's memory that are pinned, so that the card can download into them.
 * Pinning is slow, so a block stays pinned for its next use. One thread at a time may call.
 */
#ifndef PZ_GPU_PINS_H
#define PZ_GPU_PINS_H

#include "base/list.h"
#include "base/range.h"
#include "gpu/device.h"

struct pz_gpu_pin {
    struct pz_list link;
    struct pz_range block; /* addresses */
    unsigned downloads;    /* in flight; the caller counts them */
};

struct pz_gpu_pins {
    struct pz_list recent; /* the one used last comes first */
    uint64_t bytes;
};

struct pz_gpu_pin *pz_gpu_pins_find(struct pz_gpu_pins *pins, const uint8_t *address);
enum pz_status pz_gpu_pins_add(struct pz_gpu_pins *pins, struct pz_gpu *gpu, struct pz_range block,
                               struct pz_gpu_pin **out, struct pz_error *err);
/* While more than `most` bytes are pinned: unpins an unused block, and returns true. */
bool pz_gpu_pins_shed(struct pz_gpu_pins *pins, struct pz_gpu *gpu, uint64_t most,
                      struct pz_range *block);

#endif
