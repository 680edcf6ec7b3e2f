#include "volume/transform/reshape.h"

#include <stdlib.h>

#include "base/arith.h"

struct reshape {
    struct pz_volume volume;
    struct pz_volume *source;
};

/* A box as rows: each is `count` elements of the flat array, `step` apart. */
struct rows {
    const struct reshape *reshape;
    const struct pz_box *box;
    unsigned outer_rank; /* the axes that count the rows */
    uint64_t pitches[PZ_RANK_MAX];
    uint64_t step, count;
    int64_t stride;
    struct pz_box part;
    struct pz_visitor *visitor;
};

/* A row with a step is one box for each row of the source that it crosses. */
static enum pz_status visit_stepped(struct rows *rows, uint64_t first, struct pz_error *err)
{
    struct pz_volume *source = rows->reshape->source;
    unsigned last = source->array.rank - 1;
    for (uint64_t done = 0; done < rows->count;) {
        uint64_t rest = first + done * rows->step;
        for (unsigned axis = last + 1; axis-- > 0; rest /= source->array.shape[axis])
            rows->part.spans[axis] =
                (struct pz_span){rest % source->array.shape[axis], 1, 1, rows->stride};
        struct pz_span *span = &rows->part.spans[last];
        span->step = rows->step;
        span->count = pz_min(rows->count - done,
                             pz_div_up(source->array.shape[last] - span->start, rows->step));
        PZ_TRY(source->visit(source, &rows->part, rows->visitor, err));
        done += span->count;
        rows->part.offset += (int64_t)span->count * rows->stride;
    }
    return PZ_OK;
}

static enum pz_status visit_rows(struct rows *rows, unsigned axis, uint64_t first, int64_t offset,
                                 struct pz_error *err)
{
    if (axis == rows->outer_rank) {
        rows->part.offset = offset;
        if (rows->step > 1)
            return visit_stepped(rows, first, err);
        return pz_volume_visit_flat(
            rows->reshape->source, (struct pz_flat_range){first, rows->count, offset, rows->stride},
            rows->visitor, err);
    }
    const struct pz_span *span = &rows->box->spans[axis];
    for (uint64_t i = 0; i < span->count; i++)
        PZ_TRY(visit_rows(rows, axis + 1, first + i * span->step * rows->pitches[axis],
                          offset + (int64_t)i * span->stride, err));
    return PZ_OK;
}

/* Takes the innermost outer axis into the row, if it carries on evenly from the row's end. */
static bool lengthen_row(struct rows *rows)
{
    unsigned axis = rows->outer_rank - 1;
    const struct pz_span *span = &rows->box->spans[axis];
    if (span->count > 1) {
        uint64_t step = span->step * rows->pitches[axis];
        if (rows->count == 1) {
            rows->step = step;
            rows->stride = span->stride;
        } else if (step != rows->step * rows->count ||
                   span->stride != rows->stride * (int64_t)rows->count) {
            return false;
        }
        rows->count *= span->count;
    }
    rows->outer_rank = axis;
    return true;
}

static enum pz_status visit(struct pz_volume *volume, const struct pz_box *box,
                            struct pz_visitor *visitor, struct pz_error *err)
{
    const struct reshape *reshape = PZ_CONTAINER(volume, struct reshape, volume);
    struct rows rows = {.reshape = reshape,
                        .box = box,
                        .outer_rank = volume->array.rank,
                        .step = 1,
                        .count = 1,
                        .stride = volume->array.dtype.size,
                        .visitor = visitor};
    uint64_t first = 0, pitch = 1;
    for (unsigned axis = volume->array.rank; axis-- > 0; pitch *= volume->array.shape[axis]) {
        rows.pitches[axis] = pitch;
        first += box->spans[axis].start * pitch;
    }
    while (rows.outer_rank > 0 && lengthen_row(&rows))
        continue;
    return visit_rows(&rows, 0, first, box->offset, err);
}

static void destroy(struct pz_ref *ref)
{
    struct reshape *reshape = PZ_CONTAINER(ref, struct reshape, volume.ref);
    PZ_DROP(reshape->source);
    free(reshape);
}

/*
 * Chunks have no shape here, but a layer of them is one range of the flat array. They are given
 * that range, shared out among the layer's chunks, so that plans see the same working set.
 */
static void choose_chunk_shape(struct reshape *reshape)
{
    const struct pz_volume *source = reshape->source;
    struct pz_volume *volume = &reshape->volume;
    unsigned deep = 0;
    while (deep + 1 < source->array.rank &&
           pz_min(source->chunking.shape[deep], source->array.shape[deep]) == 1)
        deep++;
    uint64_t elements = 1, chunks = 1;
    for (unsigned axis = deep; axis < source->array.rank; axis++) {
        uint64_t length = source->array.shape[axis];
        elements *= axis == deep ? pz_min(source->chunking.shape[axis], length) : length;
        chunks *= axis == deep ? 1 : pz_div_up(length, source->chunking.shape[axis]);
    }
    for (unsigned axis = volume->array.rank; axis-- > 0;) {
        uint64_t length = pz_min(elements, volume->array.shape[axis]);
        elements = pz_div_up(elements, length);
        uint64_t parts = elements > 1 ? pz_min(chunks, length) : 1;
        volume->chunking.shape[axis] = pz_div_up(length, parts);
        chunks = pz_div_up(chunks, parts);
    }
}

enum pz_status pz_reshape_new(struct pz_volume *source, const struct pz_array *array,
                              struct pz_volume **out, struct pz_error *err)
{
    struct reshape *reshape = malloc(sizeof *reshape);
    if (!reshape)
        return pz_fail_memory(err);
    *reshape = (struct reshape){
        .volume = {.array = *array,
                   .identity = pz_array_hash(source->identity, array),
                   .chunking = source->chunking,
                   .overdraw = source->overdraw,
                   .visit = visit},
        .source = PZ_HOLD(source),
    };
    pz_ref_init(&reshape->volume.ref, destroy);
    reshape->volume.chunking.is_exact = reshape->volume.chunking.is_seekable = false;
    choose_chunk_shape(reshape);
    *out = &reshape->volume;
    return PZ_OK;
}
