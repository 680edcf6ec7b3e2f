#include "formats/pzc/edges.h"

#include "base/wait.h"

enum {
    RESTART_CACHE_SHARE = 8, /* restarts take at most 1/8 of the cache ... */
    RESTART_SLICES_MIN = 32, /* ... and 1/32 of what is read, since fresh memory is slow */
    RESTART_PIECE_SHARE = 8, /* each counts as 1/8 of a piece or more, which bounds their number */
    SPILL_CACHE_SHARE = 4,   /* a larger slice cannot be relied on to stay in the cache */
    SPILL_BANDS_MIN = 5,     /* fewer are as quickly summed again */
};

static int64_t restart_spacing(const struct pz_pzc_sums *sums)
{
    uint64_t cost =
        pz_max(sums->slice_bytes, pz_stored_piece_bytes(sums->cache) / RESTART_PIECE_SHARE);
    uint64_t affordable = pz_cache_budget(sums->cache) / RESTART_CACHE_SHARE / cost;
    uint64_t closest = pz_div_up(RESTART_SLICES_MIN, sums->band_slices);

    return (int64_t)pz_max(closest, (uint64_t)sums->bands / (affordable + 1) + 1);
}

bool pz_edges_plan(struct pz_pzc_sums *sums, size_t column_bytes)
{
    sums->restart_bands = restart_spacing(sums);
    if (sums->slice_bytes <= pz_cache_budget(sums->cache) / SPILL_CACHE_SHARE ||
        sums->bands < SPILL_BANDS_MIN)
        return true;
    sums->spill = pz_spill_new(sums->columns, column_bytes);
    return sums->spill != NULL;
}

static struct pz_want edge_want(const struct piece *piece, int64_t band)
{
    return want_of(piece, band, &piece->sums->edges, piece->width);
}

void pz_edges_keep_if_restart(const struct piece *piece, int64_t band, const uint8_t *edge)
{
    struct pz_want want = edge_want(piece, band);

    if (is_restart(piece->sums, band))
        pz_cache_add(piece->sums->cache, &want, edge);
}

/*
 * A restart is costly to make and seldom used. Each load touches a few of its column's in turn, so
 * that they age more slowly than the file's own pieces.
 */
void pz_edges_refresh_restarts(const struct piece *piece)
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

/*
 * The load of the band before may have begun without being listed yet, so older loads close by
 * count too. Only earlier bands do, so no two loads can wait for each other.
 */
static bool follows_a_load(const struct piece *piece)
{
    const struct pz_list *loading = &piece->sums->loading;
    int64_t reach = PZ_NEAR_BANDS;

    for (struct pz_list *at = loading->next; at != loading; at = at->next) {
        const struct piece *other = PZ_CONTAINER(at, struct piece, link);

        if (other == piece)
            reach = 1;
        if (other->column == piece->column && other->band < piece->band &&
            other->band >= piece->band - reach)
            return true;
    }
    return false;
}

/* The cache may be keeping only a part of each piece, and then has no entry to wait for. */
void pz_edges_await(const struct piece *piece)
{
    struct pz_pzc_sums *sums = piece->sums;

    pthread_mutex_lock(&sums->mutex);
    bool must_wait = follows_a_load(piece);
    pthread_mutex_unlock(&sums->mutex);
    if (!must_wait)
        return;
    pz_sched_pause();
    pthread_mutex_lock(&sums->mutex);
    while (follows_a_load(piece) && pz_wait(&sums->load_ended, &sums->mutex))
        continue;
    pthread_mutex_unlock(&sums->mutex);
    pz_sched_resume();
}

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
struct anchor pz_edges_nearest(const struct piece *piece, uint8_t *buffer)
{
    struct anchor anchor;

    for (int64_t gap = 0;; gap++)
        if (find_edge(piece, piece->band - 1 - gap, buffer, &anchor) ||
            (piece->band + gap < piece->sums->bands &&
             find_edge(piece, piece->band + gap, buffer, &anchor)))
            return anchor;
}

void pz_edges_leave(const struct piece *piece, int64_t band, const uint8_t *edge, int64_t used)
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
