#include "base/counters.h"

#include <stdalign.h>
#include <stdatomic.h>

/* A cache line each, since different threads add to different counters. */
static struct {
    alignas(64) _Atomic uint64_t value;
} counters[PZ_COUNTER_COUNT];

void pz_count(enum pz_counter counter, uint64_t amount)
{
    atomic_fetch_add_explicit(&counters[counter].value, amount, memory_order_relaxed);
}

uint64_t pz_counter_value(enum pz_counter counter)
{
    return atomic_load_explicit(&counters[counter].value, memory_order_relaxed);
}

const char *pz_counter_name(enum pz_counter counter)
{
#define COUNTER_NAME(constant, name) name,
    static const char *const names[] = {PZ_COUNTERS(COUNTER_NAME)};
    return names[counter];
}
