#include "volume/read/zero_copy.h"

#include "base/arith.h"

/* A shorter range is copied faster than it is pinned. */
#define RANGE_MIN (16 * PZ_KIB)

static uint8_t *end_of(const struct pz_zero_copy *zero_copy)
{
    const struct pz_pinned_range *last = &zero_copy->items[zero_copy->count - 1];

    return last->place + last->length;
}

bool pz_zero_copy_accepts(const struct pz_zero_copy *zero_copy, const uint8_t *place, size_t length)
{
    return length >= RANGE_MIN && zero_copy->count < PZ_ZERO_COPY_MAX &&
           (zero_copy->count == 0 || place >= end_of(zero_copy));
}

void pz_zero_copy_make_way(struct pz_zero_copy *zero_copy, const uint8_t *low, const uint8_t *high)
{
    if (zero_copy->count > 0 && high > zero_copy->items[0].place && low < end_of(zero_copy))
        pz_zero_copy_undo(zero_copy);
}

void pz_zero_copy_undo(struct pz_zero_copy *zero_copy)
{
    for (size_t i = 0; i < zero_copy->count; i++)
        memcpy(zero_copy->items[i].place, zero_copy->items[i].bytes, zero_copy->items[i].length);
    pz_zero_copy_release(zero_copy);
}

int pz_zero_copy_iov(const struct pz_zero_copy *zero_copy, uint8_t *buffer, size_t length,
                     struct iovec iov[PZ_ZERO_COPY_IOV_MAX])
{
    uint8_t *at = buffer;
    int count = 0;

    for (const struct pz_pinned_range *range = zero_copy->items;
         range < zero_copy->items + zero_copy->count; range++) {
        if (range->place > at)
            iov[count++] = (struct iovec){at, (size_t)(range->place - at)};
        iov[count++] = (struct iovec){(void *)range->bytes, range->length};
        at = range->place + range->length;
    }
    if (at < buffer + length)
        iov[count++] = (struct iovec){at, (size_t)(buffer + length - at)};
    return count;
}

void pz_zero_copy_release(struct pz_zero_copy *zero_copy)
{
    for (size_t i = 0; i < zero_copy->count; i++)
        pz_cache_put(zero_copy->cache, zero_copy->items[i].entry);
    zero_copy->count = 0;
}
