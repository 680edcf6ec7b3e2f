#include "volume/read/chunk_walk.h"

#include "base/arith.h"

static uint64_t cells_along(const struct pz_span *span, uint64_t length)
{
    uint64_t last = span->start + (span->count - 1) * span->step;
    return span->step >= length || span->count == 1 ? span->count
                                                    : last / length - span->start / length + 1;
}

void pz_cells_of(const struct pz_volume *volume, size_t unit, struct pz_cells *out)
{
    uint64_t pitch = unit;

    out->rank = volume->array.rank;
    out->unit = unit;
    for (unsigned axis = out->rank; axis-- > 0; pitch *= out->shape[axis]) {
        out->shape[axis] = volume->chunking.shape[axis];
        out->pitch[axis] = pitch;
    }
}

uint64_t pz_box_cell_count(const struct pz_cells *cells, const struct pz_span *spans)
{
    uint64_t count = 1;

    for (unsigned axis = 0; axis < cells->rank; axis++)
        count *= cells_along(&spans[axis], cells->shape[axis]);
    return count;
}

void pz_box_cell(const struct pz_cells *cells, const struct pz_span *spans, uint64_t n,
                 uint64_t cell[PZ_RANK_MAX])
{
    for (unsigned axis = cells->rank; axis-- > 0;) {
        const struct pz_span *span = &spans[axis];
        uint64_t length = cells->shape[axis], count = cells_along(span, length);
        cell[axis] = (span->start + n % count * pz_max(span->step, length)) / length;
        n /= count;
    }
}

bool pz_box_clip(const struct pz_cells *cells, const struct pz_span *spans, const uint64_t *cell,
                 struct pz_chunk_copy *out)
{
    struct pz_span part[PZ_RANK_MAX];
    int64_t strides[PZ_RANK_MAX];

    out->from = 0;
    out->to = 0;
    for (unsigned axis = cells->rank; axis-- > 0;) {
        const struct pz_span *span = &spans[axis];
        uint64_t length = cells->shape[axis], pitch = cells->pitch[axis], low = cell[axis] * length;
        uint64_t skipped = low > span->start ? pz_div_up(low - span->start, span->step) : 0;
        uint64_t inside = span->start + skipped * span->step - low;
        if (skipped >= span->count || inside >= length)
            return false;
        part[axis].count = pz_min(pz_div_up(length - inside, span->step), span->count - skipped);
        part[axis].stride = span->stride;
        strides[axis] = part[axis].count > 1 ? (int64_t)(pitch * span->step) : 0;
        out->from += inside * pitch;
        out->to += (int64_t)skipped * span->stride;
    }
    pz_strided_plan(&out->plan, part, cells->rank, strides, cells->unit);
    return true;
}
