#include "codecs/mans/rans_encode.h"

#include <stdlib.h>

#include "base/arith.h"

void pz_mans_count_bytes(const uint8_t *in, size_t bytes, uint32_t counts[256])
{
    /* Four tables, because with one, each count in a run of equal bytes would wait for the last. */
    uint32_t partial[4][256] = {{0}};
    size_t i = 0;
    for (; i + 4 <= bytes; i += 4) {
        partial[0][in[i]]++;
        partial[1][in[i + 1]]++;
        partial[2][in[i + 2]]++;
        partial[3][in[i + 3]]++;
    }
    for (; i < bytes; i++)
        counts[in[i]]++;
    for (size_t value = 0; value < 256; value++)
        counts[value] +=
            partial[0][value] + partial[1][value] + partial[2][value] + partial[3][value];
}

static int compare_falling(const void *a, const void *b)
{
    return *(const int *)b - *(const int *)a;
}

/* Takes `excess` slots from the symbols that have more than one, the rarest first. */
static void take_excess(uint16_t frequencies[256], size_t excess)
{
    int ranking[256];
    for (int symbol = 0; symbol < 256; symbol++)
        ranking[symbol] = frequencies[symbol] << 8 | symbol;
    qsort(ranking, 256, sizeof *ranking, compare_falling);
    while (excess > 0) {
        size_t able = 0;
        for (size_t symbol = 0; symbol < 256; symbol++)
            able += frequencies[symbol] > 1;
        for (; able > 0 && excess > 0; excess--)
            frequencies[ranking[--able] & 0xFF]--;
    }
}

void pz_rans_encoder_init(struct pz_rans_encoder *encoder, const uint32_t counts[256], size_t total)
{
    uint16_t *frequencies = encoder->frequencies;
    size_t sum = 0;
    for (size_t symbol = 0; symbol < 256; symbol++) {
        /* In single precision, for the same table as upstream. */
        uint16_t share = (uint16_t)((float)counts[symbol] / (float)total * (float)PZ_RANS_SLOTS);
        frequencies[symbol] = share == 0 && counts[symbol] ? 1 : share;
        sum += frequencies[symbol];
    }
    for (size_t symbol = 0; sum < PZ_RANS_SLOTS; symbol++, sum++)
        frequencies[symbol % 256]++;
    if (sum > PZ_RANS_SLOTS)
        take_excess(frequencies, sum - PZ_RANS_SLOTS);

    uint32_t start = 0;
    for (size_t symbol = 0; symbol < 256; start += frequencies[symbol++]) {
        uint32_t frequency = (uint32_t)pz_max(frequencies[symbol], 1);
        /* Rounding up is exact for dividends below 2^31 (Granlund and Montgomery). */
        unsigned shift = frequency == 1 ? 31 : 63 - __builtin_clz(frequency - 1);
        encoder->symbols[symbol] = (struct pz_rans_symbol){
            .limit = frequency << (31 - PZ_RANS_PRECISION),
            .reciprocal = (uint32_t)pz_div_up((uint64_t)1 << shift, frequency),
            .shift = (uint16_t)shift,
            .start = (uint16_t)start,
            .others = PZ_RANS_SLOTS - frequency,
        };
    }
}

size_t pz_rans_encode(const struct pz_rans_encoder *encoder, const uint8_t *in, size_t bytes,
                      uint8_t *states_out, uint8_t *words_out)
{
    uint32_t states[PZ_RANS_LANES];
    for (size_t lane = 0; lane < PZ_RANS_LANES; lane++)
        states[lane] = PZ_RANS_STATE_MIN;
    size_t words = 0;
    for (size_t i = 0; i < bytes; i++) {
        const struct pz_rans_symbol *symbol = &encoder->symbols[in[i]];
        uint32_t state = states[i % PZ_RANS_LANES];
        uint32_t is_full = state >= symbol->limit;
        pz_store_le16(words_out + 2 * words, (uint16_t)state);
        words += is_full;
        state >>= 16 * is_full;
        uint32_t quotient = (uint32_t)((uint64_t)state * symbol->reciprocal >> symbol->shift);
        states[i % PZ_RANS_LANES] = state + quotient * symbol->others + symbol->start;
    }
    memcpy(states_out, states, sizeof states);
    memset(words_out + 2 * words, 0, 2 * (-words % PZ_RANS_PADDING_WORDS));
    return words;
}
