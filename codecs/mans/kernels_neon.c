#include "codecs/mans/kernels.h"

#ifdef __aarch64__
#include <arm_neon.h>

#include "base/arith.h"

/* RANS_WAYS blocks are decoded in turn, to hide the latency of each one's steps. */
enum { RANS_WAYS = 4, ROW_EIGHTS = PZ_RANS_LANES / 8 };

static inline uint32x4_t look_up(const uint32_t *slots, const uint32_t *states)
{
    uint32x4_t found = vld1q_dup_u32(&slots[states[0] % PZ_RANS_SLOTS]);
    found = vld1q_lane_u32(&slots[states[1] % PZ_RANS_SLOTS], found, 1);
    found = vld1q_lane_u32(&slots[states[2] % PZ_RANS_SLOTS], found, 2);
    return vld1q_lane_u32(&slots[states[3] % PZ_RANS_SLOTS], found, 3);
}

/* Decodes eight lanes of a row. */
static inline bool rans_eight(const uint32_t *slots, uint32_t *states, const uint8_t *words,
                              ptrdiff_t *left, uint8_t *out)
{
    uint32x4_t slot[2];
    uint32x4_t state[2];
    uint32x4_t needs[2];
    PZ_MANS_EACH (half, 2) {
        slot[half] = look_up(slots, states + 4 * half);
        state[half] = vmlaq_u32(vandq_u32(vshrq_n_u32(slot[half], 8), vdupq_n_u32(0xFFF)),
                                vshrq_n_u32(vld1q_u32(states + 4 * half), PZ_RANS_PRECISION),
                                vshrq_n_u32(slot[half], 20));
        needs[half] = vcltq_u32(state[half], vdupq_n_u32(PZ_RANS_STATE_MIN));
    }
    vst1_u8(out, vmovn_u16(vmovn_high_u32(vmovn_u32(slot[0]), slot[1])));
    /* One sum gives the mask in its low byte and the count in its high byte. */
    const uint16x8_t weights = {0x101, 0x102, 0x104, 0x108, 0x110, 0x120, 0x140, 0x180};
    unsigned sum = vaddvq_u16(vandq_u16(vmovn_high_u32(vmovn_u32(needs[0]), needs[1]), weights));
    *left -= sum >> 8;
    if (*left < 0)
        return false;
    uint8x16_t next_words = vld1q_u8(words + 2 * *left);
    PZ_MANS_EACH (half, 2) {
        uint32x4_t fresh = vreinterpretq_u32_u8(
            vqtbl1q_u8(next_words, vld1q_u8(pz_rans_refills[sum & 0xFF] + 16 * half)));
        vst1q_u32(states + 4 * half,
                  vbslq_u32(needs[half], vsliq_n_u32(fresh, state[half], 16), state[half]));
    }
    return true;
}

static inline bool rans_row(const uint32_t *slots, struct pz_rans_run *run, size_t row)
{
    const uint8_t *words = run->words;
    uint8_t *out = run->out + row * PZ_RANS_LANES;
    ptrdiff_t left = run->words_left;
    PZ_MANS_EACH (i, ROW_EIGHTS) {
        size_t lane = 8 * (ROW_EIGHTS - 1 - i);
        if (!rans_eight(slots, run->states + lane, words, &left, out + lane))
            return false;
    }
    run->words_left = left;
    pz_rans_prefetch(words + 2 * left);
    return true;
}

static bool rans_neon(const struct pz_rans_table *table, struct pz_rans_run *runs, size_t count,
                      size_t rows)
{
    for (size_t first = 0; first < count; first += RANS_WAYS)
        for (size_t row = rows; row-- > 0;)
            for (size_t r = first; r < pz_min(first + RANS_WAYS, count); r++)
                if (!rans_row(table->slots, &runs[r], row))
                    return false;
    return true;
}

/* The steps of the next four elements of 4 lanes. */
static inline uint32x4_t take_four(uint32x4_t *bits)
{
    uint32x4_t steps = vdupq_n_u32(0);
    PZ_MANS_EACH (i, 4) {
        uint32x4_t zeros = vclzq_u32(*bits);
        *bits = vshlq_u32(vaddq_u32(*bits, *bits), vreinterpretq_s32_u32(zeros));
        steps = vsliq_n_u32(vshrq_n_u32(steps, 8), zeros, 24);
    }
    return steps;
}

static bool signals_neon(const struct pz_mans_lanes *lanes, uint8_t *steps)
{
    if (!pz_mans_lanes_are_short(lanes))
        return pz_mans_signals_c(lanes, steps);
    struct pz_mans_short_lane shape = pz_mans_short_lane_of(lanes);
    const uint32x4_t numbers = {0, 1, 2, 3};
    uint8x16_t order = vreinterpretq_u8_u32(
        vmlaq_n_u32(vdupq_n_u32((uint32_t)shape.order), numbers, (uint32_t)shape.stride));
    uint32x4_t unmarked = vdupq_n_u32(0);
    for (size_t first = 0; first < lanes->count; first += 4) {
        uint32x4_t bits = vreinterpretq_u32_u8(
            vqtbl1q_u8(vld1q_u8(lanes->bytes + first * lanes->lane_bytes), order));
        unmarked |= vcltq_u32(numbers, vdupq_n_u32((uint32_t)(lanes->count - first))) & ~bits;
        bits = vshlq_n_u32(bits & vdupq_n_u32((uint32_t)shape.mask), 1) |
               vdupq_n_u32((uint32_t)shape.closing);
        uint32x4_t a = take_four(&bits);
        uint32x4_t b = take_four(&bits);
        uint32_t *out = (uint32_t *)(steps + first * lanes->lane_elements);
        if (lanes->lane_elements == 8) {
            vst2q_u32(out, (uint32x4x2_t){{a, b}});
        } else {
            uint32x4_t c = take_four(&bits);
            vst4q_u32(out, (uint32x4x4_t){{a, b, c, take_four(&bits)}});
        }
    }
    return !(vmaxvq_u32(unmarked) >> 31);
}

/* Eight values. `wrapped` gains bits for any that leaves its type. */
PZ_MANS_TEMPLATE void store_values(size_t width, uint8_t *out, uint32_t center, uint8x8_t codes,
                                   uint8x8_t steps, uint32x4_t *wrapped)
{
    uint16x8_t distance = vmlal_u8(vmovl_u8(vshr_n_u8(codes, 1)), steps, vdup_n_u8(PZ_MANS_STEP));
    int16x8_t below = vmovl_s8(vreinterpret_s8_u8(vtst_u8(codes, vdup_n_u8(1))));
    if (width == 2) {
        uint16x8_t flip = vreinterpretq_u16_s16(below);
        uint16x8_t start = vdupq_n_u16((uint16_t)center) ^ flip;
        *wrapped |= vreinterpretq_u32_u16((start + distance) ^ vqaddq_u16(start, distance));
        vst1q_u8(out, vreinterpretq_u8_u16((start + distance) ^ flip));
        return;
    }
    PZ_MANS_EACH (half, 2) {
        uint32x4_t flip =
            vreinterpretq_u32_s32(half ? vmovl_high_s16(below) : vmovl_s16(vget_low_s16(below)));
        uint32x4_t wide = half ? vmovl_high_u16(distance) : vmovl_u16(vget_low_u16(distance));
        uint32x4_t start = vdupq_n_u32(center) ^ flip;
        *wrapped |= (start + wide) ^ vqaddq_u32(start, wide);
        vst1q_u8(out + 16 * half, vreinterpretq_u8_u32((start + wide) ^ flip));
    }
}

PZ_MANS_TEMPLATE bool values_neon(const struct pz_mans_rows *given, size_t width)
{
    const struct pz_mans_rows rows = *given;
    uint8x16_t most_steps = vdupq_n_u8(0);
    uint32x4_t wrapped = vdupq_n_u32(0);
    for (size_t row = 0; row < rows.rows; row++) {
        for (size_t tile = 0; tile < rows.tiles; tile++) {
            size_t first = row * rows.pitch + tile * PZ_MANS_EDGE;
            uint8x16_t codes = vld1q_u8(rows.codes + first);
            uint8x16_t steps =
                vld1q_u8(rows.steps + tile * PZ_MANS_STEPS_PITCH + row * PZ_MANS_EDGE);
            uint32_t center = rows.centers[tile];
            most_steps = vmaxq_u8(most_steps, steps);
            store_values(width, rows.out + width * first, center, vget_low_u8(codes),
                         vget_low_u8(steps), &wrapped);
            store_values(width, rows.out + width * (first + 8), center, vget_high_u8(codes),
                         vget_high_u8(steps), &wrapped);
        }
    }
    return vmaxvq_u32(wrapped) == 0 && vmaxvq_u8(most_steps) <= PZ_MANS_STEPS_MAX;
}

static bool values16_neon(const struct pz_mans_rows *rows)
{
    return values_neon(rows, 2);
}

static bool values32_neon(const struct pz_mans_rows *rows)
{
    return values_neon(rows, 4);
}

const struct pz_mans_kernels pz_mans_kernels_neon = {
    .rans = rans_neon,
    .fse = pz_mans_fse_c,
    .signals = signals_neon,
    .values16 = values16_neon,
    .values32 = values32_neon,
};
#endif
