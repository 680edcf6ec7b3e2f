/*
 * Each selection is cut into pieces that fit together, without gaps and in the same order, as a
 * "packed" array. Pasting packs the source, reshapes it if need be, and unpacks it in the mosaic.
 */
#include "volume/mosaic/hyperslab.h"

#include <stdlib.h>

#include "volume/transform/reshape.h"

uint64_t pz_hyperslab_elements(const struct pz_hyperslab *slab)
{
    uint64_t elements = slab->block_count == 0;
    for (size_t i = 0; i < slab->block_count; i++) {
        const struct pz_range *block = slab->blocks + i * slab->block_rank;
        uint64_t size = 1;
        for (unsigned axis = 0; axis < slab->block_rank; axis++)
            size = pz_mul_capped(size, block[axis].end - block[axis].start);
        if (!pz_add(elements, size, &elements))
            return UINT64_MAX;
    }
    for (unsigned axis = slab->block_rank; axis < slab->rank; axis++)
        elements = pz_mul_capped(elements, slab->axes[axis].length);
    return elements;
}

uint64_t pz_hyperslab_end(const struct pz_hyperslab *slab, unsigned axis)
{
    if (axis >= slab->block_rank)
        return pz_stripe_end(&slab->axes[axis]);
    uint64_t end = 0;
    for (size_t i = 0; i < slab->block_count; i++)
        end = pz_max(end, slab->blocks[i * slab->block_rank + axis].end);
    return end;
}

/*
 * Axes `first` to `last` of a union fold into one packed axis, `last`; those before it get length
 * 1. Along the other axes all blocks agree. A regular selection is one piece and folds nothing.
 */
struct packing {
    const struct pz_hyperslab *slab;
    unsigned first, last;
    size_t count;
    struct pz_range *pieces; /* of the folded axes; only the last of each is longer than 1 */
    struct pz_stripe whole[PZ_RANK_MAX];
};

static bool blocks_agree(const struct pz_hyperslab *slab, unsigned axis)
{
    for (size_t i = 1; i < slab->block_count; i++)
        if (memcmp(&slab->blocks[i * slab->block_rank + axis], &slab->blocks[axis],
                   sizeof *slab->blocks) != 0)
            return false;
    return true;
}

static int in_c_order(const void *a, const void *b, void *width)
{
    const struct pz_range *x = a, *y = b;
    for (unsigned axis = 0; axis < *(const unsigned *)width; axis++)
        if (x[axis].start != y[axis].start)
            return x[axis].start < y[axis].start ? -1 : 1;
    return 0;
}

static uint64_t row_count(const struct pz_range *block, unsigned width)
{
    uint64_t rows = 1;
    for (unsigned axis = 0; axis + 1 < width; axis++)
        rows = pz_mul_capped(rows, block[axis].end - block[axis].start);
    return rows;
}

static enum pz_status take_pieces(size_t *pieces_left, uint64_t count, struct pz_error *err)
{
    if (count > *pieces_left)
        return pz_fail(err, PZ_TOO_LARGE, "its mappings fall into more than %d pieces",
                       PZ_MOSAIC_TILES_MAX);
    *pieces_left -= count;
    return PZ_OK;
}

static enum pz_status cut_into_rows(struct packing *packing, size_t *pieces_left,
                                    struct pz_error *err)
{
    const struct pz_hyperslab *slab = packing->slab;
    unsigned width = packing->last - packing->first + 1;
    size_t before = *pieces_left;
    for (size_t i = 0; i < slab->block_count; i++)
        PZ_TRY(take_pieces(pieces_left,
                           row_count(slab->blocks + i * slab->block_rank + packing->first, width),
                           err));
    packing->count = before - *pieces_left;
    struct pz_range *piece = packing->pieces = calloc(packing->count + 1, width * sizeof *piece);
    if (!piece)
        return pz_fail_memory(err);
    uint64_t length = 0;
    for (size_t i = 0; i < slab->block_count; i++) {
        const struct pz_range *block = slab->blocks + i * slab->block_rank + packing->first;
        for (uint64_t row = row_count(block, width); row-- > 0; piece += width) {
            uint64_t rest = row;
            for (unsigned axis = 0; axis + 1 < width; axis++) {
                uint64_t extent = block[axis].end - block[axis].start;
                piece[axis].start = block[axis].start + rest % extent;
                piece[axis].end = piece[axis].start + 1;
                rest /= extent;
            }
            piece[width - 1] = block[width - 1];
            length += block[width - 1].end - block[width - 1].start;
        }
    }
    qsort_r(packing->pieces, packing->count, width * sizeof *piece, in_c_order, &width);
    for (unsigned axis = packing->first; axis <= packing->last; axis++)
        packing->whole[axis].length = axis == packing->last ? length : 1;
    return PZ_OK;
}

static struct pz_stripe stripe_of(struct pz_range range)
{
    return pz_stripe_dense(range.start, range.end - range.start);
}

/* The stripes of the selection, which hold for every piece along the axes that do not fold. */
static void common_stripes(const struct pz_hyperslab *slab, struct pz_stripe *out)
{
    for (unsigned axis = 0; axis < slab->rank; axis++)
        out[axis] = axis < slab->block_rank ? stripe_of(slab->blocks[axis]) : slab->axes[axis];
}

static enum pz_status plan_packing(const struct pz_hyperslab *slab, size_t *pieces_left,
                                   struct packing *out, struct pz_error *err)
{
    out->slab = slab;
    common_stripes(slab, out->whole);
    for (unsigned axis = 0; axis < slab->rank; axis++)
        out->whole[axis] = pz_stripe_dense(0, out->whole[axis].length);
    if (slab->block_count == 0)
        return PZ_OK;
    out->last = slab->block_rank - 1;
    while (out->last > 0 && blocks_agree(slab, out->last))
        out->last--;
    while (out->first < out->last && blocks_agree(slab, out->first))
        out->first++;
    return cut_into_rows(out, pieces_left, err);
}

/* Adds a tile for each piece: from the selection to its packed array, or with `unpack` back. */
static enum pz_status add_pieces(const struct packing *packing, bool unpack,
                                 struct pz_mosaic *mosaic, struct pz_volume *source,
                                 struct pz_error *err)
{
    struct pz_stripe spread[PZ_RANK_MAX], packed[PZ_RANK_MAX];
    const struct pz_stripe *to = unpack ? spread : packed, *from = unpack ? packed : spread;
    common_stripes(packing->slab, spread);
    memcpy(packed, packing->whole, sizeof packed);
    if (!packing->pieces)
        return pz_mosaic_add(mosaic, to, source, from, err);
    const struct pz_range *range = packing->pieces;
    for (size_t i = 0; i < packing->count; i++) {
        for (unsigned axis = packing->first; axis <= packing->last; axis++)
            spread[axis] = stripe_of(*range++);
        packed[packing->last].length = spread[packing->last].length;
        PZ_TRY(pz_mosaic_add(mosaic, to, source, from, err));
        packed[packing->last].start += packed[packing->last].length;
    }
    return PZ_OK;
}

static struct pz_array packed_array(const struct packing *packing, struct pz_dtype dtype)
{
    struct pz_array array = {.dtype = dtype, .rank = packing->slab->rank};
    for (unsigned axis = 0; axis < array.rank; axis++)
        array.shape[axis] = packing->whole[axis].length;
    return array;
}

static enum pz_status paste_packed(const struct pz_paste *paste, const struct packing *to,
                                   const struct packing *from, struct pz_error *err)
{
    struct pz_array array = packed_array(from, paste->source->array.dtype);
    struct pz_mosaic *mosaic = NULL;
    struct pz_volume *packed = NULL, *shaped = NULL;
    PZ_TRY(pz_mosaic_new(&array, paste->fill, &mosaic, err));
    PZ_TRY(pz_mosaic_finish(mosaic, add_pieces(from, false, mosaic, paste->source, err), &packed,
                            err));
    array = packed_array(to, array.dtype);
    enum pz_status status = pz_reshape_new(packed, &array, &shaped, err);
    if (status == PZ_OK)
        status = add_pieces(to, true, paste->mosaic, shaped, err);
    PZ_DROP(shaped);
    PZ_DROP(packed);
    return status;
}

enum pz_status pz_hyperslab_paste(const struct pz_paste *paste, struct pz_error *err)
{
    const struct pz_hyperslab *to = paste->to, *from = paste->from;
    PZ_TRY(take_pieces(paste->pieces_left, 1, err));
    if (to->block_count == 0 && from->block_count == 0 &&
        pz_stripes_match(to->axes, to->rank, from->axes, from->rank))
        return pz_mosaic_add(paste->mosaic, to->axes, paste->source, from->axes, err);

    struct packing target = {0}, source = {0};
    enum pz_status status = plan_packing(to, paste->pieces_left, &target, err);
    if (status == PZ_OK)
        status = plan_packing(from, paste->pieces_left, &source, err);
    if (status == PZ_OK)
        status = paste_packed(paste, &target, &source, err);
    free(target.pieces);
    free(source.pieces);
    return status;
}
