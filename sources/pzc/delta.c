/*
 * The pieces form a grid. A band is one step along the first axis: either several whole slices in
 * one piece, or one slice cut into columns. A piece's edge is its last row, and depends only on
 * its own column:
 *
 *     edge(band) = edge(band - 1) + the total of the band's differences
 *
 * A load sums its own differences first, which needs no other piece. It then finds the nearest edge
 * that is known, on either side, walks from there to the edge before its own, and adds that in.
 * Edges are known from pieces in the cache, from restarts kept at regular bands, and from the one
 * edge that a load leaves for its successor when it found no piece beside it.
 */
#include "sources/pzc/delta.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/counters.h"
#include "base/list.h"
#include "base/wait.h"
#include "codecs/delta.h"
#include "gpu/jobs.h"
#include "sources/pzc/spill.h"

enum {
    RESTART_CACHE_SHARE = 8, /* restarts take at most 1/8 of the cache ... */
    RESTART_SLICES_MIN = 32, /* ... and 1/32 of what is read, since fresh memory is slow */
    RESTART_PIECE_SHARE = 8, /* each counts as 1/8 of a piece or more, which bounds their number */
    SPILL_CACHE_SHARE = 4,   /* a larger slice cannot be relied on to stay in the cache */
    WALK_CACHE_SHARE = 16,   /* for the buffers of one walk */
    LEG_BANDS_MAX = 16,
    LEGS_MAX = 64,
    SPILL_BANDS_MIN = 5, /* fewer are as quickly summed again */
    TILE_BYTES = 4096,
};

struct pz_pzc_sums {
    struct pz_cache *cache;
    const struct pz_pzc_stream *stream;
    struct pz_array array;
    uint16_t bias;
    uint64_t slice_bytes, band_slices, columns;
    int64_t bands, restart_bands;
    struct pz_loader edges;  /* only names entries: they are added, never loaded */
    struct pz_loader summed; /* likewise, for bands that the GPU has summed */
    struct pz_spill *spill;  /* NULL if a slice fits in the cache */

    pthread_mutex_t mutex; /* for the rest */
    struct pz_list loading;
    pthread_cond_t load_ended;
    /* The last piece found damaged. The rest of its column fails without a walk. */
    uint64_t damaged_column;
    int64_t damaged_band;
    struct pz_error damage;
};

/* A load in progress. */
struct piece {
    struct pz_list link; /* in `loading` */
    struct pz_pzc_sums *sums;
    const struct pz_chunk_load *load;
    int64_t band;
    uint64_t column, column_offset;
    size_t width; /* of a row, in bytes */
};

/* A known edge. Band -1 stands for the zeros before the first slice. */
struct anchor {
    int64_t band;
    struct pz_entry *entry; /* pins `bytes`; if NULL, they are in the load's own buffer */
    const uint8_t *bytes;
    bool from_piece;
};

static size_t band_bytes(const struct piece *piece, int64_t band)
{
    const struct pz_pzc_sums *sums = piece->sums;

    return piece->width *
           pz_min(sums->band_slices, sums->array.shape[0] - (uint64_t)band * sums->band_slices);
}

static bool is_restart(const struct pz_pzc_sums *sums, int64_t band)
{
    return band >= 0 && (band + 1) % sums->restart_bands == 0;
}

static struct pz_want want_of(const struct piece *piece, int64_t band, struct pz_loader *loader,
                              size_t bytes)
{
    return (struct pz_want){loader, (uint64_t)band * piece->sums->columns + piece->column, 0,
                            bytes};
}

static struct pz_want edge_want(const struct piece *piece, int64_t band)
{
    return want_of(piece, band, &piece->sums->edges, piece->width);
}

static void keep_if_restart(const struct piece *piece, int64_t band, const uint8_t *edge)
{
    struct pz_want want = edge_want(piece, band);

    if (is_restart(piece->sums, band))
        pz_cache_add(piece->sums->cache, &want, edge);
}

/*
 * A restart is costly to make and seldom used. Each load touches a few of its column's in turn, so
 * that they age more slowly than the file's own pieces.
 */
static void refresh_restarts(const struct piece *piece)
{
    struct pz_pzc_sums *sums = piece->sums;
    int64_t count = sums->bands / sums->restart_bands;
    int64_t turn = (int64_t)pz_min(sums->band_slices, RESTART_PIECE_SHARE);

    for (int64_t i = 0; i < turn && i < count; i++) {
        int64_t restart = (piece->band * turn + i) % count;
        struct pz_want want = edge_want(piece, (restart + 1) * sums->restart_bands - 1);
        struct pz_entry *entry = pz_cache_find(sums->cache, &want, false);

        if (entry)
            pz_cache_put(sums->cache, entry);
    }
}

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

static bool follows_a_load(const struct piece *piece)
{
    const struct pz_list *loading = &piece->sums->loading;

    for (struct pz_list *at = loading->next; at != loading; at = at->next) {
        const struct piece *other = PZ_CONTAINER(at, struct piece, link);

        if (other->column == piece->column && other->band == piece->band - 1)
            return true;
    }
    return false;
}

/* The cache may be keeping only a part of each piece, and then has no entry to wait for. */
static void await_previous_band(const struct piece *piece)
{
    struct pz_pzc_sums *sums = piece->sums;

    pthread_mutex_lock(&sums->mutex);
    bool must_wait = follows_a_load(piece);
    pthread_mutex_unlock(&sums->mutex);
    if (!must_wait)
        return;
    pz_cache_pause();
    pthread_mutex_lock(&sums->mutex);
    while (follows_a_load(piece) && pz_wait(&sums->load_ended, &sums->mutex))
        continue;
    pthread_mutex_unlock(&sums->mutex);
    pz_cache_resume();
}

/* Only loads of earlier bands are waited for, so no two can wait for each other. */
static bool find_edge(const struct piece *piece, int64_t band, uint8_t *buffer, struct anchor *out)
{
    struct pz_pzc_sums *sums = piece->sums;
    struct pz_want whole = want_of(piece, band, piece->load->loader, piece->load->bytes);
    struct pz_want edge = edge_want(piece, band);
    struct pz_spill_key key = {(uint64_t)band, piece->column, piece->width};

    *out = (struct anchor){.band = band, .bytes = buffer};
    if (band < 0) {
        memset(buffer, 0, piece->width);
        return true;
    }
    out->entry = pz_cache_find(sums->cache, &whole, band < piece->band);
    if (out->entry) {
        out->from_piece = true;
        out->bytes = pz_entry_bytes(out->entry) + band_bytes(piece, band) - piece->width;
        return true;
    }
    out->entry = pz_cache_find(sums->cache, &edge, false);
    if (out->entry)
        out->bytes = pz_entry_bytes(out->entry);
    return out->entry || (sums->spill && pz_spill_read(sums->spill, &key, buffer));
}

/* Looking is far cheaper than decoding the bands that are looked at, so no index is kept. */
static struct anchor find_anchor(const struct piece *piece, uint8_t *buffer)
{
    struct anchor anchor;

    for (int64_t gap = 0;; gap++)
        if (find_edge(piece, piece->band - 1 - gap, buffer, &anchor) ||
            (piece->band + gap < piece->sums->bands &&
             find_edge(piece, piece->band + gap, buffer, &anchor)))
            return anchor;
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
            keep_if_restart(piece, round->stops[leg + 1], edge);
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

/* Leaves an edge for the next load of a run, in place of the one that this load used. */
static void leave_edge(const struct piece *piece, int64_t band, const uint8_t *edge, int64_t used)
{
    struct pz_pzc_sums *sums = piece->sums;
    struct pz_spill_key key = {(uint64_t)band, piece->column, piece->width};
    struct pz_want want = edge_want(piece, band), stale = edge_want(piece, used);

    if (sums->spill) {
        pz_spill_write(sums->spill, &key, (uint64_t)used, edge);
        return;
    }
    pz_cache_add(sums->cache, &want, edge);
    if (used >= 0 && !is_restart(sums, used))
        pz_cache_forget(sums->cache, &stale);
}

/* `edge` is a buffer for one row. */
static enum pz_status add_earlier_bands(const struct piece *piece, uint8_t *edge,
                                        struct pz_error *err)
{
    struct pz_pzc_sums *sums = piece->sums;
    struct anchor anchor = find_anchor(piece, edge);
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
    int64_t used = llabs(anchor.band - piece->band) <= LEG_BANDS_MAX ? anchor.band : -1;
    if (backwards)
        leave_edge(piece, piece->band - 1, edge, used);
    else if (!(adjacent && anchor.from_piece))
        leave_edge(piece, piece->band, own_edge(piece), used);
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

enum pz_status pz_pzc_sums_describe(const struct pz_pzc_sums *sums, struct pz_job *job,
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
        await_previous_band(piece);
        uint8_t *edge = pz_cache_alloc(cache, piece->width);
        enum pz_status status = edge ? add_earlier_bands(piece, edge, err) : pz_fail_memory(err);

        pz_cache_release(cache, edge, piece->width);
        PZ_TRY(status);
    }
    keep_if_restart(piece, piece->band, own_edge(piece));
    refresh_restarts(piece);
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

static int64_t restart_spacing(const struct pz_pzc_sums *sums)
{
    uint64_t cost =
        pz_max(sums->slice_bytes, pz_stored_piece_bytes(sums->cache) / RESTART_PIECE_SHARE);
    uint64_t affordable = pz_cache_budget(sums->cache) / RESTART_CACHE_SHARE / cost;
    uint64_t closest = pz_div_up(RESTART_SLICES_MIN, sums->band_slices);

    return (int64_t)pz_max(closest, (uint64_t)sums->bands / (affordable + 1) + 1);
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
    sums->restart_bands = restart_spacing(sums);

    if (sums->slice_bytes > pz_cache_budget(sums->cache) / SPILL_CACHE_SHARE &&
        sums->bands >= SPILL_BANDS_MIN) {
        sums->spill = pz_spill_new(sums->columns, column_bytes);
        if (!sums->spill) {
            free(sums);
            return pz_fail_memory(err);
        }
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
