/*
 * Private to delta.c, which defines bands and edges: where the known edges are kept. They are in
 * pieces in the cache, in restarts at regular bands, and in the one edge that a load leaves for its
 * successor when it found no piece beside it. Any load may call, and losing an edge costs only
 * time.
 */
#ifndef PZ_FORMATS_PZC_EDGES_H
#define PZ_FORMATS_PZC_EDGES_H

#include <pthread.h>

#include "base/arith.h"
#include "base/list.h"
#include "formats/pzc/spill.h"
#include "formats/pzc/stream.h"

enum { PZ_NEAR_BANDS = 16 }; /* loads this close are taken for one reader's */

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

static inline size_t band_bytes(const struct piece *piece, int64_t band)
{
    const struct pz_pzc_sums *sums = piece->sums;

    return piece->width *
           pz_min(sums->band_slices, sums->array.shape[0] - (uint64_t)band * sums->band_slices);
}

static inline bool is_restart(const struct pz_pzc_sums *sums, int64_t band)
{
    return band >= 0 && (band + 1) % sums->restart_bands == 0;
}

static inline struct pz_want want_of(const struct piece *piece, int64_t band,
                                     struct pz_loader *loader, size_t bytes)
{
    return (struct pz_want){loader, (uint64_t)band * piece->sums->columns + piece->column, 0, bytes,
                            false};
}

/* Sets `restart_bands` and `spill`. False when out of memory. */
bool pz_edges_plan(struct pz_pzc_sums *sums, size_t column_bytes);

void pz_edges_keep_if_restart(const struct piece *piece, int64_t band, const uint8_t *edge);
void pz_edges_refresh_restarts(const struct piece *piece);

/* Waits for the loads that are about to make the edge before the piece. */
void pz_edges_await(const struct piece *piece);

/* The known edge nearest to the piece, on either side. `buffer` has room for one row. */
struct anchor pz_edges_nearest(const struct piece *piece, uint8_t *buffer);

/* Leaves an edge for the next load of a run, in place of that of band `used`, unless that is -1. */
void pz_edges_leave(const struct piece *piece, int64_t band, const uint8_t *edge, int64_t used);

#endif
