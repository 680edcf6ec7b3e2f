/* The plain C kernels, and the choice among all of them. */
#include "codecs/lc/kernels.h"

#include <pthread.h>

static bool flagged(const uint8_t *flags, size_t item)
{
    return flags[item / 8] >> item % 8 & 1;
}

static size_t count_flags_c(const uint8_t *flags, size_t flag_bytes)
{
    size_t count = 0;

    for (size_t i = 0; i < flag_bytes; i += 8)
        count += (size_t)__builtin_popcountll(pz_load_le64(flags + i));
    return count;
}

static inline void expand_items(const uint8_t *flags, size_t flag_bytes, const uint8_t *packed,
                                uint8_t *out, size_t item_bytes)
{
    memset(out, 0, 8 * flag_bytes * item_bytes);
    for (size_t i = 0; i < flag_bytes; i += 8)
        for (uint64_t left = pz_load_le64(flags + i); left; left &= left - 1, packed += item_bytes)
            memcpy(out + (8 * i + (size_t)__builtin_ctzll(left)) * item_bytes, packed, item_bytes);
}

static void expand_bytes_c(const uint8_t *flags, size_t flag_bytes, const uint8_t *packed,
                           uint8_t *out)
{
    expand_items(flags, flag_bytes, packed, out, 1);
}

static void expand_words_c(const uint8_t *flags, size_t flag_bytes, const uint8_t *packed,
                           uint8_t *out)
{
    expand_items(flags, flag_bytes, packed, out, 2);
}

static void expand_repeats_c(const uint8_t *flags, size_t flag_bytes, const uint8_t *packed,
                             uint8_t *out)
{
    for (size_t i = 0; i < 8 * flag_bytes; i++) {
        packed += flagged(flags, i);
        out[i] = packed[-1];
    }
}

static size_t pack_bytes_c(const uint8_t *in, const uint8_t *unless, uint8_t *flags,
                           size_t flag_bytes, uint8_t *packed)
{
    size_t length = 0;

    memset(flags, 0, flag_bytes);
    for (size_t i = 0; i < 8 * flag_bytes; i++) {
        bool kept = in[i] != unless[i];

        flags[i / 8] |= kept << i % 8;
        packed[length] = in[i];
        length += kept;
    }
    return length;
}

static size_t pack_words_c(const uint8_t *in, uint8_t *flags, size_t flag_bytes, uint8_t *packed)
{
    size_t count = 0;

    memset(flags, 0, flag_bytes);
    for (size_t i = 0; i < 8 * flag_bytes; i++) {
        uint16_t word = pz_load_le16(in + 2 * i);

        flags[i / 8] |= (word != 0) << i % 8;
        pz_store_le16(packed + 2 * count, word);
        count += word != 0;
    }
    return 2 * count;
}

/*
 * A group is a square of `width` by `width` bits, and its planes are that square mirrored in the
 * diagonal through the first word's top bit. Mirroring swaps ever smaller quarters, and undoes
 * itself, so the two directions differ only in the strides between words and between groups.
 */
static inline void mirror_groups(const uint8_t *in, size_t groups, uint8_t *out, size_t width,
                                 bool to_planes)
{
    size_t word_bytes = width / 8;

    for (size_t group = 0; group < groups; group++) {
        uint32_t rows[32] = {0}, mask = UINT32_MAX >> (32 - width / 2);

        for (size_t i = 0; i < width; i++)
            memcpy(&rows[i], in + word_bytes * (to_planes ? group * width + i : i * groups + group),
                   word_bytes);
        for (size_t half = width / 2; half > 0; half /= 2, mask ^= mask << half)
            for (size_t i = 0; i < width; i = (i + half + 1) & ~half) {
                uint32_t swap = (rows[i] ^ rows[i + half] >> half) & mask;

                rows[i] ^= swap;
                rows[i + half] ^= swap << half;
            }
        for (size_t i = 0; i < width; i++)
            memcpy(out + word_bytes * (to_planes ? i * groups + group : group * width + i),
                   &rows[i], word_bytes);
    }
}

static void to_planes16_c(const uint8_t *in, size_t groups, uint8_t *out)
{
    mirror_groups(in, groups, out, 16, true);
}

static void to_planes32_c(const uint8_t *in, size_t groups, uint8_t *out)
{
    mirror_groups(in, groups, out, 32, true);
}

static void from_planes16_c(const uint8_t *in, size_t groups, uint8_t *out)
{
    mirror_groups(in, groups, out, 16, false);
}

static void from_planes32_c(const uint8_t *in, size_t groups, uint8_t *out)
{
    mirror_groups(in, groups, out, 32, false);
}

static void encode_lc_c(const uint8_t *in, size_t count, uint8_t *out)
{
    pz_lc_encode_samples(in, 0, count, 0, out);
}

static void decode_lc_c(uint8_t *words, size_t count)
{
    pz_lc_decode_samples(words, 0, count, 0);
}

static void encode_pfpl_c(const struct pz_pfpl_bins *bins, const uint8_t *in, size_t count,
                          uint8_t *out)
{
    pz_pfpl_encode_samples(bins, in, 0, count, 1, out);
}

static bool decode_pfpl_c(float step, uint8_t *words, size_t count)
{
    return pz_pfpl_decode_samples(step, words, 0, count, 1);
}

const struct pz_lc_kernels pz_lc_kernels_c = {
    .count_flags = count_flags_c,
    .expand_bytes = expand_bytes_c,
    .expand_words = expand_words_c,
    .expand_repeats = expand_repeats_c,
    .pack_bytes = pack_bytes_c,
    .pack_words = pack_words_c,
    .to_planes16 = to_planes16_c,
    .to_planes32 = to_planes32_c,
    .from_planes16 = from_planes16_c,
    .from_planes32 = from_planes32_c,
    .encode_lc = encode_lc_c,
    .decode_lc = decode_lc_c,
    .encode_pfpl = encode_pfpl_c,
    .decode_pfpl = decode_pfpl_c,
};

struct pz_lc_shuffles pz_lc_shuffles;

static struct pz_lc_kernels tables[PZ_ISA_COUNT];
static enum pz_isa best;
static pthread_once_t prepared = PTHREAD_ONCE_INIT;

static void make_shuffles(struct pz_lc_shuffles *shuffles)
{
    memset(shuffles, 0x80, sizeof *shuffles); /* selects zero on both x86 and Arm */
    for (unsigned flags = 0; flags < 256; flags++) {
        uint8_t rank = 0;

        for (uint8_t item = 0; item < 8; item++) {
            if (flags >> item & 1) {
                shuffles->expand_bytes[flags][item] = rank;
                shuffles->pack_bytes[flags][rank] = item;
                for (unsigned byte = 0; byte < 2; byte++) {
                    shuffles->expand_words[flags][2 * item + byte] = 2 * rank + byte;
                    shuffles->pack_words[flags][2 * rank + byte] = 2 * item + byte;
                }
                rank++;
            }
            shuffles->expand_repeats[flags][item] = rank;
        }
    }
}

static void prepare(void)
{
    make_shuffles(&pz_lc_shuffles);
    for (size_t isa = 0; isa < PZ_ISA_COUNT; isa++)
        tables[isa] = pz_lc_kernels_c;
#if defined(__x86_64__)
    pz_lc_kernels_use_avx2(&tables[PZ_ISA_AVX2]);
    pz_lc_kernels_use_avx2(&tables[PZ_ISA_AVX512]);
    pz_lc_kernels_use_avx512(&tables[PZ_ISA_AVX512]);
#elif defined(__aarch64__)
    pz_lc_kernels_use_neon(&tables[PZ_ISA_NEON]);
#endif
    best = pz_cpu_best();
}

const struct pz_lc_kernels *pz_lc_kernels_for(enum pz_isa isa)
{
    pthread_once(&prepared, prepare);
    return &tables[isa];
}

const struct pz_lc_kernels *pz_lc_kernels_best(void)
{
    pthread_once(&prepared, prepare);
    return &tables[best];
}
