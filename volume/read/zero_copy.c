#include "base/arith.h"
#include "volume/read/gather_state.h"

#define LOAN_MIN (16 * PZ_KIB)

static uint8_t *end_of(const struct pz_loans *loans)
{
    const struct pz_loan *last = &loans->items[loans->count - 1];

    return last->place + last->length;
}

bool pz_loans_take(struct pz_loans *loans, struct pz_loan loan)
{
    if (loan.length < LOAN_MIN || loans->count == PZ_LOANS_MAX ||
        (loans->count > 0 && loan.place < end_of(loans)))
        return false;
    loans->items[loans->count++] = loan;
    return true;
}

void pz_loans_make_way(struct pz_loans *loans, const uint8_t *low, const uint8_t *high)
{
    if (loans->count > 0 && high > loans->items[0].place && low < end_of(loans))
        pz_loans_copy(loans);
}

void pz_loans_copy(struct pz_loans *loans)
{
    for (size_t i = 0; i < loans->count; i++)
        memcpy(loans->items[i].place, loans->items[i].bytes, loans->items[i].length);
    pz_loans_return(loans);
}

int pz_loans_iov(const struct pz_loans *loans, uint8_t *buffer, size_t length,
                 struct iovec iov[PZ_LOANS_IOV_MAX])
{
    uint8_t *at = buffer;
    int count = 0;

    for (const struct pz_loan *loan = loans->items; loan < loans->items + loans->count; loan++) {
        if (loan->place > at)
            iov[count++] = (struct iovec){at, (size_t)(loan->place - at)};
        iov[count++] = (struct iovec){(void *)loan->bytes, loan->length};
        at = loan->place + loan->length;
    }
    if (at < buffer + length)
        iov[count++] = (struct iovec){at, (size_t)(buffer + length - at)};
    return count;
}

void pz_loans_return(struct pz_loans *loans)
{
    for (size_t i = 0; i < loans->count; i++)
        pz_cache_put(loans->cache, loans->items[i].entry);
    loans->count = 0;
}
