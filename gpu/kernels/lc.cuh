/*
 * LC and PFPL: a thread block for each 16 KiB block. The bitmaps are rebuilt in shared memory. Each
 * thread then gathers the plane words of its own groups by rank, so that the transpose and most of
 * the running sum stay in its registers.
 */
#ifndef PZ_GPU_KERNELS_LC_CUH
#define PZ_GPU_KERNELS_LC_CUH

#include "gpu/kernels/common.cuh"

constexpr uint32_t LC_BLOCK_BYTES = 16384;
/*
 * One shared buffer holds first the stored block, then the result. Leaving one vector in nine
 * unused avoids bank conflicts.
 */
constexpr uint32_t LC_STAGE_VECTORS = LC_BLOCK_BYTES / 16 * 9 / 8;

DEVICE uint32_t staggered(uint32_t vector)
{
    return vector + vector / 8;
}

/* The stored block, and the bitmap that was rebuilt last. */
struct lc_items {
    const uint8_t *stored;
    const uint32_t *flags;
    const uint16_t *ranks; /* the set flags before each word of `flags` */
};

DEVICE uint32_t rank_of(const lc_items &items, uint32_t index)
{
    return items.ranks[index / 32] + __popc(items.flags[index / 32] & ((1U << index % 32) - 1));
}

/* Fills `ranks` and returns the number of set flags. */
template <uint32_t THREADS, uint32_t WORDS>
DEVICE uint32_t rank_flags(const uint32_t *flags, uint16_t *ranks,
                           uint32_t (&sums)[THREADS / LANES])
{
    constexpr uint32_t EACH = (WORDS + THREADS - 1) / THREADS;
    uint32_t first = threadIdx.x * EACH;
    uint32_t before[EACH], ones = 0;
#pragma unroll
    for (uint32_t i = 0; i < EACH; i++) {
        before[i] = ones;
        ones += first < WORDS ? __popc(flags[first + i]) : 0;
    }
    block_sum sum = block_scan<THREADS>(ones, sums, WORDS / EACH);
#pragma unroll
    for (uint32_t i = 0; i < EACH; i++)
        if (first < WORDS)
            ranks[first + i] = (uint16_t)(sum.before + before[i]);
    __syncthreads();
    return sum.total;
}

/* Rebuilds a bitmap from the one above it and from the last of the `left` unread bytes. */
template <uint32_t THREADS, uint32_t WORDS>
DEVICE bool undo_repeats(uint32_t (&bitmap)[WORDS], const uint32_t *above, const uint8_t *stored,
                         uint32_t &left, uint16_t *ranks, uint32_t (&sums)[THREADS / LANES])
{
    uint32_t changes = rank_flags<THREADS, (WORDS + 7) / 8>(above, ranks, sums);
    if (changes > left)
        return false;
    left -= changes;
    for (uint32_t i = threadIdx.x; i < 4 * WORDS; i += THREADS) {
        uint32_t rank = ranks[i / 32] + __popc(above[i / 32] << (31 - i % 32));
        ((uint8_t *)bitmap)[i] = rank ? stored[left + rank - 1] : 0;
    }
    __syncthreads();
    return true;
}

/* Transposes the bit matrices that `words` hold side by side, in the columns of `which` alone. */
template <uint32_t WIDTH> DEVICE void transpose_bits(uint32_t (&words)[WIDTH], uint32_t which)
{
    uint32_t mask = WIDTH == 32 ? 0x0000FFFF : 0x00FF00FF;
#pragma unroll
    for (uint32_t span = WIDTH / 2; span > 0; span /= 2) {
#pragma unroll
        for (uint32_t pair = 0; pair < WIDTH / 2; pair++) {
            uint32_t i = pair + (pair & ~(span - 1));
            uint32_t swapped = (words[i] ^ words[i + span] >> span) & mask & which;
            words[i] ^= swapped;
            words[i + span] ^= swapped << span;
        }
        mask ^= mask << span / 2;
    }
}

/* LC: a thread transposes two groups of 16-bit samples at once, one in each half of 16 words. */
struct lc_format {
    static constexpr uint32_t THREADS = PZ_LC_THREADS, ITEM_BYTES = 2, WIDTH = 16;

    DEVICE uint32_t item(const lc_items &items, uint32_t index)
    {
        bool is_set = items.flags[index / 32] >> index % 32 & 1;
        return is_set ? ((const uint16_t *)items.stored)[rank_of(items, index)] : 0;
    }

    DEVICE bool restore(uint32_t (&out)[WIDTH], const lc_items &items, const pz_lc_task &task,
                        uint32_t (&sums)[THREADS / LANES])
    {
        uint32_t groups = task.bytes / 32U, low = 2 * threadIdx.x, high = low + 1;
        uint32_t words[WIDTH];
#pragma unroll
        for (uint32_t p = 0; p < WIDTH; p++)
            words[p] = item(items, low < groups ? p * groups + low : WIDTH * low + p) |
                       item(items, high < groups ? p * groups + high : WIDTH * high + p) << 16;
        transpose_bits(words, (low < groups ? 0xFFFFU : 0) | (high < groups ? 0xFFFF0000 : 0));

        uint32_t running[2 * WIDTH], sum = 0;
#pragma unroll
        for (uint32_t i = 0; i < 2 * WIDTH; i++) {
            uint32_t zigzag = i < WIDTH ? words[i] & 0xFFFF : words[i % WIDTH] >> 16;
            running[i] = sum += zigzag >> 1 ^ (0 - (zigzag & 1));
        }
        uint32_t base = block_scan<THREADS>(sum, sums).before;
#pragma unroll
        for (uint32_t i = 0; i < WIDTH; i++)
            out[i] = __byte_perm(base + running[2 * i], base + running[2 * i + 1], 0x5410);
        return true;
    }
};

/* PFPL: a thread transposes one group of 32-bit samples. */
struct pfpl_format {
    static constexpr uint32_t THREADS = PZ_PFPL_THREADS, ITEM_BYTES = 1, WIDTH = 32;

    /* Four items at once: a flagged byte takes the next stored one, the others take a zero. */
    DEVICE uint32_t word(const lc_items &items, uint32_t index)
    {
        uint32_t flags = items.flags[index / 8] >> index % 8 * 4;
        uint32_t nibbles = ((flags & 7) * 0x49 & 0x111) | (flags & 8) << 9;
        uint32_t selector = (nibbles * 0x1110 & 0xFFFF) | (nibbles ^ 0x1111) << 2;
        return __byte_perm(load4(items.stored, rank_of(items, 4 * index)), 0, selector);
    }

    DEVICE uint32_t dequantise(uint32_t code, float step, bool &sound)
    {
        if (code - 1 >= 0x007FFFFF)
            return code ^ 0xFF800000;
        if (code == 1)
            return 0;
        uint32_t zigzag = code / 2 - 1;
        int bin = (int)(zigzag >> 1 ^ (0 - (zigzag & 1)));
        /* Two roundings: these intrinsics are never fused. */
        float biased = __fadd_rn(__fmul_rn((float)bin, step), 127.0F);
        if (!(biased > -1.0F && biased < 255.0F)) {
            sound = false;
            return 0;
        }
        int exponent = (int)biased;
        uint32_t fraction = __float_as_uint(__fadd_rn(biased, (float)(1 - exponent)));
        return ((uint32_t)exponent << 23 | (fraction & 0x007FFFFF)) ^ code << 31;
    }

    DEVICE bool restore(uint32_t (&out)[WIDTH], const lc_items &items, const pz_lc_task &task,
                        uint32_t (&sums)[THREADS / LANES])
    {
        constexpr uint32_t NEGABINARY = 0xAAAAAAAA;
        uint32_t groups = task.bytes / 128U, group = threadIdx.x;
#pragma unroll
        for (uint32_t p = 0; p < WIDTH; p++)
            out[p] = word(items, group < groups ? p * groups + group : WIDTH * group + p);
        transpose_bits(out, group < groups ? 0xFFFFFFFF : 0);

        uint32_t sum = 0;
#pragma unroll
        for (uint32_t i = 0; i < WIDTH; i++)
            out[i] = sum += (out[i] ^ NEGABINARY) - NEGABINARY;
        uint32_t base = block_scan<THREADS>(sum, sums).before;
        /* Past the block's end the last sample repeats, so it cannot change the verdict. */
        bool sound = true;
#pragma unroll
        for (uint32_t i = 0; i < WIDTH; i++)
            out[i] = dequantise(base + out[i] + 1, task.step, sound);
        return sound;
    }
};

/* Rebuilds `items` from the end of the block. All threads reach the same verdict. */
template <typename Format>
DEVICE bool parse_bitmaps(lc_items &items, const pz_lc_task &task,
                          uint32_t (&sums)[Format::THREADS / LANES])
{
    constexpr uint32_t THREADS = Format::THREADS, ITEM_BYTES = Format::ITEM_BYTES;
    constexpr uint32_t WORDS = LC_BLOCK_BYTES / ITEM_BYTES / 32, TOP_BYTES = WORDS / 128;
    __shared__ uint32_t level0[WORDS], level1[WORDS / 8], level2[WORDS / 64], level3[1];
    __shared__ uint16_t ranks[WORDS];

    const uint8_t *stored = items.stored;
    uint32_t trailer = 2 + task.bytes % ITEM_BYTES;
    if (task.stored_bytes < trailer ||
        (load4(stored, task.stored_bytes - 2U) & 0xFFFF) != task.bytes)
        return false;
    uint32_t left = task.stored_bytes - trailer, top = 0;
    if (left > 0) {
        if (left < TOP_BYTES)
            return false;
        left -= TOP_BYTES;
        top = load4(stored, left) & 0xFFFFFFFF >> (32 - 8 * TOP_BYTES);
    }
    if (threadIdx.x == 0)
        level3[0] = top;
    __syncthreads();
    if (!undo_repeats<THREADS>(level2, level3, stored, left, ranks, sums) ||
        !undo_repeats<THREADS>(level1, level2, stored, left, ranks, sums) ||
        !undo_repeats<THREADS>(level0, level1, stored, left, ranks, sums))
        return false;
    items.flags = level0;
    items.ranks = ranks;
    uint32_t ones = rank_flags<THREADS, WORDS>(level0, ranks, sums);
    return left == ones * ITEM_BYTES &&
           (task.bytes == LC_BLOCK_BYTES || rank_of(items, task.bytes / ITEM_BYTES) == ones);
}

template <typename Format> DEVICE void decode_lc_block(const pz_launch &launch, pz_lc_task task)
{
    constexpr uint32_t THREADS = Format::THREADS, VECTORS = Format::WIDTH / 4;
    __shared__ uint4 stage[LC_STAGE_VECTORS];
    __shared__ uint32_t sums[THREADS / LANES];

    uint4 *out = (uint4 *)(launch.out + task.out);
    if (task.stored_bytes == task.bytes) {
        copy_vectors<THREADS>(out, launch.in, task.in, task.bytes);
        return;
    }
    copy_vectors<THREADS>(stage, launch.in, task.in, task.stored_bytes + 4U); /* for load4() */
    __syncthreads();
    lc_items items = {(const uint8_t *)stage, nullptr, nullptr};
    if (!parse_bitmaps<Format>(items, task, sums)) {
        report_damage(launch, task.job);
        return;
    }

    /* The barrier in restore() follows every read of the stored block. */
    uint32_t words[Format::WIDTH];
    if (!Format::restore(words, items, task, sums))
        report_damage(launch, task.job);
#pragma unroll
    for (uint32_t i = 0; i < VECTORS; i++)
        stage[staggered(VECTORS * threadIdx.x + i)] =
            make_uint4(words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]);
    __syncthreads();
    for (uint32_t i = threadIdx.x; 16 * i < task.bytes; i += THREADS)
        out[i] = stage[staggered(i)];
    if (task.bytes % Format::ITEM_BYTES) {
        __syncthreads();
        if (threadIdx.x == 0)
            launch.out[task.out + task.bytes - 1] = launch.in[task.in + task.stored_bytes - 3];
    }
}

DEVICE void run_lc(const pz_launch &launch, const pz_lc_task &task)
{
    decode_lc_block<lc_format>(launch, task);
}

DEVICE void run_pfpl(const pz_launch &launch, const pz_lc_task &task)
{
    decode_lc_block<pfpl_format>(launch, task);
}

#endif
