/* The stages of LC and PFPL, on one block at most. No pointer needs any alignment. */
#ifndef PZ_CODECS_LC_KERNELS_H
#define PZ_CODECS_LC_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/cpu.h"
#include "codecs/lc/samples.h"

/*
 * Zero elimination drops the items that are zero, and keeps a bitmap of flags for those that are
 * left, which are `packed`. `flag_bytes` is a multiple of 8. `packed` may be read or written up to
 * PZ_SLACK bytes past its end.
 */
typedef void pz_lc_expand_fn(const uint8_t *flags, size_t flag_bytes, const uint8_t *packed,
                             uint8_t *out);

/* Moves whole groups of 16 or 32 words between buffers that do not overlap. */
typedef void pz_lc_transpose_fn(const uint8_t *in, size_t groups, uint8_t *out);

struct pz_lc_kernels {
    size_t (*count_flags)(const uint8_t *flags, size_t flag_bytes);
    /* A flagged item is the next of `packed`. Any other is zero. */
    pz_lc_expand_fn *expand_bytes, *expand_words;
    /* Likewise, but a byte that is not flagged repeats the one before it, at first `packed[-1]`. */
    pz_lc_expand_fn *expand_repeats;
    /* Flag and pack the bytes that differ from those of `unless`, or the words that are not zero.
     * Both return the packed length in bytes. */
    size_t (*pack_bytes)(const uint8_t *in, const uint8_t *unless, uint8_t *flags,
                         size_t flag_bytes, uint8_t *packed);
    size_t (*pack_words)(const uint8_t *in, uint8_t *flags, size_t flag_bytes, uint8_t *packed);

    pz_lc_transpose_fn *to_planes16, *to_planes32, *from_planes16, *from_planes32;

    /* Between samples and their coded differences. Decoding is in place. */
    void (*encode_lc)(const uint8_t *in, size_t count, uint8_t *out);
    void (*decode_lc)(uint8_t *words, size_t count);
    void (*encode_pfpl)(const struct pz_pfpl_bins *bins, const uint8_t *in, size_t count,
                        uint8_t *out);
    /* False if a bin is out of range. */
    bool (*decode_pfpl)(float step, uint8_t *words, size_t count);
};

const struct pz_lc_kernels *pz_lc_kernels_best(void);
const struct pz_lc_kernels *pz_lc_kernels_for(enum pz_isa isa); /* needs pz_cpu_has(isa) */

/*
 * The rest is for the kernels themselves. Each of these overwrites the table's entries for which
 * its instruction set has a faster kernel.
 */
void pz_lc_kernels_use_avx2(struct pz_lc_kernels *kernels);
void pz_lc_kernels_use_avx512(struct pz_lc_kernels *kernels);
void pz_lc_kernels_use_neon(struct pz_lc_kernels *kernels);

extern const struct pz_lc_kernels pz_lc_kernels_c;

/* For each byte of flags, the byte shuffle that does a kernel's work on eight items. */
extern struct pz_lc_shuffles {
    _Alignas(16) uint8_t expand_words[256][16], pack_words[256][16];
    uint8_t expand_bytes[256][8], expand_repeats[256][8], pack_bytes[256][8];
} pz_lc_shuffles;

#endif
