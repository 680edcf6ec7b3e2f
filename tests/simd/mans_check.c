/* Each MANS kernel against plain C or against the definition, on sound input and on damaged. */
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "codecs/mans/fse.h"
#include "codecs/mans/rans_encode.h"
#include "tests/support/buffers.h"

static struct rng rng = {32032};
static const struct pz_mans_kernels *kernels, *plain;

/* From one value alone to all 256, evenly or steeply spread, with gaps in the alphabet. */
static void fill_skewed(uint8_t *out, size_t bytes, unsigned alphabet)
{
    unsigned stride = (unsigned)rng_below(&rng, 256) | 1;
    unsigned skew = (unsigned)rng_below(&rng, 5);
    for (size_t i = 0; i < bytes; i++) {
        uint64_t value = rng_below(&rng, alphabet);
        for (unsigned j = 0; j < skew; j++)
            value = rng_below(&rng, value + 1);
        out[i] = (uint8_t)(value * stride + alphabet);
    }
}

static void check_rans(bool damaged)
{
    enum { RUNS_MAX = 9 };
    size_t count = 1 + rng_below(&rng, RUNS_MAX);
    size_t rows = 1 + rng_below(&rng, PZ_RANS_BLOCK / PZ_RANS_LANES);
    size_t bytes = rows * PZ_RANS_LANES;
    static uint8_t in[RUNS_MAX * PZ_RANS_BLOCK];
    fill_skewed(in, count * bytes, 1 + (unsigned)rng_below(&rng, rng_below(&rng, 4) ? 256 : 3));
    uint32_t counts[256] = {0};
    struct pz_rans_encoder encoder;
    struct pz_rans_table table;
    pz_mans_count_bytes(in, count * bytes, counts);
    pz_rans_encoder_init(&encoder, counts, count * bytes);
    pz_rans_table_build(encoder.frequencies, &table);

    struct pz_rans_run runs[RUNS_MAX], expected[RUNS_MAX];
    for (size_t r = 0; r < count; r++) {
        uint8_t words[2 * PZ_RANS_WORDS_MAX];
        size_t used =
            pz_rans_encode(&encoder, in + r * bytes, bytes, (uint8_t *)runs[r].states, words);
        if (damaged && rng_below(&rng, count) == 0)
            rng_fill(&rng, words, 2 * used);
        runs[r].words = guarded_input(words, 2 * used);
        runs[r].words_left = (ptrdiff_t)used;
        runs[r].out = guarded_new(bytes);
        expected[r] = runs[r];
        expected[r].out = guarded_new(bytes);
    }
    bool decoded = plain->rans(&table, expected, count, rows);
    CHECK(kernels->rans(&table, runs, count, rows) == decoded && (decoded || damaged),
          "rANS verdict");
    for (size_t r = 0; r < count; r++) {
        CHECK(!decoded ||
                  (memcmp(runs[r].out, damaged ? expected[r].out : in + r * bytes, bytes) == 0 &&
                   memcmp(runs[r].states, expected[r].states, sizeof runs[r].states) == 0 &&
                   runs[r].words_left == expected[r].words_left),
              "rANS run %zu of %zu, %zu rows", r, count, rows);
        guarded_free(runs[r].words);
        guarded_free(runs[r].out);
        guarded_free(expected[r].out);
    }
}

static void check_fse(bool damaged)
{
    static uint8_t in[PZ_FSE_RUNS_MAX][PZ_FSE_BLOCK];
    static uint8_t blocks[sizeof in + PZ_FSE_RUNS_MAX * PZ_FSE_ENCODE_MARGIN];
    static struct pz_fse_run runs[PZ_FSE_RUNS_MAX];
    size_t bytes = 8 + rng_below(&rng, (size_t)32760 >> rng_below(&rng, 8));
    size_t wanted = 1 + rng_below(&rng, PZ_FSE_RUNS_MAX);
    size_t count = 0;
    for (uint8_t *block = blocks; wanted-- > 0;) {
        struct pz_error err;
        fill_skewed(in[count], bytes, 2 + (unsigned)rng_below(&rng, 255));
        size_t size = pz_fse_encode(in[count], bytes, block);
        if (block[0] != PZ_FSE_CODED)
            continue;
        CHECK(pz_fse_start(&runs[count], block + 9, size - 9, &err) == PZ_OK, "%s", err.text);
        runs[count++].out = guarded_new(bytes);
        block += size;
    }
    if (count == 0)
        return;
    /* A run that takes a bit for each byte, and has half as many, must give out. */
    if (damaged) {
        struct pz_fse_run *run = &runs[rng_below(&rng, count)];
        memset(run->bits, 1, sizeof run->bits);
        memset(run->bases, 0, sizeof run->bases);
        run->cursor = (ptrdiff_t)pz_min((uint64_t)run->cursor, bytes / 2);
    }
    CHECK(pz_fse_decode(kernels, runs, count, bytes) == !damaged, "FSE verdict on %zu bytes",
          bytes);
    for (size_t r = 0; r < count; r++) {
        CHECK(damaged || memcmp(runs[r].out, in[r], bytes) == 0, "FSE run %zu of %zu", r, count);
        guarded_free(runs[r].out);
    }
}

static bool bit_at(const uint8_t *lane, size_t bit)
{
    return lane[bit / 8] & 0x80 >> bit % 8;
}

static bool read_lane_by_bits(const uint8_t *lane, size_t bits, size_t elements, uint8_t *steps)
{
    for (size_t i = 0, bit = 0; i < elements; i++) {
        if (bit == bits || !bit_at(lane, bit++))
            return false;
        for (steps[i] = 0; bit < bits && !bit_at(lane, bit); bit++)
            if (++steps[i] > PZ_MANS_STEPS_MAX)
                return false;
    }
    return true;
}

/* Enough marks for each lane, then junk or zeros. */
static uint8_t *make_lanes(struct pz_mans_lanes *lanes)
{
    static const uint8_t limits[] = {1, 2, 2, 3, 28, 29};
    static uint8_t bits[32][512], packed[32 * 512];
    size_t limit = limits[rng_below(&rng, sizeof limits)];
    size_t rarity = 1 + rng_below(&rng, 8);
    lanes->lane_bytes = 1;
    for (size_t j = 0; j < lanes->count; j++) {
        memset(bits[j], 0, sizeof bits[j]);
        size_t bit = 0;
        for (size_t i = 0; i < lanes->lane_elements; i++) {
            bits[j][bit / 8] |= 0x80 >> bit % 8;
            bit += 1 + (rng_below(&rng, rarity) ? 0 : rng_below(&rng, limit));
        }
        bits[j][bit / 8] |= 0x80 >> bit % 8;
        rng_fill(&rng, bits[j] + bit / 8 + 1, 8 * rng_below(&rng, 2));
        lanes->lane_bytes = pz_max(lanes->lane_bytes, pz_div_up(bit, 8));
    }
    for (size_t j = 0; j < lanes->count; j++)
        memcpy(packed + j * lanes->lane_bytes, bits[j], lanes->lane_bytes);
    return guarded_input(packed, lanes->count * lanes->lane_bytes);
}

static void check_signals(bool damaged)
{
    size_t sizes[] = {8, 16, 128, 1 + rng_below(&rng, 128)};
    struct pz_mans_lanes lanes = {.lane_elements = sizes[rng_below(&rng, 4)],
                                  .count = 1 + rng_below(&rng, 32)};
    uint8_t *bytes = make_lanes(&lanes);
    lanes.bytes = bytes;
    if (damaged) {
        size_t size = lanes.count * lanes.lane_bytes;
        size_t at = rng_below(&rng, size);
        bytes[at] &= (uint8_t)rng_next(&rng);
        memset(bytes + at, 0, pz_min(size - at, rng_below(&rng, 2) * rng_below(&rng, 40)));
    }
    size_t total = lanes.count * lanes.lane_elements;
    uint8_t expected[32 * 128];
    bool is_sound = true;
    for (size_t j = 0; j < lanes.count; j++)
        is_sound &= read_lane_by_bits(bytes + j * lanes.lane_bytes, 8 * lanes.lane_bytes,
                                      lanes.lane_elements, expected + j * lanes.lane_elements);
    uint8_t *steps = guarded_new(total + PZ_MANS_STEPS_OVERRUN);
    bool accepted = kernels->signals(&lanes, steps);
    for (size_t i = 0; accepted && i < total; i++)
        accepted = steps[i] <= PZ_MANS_STEPS_MAX;
    CHECK(accepted == is_sound && (!accepted || memcmp(steps, expected, total) == 0),
          "%zu lanes of %zu elements in %zu bytes", lanes.count, lanes.lane_elements,
          lanes.lane_bytes);
    guarded_free(steps);
    guarded_free(bytes);
}

static void check_values(size_t width, bool damaged)
{
    enum { TILES_MAX = 7, FARTHEST = 127 + 27 * 126 };
    static uint8_t steps[TILES_MAX * PZ_MANS_STEPS_PITCH];
    uint32_t top = width == 2 ? UINT16_MAX : UINT32_MAX;
    uint32_t centers[TILES_MAX];
    struct pz_mans_rows rows = {.rows = 1 + rng_below(&rng, 16),
                                .tiles = 1 + rng_below(&rng, TILES_MAX),
                                .steps = steps,
                                .centers = centers};
    rows.pitch = 16 * rows.tiles + rng_below(&rng, 20);
    size_t elements = (rows.rows - 1) * rows.pitch + 16 * rows.tiles;
    uint8_t *codes = guarded_new(elements);
    rng_fill(&rng, codes, elements);
    rows.codes = codes;
    for (size_t i = 0; i < sizeof steps; i++)
        steps[i] = (uint8_t)rng_below(&rng, 28);
    for (size_t tile = 0; tile < rows.tiles; tile++)
        centers[tile] = FARTHEST + (uint32_t)rng_below(&rng, top - 2 * FARTHEST);

    /* One element reaches an end of the type, and damage takes it one further. */
    size_t tile = rng_below(&rng, rows.tiles), row = rng_below(&rng, rows.rows),
           x = rng_below(&rng, 16);
    for (size_t i = 0; i < 256; i++)
        steps[tile * PZ_MANS_STEPS_PITCH + i] %= 26;
    uint64_t way = rng_below(&rng, 3);
    codes[row * rows.pitch + 16 * tile + x] = (uint8_t)(254 + (way == 1));
    steps[tile * PZ_MANS_STEPS_PITCH + 16 * row + x] = (uint8_t)(27 + (way == 2 && damaged));
    centers[tile] = way == 0   ? top - FARTHEST + damaged
                    : way == 1 ? FARTHEST - (uint32_t)damaged
                               : 9999;

    uint8_t *outs[2];
    for (size_t i = 0; i < 2; i++) {
        const struct pz_mans_kernels *used = i ? kernels : plain;
        rows.out = outs[i] = memset(guarded_new(elements * width), 0xA5, elements * width);
        CHECK((width == 2 ? used->values16 : used->values32)(&rows) == !damaged, "values' verdict");
    }
    CHECK(damaged || memcmp(outs[0], outs[1], elements * width) == 0,
          "%zu rows of %zu tiles, width %zu", rows.rows, rows.tiles, width);
    guarded_free(outs[0]);
    guarded_free(outs[1]);
    guarded_free(codes);
}

int main(void)
{
    plain = pz_mans_kernels(PZ_ISA_C);
    for (enum pz_isa isa = 0; isa < PZ_ISA_COUNT; isa++) {
        if (!pz_cpu_has(isa))
            continue;
        kernels = pz_mans_kernels(isa);
        for (int round = 0; round < 2000; round++) {
            check_signals(round % 2);
            if (round < 300)
                check_values(round % 4 < 2 ? 2 : 4, round % 2);
            if (round < 120) {
                check_rans(round % 4 == 3);
                check_fse(round % 4 == 3);
            }
        }
        printf("mans %s: ok\n", pz_isa_name(isa));
    }
    return EXIT_SUCCESS;
}
