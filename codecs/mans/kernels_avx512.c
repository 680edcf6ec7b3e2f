#include "codecs/mans/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#include "base/arith.h"

#define VECTOR_INLINE PZ_TARGET_AVX512 PZ_MANS_TEMPLATE

/* RANS_WAYS blocks are decoded in turn, to hide the latency of each one's steps. */
enum { RANS_WAYS = 4 };

VECTOR_INLINE __m512i load(const void *from)
{
    return _mm512_loadu_si512(from);
}

/* 0, 1, 2 and so on, a byte each. */
VECTOR_INLINE __m512i counting_bytes(void)
{
    return _mm512_set_epi64(0x3F3E3D3C3B3A3938, 0x3736353433323130, 0x2F2E2D2C2B2A2928,
                            0x2726252423222120, 0x1F1E1D1C1B1A1918, 0x1716151413121110,
                            0x0F0E0D0C0B0A0908, 0x0706050403020100);
}

/*
 * rANS without gathers. A block's 32 states are two vectors, of their low and their high halves.
 * A slot's rank and frequency follow from its distances to the ends of its symbol, which are
 * found in bitmaps that fit in registers.
 */
struct bucket_table {
    __m512i low, high;
};

VECTOR_INLINE struct bucket_table load_buckets(const uint16_t values[PZ_RANS_BUCKETS])
{
    return (struct bucket_table){load(values), load(values + PZ_RANS_BUCKETS / 2)};
}

VECTOR_INLINE __m512i look_up(struct bucket_table table, __m512i bucket)
{
    return _mm512_permutex2var_epi16(table.low, bucket, table.high);
}

VECTOR_INLINE __m512i trailing_zeros_or(__m512i bits, __m512i if_none)
{
    __m512i below = _mm512_andnot_si512(bits, _mm512_sub_epi16(bits, _mm512_set1_epi16(1)));
    return _mm512_mask_popcnt_epi16(if_none, _mm512_test_epi16_mask(bits, bits), below);
}

struct states {
    __m512i low, high;
};

VECTOR_INLINE struct states load_states(const uint32_t from[PZ_RANS_LANES])
{
    __m512i words = _mm512_cvtepu8_epi16(_mm512_castsi512_si256(counting_bytes()));
    __m512i even = _mm512_add_epi16(words, words);
    __m512i odd = _mm512_add_epi16(even, _mm512_set1_epi16(1));
    return (struct states){_mm512_permutex2var_epi16(load(from), even, load(from + 16)),
                           _mm512_permutex2var_epi16(load(from), odd, load(from + 16))};
}

VECTOR_INLINE void store_states(uint32_t to[PZ_RANS_LANES], struct states states)
{
    __m512i order = _mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7);
    __m512i low = _mm512_permutexvar_epi64(order, states.low);
    __m512i high = _mm512_permutexvar_epi64(order, states.high);
    _mm512_storeu_si512(to, _mm512_unpacklo_epi16(low, high));
    _mm512_storeu_si512(to + 16, _mm512_unpackhi_epi16(low, high));
}

/* frequency * (state >> 10) + rank */
VECTOR_INLINE struct states advance(struct states states, __m512i frequency, __m512i rank)
{
    __m512i low = _mm512_shrdi_epi16(states.low, states.high, PZ_RANS_PRECISION);
    __m512i high = _mm512_srli_epi16(states.high, PZ_RANS_PRECISION);
    high =
        _mm512_add_epi16(_mm512_mulhi_epu16(low, frequency), _mm512_mullo_epi16(high, frequency));
    low = _mm512_add_epi16(_mm512_mullo_epi16(low, frequency), rank);
    __mmask32 carry = _mm512_cmplt_epu16_mask(low, rank);
    return (struct states){low, _mm512_mask_add_epi16(high, carry, high, _mm512_set1_epi16(1))};
}

/* Turns each symbol's place among those that have slots into the symbol. */
VECTOR_INLINE void name_symbols(const uint8_t symbols[256], uint8_t *bytes, size_t count)
{
    __m512i table[4] = {load(symbols), load(symbols + 64), load(symbols + 128),
                        load(symbols + 192)};
    for (size_t i = 0; i < count; i += 64) {
        __mmask64 present = count - i < 64 ? UINT32_MAX : UINT64_MAX;
        __m512i order = _mm512_maskz_loadu_epi8(present, bytes + i);
        __m512i named = _mm512_mask_blend_epi8(_mm512_movepi8_mask(order),
                                               _mm512_permutex2var_epi8(table[0], order, table[1]),
                                               _mm512_permutex2var_epi8(table[2], order, table[3]));
        _mm512_mask_storeu_epi8(bytes + i, present, named);
    }
}

/* A row is one long chain of dependencies, so each stage is done for several blocks in turn. */
VECTOR_INLINE bool rans_interleave(const struct pz_rans_table *table, struct pz_rans_run *runs,
                                   size_t ways, size_t rows)
{
    struct bucket_table starts_down = load_buckets(table->starts_down);
    struct bucket_table starts_up = load_buckets(table->starts_up);
    struct bucket_table start_before = load_buckets(table->start_before);
    struct bucket_table last_after = load_buckets(table->last_after);
    struct bucket_table order_before = load_buckets(table->order_before);
    const __m512i in_bucket = _mm512_set1_epi16(15);
    struct states states[RANS_WAYS];
    ptrdiff_t left[RANS_WAYS];
    PZ_MANS_EACH (r, ways) {
        states[r] = load_states(runs[r].states);
        left[r] = runs[r].words_left;
    }
    for (size_t row = rows; row-- > 0;) {
        __m512i rank[RANS_WAYS];
        __m512i frequency[RANS_WAYS];
        PZ_MANS_EACH (r, ways) {
            __m512i low = states[r].low;
            __m512i bucket = _mm512_srli_epi16(low, 4);
            __m512i slot = _mm512_and_si512(low, _mm512_set1_epi16(PZ_RANS_SLOTS - 1));
            __m512i down = _mm512_srlv_epi16(look_up(starts_down, bucket),
                                             _mm512_andnot_si512(low, in_bucket));
            __m512i up =
                _mm512_srlv_epi16(look_up(starts_up, bucket), _mm512_and_si512(low, in_bucket));
            rank[r] =
                trailing_zeros_or(down, _mm512_sub_epi16(slot, look_up(start_before, bucket)));
            __m512i rest =
                trailing_zeros_or(up, _mm512_sub_epi16(look_up(last_after, bucket), slot));
            frequency[r] = _mm512_add_epi16(_mm512_add_epi16(rank[r], rest), _mm512_set1_epi16(1));
            __m512i order =
                _mm512_add_epi16(look_up(order_before, bucket), _mm512_popcnt_epi16(down));
            _mm256_storeu_si256((__m256i *)(runs[r].out + row * PZ_RANS_LANES),
                                _mm512_cvtepi16_epi8(order));
        }
        PZ_MANS_EACH (r, ways)
            states[r] = advance(states[r], frequency[r], rank[r]);
        PZ_MANS_EACH (r, ways) {
            __m512i top = _mm512_shldi_epi16(states[r].high, states[r].low, 1);
            __mmask32 needs = _mm512_testn_epi16_mask(top, top);
            left[r] -= _mm_popcnt_u32(needs);
            if (left[r] < 0)
                return false;
            pz_rans_prefetch(runs[r].words + 2 * left[r]);
            states[r].high = _mm512_mask_mov_epi16(states[r].high, needs, states[r].low);
            states[r].low =
                _mm512_mask_expand_epi16(states[r].low, needs, load(runs[r].words + 2 * left[r]));
        }
    }
    PZ_MANS_EACH (r, ways) {
        store_states(runs[r].states, states[r]);
        runs[r].words_left = left[r];
        name_symbols(table->symbols, runs[r].out, rows * PZ_RANS_LANES);
    }
    return true;
}

PZ_TARGET_AVX512 static bool rans_avx512(const struct pz_rans_table *table,
                                         struct pz_rans_run *runs, size_t count, size_t rows)
{
    for (; count >= RANS_WAYS; count -= RANS_WAYS, runs += RANS_WAYS)
        if (!rans_interleave(table, runs, RANS_WAYS, rows))
            return false;
    for (; count >= 2; count -= 2, runs += 2)
        if (!rans_interleave(table, runs, 2, rows))
            return false;
    return count == 0 || rans_interleave(table, runs, 1, rows);
}

/* Takes 64 bits at a time: the gaps between marks are differences of their packed positions. */
VECTOR_INLINE bool decode_long_lane(const uint8_t *lane, size_t lane_bytes, size_t elements,
                                    uint8_t *steps)
{
    const __m512i positions = counting_bytes();
    const __m512i one = _mm512_set1_epi8(1);
    const __m512i from_top = _mm512_sub_epi8(_mm512_set1_epi8(63), positions);
    uint64_t bits = pz_load_be64(lane) ^ (uint64_t)1 << 63;
    if (bits >> 63)
        return false;
    size_t done = 0;
    for (int64_t zeros = -1;; lane += 8, lane_bytes -= 8, bits = pz_load_be64(lane)) {
        if (lane_bytes < 8) {
            uint64_t closing = (uint64_t)1 << (63 - 8 * lane_bytes);
            bits = (bits | closing) & -closing;
        }
        __mmask64 marks = _mm512_bitshuffle_epi64_mask(_mm512_set1_epi64((int64_t)bits), from_top);
        __m512i marked = _mm512_maskz_compress_epi8(marks, positions);
        __m512i gap_starts = _mm512_mask_permutexvar_epi8(
            _mm512_set1_epi8((char)-zeros), ~(__mmask64)1, _mm512_sub_epi8(positions, one),
            _mm512_add_epi8(marked, one));
        _mm512_storeu_si512(steps + done, _mm512_sub_epi8(marked, gap_starts));
        done += (size_t)_mm_popcnt_u64(bits);
        if (done >= elements)
            return true;
        if (bits == 0 || lane_bytes < 8)
            return false;
        zeros = (int64_t)_tzcnt_u64(bits);
    }
}

/* The steps of the next four elements of 16 lanes. */
VECTOR_INLINE __m512i take_four(__m512i *bits)
{
    __m512i steps = _mm512_setzero_si512();
    PZ_MANS_EACH (i, 4) {
        __m512i zeros = _mm512_lzcnt_epi32(*bits);
        *bits = _mm512_sllv_epi32(_mm512_add_epi32(*bits, *bits), zeros);
        steps = _mm512_shrdi_epi32(steps, zeros, 8);
    }
    return steps;
}

VECTOR_INLINE bool decode_short_lanes(const struct pz_mans_lanes *lanes, size_t elements,
                                      uint8_t *steps)
{
    struct pz_mans_short_lane shape = pz_mans_short_lane_of(lanes);
    /* Unpacking transposes 4 by 4, so the lanes start out in the order that this undoes. */
    __m512i numbers = elements == 8
                          ? _mm512_setr_epi32(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15)
                          : _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    __m512i order = _mm512_add_epi32(_mm512_mullo_epi32(numbers, _mm512_set1_epi32(shape.stride)),
                                     _mm512_set1_epi32(shape.order));
    size_t total = lanes->count * elements;
    for (size_t first = 0; first < lanes->count; first += 16) {
        __m512i bits =
            _mm512_permutexvar_epi8(order, load(lanes->bytes + first * lanes->lane_bytes));
        if (_mm512_cmplt_epi32_mask(numbers, _mm512_set1_epi32((int)(lanes->count - first))) &
            ~_mm512_movepi32_mask(bits))
            return false;
        bits = _mm512_or_si512(_mm512_slli_epi32(bits & _mm512_set1_epi32(shape.mask), 1),
                               _mm512_set1_epi32(shape.closing));
        __m512i a = take_four(&bits);
        __m512i b = take_four(&bits);
        __m512i out[4] = {_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b)};
        if (elements == 16) {
            a = take_four(&bits);
            b = take_four(&bits);
            out[3] = _mm512_unpackhi_epi64(out[1], _mm512_unpackhi_epi32(a, b));
            out[2] = _mm512_unpacklo_epi64(out[1], _mm512_unpackhi_epi32(a, b));
            out[1] = _mm512_unpackhi_epi64(out[0], _mm512_unpacklo_epi32(a, b));
            out[0] = _mm512_unpacklo_epi64(out[0], _mm512_unpacklo_epi32(a, b));
        }
        PZ_MANS_EACH (i, elements / 4)
            if (first * elements + 64 * i < total)
                _mm512_storeu_si512(steps + first * elements + 64 * i, out[i]);
    }
    return true;
}

PZ_TARGET_AVX512 static bool signals_avx512(const struct pz_mans_lanes *lanes, uint8_t *steps)
{
    if (pz_mans_lanes_are_short(lanes))
        return lanes->lane_elements == 8 ? decode_short_lanes(lanes, 8, steps)
                                         : decode_short_lanes(lanes, 16, steps);
    for (size_t j = 0; j < lanes->count; j++)
        if (!decode_long_lane(lanes->bytes + j * lanes->lane_bytes, lanes->lane_bytes,
                              lanes->lane_elements, steps + j * lanes->lane_elements))
            return false;
    return true;
}

VECTOR_INLINE __m128i load_row(const uint8_t *from)
{
    return _mm_loadu_si128((const __m128i *)from);
}

/* Two tiles to a vector. */
PZ_TARGET_AVX512 static bool values16_avx512(const struct pz_mans_rows *given)
{
    const struct pz_mans_rows rows = *given;
    size_t paired = rows.tiles & ~(size_t)1;
    size_t ahead = 2 * rows.pitch * pz_div_up(64, rows.tiles); /* prefetch about 2 KiB ahead */
    const __m512i low_halves = _mm512_mask_set1_epi16(_mm512_setzero_si512(), 0xFFFF0000, 2);
    __m512i most_steps = _mm512_setzero_si512();
    __m512i wrapped = _mm512_setzero_si512();
    for (size_t row = 0; paired && row < rows.rows; row++) {
        const uint8_t *codes = rows.codes + row * rows.pitch;
        const uint8_t *steps_at = rows.steps + row * PZ_MANS_EDGE;
        uint8_t *out = rows.out + 2 * row * rows.pitch;
        for (size_t tile = 0; tile < paired;
             tile += 2, steps_at += 2 * (size_t)PZ_MANS_STEPS_PITCH) {
            __m512i code =
                _mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)(codes + 16 * tile)));
            __m512i steps = _mm512_cvtepu8_epi16(
                _mm256_set_m128i(load_row(steps_at + PZ_MANS_STEPS_PITCH), load_row(steps_at)));
            __m512i center = _mm512_permutexvar_epi16(
                low_halves, _mm512_set1_epi64((int64_t)pz_load_le64(rows.centers + tile)));
            __m512i distance =
                _mm512_add_epi16(_mm512_srli_epi16(code, 1),
                                 _mm512_mullo_epi16(steps, _mm512_set1_epi16(PZ_MANS_STEP)));
            __m512i below = _mm512_srai_epi16(_mm512_slli_epi16(code, 15), 15);
            __m512i sum = _mm512_add_epi16(center ^ below, distance);
            wrapped |= sum ^ _mm512_adds_epu16(center ^ below, distance);
            most_steps = _mm512_max_epu16(most_steps, steps);
            _mm512_storeu_si512(out + 32 * tile, sum ^ below);
            __builtin_prefetch(out + 32 * tile + ahead);
        }
    }
    wrapped |= _mm512_subs_epu16(most_steps, _mm512_set1_epi16(PZ_MANS_STEPS_MAX));
    if (_mm512_test_epi16_mask(wrapped, wrapped))
        return false;
    struct pz_mans_rows last = {rows.out + 32 * paired,
                                rows.codes + 16 * paired,
                                rows.pitch,
                                rows.rows,
                                1,
                                rows.steps + paired * PZ_MANS_STEPS_PITCH,
                                rows.centers + paired};
    return paired == rows.tiles || pz_mans_values16_avx2(&last);
}

PZ_TARGET_AVX512 static bool values32_avx512(const struct pz_mans_rows *given)
{
    const struct pz_mans_rows rows = *given;
    __m128i most_steps = _mm_setzero_si128();
    __m512i wrapped = _mm512_setzero_si512();
    for (size_t row = 0; row < rows.rows; row++) {
        for (size_t tile = 0; tile < rows.tiles; tile++) {
            size_t first = row * rows.pitch + tile * PZ_MANS_EDGE;
            __m512i code = _mm512_cvtepu8_epi32(load_row(rows.codes + first));
            __m128i steps = load_row(rows.steps + tile * PZ_MANS_STEPS_PITCH + row * PZ_MANS_EDGE);
            __m512i distance = _mm512_add_epi32(
                _mm512_srli_epi32(code, 1),
                _mm512_madd_epi16(_mm512_cvtepu8_epi32(steps), _mm512_set1_epi32(PZ_MANS_STEP)));
            __m512i below = _mm512_srai_epi32(_mm512_slli_epi32(code, 31), 31);
            __m512i start = _mm512_set1_epi32((int)rows.centers[tile]) ^ below;
            __m512i sum = _mm512_add_epi32(start, distance);
            wrapped |= start & ~sum;
            most_steps = _mm_max_epu8(most_steps, steps);
            _mm512_storeu_si512(rows.out + 4 * first, sum ^ below);
        }
    }
    return !_mm512_movepi32_mask(wrapped) &&
           !_mm_cmpgt_epu8_mask(most_steps, _mm_set1_epi8(PZ_MANS_STEPS_MAX));
}

const struct pz_mans_kernels pz_mans_kernels_avx512 = {
    .rans = rans_avx512,
    .fse = pz_mans_fse_avx2,
    .signals = signals_avx512,
    .values16 = values16_avx512,
    .values32 = values32_avx512,
};
#endif
