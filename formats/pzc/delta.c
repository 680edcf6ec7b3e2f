/*
 * The pieces form a grid. A band is one step along the first axis: either several whole slices in
 * one piece, or one slice cut into columns. A piece's edge is its last row, and depends only on
 * its own column:
 *
 *     edge(band) = edge(band - 1) + the total of the band's differences
 *
 * A load sums its own differences first, which needs no other piece. It then finds the nearest edge
 * that is known, on either side, walks from there to the edge before its own, and adds that in.
 */
#include "formats/pzc/delta.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/counters.h"
#include "base/wait.h"
#include "codecs/delta.h"
#include "formats/pzc/edges.h"
#include "gpu/jobs.h"

enum {
    WALK_CACHE_SHARE = 16, /* for the buffers of one walk */
    LEG_BANDS_MAX = 16,
    LEGS_MAX = 64,
    TILE_BYTES = 4096,
};

static enum pz_status check_column(const struct piece *piece, struct pz_error *err)
{
    struct pz_pzc_sums *sums = piece->sums;

    pthread_mutex_lock(&sums->mutex);
    bool lost = sums->damaged_column == piece->column && sums->damaged_band < piece->band;
    if (lost)
        *err = sums->damage;
    pthread_mutex_unlock(&sums->mutex);
    return lost ? pz_error_status(err) : PZ_OK;
}

/* Decodes a band of the piece's column as if the edge before it were zero, and had no bias. */
static enum pz_status sum_band(const struct piece *piece, int64_t band, uint8_t *out,
                               const struct pz_parallel *parallel, struct pz_error *err)
{
    struct pz_pzc_sums *sums = piece->sums;
    uint64_t slice = (uint64_t)band * sums->band_slices;
    struct pz_pzc_range range = {slice * sums->slice_bytes + piece->column_offset,
                                 band_bytes(piece, band), out, parallel};

    if (sums->stream->ops->read(sums->stream->state, &range, err) == PZ_OK) {
        pz_delta_accumulate(out, range.length / 2, piece->width / 2, sums->bias);
        return PZ_OK;
    }
    pz_error_prefix(err, "differences from slice %" PRIu64, slice);
    if (err->status == PZ_DAMAGED) {
        pthread_mutex_lock(&sums->mutex);
        sums->damaged_column = piece->column;
        sums->damaged_band = band;
        sums->damage = *err;
        pthread_mutex_unlock(&sums->mutex);
    }
    return pz_error_status(err);
}

/* One round of a walk. Leg i leads from the edge of `stops[i]` to that of `stops[i + 1]`. */
struct round {
    const struct piece *piece;
    const struct pz_parallel *parallel; /* for a leg that is alone */
    int64_t stops[LEGS_MAX + 1];
    uint8_t *buffers; /* for each leg, a piece and then its total */
    size_t leg_bytes;
};

static uint8_t *leg_total(const struct round *round, size_t leg)
{
    return round->buffers + leg * round->leg_bytes + round->piece->load->bytes;
}

static enum pz_status sum_leg(void *arg, size_t leg, struct pz_error *err)
{
    const struct round *round = arg;
    const struct piece *piece = round->piece;
    uint8_t *rows = round->buffers + leg * round->leg_bytes, *total = leg_total(round, leg);
    int64_t from = round->stops[leg], to = round->stops[leg + 1];

    memset(total, 0, piece->width);
    for (int64_t band = (from < to ? from : to) + 1; band <= (from < to ? to : from); band++) {
        size_t bytes = band_bytes(piece, band);

        PZ_TRY(sum_band(piece, band, rows, round->parallel, err));
        pz_count(PZ_BYTES_DECODED, bytes);
        pz_delta_add(total, total, rows + bytes - piece->width, piece->width / 2,
                     band > 0 ? piece->sums->bias : 0);
    }
    return PZ_OK;
}

/* Shares out the way from `stops[0]` to `target`, stopping at each restart. Returns the legs. */
static size_t plan_round(struct round *round, int64_t target, size_t legs_max)
{
    int64_t band = round->stops[0], step = band < target ? 1 : -1;
    uint64_t share = pz_min(LEG_BANDS_MAX, pz_div_up((uint64_t)llabs(target - band), legs_max));
    size_t legs = 0;

    while (legs < legs_max && band != target) {
        uint64_t taken = 0;

        do
            band += step;
        while (++taken < share && band != target && !is_restart(round->piece->sums, band));
        round->stops[++legs] = band;
    }
    return legs;
}

static enum pz_status walk_rounds(struct round *round, size_t legs_max, int64_t target,
                                  uint8_t *edge, struct pz_error *err)
{
    const struct piece *piece = round->piece;
    pz_delta_fn *apply = round->stops[0] < target ? pz_delta_add : pz_delta_subtract;

    while (round->stops[0] != target) {
        size_t legs = plan_round(round, target, legs_max);

        if (pz_interrupted())
            return pz_fail(err, PZ_INTERRUPTED, "interrupted");
        round->parallel = legs == 1 ? piece->load->parallel : NULL;
        PZ_TRY(pz_parallel_for(piece->load->parallel, legs, sum_leg, round, err));
        for (size_t leg = 0; leg < legs; leg++) {
            apply(edge, edge, leg_total(round, leg), piece->width / 2, 0);
            pz_edges_keep_if_restart(piece, round->stops[leg + 1], edge);
        }
        round->stops[0] = round->stops[legs];
    }
    return PZ_OK;
}

/* Turns the edge of band `from` into that of `target`, in either direction. */
static enum pz_status walk(const struct piece *piece, int64_t from, int64_t target, uint8_t *edge,
                           struct pz_error *err)
{
    struct pz_cache *cache = piece->sums->cache;
    struct round round = {.piece = piece,
                          .stops = {from},
                          .leg_bytes = pz_round_up(piece->load->bytes + piece->width, 64)};

    if (from == target)
        return PZ_OK;
    size_t legs = pz_min(pz_min(LEGS_MAX, pz_cache_threads(cache)), (uint64_t)llabs(target - from));
    legs = pz_max(1, pz_min(legs, pz_cache_budget(cache) / WALK_CACHE_SHARE / round.leg_bytes));
    round.buffers = pz_cache_alloc(cache, legs * round.leg_bytes);
    if (!round.buffers)
        return pz_fail_memory(err);
    enum pz_status status = walk_rounds(&round, legs, target, edge, err);
    pz_cache_release(cache, round.buffers, legs * round.leg_bytes);
    return status;
}

static const uint8_t *own_edge(const struct piece *piece)
{
    return piece->load->out + band_bytes(piece, piece->band) - piece->width;
}

/* Adds the edge before the piece to each of its rows. Narrow rows are added many at a time. */
static void add_to_rows(const struct piece *piece, const uint8_t *edge)
{
    uint8_t tile[TILE_BYTES], *rows = piece->load->out;
    size_t bytes = band_bytes(piece, piece->band), width = piece->width;

    if (2 * width <= sizeof tile) {
        memcpy(tile, edge, width);
        for (; 2 * width <= sizeof tile; width *= 2)
            memcpy(tile + width, tile, width);
        edge = tile;
    }
    for (size_t done = 0; done < bytes; done += width)
        pz_delta_add(rows + done, rows + done, edge, pz_min(width, bytes - done) / 2,
                     piece->sums->bias);
}

/* `edge` is a buffer for one row. */
static enum pz_status add_earlier_bands(const struct piece *piece, uint8_t *edge,
                                        struct pz_error *err)
{
    struct pz_pzc_sums *sums = piece->sums;
    struct anchor anchor = pz_edges_nearest(piece, edge);
    bool adjacent = anchor.band == piece->band - 1, backwards = anchor.band >= piece->band;

    if (adjacent)
        add_to_rows(piece, anchor.bytes);
    else if (anchor.entry)
        memcpy(edge, anchor.bytes, piece->width);
    if (anchor.entry)
        pz_cache_put(sums->cache, anchor.entry);

    if (!adjacent) {
        PZ_TRY(walk(piece, anchor.band, backwards ? piece->band : piece->band - 1, edge, err));
        if (backwards)
            pz_delta_subtract(edge, edge, own_edge(piece), piece->width / 2, sums->bias);
        add_to_rows(piece, edge);
    }

    /* An edge far away may be waiting for another reader. */
    int64_t used = llabs(anchor.band - piece->band) <= PZ_NEAR_BANDS ? anchor.band : -1;
    if (backwards)
        pz_edges_leave(piece, piece->band - 1, edge, used);
    else if (!(adjacent && anchor.from_piece))
        pz_edges_leave(piece, piece->band, own_edge(piece), used);
    return PZ_OK;
}

static struct piece piece_of(struct pz_pzc_sums *sums, const struct pz_chunk_load *load)
{
    struct piece piece = {.sums = sums,
                          .load = load,
                          .band = (int64_t)(load->index / sums->columns),
                          .column = load->index % sums->columns};

    pz_stored_flat_range(&sums->array, load, &piece.column_offset, &piece.width);
    piece.column_offset %= sums->slice_bytes;
    piece.width = pz_min(piece.width, sums->slice_bytes);
    return piece;
}

static struct pz_want summed_want(const struct piece *piece)
{
    return want_of(piece, piece->band, &piece->sums->summed, band_bytes(piece, piece->band));
}

enum pz_status pz_pzc_sums_plan_job(const struct pz_pzc_sums *sums, struct pz_job *job,
                                    struct pz_error *err)
{
    return pz_job_delta(job, sums->slice_bytes / 2, sums->bias, err);
}

void pz_pzc_sums_keep(struct pz_pzc_sums *sums, const struct pz_chunk_load *load,
                      const uint8_t *result)
{
    struct piece piece = piece_of(sums, load);
    struct pz_want want = summed_want(&piece);

    pz_cache_add(sums->cache, &want, result);
}

static enum pz_status sum_own_band(const struct piece *piece, struct pz_error *err)
{
    const struct pz_chunk_load *load = piece->load;
    struct pz_want want = summed_want(piece);
    struct pz_entry *entry = pz_cache_find(load->cache, &want, false);

    if (!entry)
        return sum_band(piece, piece->band, load->out, load->parallel, err);
    memcpy(load->out, pz_entry_bytes(entry), want.bytes);
    pz_cache_put(load->cache, entry);
    pz_cache_forget(load->cache, &want);
    pz_count(PZ_BYTES_DECODED_ON_GPU, want.bytes);
    return PZ_OK;
}

static enum pz_status load_piece(const struct piece *piece, struct pz_error *err)
{
    struct pz_cache *cache = piece->sums->cache;

    PZ_TRY(check_column(piece, err));
    PZ_TRY(sum_own_band(piece, err));
    if (piece->band > 0) {
        pz_edges_await(piece);
        uint8_t *edge = pz_cache_alloc(cache, piece->width);
        enum pz_status status = edge ? add_earlier_bands(piece, edge, err) : pz_fail_memory(err);

        pz_cache_release(cache, edge, piece->width);
        PZ_TRY(status);
    }
    pz_edges_keep_if_restart(piece, piece->band, own_edge(piece));
    pz_edges_refresh_restarts(piece);
    return PZ_OK;
}

enum pz_status pz_pzc_sums_load(struct pz_pzc_sums *sums, const struct pz_chunk_load *load,
                                struct pz_error *err)
{
    struct piece piece = piece_of(sums, load);

    pthread_mutex_lock(&sums->mutex);
    pz_list_push_back(&sums->loading, &piece.link);
    pthread_mutex_unlock(&sums->mutex);

    enum pz_status status = load_piece(&piece, err);

    pthread_mutex_lock(&sums->mutex);
    pz_list_remove(&piece.link);
    pthread_cond_broadcast(&sums->load_ended);
    pthread_mutex_unlock(&sums->mutex);
    return status;
}

enum pz_status pz_pzc_sums_new(const struct pz_pzc_payload *payload,
                               const struct pz_pzc_stream *stream, const uint64_t *chunk,
                               struct pz_pzc_sums **out, struct pz_error *err)
{
    const struct pz_array *array = &payload->meta.array;
    struct pz_pzc_sums *sums = malloc(sizeof *sums);
    size_t column_bytes = array->dtype.size;

    if (!sums)
        return pz_fail_memory(err);
    *sums = (struct pz_pzc_sums){
        .cache = payload->cache,
        .stream = stream,
        .array = *array,
        .bias = pz_pzc_delta_bias(payload->meta.delta),
        .slice_bytes = pz_array_bytes(array) / array->shape[0],
        .band_slices = chunk[0],
        .columns = 1,
        .bands = (int64_t)pz_div_up(array->shape[0], chunk[0]),
        .edges = {.origin = {payload->origin.file, payload->origin.object, PZ_PZC_TABLE_DELTA}},
        .summed = {.origin = {payload->origin.file, payload->origin.object,
                              PZ_PZC_TABLE_DELTA + 1}},
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .load_ended = PTHREAD_COND_INITIALIZER,
        .damaged_band = INT64_MAX,
    };
    for (unsigned axis = 1; axis < array->rank; axis++) {
        sums->columns *= pz_div_up(array->shape[axis], chunk[axis]);
        column_bytes *= chunk[axis];
    }
    pz_list_init(&sums->loading);
    pz_ref_init(&sums->edges.ref, NULL); /* never dropped */
    pz_ref_init(&sums->summed.ref, NULL);
    if (!pz_edges_plan(sums, column_bytes)) {
        free(sums);
        return pz_fail_memory(err);
    }
    *out = sums;
    return PZ_OK;
}

void pz_pzc_sums_free(struct pz_pzc_sums *sums)
{
    if (sums)
        pz_spill_free(sums->spill);
    free(sums);
}
