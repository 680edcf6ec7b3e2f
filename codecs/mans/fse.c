#include "codecs/mans/fse.h"

#include "codecs/mans/fse_loop.h"

enum { CELLS_MAX = 1 << PZ_FSE_LOG_MAX };

void pz_fse_spread(const struct pz_fse_counts *counts, uint8_t symbols[CELLS_MAX])
{
    /* Listing the symbols first leaves the walk over the cells without a branch. */
    uint8_t listed[CELLS_MAX + 8];
    uint8_t rare[256];
    size_t common = 0;
    size_t rares = 0;
    for (size_t symbol = 0; symbol < counts->symbols; symbol++) {
        int count = counts->count[symbol];
        uint64_t eight = symbol * 0x0101010101010101U;
        pz_store_le64(listed + common, eight);
        for (int i = 8; i < count; i += 8)
            pz_store_le64(listed + common + i, eight);
        common += count > 0 ? (size_t)count : 0;
        rare[rares] = (uint8_t)symbol;
        rares += count < 0;
    }
    listed[common] = 0;

    size_t cells = (size_t)1 << counts->log;
    size_t stride = cells / 2 + cells / 8 + 3;
    size_t cell = 0;
    size_t next = 0;
    PZ_MANS_EACH (i, cells) {
        symbols[cell] = listed[next];
        next += cell < common;
        cell = (cell + stride) & (cells - 1);
    }
    for (size_t i = 0; i < rares; i++)
        symbols[cells - 1 - i] = rare[i];
}

static void build_cells(const struct pz_fse_counts *counts, struct pz_fse_run *run)
{
    pz_fse_spread(counts, run->symbols);
    uint32_t next[256];
    for (size_t symbol = 0; symbol < 256; symbol++)
        next[symbol] = counts->count[symbol] < 0 ? 1 : (uint32_t)counts->count[symbol];
    uint32_t log = counts->log;
    size_t cells = (size_t)1 << log;
    PZ_MANS_EACH (i, cells)
        run->bases[i] = (uint16_t)next[run->symbols[i]]++;
        /*
         * A state's bit count and base both come from normalising that count, which a conversion to
         * float does in a way that vectorises.
         */
#pragma omp simd
    for (size_t i = 0; i < cells; i++) {
        float count = run->bases[i];
        uint32_t fields = pz_load_le32(&count);
        run->bits[i] = (uint8_t)(127 + log - (fields >> 23));
        run->bases[i] = (uint16_t)((fields & 0x7FFFFF) >> (23 - log));
    }
}

enum pz_status pz_fse_start(struct pz_fse_run *run, const uint8_t *body, size_t body_bytes,
                            struct pz_error *err)
{
    struct pz_fse_counts counts;
    size_t table_bytes;
    PZ_TRY(pz_fse_counts_parse(body, body_bytes, &counts, &table_bytes, err));
    unsigned last = body[body_bytes - 1];
    if (last == 0)
        return pz_fail(err, PZ_DAMAGED, "FSE bits have no end marker");
    run->stream = body + table_bytes;
    run->cursor = (ptrdiff_t)(8 * (body_bytes - table_bytes - 1)) + 31 - __builtin_clz(last);
    size_t position;
    uint64_t window = pz_fse_window(run->stream, run->cursor, &position);
    for (size_t i = 0; i < 2; i++) {
        position -= counts.log;
        run->cursor -= counts.log;
        run->states[i] = window >> position & ((1U << counts.log) - 1);
    }
    if (run->cursor < 0)
        return pz_fail(err, PZ_DAMAGED, "FSE bits end inside their first states");
    build_cells(&counts, run);
    return PZ_OK;
}

/* Decodes the last 2 to 5 bytes, of which the final two take no bits. */
static bool finish(struct pz_fse_run *run, size_t from, size_t bytes)
{
    size_t position;
    uint64_t window = pz_fse_window(run->stream, run->cursor, &position);
    ptrdiff_t below_window = run->cursor - (ptrdiff_t)position;
    for (size_t i = from; i < bytes; i++) {
        size_t state = run->states[i % 2];
        if (i + 2 < bytes)
            run->states[i % 2] = (uint32_t)pz_fse_step(run, state, window, &position, run->out + i);
        else
            run->out[i] = run->symbols[state];
    }
    return below_window + (ptrdiff_t)position == 0;
}

bool pz_fse_decode(const struct pz_mans_kernels *kernels, struct pz_fse_run *runs, size_t count,
                   size_t bytes)
{
    size_t quads = (bytes - 2) / 4;
    if (!kernels->fse(runs, count, quads))
        return false;
    for (size_t r = 0; r < count; r++)
        if (!finish(&runs[r], 4 * quads, bytes))
            return false;
    return true;
}
