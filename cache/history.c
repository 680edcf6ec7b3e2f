/*
 * A clock counts the bytes that were added, and each chunk's slot holds the time of its addition.
 * Neighbouring chunks have neighbouring slots, so few pages of the table are ever touched.
 */
#include "cache/history.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/arith.h"

enum {
    TICKS = 1024,         /* in one span */
    BYTES_PER_SLOT = 512, /* so chunks of 1 KiB fill half of the slots */
    SLOTS_MAX = 16 << 20,
};

struct pz_history {
    uint64_t tick_bytes, slot_count;
    _Atomic uint64_t added_bytes;
    _Atomic uint32_t slots[];
};

struct pz_history *pz_history_new(uint64_t span)
{
    uint64_t slot_count = pz_min(span / BYTES_PER_SLOT + 1, SLOTS_MAX);
    struct pz_history *history = calloc(1, sizeof *history + slot_count * sizeof(uint32_t));

    if (history) {
        history->tick_bytes = span / TICKS + 1;
        history->slot_count = slot_count;
        /* A slot that was never set must look old. */
        history->added_bytes = (TICKS + 1) * history->tick_bytes;
    }
    return history;
}

void pz_history_add(struct pz_history *history, uint64_t key, uint64_t bytes)
{
    history->slots[key % history->slot_count] =
        (uint32_t)((history->added_bytes += bytes) / history->tick_bytes);
}

bool pz_history_has(const struct pz_history *history, uint64_t key)
{
    uint32_t then = history->slots[key % history->slot_count];
    return (uint32_t)(history->added_bytes / history->tick_bytes) - then <= TICKS;
}
