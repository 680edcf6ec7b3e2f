#include "pack/input_boxes.h"

#include "base/arith.h"

enum {
    BOX_BYTES = 2 << 20,            /* so that a box is still in the core's cache when encoded */
    SCATTERED_BOX_BYTES = 32 << 20, /* if it takes many reads: a larger box makes each longer */
    BOX_CHUNKS_MAX = 1 << 14,       /* so that tiny chunks still make a box for each thread */
};

static uint64_t product(const uint64_t *lengths, unsigned first, unsigned end)
{
    uint64_t result = 1;
    for (unsigned axis = first; axis < end; axis++)
        result *= lengths[axis];
    return result;
}

static size_t count_chunks(const struct pz_pack_job *job, const uint64_t *shape)
{
    size_t chunks = 1;
    for (unsigned axis = 0; axis < job->array.rank; axis++)
        chunks *= pz_div_up(shape[axis], job->chunk[axis]);
    return chunks;
}

void pz_input_boxes_plan(const struct pz_pack_job *job, struct pz_input_boxes *out)
{
    const struct pz_array *array = &job->array;
    unsigned rank = array->rank;
    *out = (struct pz_input_boxes){.job = job, .count = 1, .in_order = true};
    out->chunk_bytes = product(job->chunk, 0, rank) * array->dtype.size;
    memcpy(out->shape, array->shape, sizeof out->shape);
    for (unsigned axis = 0; axis < rank; axis++) {
        bool scattered = product(out->shape, 0, axis) > 1;
        out->shape[axis] = job->chunk[axis];
        uint64_t chunks = count_chunks(job, out->shape);
        uint64_t fit = (scattered ? SCATTERED_BOX_BYTES : BOX_BYTES) / out->chunk_bytes;
        uint64_t layers = pz_min(fit, BOX_CHUNKS_MAX) / chunks;
        out->shape[axis] = pz_min(pz_max(layers, 1) * job->chunk[axis], array->shape[axis]);
        out->count *= pz_div_up(array->shape[axis], out->shape[axis]);
        out->in_order &= !scattered || out->shape[axis] == array->shape[axis];
        if (layers > 0)
            break;
    }
    out->bytes = product(out->shape, 0, rank) * array->dtype.size;
    out->chunks = count_chunks(job, out->shape);
}

/* Cell `index` of a grid of `cell` over `extent`: where it starts, and how much of it is inside. */
static void find_cell(unsigned rank, const uint64_t *extent, const uint64_t *cell, uint64_t index,
                      uint64_t *corner, uint64_t *shape)
{
    for (unsigned axis = rank; axis-- > 0;) {
        uint64_t cells = pz_div_up(extent[axis], cell[axis]);
        corner[axis] = index % cells * cell[axis];
        shape[axis] = pz_min(cell[axis], extent[axis] - corner[axis]);
        index /= cells;
    }
}

void pz_input_box_at(const struct pz_input_boxes *boxes, uint64_t index, struct pz_input_box *out)
{
    const struct pz_array *array = &boxes->job->array;
    find_cell(array->rank, array->shape, boxes->shape, index, out->corner, out->shape);
    out->bytes = product(out->shape, 0, array->rank) * array->dtype.size;
    out->chunks = count_chunks(boxes->job, out->shape);
}

/* A box of `shape` within `extent` is one contiguous row for each index of this many first axes. */
static unsigned outer_rank(unsigned rank, const uint64_t *extent, const uint64_t *shape)
{
    while (rank > 1 && shape[rank - 1] == extent[rank - 1])
        rank--;
    return rank - 1;
}

/* The element at which a row starts. `corner` may be NULL for the origin. */
static uint64_t row_start(unsigned rank, const uint64_t *extent, const uint64_t *corner,
                          const uint64_t *shape, unsigned outer, uint64_t row)
{
    uint64_t start = 0, pitch = 1;
    for (unsigned axis = rank; axis-- > 0; pitch *= extent[axis]) {
        start += corner ? corner[axis] * pitch : 0;
        if (axis < outer) {
            start += row % shape[axis] * pitch;
            row /= shape[axis];
        }
    }
    return start;
}

enum pz_status pz_input_box_read(const struct pz_input_boxes *boxes, const struct pz_input_box *box,
                                 uint8_t *out, struct pz_error *err)
{
    const struct pz_array *array = &boxes->job->array;
    unsigned outer = outer_rank(array->rank, array->shape, box->shape);
    uint64_t rows = product(box->shape, 0, outer), length = box->bytes / rows;
    for (uint64_t row = 0; row < rows; row++) {
        uint64_t at = row_start(array->rank, array->shape, box->corner, box->shape, outer, row);
        PZ_TRY(pz_pack_read(boxes->job->input, out + row * length, length, at * array->dtype.size,
                            err));
    }
    return PZ_OK;
}

void pz_input_box_chunk_corner(const struct pz_input_boxes *boxes, const struct pz_input_box *box,
                               size_t chunk, uint64_t corner[PZ_RANK_MAX])
{
    const struct pz_pack_job *job = boxes->job;
    uint64_t shape[PZ_RANK_MAX];
    find_cell(job->array.rank, box->shape, job->chunk, chunk, corner, shape);
    for (unsigned axis = 0; axis < job->array.rank; axis++)
        corner[axis] += box->corner[axis];
}

const uint8_t *pz_input_box_chunk(const struct pz_input_boxes *boxes,
                                  const struct pz_input_box *box, size_t chunk,
                                  const uint8_t *samples, uint8_t *spare)
{
    const struct pz_pack_job *job = boxes->job;
    unsigned rank = job->array.rank;
    size_t size = job->array.dtype.size;
    uint64_t corner[PZ_RANK_MAX] = {0}, shape[PZ_RANK_MAX] = {0};
    find_cell(rank, box->shape, job->chunk, chunk, corner, shape);
    unsigned outer =
        (unsigned)pz_max(outer_rank(rank, box->shape, shape), outer_rank(rank, job->chunk, shape));
    uint64_t rows = product(shape, 0, outer), length = product(shape, outer, rank) * size;
    if (length == boxes->chunk_bytes)
        return samples + row_start(rank, box->shape, corner, shape, 0, 0) * size;
    if (rows * length < boxes->chunk_bytes)
        memset(spare, 0, boxes->chunk_bytes);
    for (uint64_t row = 0; row < rows; row++)
        memcpy(spare + row_start(rank, job->chunk, NULL, shape, outer, row) * size,
               samples + row_start(rank, box->shape, corner, shape, outer, row) * size, length);
    return spare;
}
