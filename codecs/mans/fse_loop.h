/*
 * FSE's inner loop. Within a block each step waits for the one before, and every block has a table
 * of its own, so SIMD does not help. Instead a few blocks are decoded in turn, which the processor
 * overlaps.
 */
#ifndef PZ_CODECS_MANS_FSE_LOOP_H
#define PZ_CODECS_MANS_FSE_LOOP_H

#include "base/arith.h"
#include "codecs/mans/kernels.h"

/* Takes a state's bits from below `*position` in `window`, and yields the next state. */
PZ_MANS_TEMPLATE size_t pz_fse_step(const struct pz_fse_run *run, size_t state, uint64_t window,
                                    size_t *position, uint8_t *out)
{
    size_t bits = run->bits[state];
    *position -= bits;
    size_t base = run->bases[state];
    *out = run->symbols[state];
    return base + (window >> *position & ~(UINT64_MAX << bits));
}

/* The 56 to 63 bits below the cursor. */
PZ_MANS_TEMPLATE uint64_t pz_fse_window(const uint8_t *stream, ptrdiff_t cursor, size_t *position)
{
    *position = 56 | (size_t)(cursor & 7);
    return pz_load_le64(stream + (cursor >> 3) - 7);
}

/* To save registers, all cursors count from the first run's stream while the loop runs. */
PZ_MANS_TEMPLATE bool pz_fse_interleave(struct pz_fse_run *runs, size_t count, size_t quads)
{
    const uint8_t *stream = runs[0].stream;
    size_t even[PZ_FSE_RUNS_MAX];
    size_t odd[PZ_FSE_RUNS_MAX];
    ptrdiff_t cursor[PZ_FSE_RUNS_MAX];
    PZ_MANS_EACH (r, count) {
        even[r] = runs[r].states[0];
        odd[r] = runs[r].states[1];
        cursor[r] = runs[r].cursor + 8 * (runs[r].stream - stream);
    }
    for (size_t i = 0; i < 4 * quads; i += 4) {
        PZ_MANS_EACH (r, count) {
            size_t position;
            uint64_t window = pz_fse_window(stream, cursor[r], &position);
            cursor[r] -= (ptrdiff_t)position;
            uint8_t *out = runs[r].out + i;
            even[r] = pz_fse_step(&runs[r], even[r], window, &position, out);
            odd[r] = pz_fse_step(&runs[r], odd[r], window, &position, out + 1);
            even[r] = pz_fse_step(&runs[r], even[r], window, &position, out + 2);
            odd[r] = pz_fse_step(&runs[r], odd[r], window, &position, out + 3);
            cursor[r] += (ptrdiff_t)position;
            if (cursor[r] < 0)
                return false;
        }
    }
    bool enough = true;
    PZ_MANS_EACH (r, count) {
        runs[r].states[0] = (uint32_t)even[r];
        runs[r].states[1] = (uint32_t)odd[r];
        runs[r].cursor = cursor[r] - 8 * (runs[r].stream - stream);
        enough &= runs[r].cursor >= 0;
    }
    return enough;
}

PZ_MANS_TEMPLATE bool pz_fse_loop(struct pz_fse_run *runs, size_t count, size_t quads)
{
    switch (count) {
    case 1:
        return pz_fse_interleave(runs, 1, quads);
    case 2:
        return pz_fse_interleave(runs, 2, quads);
    default:
        return pz_fse_interleave(runs, PZ_FSE_RUNS_MAX, quads);
    }
}

#endif
