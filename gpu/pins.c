#include "gpu/pins.h"

#include <stdlib.h>

#include "base/arith.h"

struct pz_gpu_pin *pz_gpu_pins_find(struct pz_gpu_pins *pins, const uint8_t *address)
{
    for (struct pz_list *at = pins->recent.next; at != &pins->recent; at = at->next) {
        struct pz_gpu_pin *pin = PZ_CONTAINER(at, struct pz_gpu_pin, link);
        if (pz_range_holds(pin->block, (uintptr_t)address)) {
            pz_list_remove(at);
            pz_list_push_front(&pins->recent, at);
            return pin;
        }
    }
    return NULL;
}

enum pz_status pz_gpu_pins_add(struct pz_gpu_pins *pins, struct pz_gpu *gpu, struct pz_range block,
                               struct pz_gpu_pin **out, struct pz_error *err)
{
    struct pz_gpu_pin *pin = calloc(1, sizeof *pin);
    if (!pin)
        return pz_fail_memory(err);
    if (pz_gpu_pin_memory(gpu, (void *)block.start, pz_range_length(block), err) != PZ_OK) {
        free(pin);
        return pz_error_status(err);
    }
    pin->block = block;
    pz_list_push_front(&pins->recent, &pin->link);
    pins->bytes += pz_range_length(block);
    *out = pin;
    return PZ_OK;
}

bool pz_gpu_pins_shed(struct pz_gpu_pins *pins, struct pz_gpu *gpu, uint64_t most,
                      struct pz_range *block)
{
    for (struct pz_list *at = pins->recent.previous; pins->bytes > most && at != &pins->recent;
         at = at->previous) {
        struct pz_gpu_pin *pin = PZ_CONTAINER(at, struct pz_gpu_pin, link);
        if (pin->downloads > 0)
            continue;
        *block = pin->block;
        pz_gpu_unpin_memory(gpu, (void *)block->start);
        pins->bytes -= pz_range_length(*block);
        pz_list_remove(at);
        free(pin);
        return true;
    }
    return false;
}
