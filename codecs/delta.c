#include "codecs/delta.h"

#include <pthread.h>

#include "base/arith.h"

enum {
    /* Reading back a vector that was just stored at another alignment stalls, so a running sum
     * looks at least this many samples back. */
    LOOK_BACK_MIN = 64,
    TILE_SAMPLES = 8192, /* 16 KiB, so that the passes over a tile find it in the L1 cache */
};

/* `type` is a vector of samples, or a plain uint16_t. */
#define COMBINE(type, out, a, sign, b, at, bias)                                                   \
    do {                                                                                           \
        type left, right;                                                                          \
        memcpy(&left, (a) + 2 * (at), sizeof left);                                                \
        memcpy(&right, (b) + 2 * (at), sizeof right);                                              \
        left = left sign right + (bias);                                                           \
        memcpy((out) + 2 * (at), &left, sizeof left);                                              \
    } while (0)

#define DEFINE_RISING(name, target, type, sign)                                                    \
    static target void name(uint8_t *out, const uint8_t *a, const uint8_t *b, size_t count,        \
                            uint16_t bias)                                                         \
    {                                                                                              \
        size_t i = 0;                                                                              \
        for (; i + sizeof(type) / 2 <= count; i += sizeof(type) / 2)                               \
            COMBINE(type, out, a, sign, b, i, bias);                                               \
        for (; i < count; i++)                                                                     \
            COMBINE(uint16_t, out, a, sign, b, i, bias);                                           \
    }

#define DEFINE_FALLING(name, target, type)                                                         \
    static target void name(uint8_t *out, const uint8_t *a, const uint8_t *b, size_t count,        \
                            uint16_t bias)                                                         \
    {                                                                                              \
        for (; count >= sizeof(type) / 2; count -= sizeof(type) / 2)                               \
            COMBINE(type, out, a, +, b, count - sizeof(type) / 2, bias);                           \
        for (; count > 0; count--)                                                                 \
            COMBINE(uint16_t, out, a, +, b, count - 1, bias);                                      \
    }

#define DEFINE_KERNELS(isa, target, type)                                                          \
    DEFINE_RISING(add_##isa, target, type, +)                                                      \
    DEFINE_RISING(subtract_##isa, target, type, -)                                                 \
    DEFINE_FALLING(add_falling_##isa, target, type)

#define KERNELS(isa)                                                                               \
    {                                                                                              \
        add_##isa, subtract_##isa, add_falling_##isa                                               \
    }

DEFINE_KERNELS(c, , uint16_t)
#if defined(__x86_64__)
typedef uint16_t u16x16 __attribute__((vector_size(32)));
typedef uint16_t u16x32 __attribute__((vector_size(64)));
DEFINE_KERNELS(avx2, PZ_TARGET_AVX2, u16x16)
DEFINE_KERNELS(avx512, PZ_TARGET_AVX512, u16x32)
#elif defined(__aarch64__)
typedef uint16_t u16x8 __attribute__((vector_size(16)));
DEFINE_KERNELS(neon, , u16x8)
#endif

static const struct pz_delta_kernels tables[PZ_ISA_COUNT] = {
    [PZ_ISA_C] = KERNELS(c),
#if defined(__x86_64__)
    [PZ_ISA_AVX2] = KERNELS(avx2),
    [PZ_ISA_AVX512] = KERNELS(avx512),
#elif defined(__aarch64__)
    [PZ_ISA_NEON] = KERNELS(neon),
#endif
};

static enum pz_isa best;

static void choose(void)
{
    best = pz_cpu_best();
}

const struct pz_delta_kernels *pz_delta_kernels_for(enum pz_isa isa)
{
    return &tables[isa];
}

static const struct pz_delta_kernels *best_kernels(void)
{
    static pthread_once_t chosen = PTHREAD_ONCE_INIT;

    pthread_once(&chosen, choose);
    return &tables[best];
}

void pz_delta_add(uint8_t *out, const uint8_t *a, const uint8_t *b, size_t count, uint16_t bias)
{
    best_kernels()->add(out, a, b, count, bias);
}

void pz_delta_subtract(uint8_t *out, const uint8_t *a, const uint8_t *b, size_t count,
                       uint16_t bias)
{
    best_kernels()->subtract(out, a, b, count, bias);
}

/*
 * A running sum over slices narrower than a vector cannot be vectorised as it stands. But adding to
 * each difference the one a slice before it gives differences across two slices, in which the
 * biases cancel. So the slice is doubled until it is wide enough.
 */
static void accumulate_tile(const struct pz_delta_kernels *kernels, uint8_t *samples, size_t count,
                            size_t slice, uint16_t bias)
{
    for (; slice < LOOK_BACK_MIN && 2 * slice < count; slice *= 2, bias = 0) {
        uint8_t *second = samples + 2 * slice, *third = second + 2 * slice;

        kernels->add_falling(third, third, second, count - 2 * slice, 0);
        kernels->add(second, second, samples, slice, bias);
    }
    kernels->add(samples + 2 * slice, samples + 2 * slice, samples, count - slice, bias);
}

void pz_delta_accumulate(uint8_t *samples, size_t count, size_t slice, uint16_t bias)
{
    const struct pz_delta_kernels *kernels = best_kernels();

    for (size_t done = slice; done < count; done += TILE_SAMPLES)
        accumulate_tile(kernels, samples + 2 * (done - slice),
                        slice + pz_min(TILE_SAMPLES, count - done), slice, bias);
}
