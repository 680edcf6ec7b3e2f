#include "volume/mosaic/mosaic.h"

#include <stdlib.h>

#include "volume/mosaic/tile.h"
#include "volume/read/gather.h"

/* Tiles are compared this often at most, besides a few times each, to learn whether any overlap. */
enum { COMPARISONS_MAX = 1 << 22, COMPARISONS_PER_TILE = 16 };

/* Rough sizes, for the volume's `table_bytes`. */
enum { TILE_AXIS_BYTES = 112, SOURCE_BYTES = 2048 };

struct pz_mosaic {
    struct pz_volume volume;
    struct pz_tile **tiles;
    uint32_t count, capacity;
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
    uint32_t few[32];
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
    if (hits->count == hits->capacity) {
        bool first = hits->tiles == hits->few;
        uint32_t *more = reallocarray(first ? NULL : hits->tiles, hits->count, 2 * sizeof *more);
        if (!more)
            return false;
        if (first)
            memcpy(more, hits->few, sizeof hits->few);
        hits->tiles = more;
        hits->capacity *= 2;
    }
    hits->tiles[hits->count++] = index;
    return true;
}

static int rising(const void *a, const void *b)
{
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

static enum pz_status visit_hits(struct hits *hits, struct pz_gather *gather, struct pz_error *err)
{
    const struct pz_mosaic *mosaic = hits->mosaic;
    if (!hits->has_cover && (mosaic->may_overlap || hits->uncovered > 0))
        PZ_TRY(pz_gather_fill(gather, mosaic->fill, &mosaic->volume.array, hits->box, err));
    qsort(hits->tiles, hits->count, sizeof *hits->tiles, rising);
    for (size_t i = 0; i < hits->count; i++)
        if (hits->tiles[i] >= hits->cover)
            PZ_TRY(pz_tile_visit(mosaic->tiles[hits->tiles[i]], hits->box, gather, err));
    return PZ_OK;
}

static enum pz_status visit(struct pz_volume *volume, const struct pz_box *box,
                            struct pz_gather *gather, struct pz_error *err)
{
    struct hits hits = {.mosaic = PZ_CONTAINER(volume, struct pz_mosaic, volume),
                        .box = box,
                        .elements = 1,
                        .capacity = PZ_COUNT(hits.few)};
    hits.tiles = hits.few;
    struct pz_range reach[PZ_RANK_MAX];
    for (unsigned axis = 0; axis < volume->array.rank; axis++) {
        const struct pz_span *span = &box->spans[axis];
        reach[axis] =
            (struct pz_range){span->start, span->start + (span->count - 1) * span->step + 1};
        hits.elements *= span->count;
    }
    hits.uncovered = hits.elements;
    enum pz_status status = pz_bounds_search(hits.mosaic->bounds, reach, add_hit, &hits)
                                ? visit_hits(&hits, gather, err)
                                : pz_fail_memory(err);
    if (hits.tiles != hits.few)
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
    *out = mosaic;
    return PZ_OK;
}

enum pz_status pz_mosaic_add(struct pz_mosaic *mosaic, const struct pz_stripe *to,
                             struct pz_volume *source, const struct pz_stripe *from,
                             struct pz_error *err)
{
    if (mosaic->count == PZ_MOSAIC_TILES_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "it is made of more than %d pieces", PZ_MOSAIC_TILES_MAX);
    if (mosaic->count == mosaic->capacity) {
        uint32_t capacity = 2 * mosaic->capacity + 1;
        struct pz_tile **tiles = reallocarray(mosaic->tiles, capacity, sizeof(struct pz_tile *));
        if (!tiles)
            return pz_fail_memory(err);
        mosaic->tiles = tiles;
        mosaic->capacity = capacity;
    }
    struct pz_tile *tile = NULL;
    PZ_TRY(pz_tile_new(&mosaic->volume.array, to, source, from, &tile, err));
    if (!tile)
        return PZ_OK;
    bool is_new = !mosaic->count || pz_tile_source(mosaic->tiles[mosaic->count - 1]) != source;
    mosaic->volume.table_bytes +=
        (mosaic->volume.array.rank + 1) * TILE_AXIS_BYTES + is_new * SOURCE_BYTES;
    mosaic->tiles[mosaic->count++] = tile;
    return PZ_OK;
}

/* The largest tile speaks for all. */
static void choose_grain(struct pz_mosaic *mosaic)
{
    struct pz_volume *volume = &mosaic->volume;
    for (unsigned axis = 0; axis < volume->array.rank; axis++)
        volume->grain[axis] = pz_max(volume->array.shape[axis], 1);
    volume->grain_bytes = volume->array.dtype.size;
    uint64_t largest = 0;
    for (uint32_t i = 0; i < mosaic->count; i++) {
        const struct pz_tile *tile = mosaic->tiles[i];
        if (pz_tile_elements(tile) <= largest)
            continue;
        largest = pz_tile_elements(tile);
        pz_tile_grain(tile, volume->grain);
        volume->grain_bytes = pz_tile_source(tile)->grain_bytes;
    }
    /* Gaps between a detector's modules must not count as further chunks in each layer. */
    bool in_layer = false;
    for (unsigned axis = 0; axis < volume->array.rank; axis++) {
        uint64_t length = volume->array.shape[axis], *grain = &volume->grain[axis];
        if (in_layer && length > *grain)
            *grain = pz_div_up(length, (length + *grain / 2) / *grain);
        in_layer |= *grain > 1;
    }
}

static uint64_t layers_of(const struct pz_tile *tile)
{
    return pz_tile_source(tile)->overdraw + 1;
}

struct survey {
    struct pz_mosaic *mosaic;
    uint32_t tile;
    uint64_t layers; /* under that tile and the earlier ones that may overlap it */
    uint64_t comparisons_left;
};

static bool compare_tiles(void *arg, uint32_t other)
{
    struct survey *survey = arg;
    struct pz_tile **tiles = survey->mosaic->tiles;
    if (other < survey->tile && !pz_tiles_interleave(tiles[survey->tile], tiles[other])) {
        survey->mosaic->may_overlap = true;
        survey->layers += layers_of(tiles[other]);
    }
    return --survey->comparisons_left > 0;
}

/* Learns whether tiles overlap. Returns a bound on the stored elements behind any one element. */
static uint64_t survey_overlaps(struct pz_mosaic *mosaic, const struct pz_range *boxes)
{
    struct survey survey = {mosaic, 0, 0,
                            COMPARISONS_MAX + (uint64_t)COMPARISONS_PER_TILE * mosaic->count};
    uint64_t most = 1, all = 0;
    for (; survey.tile < mosaic->count; survey.tile++) {
        survey.layers = layers_of(mosaic->tiles[survey.tile]);
        all += survey.layers;
        const struct pz_range *box = boxes + (size_t)survey.tile * mosaic->volume.array.rank;
        if (survey.comparisons_left == 0 ||
            !pz_bounds_search(mosaic->bounds, box, compare_tiles, &survey)) {
            mosaic->may_overlap = true;
            survey.layers = all;
        }
        most = pz_max(most, survey.layers);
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
        mosaic->volume.overdraw = survey_overlaps(mosaic, boxes) - 1;
    free(boxes);
    if (!mosaic->bounds)
        return pz_fail_memory(err);
    /* Overlaps multiply from one level of nesting to the next, and so would the cost of a read. */
    if (mosaic->volume.overdraw >= PZ_MOSAIC_OVERDRAW_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "its sources overlap more than %d deep",
                       PZ_MOSAIC_OVERDRAW_MAX);
    choose_grain(mosaic);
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
