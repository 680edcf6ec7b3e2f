#include "volume/read/chunk_walk.h"

#include "base/arith.h"

static uint64_t cells_along(const struct pz_span *span, uint64_t length)
{
    uint64_t last = span->start + (span->count - 1) * span->step;
    return span->step >= length || span->count == 1 ? span->count
                                                    : last / length - span->start / length + 1;
}

uint64_t pz_box_chunk_count(const struct pz_volume *volume, const struct pz_span *spans)
{
    uint64_t count = 1;

    for (unsigned axis = 0; axis < volume->array.rank; axis++)
        count *= cells_along(&spans[axis], volume->chunking.shape[axis]);
    return count;
}

uint64_t pz_box_chunk(const struct pz_volume *volume, const struct pz_span *spans, uint64_t n,
                      uint64_t cell[PZ_RANK_MAX])
{
    uint64_t index = 0, pitch = 1;

    for (unsigned axis = volume->array.rank; axis-- > 0;) {
        const struct pz_span *span = &spans[axis];
        uint64_t length = volume->chunking.shape[axis], cells = cells_along(span, length);
        cell[axis] = (span->start + n % cells * pz_max(span->step, length)) / length;
        n /= cells;
        index += cell[axis] * pitch;
        pitch *= pz_div_up(volume->array.shape[axis], length);
    }
    return index;
}

bool pz_box_clip(const struct pz_volume *volume, const struct pz_span *spans, const uint64_t *cell,
                 size_t unit, struct pz_chunk_copy *out)
{
    struct pz_span part[PZ_RANK_MAX];
    int64_t strides[PZ_RANK_MAX];
    uint64_t pitch = unit;

    out->from = 0;
    out->to = 0;
    for (unsigned axis = volume->array.rank; axis-- > 0;) {
        const struct pz_span *span = &spans[axis];
        uint64_t length = volume->chunking.shape[axis], low = cell[axis] * length;
        uint64_t skipped = low > span->start ? pz_div_up(low - span->start, span->step) : 0;
        uint64_t inside = span->start + skipped * span->step - low;
        if (skipped >= span->count || inside >= length)
            return false;
        part[axis].count = pz_min(pz_div_up(length - inside, span->step), span->count - skipped);
        part[axis].stride = span->stride;
        strides[axis] = part[axis].count > 1 ? (int64_t)(pitch * span->step) : 0;
        out->from += inside * pitch;
        out->to += (int64_t)skipped * span->stride;
        pitch *= length;
    }
    pz_strided_plan(&out->plan, part, volume->array.rank, strides, unit);
    return true;
}
