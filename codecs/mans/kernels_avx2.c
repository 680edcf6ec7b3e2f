#include "codecs/mans/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#include "base/arith.h"
#include "codecs/mans/fse_loop.h"

#define VECTOR_INLINE PZ_TARGET_AVX2 PZ_MANS_TEMPLATE

/* RANS_WAYS blocks are decoded in turn, to hide the latency of each one's steps. */
enum { RANS_WAYS = 4, ROW_VECTORS = PZ_RANS_LANES / 8 };

VECTOR_INLINE __m256i load(const void *from)
{
    return _mm256_loadu_si256(from);
}

VECTOR_INLINE __m128i load_half(const void *from)
{
    return _mm_loadu_si128(from);
}

VECTOR_INLINE void store(void *to, __m256i vector)
{
    _mm256_storeu_si256(to, vector);
}

VECTOR_INLINE __m256i slot_of(const uint32_t *slots, const uint32_t *state)
{
    return _mm256_set1_epi32((int)slots[*state % PZ_RANS_SLOTS]);
}

/* The gather instruction is slower than this on AMD's processors, and on many of Intel's. */
VECTOR_INLINE __m256i look_up(const uint32_t *slots, const uint32_t *states)
{
    __m256i pairs[4];
    PZ_MANS_EACH (i, 4)
        pairs[i] = _mm256_blend_epi32(slot_of(slots, states + 2 * i),
                                      slot_of(slots, states + 2 * i + 1), 0xAA);
    return _mm256_blend_epi32(_mm256_blend_epi32(pairs[0], pairs[1], 0xCC),
                              _mm256_blend_epi32(pairs[2], pairs[3], 0xCC), 0xF0);
}

VECTOR_INLINE bool rans_row(const uint32_t *slots, struct pz_rans_run *run, size_t row)
{
    __m256i symbols[ROW_VECTORS];
    const uint8_t *words = run->words;
    ptrdiff_t left = run->words_left;
    PZ_MANS_EACH (i, ROW_VECTORS) {
        size_t vector = ROW_VECTORS - 1 - i;
        uint32_t *states = run->states + 8 * vector;
        __m256i slot = look_up(slots, states);
        symbols[vector] = slot & _mm256_set1_epi32(0xFF);
        __m256i state = _mm256_mullo_epi32(_mm256_srli_epi32(load(states), PZ_RANS_PRECISION),
                                           _mm256_srli_epi32(slot, 20));
        state = _mm256_add_epi32(state, _mm256_srli_epi32(slot, 8) & _mm256_set1_epi32(0xFFF));
        __m256i needs = _mm256_cmpgt_epi32(_mm256_set1_epi32(PZ_RANS_STATE_MIN), state);
        unsigned mask = (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(needs));
        left -= _mm_popcnt_u32(mask);
        if (left < 0)
            return false;
        __m256i fresh = _mm256_shuffle_epi8(
            _mm256_broadcastsi128_si256(load_half(words + 2 * left)), load(pz_rans_refills[mask]));
        store(states, _mm256_sllv_epi32(state, needs & _mm256_set1_epi32(16)) | fresh);
    }
    run->words_left = left;
    pz_rans_prefetch(words + 2 * left);
    __m256i packed = _mm256_packus_epi16(_mm256_packus_epi32(symbols[0], symbols[1]),
                                         _mm256_packus_epi32(symbols[2], symbols[3]));
    store(run->out + row * PZ_RANS_LANES,
          _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
    return true;
}

/* Takes one row of each block in turn, so that no load waits for the states just stored. */
PZ_TARGET_AVX2 static bool rans_avx2(const struct pz_rans_table *table, struct pz_rans_run *runs,
                                     size_t count, size_t rows)
{
    for (size_t first = 0; first < count; first += RANS_WAYS)
        for (size_t row = rows; row-- > 0;)
            for (size_t r = first; r < pz_min(first + RANS_WAYS, count); r++)
                if (!rans_row(table->slots, &runs[r], row))
                    return false;
    return true;
}

/* The same loop as in plain C, with BMI2's shifts and masks. */
PZ_TARGET_AVX2 bool pz_mans_fse_avx2(struct pz_fse_run *runs, size_t count, size_t quads)
{
    return pz_fse_loop(runs, count, quads);
}

/*
 * Counts leading zeros from a float's exponent; one bit is cleared so that it cannot round up. Zero
 * gives 158.
 */
VECTOR_INLINE __m256i leading_zeros(__m256i bits)
{
    __m256 real = _mm256_cvtepi32_ps(_mm256_andnot_si256(_mm256_srli_epi32(bits, 8), bits));
    return _mm256_subs_epu16(_mm256_set1_epi32(158),
                             _mm256_srli_epi32(_mm256_castps_si256(real), 23));
}

/* The steps of the next four elements of 8 lanes. */
VECTOR_INLINE __m256i take_four(__m256i *bits)
{
    __m256i steps = _mm256_setzero_si256();
    PZ_MANS_EACH (i, 4) {
        __m256i zeros = leading_zeros(*bits);
        *bits = _mm256_sllv_epi32(_mm256_add_epi32(*bits, *bits), zeros);
        steps |= _mm256_slli_epi32(zeros, (int)(8 * i));
    }
    return steps;
}

VECTOR_INLINE bool decode_short_lanes(const struct pz_mans_lanes *lanes, size_t elements,
                                      uint8_t *steps)
{
    struct pz_mans_short_lane shape = pz_mans_short_lane_of(lanes);
    __m256i order = _mm256_add_epi32(_mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3),
                                                        _mm256_set1_epi32(shape.stride)),
                                     _mm256_set1_epi32(shape.order));
    for (size_t first = 0; first < lanes->count; first += 8, steps += 8 * elements) {
        const uint8_t *bytes = lanes->bytes + first * lanes->lane_bytes;
        __m256i bits = _mm256_shuffle_epi8(
            _mm256_set_m128i(load_half(bytes + 4 * lanes->lane_bytes), load_half(bytes)), order);
        unsigned unmarked = 0xFF ^ (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(bits));
        if (_bzhi_u32(unmarked, (unsigned)(lanes->count - first)))
            return false;
        bits = _mm256_slli_epi32(bits & _mm256_set1_epi32(shape.mask), 1) |
               _mm256_set1_epi32(shape.closing);
        __m256i a = take_four(&bits);
        __m256i b = take_four(&bits);
        __m256i out[4] = {_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)};
        if (elements == 16) {
            a = take_four(&bits);
            b = take_four(&bits);
            out[3] = _mm256_unpackhi_epi64(out[1], _mm256_unpackhi_epi32(a, b));
            out[2] = _mm256_unpacklo_epi64(out[1], _mm256_unpackhi_epi32(a, b));
            out[1] = _mm256_unpackhi_epi64(out[0], _mm256_unpacklo_epi32(a, b));
            out[0] = _mm256_unpacklo_epi64(out[0], _mm256_unpacklo_epi32(a, b));
        }
        PZ_MANS_EACH (i, elements / 8) {
            store(steps + 32 * i, _mm256_permute2x128_si256(out[2 * i], out[2 * i + 1], 0x20));
            if (first + 4 < lanes->count)
                store(steps + 4 * elements + 32 * i,
                      _mm256_permute2x128_si256(out[2 * i], out[2 * i + 1], 0x31));
        }
    }
    return true;
}

PZ_TARGET_AVX2 static bool signals_avx2(const struct pz_mans_lanes *lanes, uint8_t *steps)
{
    if (!pz_mans_lanes_are_short(lanes))
        return pz_mans_signals_c(lanes, steps);
    return lanes->lane_elements == 8 ? decode_short_lanes(lanes, 8, steps)
                                     : decode_short_lanes(lanes, 16, steps);
}

VECTOR_INLINE bool are_few_enough(__m128i most_steps)
{
    __m128i excess = _mm_subs_epu8(most_steps, _mm_set1_epi8(PZ_MANS_STEPS_MAX));
    return _mm_testz_si128(excess, excess);
}

PZ_TARGET_AVX2 bool pz_mans_values16_avx2(const struct pz_mans_rows *given)
{
    const struct pz_mans_rows rows = *given;
    __m128i most_steps = _mm_setzero_si128();
    __m256i wrapped = _mm256_setzero_si256();
    for (size_t row = 0; row < rows.rows; row++) {
        for (size_t tile = 0; tile < rows.tiles; tile++) {
            size_t first = row * rows.pitch + tile * PZ_MANS_EDGE;
            __m256i code = _mm256_cvtepu8_epi16(load_half(rows.codes + first));
            __m128i steps = load_half(rows.steps + tile * PZ_MANS_STEPS_PITCH + row * PZ_MANS_EDGE);
            __m256i distance = _mm256_add_epi16(
                _mm256_srli_epi16(code, 1),
                _mm256_mullo_epi16(_mm256_cvtepu8_epi16(steps), _mm256_set1_epi16(PZ_MANS_STEP)));
            __m256i below = _mm256_srai_epi16(_mm256_slli_epi16(code, 15), 15);
            __m256i start = _mm256_set1_epi16((short)rows.centers[tile]) ^ below;
            __m256i sum = _mm256_add_epi16(start, distance);
            wrapped |= sum ^ _mm256_adds_epu16(start, distance);
            most_steps = _mm_max_epu8(most_steps, steps);
            store(rows.out + 2 * first, sum ^ below);
        }
    }
    return _mm256_testz_si256(wrapped, wrapped) && are_few_enough(most_steps);
}

PZ_TARGET_AVX2 static bool values32_avx2(const struct pz_mans_rows *given)
{
    const struct pz_mans_rows rows = *given;
    __m128i most_steps = _mm_setzero_si128();
    __m256i wrapped = _mm256_setzero_si256();
    for (size_t row = 0; row < rows.rows; row++) {
        for (size_t tile = 0; tile < rows.tiles; tile++) {
            size_t first = row * rows.pitch + tile * PZ_MANS_EDGE;
            const uint8_t *steps = rows.steps + tile * PZ_MANS_STEPS_PITCH + row * PZ_MANS_EDGE;
            most_steps = _mm_max_epu8(most_steps, load_half(steps));
            PZ_MANS_EACH (half, 2) {
                __m256i code = _mm256_cvtepu8_epi32(
                    _mm_loadl_epi64((const void *)(rows.codes + first + 8 * half)));
                __m256i far = _mm256_madd_epi16(
                    _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)(steps + 8 * half))),
                    _mm256_set1_epi32(PZ_MANS_STEP));
                __m256i below = _mm256_srai_epi32(_mm256_slli_epi32(code, 31), 31);
                __m256i start = _mm256_set1_epi32((int)rows.centers[tile]) ^ below;
                __m256i sum =
                    _mm256_add_epi32(start, _mm256_add_epi32(_mm256_srli_epi32(code, 1), far));
                wrapped |= start & ~sum;
                store(rows.out + 4 * (first + 8 * half), sum ^ below);
            }
        }
    }
    return !_mm256_movemask_ps(_mm256_castsi256_ps(wrapped)) && are_few_enough(most_steps);
}

const struct pz_mans_kernels pz_mans_kernels_avx2 = {
    .rans = rans_avx2,
    .fse = pz_mans_fse_avx2,
    .signals = signals_avx2,
    .values16 = pz_mans_values16_avx2,
    .values32 = values32_avx2,
};
#endif
