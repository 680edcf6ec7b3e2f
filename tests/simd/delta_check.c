/* The delta kernels, and the running sum built on them, against loops over single samples. */
#include <stdio.h>

#include "base/arith.h"
#include "codecs/delta.h"
#include "tests/support/buffers.h"

static struct rng rng = {16};

enum operation { ADD, SUBTRACT, ADD_FALLING, ACCUMULATE };

/* Combines, in place, each sample from `slice` on with the one `slice` before it. */
static void check(const struct pz_delta_kernels *kernels, enum operation operation, size_t slice,
                  size_t count)
{
    size_t length = 2 * (slice + count);
    uint16_t bias = rng_below(&rng, 2) ? 0x8000 : 0;
    uint8_t *actual = guarded_new(length + 1), *out = actual + 2 * slice; /* at an odd address */

    rng_fill(&rng, actual, length);
    uint8_t *old = guarded_copy(actual, length), *expected = guarded_copy(actual, length);
    for (size_t i = 0; i < count; i++) {
        bool running = operation == ADD || operation == ACCUMULATE;
        int before = pz_load_le16((running ? expected : old) + 2 * i);
        int own = pz_load_le16(old + 2 * (slice + i));

        pz_store_le16(expected + 2 * (slice + i),
                      (uint16_t)(own + (operation == SUBTRACT ? -before : before) + bias));
    }

    if (operation == ADD)
        kernels->add(out, out, actual, count, bias);
    else if (operation == SUBTRACT)
        kernels->subtract(out, old + 2 * slice, old, count, bias);
    else if (operation == ADD_FALLING)
        kernels->add_falling(out, out, actual, count, bias);
    else
        pz_delta_accumulate(actual, slice + count, slice, bias);
    CHECK(memcmp(actual, expected, length) == 0, "operation %d, slice %zu, count %zu", operation,
          slice, count);
    guarded_free(actual);
    guarded_free(expected);
    guarded_free(old);
}

int main(void)
{
    for (enum pz_isa isa = PZ_ISA_C; isa < PZ_ISA_COUNT; isa++) {
        if (!pz_cpu_has(isa))
            continue;
        for (size_t count = 0; count < 200; count++) {
            check(pz_delta_kernels_for(isa), ADD, 32 + rng_below(&rng, 40), count);
            check(pz_delta_kernels_for(isa), SUBTRACT, 1 + rng_below(&rng, 40), count);
            check(pz_delta_kernels_for(isa), ADD_FALLING, 1 + rng_below(&rng, 40), count);
        }
        printf("delta: %s passes\n", pz_isa_name(isa));
    }
    for (size_t slice = 1; slice < 20000; slice += 1 + slice / 16) {
        check(NULL, ACCUMULATE, slice, rng_below(&rng, 4 * slice));
        check(NULL, ACCUMULATE, slice, rng_below(&rng, 30000));
    }
    return 0;
}
