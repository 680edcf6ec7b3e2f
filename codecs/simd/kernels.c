#include "codecs/simd/kernels.h"

#include <stdatomic.h>

#include "base/arith.h"

const struct pz_byte_kernels *pz_byte_kernels_for(enum pz_isa isa)
{
    static const struct pz_byte_kernels *const tables[PZ_ISA_COUNT] = {
        [PZ_ISA_C] = &pz_byte_kernels_c,
#if defined(__x86_64__)
        [PZ_ISA_AVX2] = &pz_byte_kernels_avx2,
        [PZ_ISA_AVX512] = &pz_byte_kernels_avx512,
#elif defined(__aarch64__)
        [PZ_ISA_NEON] = &pz_byte_kernels_neon,
#endif
    };
    return tables[isa];
}

const struct pz_byte_kernels *pz_byte_kernels(void)
{
    static const struct pz_byte_kernels *_Atomic best;
    const struct pz_byte_kernels *kernels = atomic_load_explicit(&best, memory_order_relaxed);

    if (!kernels) {
        kernels = pz_byte_kernels_for(pz_cpu_best());
        atomic_store_explicit(&best, kernels, memory_order_relaxed);
    }
    return kernels;
}

/*
 * Bitshuffle is undone in two steps: bits to byte planes, then planes to elements. Both work on a
 * tile of elements at a time, so that its planes stay in the L1 cache in between.
 */
enum { TILE_BYTES = 8192, WIDEST_TILED = 16 };

/* For elements so wide that a tile would hold too few of them: one byte plane at a time. */
static void unshuffle_wide_bits(const struct pz_byte_kernels *kernels, uint8_t *out,
                                const uint8_t *in, size_t count, size_t width)
{
    _Alignas(64) uint8_t plane[TILE_BYTES / WIDEST_TILED];

    for (size_t first = 0; first < count; first += sizeof plane) {
        size_t length = pz_min(sizeof plane, count - first);

        for (size_t byte = 0; byte < width; byte++) {
            kernels->join_bits(plane, in + byte * count + first / 8, count / 8, length / 8);
            for (size_t i = 0; i < length; i++)
                out[(first + i) * width + byte] = plane[i];
        }
    }
}

static void unshuffle_narrow_bits(const struct pz_byte_kernels *kernels, uint8_t *out,
                                  const uint8_t *in, size_t count, size_t width)
{
    enum { STEP = TILE_BYTES / WIDEST_TILED };
    _Alignas(64) uint8_t tile[TILE_BYTES];
    struct pz_planes planes = {tile, TILE_BYTES / width / STEP * STEP, width, 0};

    for (size_t first = 0; first < count; first += planes.stride) {
        size_t length = pz_min(planes.stride, count - first);

        for (size_t byte = 0; byte < width; byte++)
            kernels->join_bits(tile + byte * planes.stride, in + byte * count + first / 8,
                               count / 8, length / 8);
        kernels->unshuffle(out + first * width, &planes, length);
    }
}

void pz_unshuffle_bits(const struct pz_byte_kernels *kernels, uint8_t *out, const uint8_t *in,
                       size_t count, size_t width)
{
    if (width == 1)
        kernels->join_bits(out, in, count / 8, count / 8);
    else if (width <= WIDEST_TILED)
        unshuffle_narrow_bits(kernels, out, in, count, width);
    else
        unshuffle_wide_bits(kernels, out, in, count, width);
}

/* Reduces modulo 65535 by end-around carry, so that only zero gives zero. */
static uint64_t reduce(uint64_t sum)
{
    return sum ? (sum - 1) % UINT16_MAX + 1 : 0;
}

uint32_t pz_fletcher32(const struct pz_byte_kernels *kernels, const uint8_t *in, size_t bytes)
{
    struct pz_sums sums = {0};

    for (size_t at = 0; at < bytes / 2; at += PZ_SUM_WORDS) {
        kernels->sum(&sums, in + 2 * at, pz_min(PZ_SUM_WORDS, bytes / 2 - at));
        sums = (struct pz_sums){reduce(sums.words), reduce(sums.totals)};
    }
    if (bytes % 2) {
        sums.words += in[bytes - 1];
        sums.totals += sums.words;
    }
    /* HDF5's words are big-endian. Modulo 65535 a swap is a factor of 256, so it can come last. */
    return (uint32_t)(reduce(sums.totals * 256) << 16 | reduce(sums.words * 256));
}
