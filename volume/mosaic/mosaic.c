#include "volume/mosaic/mosaic.h"

#include <stdlib.h>

#include "base/grow.h"
#include "volume/mosaic/tile.h"

/* The search for overlaps gives up after this many comparisons, plus a few for each tile. */
enum { COMPARISONS_MAX = 1 << 22, COMPARISONS_PER_TILE = 16 };

/* Rough sizes, for the volume's `table_bytes`. */
enum { TILE_AXIS_BYTES = 112, SOURCE_BYTES = 2048 };

struct pz_mosaic {
    struct pz_volume volume;
    struct pz_tile **tiles;
    uint32_t count;
    size_t capacity;
    struct pz_bounds *bounds;
    bool may_overlap;
    uint8_t fill[];
};

bool pz_stripes_match(const struct pz_stripe *a, unsigned a_rank, const struct pz_stripe *b,
                      unsigned b_rank)
{
    for (unsigned i = 0, j = 0;; i++, j++) {
        while (i < a_rank && a[i].length == 1)
            i++;
        while (j < b_rank && b[j].length == 1)
            j++;
        if (i == a_rank || j == b_rank)
            return i == a_rank && j == b_rank;
        if (a[i].length != b[j].length)
            return false;
    }
}

/* The tiles that hold part of one box. */
struct hits {
    const struct pz_mosaic *mosaic;
    const struct pz_box *box;
    uint64_t elements, uncovered; /* the second counts only where tiles do not overlap */
    bool has_cover;               /* one tile holds the whole box, and `cover` is the last such */
    uint32_t cover;
    uint32_t *tiles;
    size_t count, capacity;
};

static bool add_hit(void *arg, uint32_t index)
{
    struct hits *hits = arg;
    uint64_t share = pz_tile_share(hits->mosaic->tiles[index], hits->box);
    if (share == 0)
        return true;
    hits->uncovered -= share;
    if (share == hits->elements) {
        hits->has_cover = true;
        hits->cover = (uint32_t)pz_max(hits->cover, index);
    }
    if (!PZ_GROW(hits->tiles, hits->capacity, hits->count + 1))
        return false;
    hits->tiles[hits->count++] = index;
    return true;
}

static int rising(const void *a, const void *b)
{
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

static enum pz_status visit_hits(struct hits *hits, struct pz_visitor *visitor,
                                 struct pz_error *err)
{
    const struct pz_mosaic *mosaic = hits->mosaic;
    if (!hits->has_cover && (mosaic->may_overlap || hits->uncovered > 0))
        PZ_TRY(visitor->constant(visitor, mosaic->fill, &mosaic->volume.array, hits->box, err));
    if (hits->count > 1)
        qsort(hits->tiles, hits->count, sizeof *hits->tiles, rising);
    for (size_t i = 0; i < hits->count; i++) {
        if (hits->tiles[i] < hits->cover)
            continue;
        if (mosaic->may_overlap && visitor->barrier && i > 0 && hits->tiles[i - 1] >= hits->cover)
            PZ_TRY(visitor->barrier(visitor, err));
        PZ_TRY(pz_tile_visit(mosaic->tiles[hits->tiles[i]], hits->box, visitor, err));
    }
    return PZ_OK;
}

static enum pz_status visit(struct pz_volume *volume, const struct pz_box *box,
                            struct pz_visitor *visitor, struct pz_error *err)
{
    struct hits hits = {
        .mosaic = PZ_CONTAINER(volume, struct pz_mosaic, volume), .box = box, .elements = 1};
    struct pz_range bounds[PZ_RANK_MAX];
    for (unsigned axis = 0; axis < volume->array.rank; axis++) {
        const struct pz_span *span = &box->spans[axis];
        bounds[axis] = pz_span_bounds(span);
        hits.elements *= span->count;
    }
    hits.uncovered = hits.elements;
    enum pz_status status = pz_bounds_search(hits.mosaic->bounds, bounds, add_hit, &hits)
                                ? visit_hits(&hits, visitor, err)
                                : pz_fail_memory(err);
    free(hits.tiles);
    return status;
}

static void destroy(struct pz_ref *ref)
{
    struct pz_mosaic *mosaic = PZ_CONTAINER(ref, struct pz_mosaic, volume.ref);
    for (uint32_t i = 0; i < mosaic->count; i++)
        pz_tile_free(mosaic->tiles[i]);
    free(mosaic->tiles);
    pz_bounds_free(mosaic->bounds);
    free(mosaic);
}

enum pz_status pz_mosaic_new(const struct pz_array *array, const void *fill, struct pz_mosaic **out,
                             struct pz_error *err)
{
    PZ_TRY(pz_array_check(array, err));
    struct pz_mosaic *mosaic = calloc(1, sizeof *mosaic + array->dtype.size);
    if (!mosaic)
        return pz_fail_memory(err);
    pz_ref_init(&mosaic->volume.ref, destroy);
    mosaic->volume.array = *array;
    mosaic->volume.visit = visit;
    if (fill)
        memcpy(mosaic->fill, fill, array->dtype.size);
    mosaic->volume.identity = pz_hash(pz_array_hash(0, array), mosaic->fill, array->dtype.size);
    *out = mosaic;
    return PZ_OK;
}

enum pz_status pz_mosaic_add(struct pz_mosaic *mosaic, const struct pz_stripe *to,
                             struct pz_volume *source, const struct pz_stripe *from,
                             struct pz_error *err)
{
    if (mosaic->count == PZ_MOSAIC_TILES_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "it is made of more than %d pieces", PZ_MOSAIC_TILES_MAX);
    if (!PZ_GROW(mosaic->tiles, mosaic->capacity, mosaic->count + 1))
        return pz_fail_memory(err);
    struct pz_tile *tile = NULL;
    PZ_TRY(pz_tile_new(&mosaic->volume.array, to, source, from, &tile, err));
    if (!tile)
        return PZ_OK;
    bool is_new = !mosaic->count || pz_tile_source(mosaic->tiles[mosaic->count - 1]) != source;
    mosaic->volume.table_bytes +=
        (mosaic->volume.array.rank + 1) * TILE_AXIS_BYTES + is_new * SOURCE_BYTES;
    mosaic->volume.identity = pz_tile_hash(mosaic->volume.identity, tile);
    mosaic->tiles[mosaic->count++] = tile;
    return PZ_OK;
}

/* The first chunk of the largest tile stands for all. Other tiles may take further parts of it. */
static void estimate_chunking(struct pz_mosaic *mosaic)
{
    struct pz_chunking *chunking = &mosaic->volume.chunking;
    const struct pz_array *array = &mosaic->volume.array;
    const struct pz_tile *largest = NULL;
    struct pz_range all[PZ_RANK_MAX], one[PZ_RANK_MAX], tile_bounds[PZ_RANK_MAX];
    bool is_seekable = true;
    double chunks = 1, used = 0;

    *chunking = (struct pz_chunking){.bytes = array->dtype.size};
    for (unsigned axis = 0; axis < array->rank; axis++)
        chunking->shape[axis] = pz_max(array->shape[axis], 1);
    for (uint32_t i = 0; i < mosaic->count; i++) {
        is_seekable &= pz_tile_source(mosaic->tiles[i])->chunking.is_seekable;
        if (!largest || pz_tile_elements(mosaic->tiles[i]) > pz_tile_elements(largest))
            largest = mosaic->tiles[i];
    }
    if (!largest)
        return;
    pz_tile_bounds(largest, tile_bounds);
    pz_tile_first_chunk(largest, all);
    for (uint32_t i = 0; i < mosaic->count; i++) {
        if (!pz_tiles_share_first_chunk(largest, mosaic->tiles[i]))
            continue;
        used += (double)pz_tile_first_chunk(mosaic->tiles[i], one);
        for (unsigned axis = 0; axis < array->rank; axis++)
            all[axis] = (struct pz_range){pz_min(all[axis].start, one[axis].start),
                                          pz_max(all[axis].end, one[axis].end)};
    }
    *chunking = pz_tile_source(largest)->chunking;
    chunking->is_exact = false;
    chunking->is_seekable = is_seekable;
    for (unsigned axis = 0; axis < array->rank; axis++) {
        uint64_t length = array->shape[axis], extent = pz_min(pz_range_length(all[axis]), length);
        chunks *= (double)extent;
        /* Where each of a detector's modules is one chunk wide, the gaps must not count as more. */
        bool is_module = extent == pz_range_length(tile_bounds[axis]);
        chunking->shape[axis] = is_module ? length / (length / extent) : extent;
    }
    /* Where sources interleave, several chunks lie within the extent of each. */
    chunks = chunks < used ? 1 : chunks / used + 0.5;
    chunking->bytes = pz_min(pz_mul_capped(chunking->bytes, (uint64_t)chunks), UINT64_MAX >> 8);
}

static uint64_t layers_of(const struct pz_tile *tile)
{
    return pz_tile_source(tile)->overdraw + 1;
}

struct overlap_search {
    struct pz_mosaic *mosaic;
    uint32_t tile;
    uint64_t layers; /* under that tile and the earlier ones that may overlap it */
    uint64_t comparisons_left;
};

static bool compare_tiles(void *arg, uint32_t other)
{
    struct overlap_search *search = arg;
    struct pz_tile **tiles = search->mosaic->tiles;
    if (other < search->tile && !pz_tiles_interleave(tiles[search->tile], tiles[other])) {
        search->mosaic->may_overlap = true;
        search->layers += layers_of(tiles[other]);
    }
    return --search->comparisons_left > 0;
}

/* Learns whether tiles overlap. Returns a bound on the stored elements behind any one element. */
static uint64_t find_overlaps(struct pz_mosaic *mosaic, const struct pz_range *boxes)
{
    struct overlap_search search = {
        mosaic, 0, 0, COMPARISONS_MAX + (uint64_t)COMPARISONS_PER_TILE * mosaic->count};
    uint64_t most = 1, all = 0;
    for (; search.tile < mosaic->count; search.tile++) {
        search.layers = layers_of(mosaic->tiles[search.tile]);
        all += search.layers;
        const struct pz_range *box = boxes + (size_t)search.tile * mosaic->volume.array.rank;
        if (search.comparisons_left == 0 ||
            !pz_bounds_search(mosaic->bounds, box, compare_tiles, &search)) {
            mosaic->may_overlap = true;
            search.layers = all;
        }
        most = pz_max(most, search.layers);
    }
    return most;
}

static enum pz_status index_tiles(struct pz_mosaic *mosaic, struct pz_error *err)
{
    unsigned rank = mosaic->volume.array.rank;
    struct pz_range *boxes = calloc((size_t)mosaic->count * rank + 1, sizeof *boxes);
    if (!boxes)
        return pz_fail_memory(err);
    for (uint32_t i = 0; i < mosaic->count; i++)
        pz_tile_bounds(mosaic->tiles[i], boxes + (size_t)i * rank);
    mosaic->bounds = pz_bounds_new(boxes, mosaic->count, rank);
    if (mosaic->bounds)
        mosaic->volume.overdraw = find_overlaps(mosaic, boxes) - 1;
    free(boxes);
    if (!mosaic->bounds)
        return pz_fail_memory(err);
    /* Overlaps multiply from one level of nesting to the next, and so would the cost of a read. */
    if (mosaic->volume.overdraw >= PZ_MOSAIC_OVERDRAW_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "its sources overlap more than %d deep",
                       PZ_MOSAIC_OVERDRAW_MAX);
    estimate_chunking(mosaic);
    return PZ_OK;
}

enum pz_status pz_mosaic_finish(struct pz_mosaic *mosaic, enum pz_status status,
                                struct pz_volume **out, struct pz_error *err)
{
    if (status == PZ_OK)
        status = index_tiles(mosaic, err);
    if (status == PZ_OK)
        *out = &mosaic->volume;
    else
        destroy(&mosaic->volume.ref);
    return status;
}
