/*
 * The pieces form a grid. A *band* is one step of it along the first axis: several whole slices in
 * one piece, or one slice cut into *columns*. A *row* is the part of a slice in one column, and the
 * *checkpoint* of a piece is the finished row just before it. It depends only on its own column:
 *
 *     checkpoint(band + 1) = checkpoint(band) + the total of the band's differences
 *
 * A load sums its own differences first, which needs no other piece. It then needs the checkpoint
 * at either end of its band, and leaves the other one for the next load. If it finds neither, it
 * *catches up*: it totals the bands between itself and the nearest checkpoint.
 */
#include "formats/pzc/delta.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/counters.h"
#include "base/wait.h"
#include "cache/offload.h"
#include "codecs/delta.h"
#include "formats/pzc/checkpoints.h"
#include "gpu/jobs.h"

enum {
    CATCH_UP_CACHE_SHARE = 16, /* for the buffers of one array's catch-ups */
    PART_BANDS_MAX = 16,       /* enough to hide the cost of joining the parts */
    PARTS_MAX = 64,            /* they are joined by one thread, so more would gain little */
    TILE_BYTES = 4096,         /* long enough for the vector loop, and stays in the L1 cache */
};

struct pz_pzc_sums {
    struct pz_cache *cache;
    const struct pz_pzc_stream *stream;
    struct pz_array array;
    uint16_t bias;
    uint64_t slice_bytes, band_slices, bands, columns;
    /* The second takes over if a GPU proves wrong, since the first may hold sums of its results. */
    struct pz_checkpoints *checkpoints[2];
    /* Names cache entries for pieces that were summed before their load. It loads none itself. */
    struct pz_loader summed;
    atomic_uint catching_up;
};

/* A load in progress. */
struct piece {
    struct pz_checkpoint_user at;
    struct pz_pzc_sums *sums;
    const struct pz_chunk_load *load;
    uint64_t column_offset; /* within a slice */
};

static struct piece piece_of(struct pz_pzc_sums *sums, const struct pz_chunk_load *load)
{
    uint64_t offset;
    size_t length;
    bool is_after_purge = pz_cache_was_purged(sums->cache) && !load->is_decoded;

    pz_stored_flat_range(&sums->array, load, &offset, &length);
    return (struct piece){.at = {.checkpoints = sums->checkpoints[is_after_purge],
                                 .column = load->index % sums->columns,
                                 .band = load->index / sums->columns,
                                 .width = pz_min(length, sums->slice_bytes)},
                          .sums = sums,
                          .load = load,
                          .column_offset = offset % sums->slice_bytes};
}

static size_t band_bytes(const struct piece *piece, uint64_t band)
{
    const struct pz_pzc_sums *sums = piece->sums;

    return piece->at.width *
           pz_min(sums->band_slices, sums->array.shape[0] - band * sums->band_slices);
}

static const uint8_t *last_row(const struct piece *piece, uint64_t band, const uint8_t *rows)
{
    return rows + band_bytes(piece, band) - piece->at.width;
}

static struct pz_want want_summed(const struct piece *piece, uint64_t band)
{
    return (struct pz_want){.loader = &piece->sums->summed,
                            .index = band * piece->sums->columns + piece->at.column,
                            .bytes = band_bytes(piece, band)};
}

/* False if the cache does not have what sum_band() would give. */
static bool copy_summed(const struct piece *piece, const struct pz_want *want, uint8_t *out)
{
    struct pz_entry *entry = pz_cache_find(piece->sums->cache, want, false);

    if (entry) {
        memcpy(out, pz_entry_bytes(entry), want->bytes);
        pz_cache_put(piece->sums->cache, entry);
    }
    return entry != NULL;
}

/* Decodes a band of the piece's column as if its checkpoint were zero, and had no bias. */
static enum pz_status sum_band(const struct piece *piece, uint64_t band, uint8_t *out,
                               const struct pz_parallel *parallel, struct pz_error *err)
{
    const struct pz_pzc_sums *sums = piece->sums;
    uint64_t slice = band * sums->band_slices;
    struct pz_pzc_range range = {slice * sums->slice_bytes + piece->column_offset,
                                 band_bytes(piece, band), out, parallel};

    if (sums->stream->ops->read(sums->stream->state, &range, err) != PZ_OK)
        return pz_fail_in(err, "differences from slice %" PRIu64, slice);
    pz_delta_accumulate(out, range.length / 2, piece->at.width / 2, sums->bias);
    return PZ_OK;
}

/* One round of a catch-up. Part i leads from the checkpoint of `stops[i]` to that of the next. */
struct round {
    const struct piece *piece;
    uint64_t stops[PARTS_MAX + 1];
    size_t parts, part_bytes;
    uint8_t *buffers; /* for each part, a piece and then its total */
};

static uint8_t *part_total(const struct round *round, size_t part)
{
    return round->buffers + part * round->part_bytes + round->piece->load->bytes;
}

static enum pz_status total_part(void *arg, size_t part, struct pz_error *err)
{
    const struct round *round = arg;
    const struct piece *piece = round->piece;
    const struct pz_pzc_sums *sums = piece->sums;
    uint8_t *rows = round->buffers + part * round->part_bytes, *total = part_total(round, part);
    uint64_t from = round->stops[part], to = round->stops[part + 1];
    /* What fits in half of the cache must not be decoded over and over. */
    bool keeps = pz_mul_capped(piece->at.band * sums->band_slices, sums->slice_bytes) <=
                 pz_cache_budget(sums->cache) / 2;

    memset(total, 0, piece->at.width);
    for (uint64_t band = pz_min(from, to); band < pz_max(from, to); band++) {
        struct pz_want want = want_summed(piece, band);

        if (pz_interrupted())
            return pz_fail(err, PZ_INTERRUPTED, "interrupted");
        if (!copy_summed(piece, &want, rows)) {
            PZ_TRY(
                sum_band(piece, band, rows, round->parts > 1 ? NULL : piece->load->parallel, err));
            pz_count(PZ_BYTES_DECODED, want.bytes);
            if (keeps)
                pz_cache_add(sums->cache, &want, rows);
        }
        pz_delta_add(total, total, last_row(piece, band, rows), piece->at.width / 2,
                     band > 0 ? sums->bias : 0);
    }
    return PZ_OK;
}

/* Shares out the way from `stops[0]` towards `target`. A part ends at any fixed checkpoint. */
static void plan_round(struct round *round, uint64_t target, unsigned catching_up)
{
    const struct pz_pzc_sums *sums = round->piece->sums;
    uint64_t band = round->stops[0];
    uint64_t affordable = pz_cache_budget(sums->cache) / CATCH_UP_CACHE_SHARE / round->part_bytes;
    uint64_t parts = pz_max(
        pz_min(pz_min(PARTS_MAX, pz_cache_threads(sums->cache)), affordable / catching_up), 1);
    uint64_t share =
        pz_min(PART_BANDS_MAX, pz_div_up(pz_max(band, target) - pz_min(band, target), parts));

    while (round->parts < parts && band != target) {
        uint64_t taken = 0;

        do
            band = band < target ? band + 1 : band - 1;
        while (++taken < share && band != target &&
               !pz_checkpoint_is_fixed(round->piece->at.checkpoints, band));
        round->stops[++round->parts] = band;
    }
}

/* Brings `row`, the checkpoint of `*band`, one round nearer to the piece. */
static enum pz_status catch_up(struct piece *piece, uint64_t *band, uint8_t *row,
                               struct pz_error *err)
{
    struct pz_pzc_sums *sums = piece->sums;
    bool backwards = *band > piece->at.band;
    pz_delta_fn *apply = backwards ? pz_delta_subtract : pz_delta_add;
    struct round round = {.piece = piece,
                          .stops = {*band},
                          .part_bytes = pz_round_up(piece->load->bytes + piece->at.width, 64)};

    plan_round(&round, piece->at.band + backwards, ++sums->catching_up);
    round.buffers = pz_cache_alloc(sums->cache, round.parts * round.part_bytes);
    enum pz_status status =
        round.buffers ? pz_parallel_for(piece->load->parallel, round.parts, total_part, &round, err)
                      : pz_fail_memory(err);
    for (size_t part = 0; status == PZ_OK && part < round.parts; part++) {
        *band = round.stops[part + 1];
        apply(row, row, part_total(&round, part), piece->at.width / 2, 0);
        /* Progress is kept, for other loads on the way and in case this one is cancelled. */
        if (pz_checkpoint_is_fixed(piece->at.checkpoints, *band) || part + 1 == round.parts)
            pz_checkpoints_add(&piece->at, *band, row);
    }
    pz_cache_release(sums->cache, round.buffers, round.parts * round.part_bytes);
    sums->catching_up--;
    return status;
}

/* Adds the piece's checkpoint to each of its rows. Narrow rows are added many at a time. */
static void add_to_rows(const struct piece *piece, const uint8_t *row)
{
    uint8_t tile[TILE_BYTES], *rows = piece->load->out;
    size_t bytes = band_bytes(piece, piece->at.band), width = piece->at.width;

    if (2 * width <= sizeof tile) {
        memcpy(tile, row, width);
        for (; 2 * width <= sizeof tile; width *= 2)
            memcpy(tile + width, tile, width);
        row = tile;
    }
    for (size_t done = 0; done < bytes; done += width)
        pz_delta_add(rows + done, rows + done, row, pz_min(width, bytes - done) / 2,
                     piece->sums->bias);
}

static enum pz_status sum_own_band(const struct piece *piece, struct pz_error *err)
{
    struct pz_want summed = want_summed(piece, piece->at.band);

    if (!piece->load->is_decoded && !copy_summed(piece, &summed, piece->load->out))
        return sum_band(piece, piece->at.band, piece->load->out, piece->load->parallel, err);
    pz_cache_forget(piece->sums->cache, &summed);
    return PZ_OK;
}

/* `row` is a buffer. */
static enum pz_status add_earlier_bands(struct piece *piece, uint8_t *row, struct pz_error *err)
{
    struct pz_pzc_sums *sums = piece->sums;
    uint64_t band = piece->at.band;
    const uint8_t *last = last_row(piece, band, piece->load->out);
    uint64_t found = 0;
    while (band > 0) {
        uint64_t reached = found;
        const uint8_t *found_row;

        PZ_TRY(pz_checkpoints_get(&piece->at, &found, row, &found_row, err));
        if (found == band || found == band + 1) {
            if (found > band)
                pz_delta_subtract(row, found_row, last, piece->at.width / 2, sums->bias);
            add_to_rows(piece, found > band ? row : found_row);
            /* Where a catch-up ended stays known, so that no later one crosses what was read. */
            pz_checkpoints_put(&piece->at, reached == 0);
            break;
        }
        if (found_row != row)
            memcpy(row, found_row, piece->at.width);
        pz_checkpoints_put(&piece->at, found == reached);
        PZ_TRY(catch_up(piece, &found, row, err));
    }
    if (found > band)
        pz_checkpoints_add(&piece->at, band, row);
    else if (band + 1 < sums->bands)
        pz_checkpoints_add(&piece->at, band + 1, last);
    return PZ_OK;
}

enum pz_status pz_pzc_sums_load(struct pz_pzc_sums *sums, const struct pz_chunk_load *load,
                                struct pz_error *err)
{
    struct piece piece = piece_of(sums, load);

    if (!pz_checkpoints_enter(&piece.at))
        return pz_fail(err, PZ_INTERRUPTED, "interrupted");
    enum pz_status status = sum_own_band(&piece, err);
    if (status == PZ_OK) {
        /* Only now, so that it takes the place of the codec's scratch. */
        uint8_t *row = pz_cache_alloc(sums->cache, piece.at.width);

        status = row ? add_earlier_bands(&piece, row, err) : pz_fail_memory(err);
        pz_cache_release(sums->cache, row, piece.at.width);
    }
    pz_checkpoints_leave(&piece.at);
    return status;
}

enum pz_status pz_pzc_sums_plan_job(const struct pz_pzc_sums *sums, struct pz_job *job,
                                    struct pz_error *err)
{
    return pz_job_delta(job, sums->slice_bytes / 2, sums->bias, err);
}

enum pz_status pz_pzc_sums_do_job_on_cpu(struct pz_pzc_sums *sums, const struct pz_chunk_load *load,
                                         struct pz_error *err)
{
    struct piece piece = piece_of(sums, load);

    return sum_band(&piece, piece.at.band, load->out, load->parallel, err);
}

enum pz_status pz_pzc_sums_new(const struct pz_pzc_payload *payload,
                               const struct pz_pzc_stream *stream, const uint64_t *chunk,
                               struct pz_pzc_sums **out, struct pz_error *err)
{
    const struct pz_array *array = &payload->meta.array;
    struct pz_pzc_sums *sums = malloc(sizeof *sums);

    if (!sums)
        return pz_fail_memory(err);
    *sums = (struct pz_pzc_sums){.cache = payload->cache,
                                 .stream = stream,
                                 .array = *array,
                                 .bias = pz_pzc_delta_bias(payload->meta.delta),
                                 .slice_bytes = pz_array_bytes(array) / array->shape[0],
                                 .band_slices = chunk[0],
                                 .bands = pz_div_up(array->shape[0], chunk[0]),
                                 .columns = 1,
                                 .summed.origin = payload->origin};
    sums->summed.origin.table = PZ_PZC_TABLE_DELTA;
    pz_ref_init(&sums->summed.ref, NULL); /* never dropped */
    for (unsigned axis = 1; axis < array->rank; axis++)
        sums->columns *= pz_div_up(array->shape[axis], chunk[axis]);
    for (size_t i = 0; i < PZ_COUNT(sums->checkpoints); i++)
        sums->checkpoints[i] = pz_checkpoints_new(sums->cache, sums->columns, sums->bands,
                                                  sums->band_slices, sums->slice_bytes);
    if (!sums->checkpoints[0] || !sums->checkpoints[1]) {
        pz_pzc_sums_free(sums);
        return pz_fail_memory(err);
    }
    *out = sums;
    return PZ_OK;
}

void pz_pzc_sums_free(struct pz_pzc_sums *sums)
{
    for (size_t i = 0; sums && i < PZ_COUNT(sums->checkpoints); i++)
        if (sums->checkpoints[i])
            pz_checkpoints_free(sums->checkpoints[i]);
    free(sums);
}
