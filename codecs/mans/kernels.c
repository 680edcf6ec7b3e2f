#include "codecs/mans/kernels.h"

#include "base/arith.h"
#include "codecs/mans/fse_loop.h"

void pz_rans_table_build(const uint16_t frequencies[256], struct pz_rans_table *table)
{
    pz_rans_slots_build(frequencies, table->slots);
    memset(table->starts_down, 0, sizeof *table - offsetof(struct pz_rans_table, starts_down));
    uint32_t start = 0;
    uint32_t order = 0;
    for (uint32_t symbol = 0; symbol < 256; symbol++) {
        if (frequencies[symbol] == 0)
            continue;
        uint32_t last = start + frequencies[symbol] - 1;
        table->starts_down[start / 16] |= (uint16_t)(0x8000 >> start % 16);
        table->starts_up[last / 16] |= (uint16_t)(1 << last % 16);
        for (uint32_t bucket = start / 16; bucket < (last + 1) / 16; bucket++)
            table->last_after[bucket] = (uint16_t)last;
        for (uint32_t bucket = start / 16 + 1; bucket <= (last + 1) / 16; bucket++) {
            if (bucket == PZ_RANS_BUCKETS)
                break;
            table->start_before[bucket] = (uint16_t)start;
            table->order_before[bucket] = (uint16_t)order;
        }
        table->symbols[order++] = (uint8_t)symbol;
        start = last + 1;
    }
    table->order_before[0] = UINT16_MAX;
}

bool pz_rans_row(const struct pz_rans_table *table, struct pz_rans_run *run, size_t row,
                 size_t lanes)
{
    const uint8_t *words = run->words;
    uint8_t *out = run->out + row * PZ_RANS_LANES;
    ptrdiff_t left = run->words_left;
    for (size_t lane = lanes; lane-- > 0;) {
        uint32_t state = run->states[lane];
        uint32_t slot = table->slots[state % PZ_RANS_SLOTS];
        out[lane] = (uint8_t)slot;
        state = (slot >> 20) * (state >> PZ_RANS_PRECISION) + (slot >> 8 & 0xFFF);
        /* No branch on whether a word is needed: it could not be predicted. */
        uint32_t needs = state < PZ_RANS_STATE_MIN;
        left -= needs;
        if (left < 0)
            return false;
        run->states[lane] = state << 16 * needs | (pz_load_le16(words + 2 * left) & -needs);
    }
    run->words_left = left;
    return true;
}

static bool rans_c(const struct pz_rans_table *table, struct pz_rans_run *runs, size_t count,
                   size_t rows)
{
    for (size_t r = 0; r < count; r++)
        for (size_t row = rows; row-- > 0;)
            if (!pz_rans_row(table, &runs[r], row, PZ_RANS_LANES))
                return false;
    return true;
}

_Alignas(32) uint8_t pz_rans_refills[256][32];

__attribute__((constructor)) static void tabulate_refills(void)
{
    for (uint32_t mask = 0; mask < 256; mask++) {
        uint32_t next = 0x80800100; /* A shuffle gives 0 for 0x80. */
        for (size_t lane = 0; lane < 8; lane++) {
            pz_store_le32(&pz_rans_refills[mask][4 * lane], mask >> lane & 1 ? next : 0x80808080);
            next += mask >> lane & 1 ? 0x0202 : 0;
        }
    }
}

bool pz_mans_fse_c(struct pz_fse_run *runs, size_t count, size_t quads)
{
    return pz_fse_loop(runs, count, quads);
}

/* For each byte of a lane: the zeros before each mark, a byte apiece, and those after the last. */
static struct {
    uint64_t gaps[256];
    uint8_t marks[256], trailing[256];
} signal_bytes;

__attribute__((constructor)) static void tabulate_signal_bytes(void)
{
    for (unsigned byte = 0; byte < 256; byte++) {
        uint64_t zeros = 0;
        for (unsigned bit = 0x80; bit; bit >>= 1) {
            if (byte & bit)
                signal_bytes.gaps[byte] |= zeros << 8 * signal_bytes.marks[byte]++;
            zeros = byte & bit ? 0 : zeros + 1;
        }
        signal_bytes.trailing[byte] = (uint8_t)zeros;
    }
}

/*
 * An element's steps are the zeros after its mark. Skipping the first mark and imagining one at the
 * end makes them the zeros before a mark, which a table gives for a whole byte.
 */
static bool decode_lane(const uint8_t *lane, size_t lane_bytes, size_t elements, uint8_t *steps)
{
    if (lane[0] < 0x80)
        return false;
    size_t done = 0;
    int64_t zeros = -1;
    unsigned byte = lane[0] & 0x7F;
    for (size_t i = 1;; byte = lane[i++]) {
        pz_store_le64(steps + done, signal_bytes.gaps[byte] + (uint64_t)zeros);
        done += signal_bytes.marks[byte];
        if (done >= elements)
            return true;
        if (__builtin_expect(byte != 0, 1))
            zeros = signal_bytes.trailing[byte];
        else if ((zeros += 8) > PZ_MANS_STEPS_MAX)
            return false;
        if (i == lane_bytes)
            break;
    }
    steps[done] = (uint8_t)zeros;
    return done + 1 == elements;
}

bool pz_mans_signals_c(const struct pz_mans_lanes *lanes, uint8_t *steps)
{
    for (size_t j = 0; j < lanes->count; j++)
        if (!decode_lane(lanes->bytes + j * lanes->lane_bytes, lanes->lane_bytes,
                         lanes->lane_elements, steps + j * lanes->lane_elements))
            return false;
    return true;
}

PZ_MANS_TEMPLATE bool values_c(const struct pz_mans_rows *rows, size_t width)
{
    uint64_t bad = 0;
    for (size_t row = 0; row < rows->rows; row++) {
        for (size_t tile = 0; tile < rows->tiles; tile++) {
            size_t first = row * rows->pitch + tile * PZ_MANS_EDGE;
            const uint8_t *codes = rows->codes + first;
            const uint8_t *steps = rows->steps + tile * PZ_MANS_STEPS_PITCH + row * PZ_MANS_EDGE;
            uint8_t *out = rows->out + first * width;
            uint64_t center = rows->centers[tile];
            for (size_t i = 0; i < PZ_MANS_EDGE; i++) {
                uint64_t distance = (codes[i] >> 1) + (uint64_t)PZ_MANS_STEP * steps[i];
                uint64_t below = -(uint64_t)(codes[i] & 1);
                uint64_t value = center + (distance ^ below) - below;
                bad |= value >> 8 * width | (steps[i] > PZ_MANS_STEPS_MAX);
                memcpy(out + i * width, &value, width);
            }
        }
    }
    return !bad;
}

static bool values16_c(const struct pz_mans_rows *rows)
{
    return values_c(rows, 2);
}

static bool values32_c(const struct pz_mans_rows *rows)
{
    return values_c(rows, 4);
}

const struct pz_mans_kernels *pz_mans_kernels(enum pz_isa isa)
{
    static const struct pz_mans_kernels plain = {
        .rans = rans_c,
        .fse = pz_mans_fse_c,
        .signals = pz_mans_signals_c,
        .values16 = values16_c,
        .values32 = values32_c,
    };
    switch (isa) {
#if defined(__x86_64__)
    case PZ_ISA_AVX2:
        return &pz_mans_kernels_avx2;
    case PZ_ISA_AVX512:
        return &pz_mans_kernels_avx512;
#elif defined(__aarch64__)
    case PZ_ISA_NEON:
        return &pz_mans_kernels_neon;
#endif
    default:
        return &plain;
    }
}
