/*
 * MANS-R's entropy stage: a warp for each block. The chain of states is serial, so one lane follows
 * it, touching only shared memory. The whole warp builds the table, fetches the bits ahead of that
 * lane, and turns the states that it leaves behind into symbols.
 */
#ifndef PZ_GPU_KERNELS_FSE_CUH
#define PZ_GPU_KERNELS_FSE_CUH

#include "codecs/mans/frame.h"
#include "gpu/kernels/common.cuh"

constexpr uint32_t FSE_CELLS_MAX = 1 << PZ_FSE_LOG_MAX;
constexpr uint32_t FSE_ROUND = 16 * LANES; /* symbols decoded between refills */
constexpr int FSE_WINDOW = 7 * LANES;      /* words of the stream that a round can need */
static_assert(32 * (FSE_WINDOW - 2) >= (FSE_ROUND + 2) * PZ_FSE_LOG_MAX, "a round's bits fit");

struct fse_table {
    uint8_t *symbols;
    uint16_t *moves; /* the bits to take in the low 4 bits; above them, base >> bits */
    uint32_t log;
};

/* Places the rare symbols, and returns the number of cells left for the others. */
DEVICE uint32_t fse_tally(const fse_table &table, const pz_fse_counts &counts,
                          uint16_t (&starts)[256], uint16_t (&counters)[256])
{
    uint32_t free_cells = 1U << table.log, start = 0;
    for (uint32_t symbol = lane_index(); symbol < 256; symbol += LANES) {
        int count = counts.count[symbol];
        uint32_t rare = __ballot_sync(ALL_LANES, count < 0);
        if (count < 0)
            table.symbols[free_cells - 1 - lanes_before(rare)] = (uint8_t)symbol;
        free_cells -= __popc(rare);
        uint32_t cells = (uint32_t)max(count, 0);
        uint32_t end = start + warp_scan(cells);
        starts[symbol] = (uint16_t)(end - cells);
        counters[symbol] = (uint16_t)max(count, 1);
        start = __shfl_sync(ALL_LANES, end, LANES - 1);
    }
    __syncwarp();
    return free_cells;
}

DEVICE void fse_build(const fse_table &table, const pz_fse_counts &counts)
{
    __shared__ uint16_t starts[256], counters[256];
    uint32_t size = 1U << table.log, stride = size / 2 + size / 8 + 3;
    uint32_t free_cells = fse_tally(table, counts, starts, counters);

    /*
     * Step i of FSE's walk over the cells is a formula, so lanes take steps side by side. They vote
     * only to skip the cells of rare symbols.
     */
    for (uint32_t step = lane_index(), placed = 0; step < size; step += LANES) {
        uint32_t cell = step * stride & (size - 1);
        uint32_t open = __ballot_sync(ALL_LANES, cell < free_cells);
        uint32_t rank = placed + lanes_before(open), symbol = 0;
        placed += __popc(open);
#pragma unroll
        for (uint32_t half = 128; half > 0; half /= 2)
            symbol += starts[symbol + half] <= rank ? half : 0;
        if (cell < free_cells)
            table.symbols[cell] = (uint8_t)symbol;
    }
    __syncwarp();

    for (uint32_t cell = lane_index(); cell < size; cell += LANES) {
        uint32_t symbol = table.symbols[cell];
        uint32_t peers = __match_any_sync(ALL_LANES, symbol);
        uint32_t counter = counters[symbol] + lanes_before(peers);
        uint32_t top = 31 - __clz(counter);
        table.moves[cell] = (uint16_t)((counter - (1U << top)) << 4 | (table.log - top));
        __syncwarp();
        if (peers >> lane_index() == 1)
            counters[symbol] = (uint16_t)(counter + 1);
        __syncwarp();
    }
}

struct fse_chain {
    uint32_t even, odd; /* the two states */
    uint32_t cursor;    /* in bits, within the window */
};

/* The 32 bits below the cursor. */
DEVICE uint32_t fse_peek(const uint32_t *window, uint32_t cursor)
{
    return __funnelshift_r(window[cursor / 32 - 1], window[cursor / 32], cursor);
}

DEVICE void fse_move(uint32_t &state, uint32_t move, uint32_t &bits, uint32_t &cursor)
{
    state = __funnelshift_l(bits, move >> 4, move & 15);
    bits <<= move & 15;
    cursor -= move & 15;
}

/* Makes `moves` moves. `trail` gets the states, in pairs, before each and after the last. */
DEVICE void fse_follow(fse_chain &chain, const fse_table &table, const uint32_t *window,
                       uint32_t *trail, uint32_t moves)
{
#pragma unroll 4
    for (uint32_t pairs = moves / 2; pairs > 0; pairs--) {
        uint32_t bits = fse_peek(window, chain.cursor);
        uint32_t even = table.moves[chain.even], odd = table.moves[chain.odd];
        *trail++ = chain.even | chain.odd << 16;
        fse_move(chain.even, even, bits, chain.cursor);
        fse_move(chain.odd, odd, bits, chain.cursor);
    }
    trail[0] = chain.even | chain.odd << 16;
    if (moves % 2) {
        uint32_t bits = fse_peek(window, chain.cursor);
        fse_move(chain.even, table.moves[chain.even], bits, chain.cursor);
        trail[1] = chain.even;
    }
}

DEVICE uint32_t fse_symbols(const fse_table &table, uint32_t first, uint32_t second)
{
    return table.symbols[first & 0xFFFF] | table.symbols[first >> 16] << 8 |
           table.symbols[second & 0xFFFF] << 16 | (uint32_t)table.symbols[second >> 16] << 24;
}

DEVICE bool fse_decode(const uint8_t *in, const pz_fse_task &task, const fse_table &table,
                       uint4 *to)
{
    constexpr uint32_t TRAIL_VECTORS = FSE_ROUND / 8 + 1;
    __shared__ uint32_t window[FSE_WINDOW];
    __shared__ uint4 trail[TRAIL_VECTORS];
    uint32_t lane = lane_index();
    for (uint32_t i = lane; i < TRAIL_VECTORS; i += LANES)
        trail[i] = make_uint4(0U, 0U, 0U, 0U); /* a short block leaves some of it unwritten */

    /* Bits are counted from the aligned word in which the stream starts. */
    const uint32_t *words = (const uint32_t *)in + task.in / 4;
    int floor = (int)(task.in % 4 * 8);
    uint32_t last = in[task.in + task.stored_bytes - 1];
    int cursor = floor + 8 * ((int)task.stored_bytes - 1) + 31 - __clz(last);
    if (last == 0)
        return false;

    fse_chain chain = {0, 0, 0};
    for (uint32_t done = 0; done < task.bytes && cursor >= floor; done += FSE_ROUND) {
        int first = cursor / 32 - (FSE_WINDOW - 1);
#pragma unroll
        for (int i = (int)lane; i < FSE_WINDOW; i += LANES)
            window[i] = first + i >= 0 ? words[first + i] : 0;
        __syncwarp();
        if (lane == 0) {
            chain.cursor = (uint32_t)(cursor - 32 * first);
            if (done == 0) {
                uint32_t bits = fse_peek(window, chain.cursor);
                fse_move(chain.even, table.log, bits, chain.cursor);
                fse_move(chain.odd, table.log, bits, chain.cursor);
            }
            uint32_t moves = min(max(task.bytes - done, 2U) - 2, FSE_ROUND);
            fse_follow(chain, table, window, (uint32_t *)trail, moves);
        }
        __syncwarp();
        cursor = (int)__shfl_sync(ALL_LANES, chain.cursor, 0) + 32 * first;
        uint4 low = trail[2 * lane], high = trail[2 * lane + 1];
        if (done + 16 * lane < task.bytes)
            to[done / 16 + lane] =
                make_uint4(fse_symbols(table, low.x, low.y), fse_symbols(table, low.z, low.w),
                           fse_symbols(table, high.x, high.y), fse_symbols(table, high.z, high.w));
    }
    return cursor == floor;
}

DEVICE void run_fse(const pz_launch &launch, const pz_fse_task &task)
{
    __shared__ uint8_t symbols[FSE_CELLS_MAX];
    __shared__ uint16_t moves[FSE_CELLS_MAX];
    uint4 *to = (uint4 *)((task.to_out ? launch.out : launch.work) + task.to);
    if (task.kind == PZ_FSE_STORED) {
        copy_vectors<LANES>(to, launch.in, task.in, task.bytes);
    } else if (task.kind == PZ_FSE_RUN) {
        uint32_t word = launch.in[task.in] * 0x01010101U;
        for (uint32_t i = lane_index(); 16 * i < task.bytes; i += LANES)
            to[i] = make_uint4(word, word, word, word);
    } else {
        const pz_fse_counts &counts = *(const pz_fse_counts *)(launch.in + task.counts);
        fse_table table = {symbols, moves, counts.log};
        fse_build(table, counts);
        if (!fse_decode(launch.in, task, table, to))
            report_damage(launch, task.job);
    }
}

#endif
