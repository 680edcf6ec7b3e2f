/*
 * A chunk of the result keeps a sum for each of its blocks, and reads the source one piece at a
 * time, so a block may be larger than memory. Within a piece, the rows that belong to the same
 * blocks are added first, which vectorises whatever the factors, and only their sum is folded.
 */
#include "volume/transform/bin.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/wait.h"
#include "volume/transform/convert.h"
#include "volume/transform/derived.h"
#include "volume/transform/sums.h"

/* Shorter rows would cost more in calls than in additions, so short last axes join the row. */
enum { ROW_MIN = 16 };
/* A chunk of the result grows until it covers this much of the source, to amortise its load. */
#define COVERED_MIN (2 * PZ_MIB)
/* Pieces are cut smaller than the source's chunks only so that this many loads fit in the cache. */
enum { LOADS_IN_CACHE = 6 };
/*
 * The mean of many frames is one chunk, so threads share its pieces. Merging their sums costs about
 * one piece each. The count ignores the threads that there are, so that floats add up the same.
 */
enum { PIECES_IN_SHARE = 16, SHARES_MAX = 16 };

/* It has no padding, as pz_derivation asks. */
struct binning {
    uint64_t factors[PZ_RANK_MAX];
    uint64_t piece[PZ_RANK_MAX]; /* the grid in which the source is read */
    struct pz_dtype in, out;     /* of one number; a complex element is two */
    uint64_t terms;              /* elements in a block */
    /* A row runs along this axis. Those after it are not binned, and form cells of `width`. */
    uint64_t row_axis, width;
    uint64_t shares; /* threads take turns at the pieces under a chunk, each with sums of its own */
    uint64_t block_count, row_count; /* the sums for a chunk, and for a row of a piece */
};

/* What one thread adds up: all of a chunk's blocks, or a share of their pieces. */
struct work {
    const struct pz_derivation *self;
    const struct pz_chunk_load *load;
    const struct binning *how;
    const struct pz_sum_kernels *kernels;
    uint64_t share, pieces_seen;
    uint8_t *blocks, *row, *values;
    uint64_t start[PZ_RANK_MAX], end[PZ_RANK_MAX];    /* the chunk's blocks, in the source */
    uint64_t corner[PZ_RANK_MAX], shape[PZ_RANK_MAX]; /* the piece in `values` */
};

/* `block` is the index of the block in which the summed row starts. */
static void fold_row(const struct work *work, const struct pz_row *row, uint64_t block)
{
    size_t sum_bytes = work->kernels->sum_bytes;

    work->kernels->fold(row, work->row, work->blocks + block * row->width * sum_bytes);
    memset(work->row, 0, row->cells * row->width * sum_bytes);
}

/* Adds the rows of a slice of the piece. `slice` and `block` count along the axes before `axis`. */
static void add_slice(const struct work *work, unsigned axis, uint64_t slice, uint64_t block)
{
    const struct binning *how = work->how;
    uint64_t first = work->corner[axis] - work->start[axis], factor = how->factors[axis];
    uint64_t count = pz_min(work->shape[axis], work->end[axis] - work->corner[axis]);

    slice *= work->shape[axis];
    block *= work->self->chunk[axis];
    if (axis + 1 < how->row_axis) {
        for (uint64_t i = 0; i < count; i++)
            add_slice(work, axis + 1, slice + i, block + (first + i) / factor);
        return;
    }

    uint64_t along = how->row_axis, offset = work->corner[along] - work->start[along];
    uint64_t row_bytes = work->shape[along] * how->width * how->in.size;
    const struct pz_row row = {
        .cells = pz_min(work->shape[along], work->end[along] - work->corner[along]),
        .width = how->width,
        .factor = how->factors[along],
        .phase = offset % how->factors[along]};

    if (axis == along) /* the piece is a single row */
        count = factor = 1, first = 0;
    for (uint64_t i = 0; i < count; i++) {
        work->kernels->add(how->in, work->values + (slice + i) * row_bytes, work->row,
                           row.cells * row.width);
        if (i + 1 == count || (first + i + 1) % factor == 0)
            fold_row(work, &row,
                     (block + (first + i) / factor) * work->self->chunk[along] +
                         offset / row.factor);
    }
}

/* Adds every piece that has the present corner along the axes before `axis`. */
static enum pz_status add_pieces(struct work *work, unsigned axis, struct pz_error *err)
{
    if (axis > work->how->row_axis) {
        if (work->pieces_seen++ % work->how->shares != work->share)
            return PZ_OK;
        if (pz_interrupted())
            return pz_fail(err, PZ_INTERRUPTED, "interrupted");
        PZ_TRY(
            pz_derived_read(work->self, work->load, work->corner, work->shape, work->values, err));
        add_slice(work, 0, 0, 0);
        return PZ_OK;
    }
    /* The last piece takes in the partial block, since a whole chunk is read without a copy. */
    uint64_t length = work->self->source->array.shape[axis], piece = work->how->piece[axis];
    uint64_t end = work->end[axis];
    uint64_t limit = length - end < work->how->factors[axis] ? UINT64_MAX : end;

    for (uint64_t at = work->start[axis]; at < end; at += work->shape[axis]) {
        work->corner[axis] = at;
        work->shape[axis] = pz_min((at / piece + 1) * piece, limit) - at;
        PZ_TRY(add_pieces(work, axis + 1, err));
    }
    return PZ_OK;
}

static enum pz_status add_share(void *works, size_t share, struct pz_error *err)
{
    struct work *work = (struct work *)works + share;
    const struct pz_derivation *self = work->self;
    const struct binning *how = work->how;
    bool has_margin = false;

    for (unsigned axis = 0; axis < self->array.rank; axis++) {
        uint64_t first = work->load->corner[axis], end = first + self->chunk[axis];
        work->corner[axis] = work->start[axis] = first * how->factors[axis];
        work->end[axis] = pz_min(end, self->array.shape[axis]) * how->factors[axis];
        work->shape[axis] = self->chunk[axis];
        has_margin |= axis > how->row_axis && end > self->array.shape[axis];
    }
    work->blocks = pz_cache_alloc(work->load->cache, self->scratch_bytes);
    if (!work->blocks)
        return pz_fail_memory(err);
    work->row = work->blocks + how->block_count * work->kernels->sum_bytes;
    work->values = work->row + how->row_count * work->kernels->sum_bytes;
    /* A cell's margin past the edge is added too, though its means are never read. */
    memset(work->blocks, 0,
           has_margin ? self->scratch_bytes : (size_t)(work->values - work->blocks));
    return add_pieces(work, 0, err);
}

static enum pz_status compute(const struct pz_derivation *self, const struct pz_chunk_load *load,
                              struct pz_error *err)
{
    const struct binning *how = self->arg;
    const struct pz_sum_kernels *kernels = pz_sum_kernels(how->in, how->terms);
    const struct pz_row all = {.cells = how->block_count, .width = 1, .factor = 1};
    struct work *works = calloc(how->shares, sizeof *works);

    if (!works)
        return pz_fail_memory(err);
    for (uint64_t i = 0; i < how->shares; i++)
        works[i] =
            (struct work){.self = self, .load = load, .how = how, .kernels = kernels, .share = i};

    enum pz_status status = pz_parallel_for(load->parallel, how->shares, add_share, works, err);
    for (uint64_t i = 1; status == PZ_OK && i < how->shares; i++)
        kernels->fold(&all, works[i].blocks, works->blocks);
    if (status == PZ_OK)
        kernels->average(works->blocks, how->terms, how->out, load->out, how->block_count);
    for (uint64_t i = 0; i < how->shares; i++)
        pz_cache_release(load->cache, works[i].blocks, self->scratch_bytes);
    free(works);
    return status;
}

/* Chooses pieces of up to `most` bytes, the rows and the result's chunks. */
static void lay_out(struct pz_derivation *derivation, struct binning *how, uint64_t most)
{
    const struct pz_volume *source = derivation->source;
    const struct pz_array *result = &derivation->array;
    struct pz_array stored = source->array;
    uint64_t piece_bytes = stored.dtype.size, covered = stored.dtype.size * how->terms;
    uint64_t *chunk = derivation->chunk;

    for (unsigned axis = 0; axis < stored.rank; axis++)
        stored.shape[axis] = pz_min(source->chunking.shape[axis], stored.shape[axis]);
    pz_stored_flat_chunks(&stored, most, how->piece);
    for (unsigned axis = 0; axis < stored.rank; axis++) {
        chunk[axis] = pz_min(pz_div_up(how->piece[axis], how->factors[axis]), result->shape[axis]);
        piece_bytes *= how->piece[axis];
        covered *= chunk[axis];
    }

    unsigned row_axis = stored.rank - 1;
    how->width = stored.dtype.size / how->in.size;
    how->block_count = how->width;
    for (; row_axis > 0 && how->factors[row_axis] == 1 && how->width * chunk[row_axis] < ROW_MIN;
         row_axis--)
        how->width *= chunk[row_axis];
    how->row_axis = row_axis;
    how->row_count = how->piece[row_axis] * how->width;

    for (unsigned axis = row_axis + 1; axis-- > 0;)
        while (chunk[axis] < result->shape[axis] && 2 * covered <= pz_min(COVERED_MIN, most)) {
            chunk[axis] = pz_min(2 * chunk[axis], result->shape[axis]);
            covered *= 2; /* or less, at the end of the axis */
        }
    for (unsigned axis = 0; axis < stored.rank; axis++)
        how->block_count *= chunk[axis];
    derivation->scratch_bytes = piece_bytes + (how->block_count + how->row_count) *
                                                  pz_sum_kernels(how->in, how->terms)->sum_bytes;
    how->shares = pz_min(covered / piece_bytes / PIECES_IN_SHARE, SHARES_MAX);
}

static void fit_in_cache(struct pz_derivation *derivation, struct binning *how)
{
    struct pz_cache *cache = derivation->source->chunking.cache;
    uint64_t room = (cache ? pz_cache_budget(cache) : PZ_GIB) / LOADS_IN_CACHE, most = room;

    do
        lay_out(derivation, how, most);
    while (derivation->scratch_bytes > room && (most /= 2) >= PZ_KIB);
    how->shares = pz_max(pz_min(how->shares, room / derivation->scratch_bytes), 1);
}

/* The type of the numbers that make up an element. */
static struct pz_dtype number_type(struct pz_dtype dtype)
{
    if (dtype.kind == PZ_COMPLEX)
        return (struct pz_dtype){PZ_FLOAT, dtype.size / 2};
    return (struct pz_dtype){dtype.kind == PZ_BOOL ? PZ_UINT : dtype.kind, dtype.size};
}

enum pz_status pz_bin_check(struct pz_dtype dtype, struct pz_error *err)
{
    const struct pz_conversion same = {.from = dtype, .to = dtype, .rounds = true};
    char name[PZ_DTYPE_NAME_MAX];

    if (pz_conversion_check(&same, err) == PZ_OK)
        return PZ_OK;
    return pz_fail(err, PZ_UNSUPPORTED, "pzfs takes no mean of %s values",
                   pz_dtype_name(dtype, name));
}

enum pz_status pz_bin_new(struct pz_volume *source, const struct pz_array *result,
                          const uint64_t *factors, struct pz_volume **out, struct pz_error *err)
{
    struct binning how = {.in = number_type(result->dtype), .terms = 1};
    struct pz_derivation derivation = {
        .array = *result, .compute = compute, .arg = &how, .arg_bytes = sizeof how};

    how.out = how.in;
    for (unsigned axis = 0; axis < result->rank; axis++)
        how.terms *= how.factors[axis] = factors[axis];
    if (pz_dtype_equal(how.in, (struct pz_dtype){PZ_FLOAT, 2})) {
        how.in.size = 4;
        PZ_TRY(pz_convert_new(source, &(struct pz_conversion){how.out, how.in, .rounds = true},
                              &derivation.source, err));
    } else {
        derivation.source = PZ_HOLD(source);
    }
    fit_in_cache(&derivation, &how);
    enum pz_status status = pz_derived_new(&derivation, out, err);
    PZ_DROP(derivation.source);
    return status;
}
