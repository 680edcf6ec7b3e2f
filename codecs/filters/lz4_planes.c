/*
 * LZ4 blocks of bit planes. Their sequences are long and their matches often repeat a few bytes,
 * which takes liblz4 through its slowest loops. With AVX-512 nearly every literal run and match is
 * one store, whose excess the next one overwrites. On other data liblz4 is faster.
 */
#include "base/cpu.h"
#include "codecs/filters/filters.h"
#include "codecs/simd/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>

enum {
    VECTOR = 64,
    LONG = 15, /* a length in a token that further bytes add to */
    SHORTEST_MATCH = 4,
    /* The format keeps matches this far from the end of a block: their starts, and their ends. */
    MATCH_START_MARGIN = 12,
    MATCH_END_MARGIN = 5,
};

/* Row n repeats the indices below n. */
#define REPEAT4(n, i) (i) % (n), ((i) + 1) % (n), ((i) + 2) % (n), ((i) + 3) % (n)
#define REPEAT16(n, i) REPEAT4(n, i), REPEAT4(n, (i) + 4), REPEAT4(n, (i) + 8), REPEAT4(n, (i) + 12)
#define ROW(n)                                                                                     \
    {                                                                                              \
        REPEAT16(n, 0), REPEAT16(n, 16), REPEAT16(n, 32), REPEAT16(n, 48)                          \
    }
#define ROWS4(n) ROW(n), ROW((n) + 1), ROW((n) + 2), ROW((n) + 3)
#define ROWS16(n) ROWS4(n), ROWS4((n) + 4), ROWS4((n) + 8), ROWS4((n) + 12)
static _Alignas(VECTOR) const uint8_t periods[VECTOR + 1][VECTOR] = {
    {0}, ROWS16(1), ROWS16(17), ROWS16(33), ROWS16(49)};

PZ_TARGET_AVX512 static inline void copy(uint8_t *to, const uint8_t *from, size_t bytes)
{
    size_t done = 0;

    do
        _mm512_storeu_si512(to + done, _mm512_loadu_si512(from + done));
    while (__builtin_expect((done += VECTOR) < bytes, 0));
}

PZ_TARGET_AVX512 static inline void copy_match(uint8_t *to, size_t distance, size_t bytes)
{
    __m512i first = _mm512_permutexvar_epi8(_mm512_load_si512(periods[pz_min(distance, VECTOR)]),
                                            _mm512_loadu_si512(to - distance));

    _mm512_storeu_si512(to, first);
    if (__builtin_expect(bytes <= VECTOR, 1))
        return;
    if (distance >= VECTOR) {
        copy(to + VECTOR, to + VECTOR - distance, bytes - VECTOR);
        return;
    }
    size_t step = VECTOR - VECTOR % (unsigned)distance; /* whole periods */
    for (size_t done = step; done < bytes; done += step)
        _mm512_storeu_si512(to + done, first);
}

/* False unless the block is sound and gives exactly `out_bytes`. */
PZ_TARGET_AVX512 static bool decode_avx512(const uint8_t *in, size_t in_bytes, uint8_t *out,
                                           size_t out_bytes)
{
    for (size_t at = 0, done = 0; at < in_bytes;) {
        size_t token = in[at++], literals = token >> 4, more;

        for (more = literals == LONG ? UINT8_MAX : 0; more == UINT8_MAX && at < in_bytes;)
            literals += more = in[at++];
        if (at + literals > in_bytes || done + literals > out_bytes)
            return false;
        copy(out + done, in + at, literals);
        at += literals;
        done += literals;
        if (at == in_bytes)
            return done == out_bytes;

        size_t distance = pz_load_le16(in + at), is_long = token % 16 == LONG;
        more = in[at + 2] & -is_long; /* without a branch, since it could go either way */
        size_t length = SHORTEST_MATCH + token % 16 + more;
        for (at += 2 + is_long; __builtin_expect(more == UINT8_MAX, 0) && at < in_bytes;)
            length += more = in[at++];
        if (distance - 1 >= done ||
            done + pz_max(length + MATCH_END_MARGIN, MATCH_START_MARGIN) > out_bytes)
            return false;
        copy_match(out + done, distance, length);
        done += length;
    }
    return false;
}
#endif

enum pz_status pz_lz4_decode_planes(struct pz_coding *coding, struct pz_error *err)
{
#if defined(__x86_64__)
    if (pz_byte_kernels() == &pz_byte_kernels_avx512 &&
        decode_avx512(coding->in, coding->in_bytes, coding->out, coding->out_capacity)) {
        coding->out_bytes = coding->out_capacity;
        return PZ_OK;
    }
#endif
    return pz_lz4_decode_block(coding, err);
}
