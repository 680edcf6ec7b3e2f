/* The hot loops of MANS decoding, one table for each instruction set. */
#ifndef PZ_CODECS_MANS_KERNELS_H
#define PZ_CODECS_MANS_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/cpu.h"
#include "codecs/mans/frame.h"

#ifdef __clang__
/* Sanitizers keep `omp simd` loops from being vectorised, which is no fault. */
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

/* For loops that are written once and compiled for several constant arguments. */
#define PZ_MANS_TEMPLATE static inline __attribute__((always_inline))
/* A loop that must be unrolled, so that what it indexes stays in registers. */
#define PZ_MANS_EACH(i, count) _Pragma("GCC unroll 8") for (size_t i = 0; (i) < (count); (i)++)

enum { PZ_RANS_BUCKETS = PZ_RANS_SLOTS / 16 };

struct pz_rans_table {
    uint32_t slots[PZ_RANS_SLOTS];
    /*
     * The same table for AVX-512, in buckets of 16 slots, which fit in registers. Each symbol owns
     * consecutive slots, and "starts" at the first of them.
     */
    uint16_t starts_down[PZ_RANS_BUCKETS];  /* bit 15 - i: a symbol starts at slot i */
    uint16_t starts_up[PZ_RANS_BUCKETS];    /* bit i: one starts at slot i + 1 */
    uint16_t start_before[PZ_RANS_BUCKETS]; /* the last start below the bucket */
    uint16_t last_after[PZ_RANS_BUCKETS];   /* where the bucket's last symbol ends */
    uint16_t order_before[PZ_RANS_BUCKETS]; /* the starts below the bucket, less 1 */
    uint8_t symbols[256];                   /* those that have slots, in order */
};

/* A block being decoded, backwards. */
struct pz_rans_run {
    uint32_t states[PZ_RANS_LANES];
    const uint8_t *words; /* followed by PZ_SLACK readable bytes */
    ptrdiff_t words_left;
    uint8_t *out;
};

/* A block being decoded. The 8 bytes before its bit stream are readable. */
struct pz_fse_run {
    const uint8_t *stream;
    ptrdiff_t cursor; /* in bits */
    uint32_t states[2];
    uint8_t *out;
    /* For each state: its symbol, and the next state as a base plus bits from the stream. */
    uint8_t symbols[1 << PZ_FSE_LOG_MAX];
    uint8_t bits[1 << PZ_FSE_LOG_MAX];
    uint16_t bases[1 << PZ_FSE_LOG_MAX];
};

enum {
    /* Blocks decoded in turn. With more, states overflow the registers and tables the L1 cache. */
    PZ_FSE_RUNS_MAX = 3,
    /*
     * Room for the steps of one plane of a tile, and for those that precede it in its first lane.
     * Not a power of 2, so that tiles fall in different cache sets.
     */
    PZ_MANS_STEPS_PITCH = 448,
    PZ_MANS_STEPS_OVERRUN = 64, /* one whole vector */
};

/* Lanes that lie side by side, followed by PZ_SLACK readable bytes. */
struct pz_mans_lanes {
    const uint8_t *bytes;
    size_t lane_bytes, lane_elements; /* both above 0; the second is at most 128 */
    size_t count;                     /* 1 to 32 */
};

/* Rows of 16 elements from tiles that stand side by side. */
struct pz_mans_rows {
    uint8_t *out;
    const uint8_t *codes;
    size_t pitch; /* the elements from row to row, in both */
    size_t rows, tiles;
    const uint8_t *steps; /* 16 for each row, and PZ_MANS_STEPS_PITCH for each tile */
    const uint32_t *centers;
};

/* Each yields false for damaged input, and then its output means nothing. */
struct pz_mans_kernels {
    /* Decodes rows `rows` - 1 to 0, of 32 bytes each. False if a run's words give out. */
    bool (*rans)(const struct pz_rans_table *table, struct pz_rans_run *runs, size_t count,
                 size_t rows);
    /*
     * Decodes the first 4 * `quads` bytes of 1 to PZ_FSE_RUNS_MAX runs, whose streams lie in order
     * in one buffer. False if bits give out.
     */
    bool (*fse)(struct pz_fse_run *runs, size_t count, size_t quads);
    /*
     * Writes the steps of each element, and up to PZ_MANS_STEPS_OVERRUN bytes of junk. Too many
     * steps either fail here or come out as a number above PZ_MANS_STEPS_MAX.
     */
    bool (*signals)(const struct pz_mans_lanes *lanes, uint8_t *steps);
    /*
     * Turn codes and steps into values. False for too many steps, or a value outside the type. To
     * subtract, vector kernels flip the center's bits, add, and flip the sum, so that one test for
     * a carry finds both overflows.
     */
    bool (*values16)(const struct pz_mans_rows *rows);
    bool (*values32)(const struct pz_mans_rows *rows);
};

/* `isa` must be one that pz_cpu_has(). */
const struct pz_mans_kernels *pz_mans_kernels(enum pz_isa isa);

extern const struct pz_mans_kernels pz_mans_kernels_avx2, pz_mans_kernels_avx512,
    pz_mans_kernels_neon;

/* The frequencies sum to PZ_RANS_SLOTS. */
void pz_rans_table_build(const uint16_t frequencies[256], struct pz_rans_table *table);
/* Decodes the first `lanes` bytes of one row. */
bool pz_rans_row(const struct pz_rans_table *table, struct pz_rans_run *run, size_t row,
                 size_t lanes);

/* The rest is shared between the instruction sets. */

bool pz_mans_fse_c(struct pz_fse_run *runs, size_t count, size_t quads);
bool pz_mans_fse_avx2(struct pz_fse_run *runs, size_t count, size_t quads);
bool pz_mans_signals_c(const struct pz_mans_lanes *lanes, uint8_t *steps);
bool pz_mans_values16_avx2(const struct pz_mans_rows *rows);

/*
 * A block's words are read backwards, which defeats the hardware prefetcher. This fetches those of
 * later blocks.
 */
static inline void pz_rans_prefetch(const uint8_t *word)
{
    __builtin_prefetch(word + 5 * (size_t)PZ_RANS_BLOCK, 0, 2);
}

/* For a mask of eight rANS lanes: the byte shuffle that deals words to them, and 0 to the rest. */
extern uint8_t pz_rans_refills[256][32];

/* Most lanes of flat tiles fit in 32 bits, so a vector can work on several at once. */
static inline bool pz_mans_lanes_are_short(const struct pz_mans_lanes *lanes)
{
    return lanes->lane_bytes <= 4 && (lanes->lane_elements == 8 || lanes->lane_elements == 16);
}

struct pz_mans_short_lane {
    int32_t order, stride; /* the shuffle `order` + j * `stride` loads lane j, first bit on top */
    int32_t mask;          /* its own bits */
    int32_t closing;       /* the mark that ends it, once the first has been shifted out */
};

static inline struct pz_mans_short_lane pz_mans_short_lane_of(const struct pz_mans_lanes *lanes)
{
    uint32_t lowest = 1U << (32 - 8 * lanes->lane_bytes);
    return (struct pz_mans_short_lane){0x00010203, (int32_t)lanes->lane_bytes * 0x01010101,
                                       (int32_t)-lowest, (int32_t)lowest};
}

#endif
