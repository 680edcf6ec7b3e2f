/*
 * Zero elimination, eight items at a time, with the shuffles of pz_lc_shuffles. The including file
 * defines KERNEL() and TARGET as for simd_planes.h, and:
 *
 *   shuffle()                            writes 8 or 16 bytes, picked from as many or more
 *   differing_bytes(), nonzero_words()   the flags of 64 items
 */
#include "codecs/lc/kernels.h"

enum zero_kernel { EXPAND_BYTES, EXPAND_WORDS, EXPAND_REPEATS, PACK_BYTES, PACK_WORDS };

static TARGET size_t KERNEL(count_flags)(const uint8_t *flags, size_t flag_bytes)
{
    size_t count = 0;

    for (size_t i = 0; i < flag_bytes; i += 8)
        count += (size_t)__builtin_popcountll(pz_load_le64(flags + i));
    return count;
}

/* Moves the 64 items of `flags`, and returns the length of their packed form. */
static inline __attribute__((always_inline)) TARGET size_t move_items(enum zero_kernel kernel,
                                                                      uint64_t flags,
                                                                      const uint8_t *in,
                                                                      uint8_t *out)
{
    const struct pz_lc_shuffles *shuffles = &pz_lc_shuffles;
    size_t done = 0;

#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++, flags >>= 8) {
        uint8_t eight = (uint8_t)flags;

        if (kernel == EXPAND_BYTES)
            shuffle(in + done, 8, shuffles->expand_bytes[eight], out + 8 * i, 8);
        else if (kernel == EXPAND_WORDS)
            shuffle(in + 2 * done, 16, shuffles->expand_words[eight], out + 16 * i, 16);
        else if (kernel == EXPAND_REPEATS)
            shuffle(in + done - 1, 16, shuffles->expand_repeats[eight], out + 8 * i, 8);
        else if (kernel == PACK_BYTES)
            shuffle(in + 8 * i, 8, shuffles->pack_bytes[eight], out + done, 8);
        else
            shuffle(in + 16 * i, 16, shuffles->pack_words[eight], out + 2 * done, 16);
        done += (size_t)__builtin_popcount(eight);
    }
    return kernel == EXPAND_WORDS || kernel == PACK_WORDS ? 2 * done : done;
}

/* High bit planes are mostly empty, so 64 items that are all zero take a short cut. */
static inline __attribute__((always_inline)) TARGET void
expand_items(enum zero_kernel kernel, const uint8_t *flags, size_t flag_bytes,
             const uint8_t *packed, uint8_t *out)
{
    size_t run_bytes = kernel == EXPAND_WORDS ? 128 : 64;

    for (size_t i = 0; i < flag_bytes; i += 8, out += run_bytes) {
        uint64_t run = pz_load_le64(flags + i);

        if (run == 0) {
            uint8_t filler = kernel == EXPAND_REPEATS ? packed[-1] : 0;

#pragma GCC unroll 4
            for (size_t j = 0; j < run_bytes; j += 32)
                memset(out + j, filler, 32);
        } else {
            packed += move_items(kernel, run, packed, out);
        }
    }
}

static TARGET void KERNEL(expand_bytes)(const uint8_t *flags, size_t flag_bytes,
                                        const uint8_t *packed, uint8_t *out)
{
    expand_items(EXPAND_BYTES, flags, flag_bytes, packed, out);
}

static TARGET void KERNEL(expand_words)(const uint8_t *flags, size_t flag_bytes,
                                        const uint8_t *packed, uint8_t *out)
{
    expand_items(EXPAND_WORDS, flags, flag_bytes, packed, out);
}

static TARGET void KERNEL(expand_repeats)(const uint8_t *flags, size_t flag_bytes,
                                          const uint8_t *packed, uint8_t *out)
{
    expand_items(EXPAND_REPEATS, flags, flag_bytes, packed, out);
}

static TARGET size_t KERNEL(pack_bytes)(const uint8_t *in, const uint8_t *unless, uint8_t *flags,
                                        size_t flag_bytes, uint8_t *packed)
{
    size_t length = 0;

    for (size_t i = 0; i < flag_bytes; i += 8) {
        uint64_t run = differing_bytes(in + 8 * i, unless + 8 * i);

        pz_store_le64(flags + i, run);
        if (run != 0)
            length += move_items(PACK_BYTES, run, in + 8 * i, packed + length);
    }
    return length;
}

static TARGET size_t KERNEL(pack_words)(const uint8_t *in, uint8_t *flags, size_t flag_bytes,
                                        uint8_t *packed)
{
    size_t length = 0;

    for (size_t i = 0; i < flag_bytes; i += 8) {
        uint64_t run = nonzero_words(in + 16 * i);

        pz_store_le64(flags + i, run);
        if (run != 0)
            length += move_items(PACK_WORDS, run, in + 16 * i, packed + length);
    }
    return length;
}

static void use_zero_kernels(struct pz_lc_kernels *kernels)
{
    kernels->count_flags = KERNEL(count_flags);
    kernels->expand_bytes = KERNEL(expand_bytes);
    kernels->expand_words = KERNEL(expand_words);
    kernels->expand_repeats = KERNEL(expand_repeats);
    kernels->pack_bytes = KERNEL(pack_bytes);
    kernels->pack_words = KERNEL(pack_words);
}
