#include "codecs/mans/decode.h"

#include <inttypes.h>

#include "base/arith.h"
#include "codecs/mans/tiles.h"

enum {
    PASS_TILES = 64,     /* tiles decoded together, whose steps fit in the L1 cache */
    PREFETCH_TILES = 32, /* half a pass ahead, so that the lanes arrive in time */
    /* The most codes that wait for the next batch, to keep lanes whole. */
    CARRY_MAX = PZ_MANS_BATCH_BYTES / 2,
    /* Fewer would not repay the blocks that each cut decodes twice. */
    PART_ELEMENTS_MIN = 128 << 10,
};

/* One thread's progress through a range of elements, in the array's order. */
struct walk {
    struct pz_mans_stream *stream;
    const struct pz_mans_geometry *geometry;
    struct pz_mans_tiles tiles; /* borrowed, if the count is above 0 */
    uint64_t element;           /* the element that `codes` and `out` point at */
    const uint8_t *codes;
    uint8_t *out;
    _Alignas(64) uint8_t steps[(PASS_TILES + 1) * PZ_MANS_STEPS_PITCH];
};

/* What is decoded at one go: the same rows of one plane, in neighbouring tiles of equal shape. */
struct patch {
    uint64_t index; /* of the first tile */
    struct pz_mans_tile tile;
    unsigned from;   /* its first element, in tile order */
    unsigned length; /* of a row; shorter than the tile's only if there is one row */
    unsigned rows;
    size_t pitch;
    const uint8_t *codes;
    uint8_t *out;
};

/* The lanes that hold a patch's elements. */
struct lane_span {
    unsigned first, count;
    unsigned skipped; /* elements of the first lane that precede the patch */
    unsigned last_elements;
    bool are_full;
};

static struct lane_span lane_span_of(const struct patch *patch)
{
    unsigned size = patch->tile.lane_elements;
    unsigned last = (patch->from + patch->length * patch->rows - 1) / size;
    struct lane_span span = {.first = patch->from / size, .skipped = patch->from % size};
    span.count = last + 1 - span.first;
    span.last_elements = (unsigned)pz_min(size, patch->tile.elements - last * size);
    span.are_full = span.last_elements == size;
    return span;
}

static const struct pz_mans_entry *entry_of(const struct walk *walk, uint64_t index)
{
    return &walk->tiles.entries[index - walk->tiles.first];
}

static const uint8_t *lane_of(const struct walk *walk, const struct pz_mans_entry *entry,
                              unsigned lane)
{
    return walk->tiles.lanes + entry->lanes_at +
           (size_t)(lane - entry->first_lane) * entry->lane_bytes;
}

/* Whether every bit of the lanes is a mark, so no element has steps. Most real tiles are so. */
static bool have_no_steps(const struct pz_mans_lanes *lanes)
{
    size_t bytes = lanes->count * lanes->lane_bytes;
    if (8 * lanes->lane_bytes != lanes->lane_elements || bytes % 8)
        return false;
    uint64_t marks = UINT64_MAX;
    for (size_t i = 0; i < bytes; i += 8)
        marks &= pz_load_le64(lanes->bytes + i);
    return marks == UINT64_MAX;
}

/* Writes the steps of the span's lanes, and junk after them. */
static inline bool decode_steps(const struct walk *walk, const struct pz_mans_entry *entry,
                                const struct patch *patch, const struct lane_span *span,
                                uint8_t *steps)
{
    struct pz_mans_lanes lanes = {lane_of(walk, entry, span->first), entry->lane_bytes,
                                  patch->tile.lane_elements, span->count};
    if (span->are_full) {
        if (!have_no_steps(&lanes))
            return walk->stream->kernels->signals(&lanes, steps);
        for (size_t i = 0; i < lanes.count * lanes.lane_elements; i += PZ_MANS_STEPS_OVERRUN)
            memset(steps + i, 0, PZ_MANS_STEPS_OVERRUN);
        return true;
    }
    if (--lanes.count > 0 && !walk->stream->kernels->signals(&lanes, steps))
        return false;
    struct pz_mans_lanes last = {lanes.bytes + lanes.count * lanes.lane_bytes, lanes.lane_bytes,
                                 span->last_elements, 1};
    return walk->stream->kernels->signals(&last, steps + lanes.count * lanes.lane_elements);
}

static bool decode_values(const struct walk *walk, const struct pz_mans_rows *rows)
{
    const struct pz_mans_kernels *kernels = walk->stream->kernels;
    return walk->geometry->width == 2 ? kernels->values16(rows) : kernels->values32(rows);
}

static void copy_rows(uint8_t *to, size_t to_pitch, const uint8_t *from, size_t from_pitch,
                      size_t length, size_t rows)
{
    if (to_pitch == length && from_pitch == length) {
        memcpy(to, from, length * rows);
        return;
    }
    for (size_t row = 0; row < rows; row++, to += to_pitch, from += from_pitch) {
        if (length == 32)
            memcpy(to, from, 32);
        else
            memcpy(to, from, length);
    }
}

/* Copies the patch's part of the RAW tile that stands `column` tiles from its first. */
static void copy_raw(const struct walk *walk, const struct patch *patch,
                     const struct lane_span *span, size_t column)
{
    size_t width = walk->geometry->width;
    const uint8_t *values = lane_of(walk, entry_of(walk, patch->index + column), span->first);
    copy_rows(patch->out + column * PZ_MANS_EDGE * width, patch->pitch * width,
              values + span->skipped * width, patch->length * width, patch->length * width,
              patch->rows);
}

static enum pz_status fail_signals(struct pz_error *err, uint64_t index)
{
    return pz_fail(err, PZ_DAMAGED, "MANS tile %" PRIu64 " has bad signals", index);
}

static enum pz_status fail_values(struct pz_error *err, uint64_t index)
{
    return pz_fail(err, PZ_DAMAGED, "MANS values are out of range near tile %" PRIu64, index);
}

/* The usual case: whole rows of 16, written straight to the output in long runs. */
static enum pz_status decode_wide(struct walk *walk, const struct patch *patch, size_t count,
                                  struct pz_error *err)
{
    struct lane_span span = lane_span_of(patch);
    const struct pz_mans_entry *entries = entry_of(walk, patch->index);
    uint64_t borrowed = walk->tiles.first + walk->tiles.count - patch->index;
    uint32_t centers[PASS_TILES];
    uint64_t raw = 0;
    for (size_t i = 0; i < count; i++) {
        /* One plane's lanes lie too far apart for the hardware prefetcher. */
        if (i + PREFETCH_TILES < borrowed) {
            const struct pz_mans_entry *later = &entries[i + PREFETCH_TILES];
            __builtin_prefetch(lane_of(walk, later, span.first));
            __builtin_prefetch(lane_of(walk, later, span.first + span.count));
        }
        uint8_t *steps = walk->steps + i * PZ_MANS_STEPS_PITCH;
        centers[i] = entries[i].center;
        if (entries[i].is_raw) {
            /* Its codes are junk. This center keeps any code in range; copy_raw() overwrites it. */
            raw |= (uint64_t)1 << i;
            centers[i] = INT16_MAX;
            memset(steps + span.skipped, 0, (size_t)patch->rows * PZ_MANS_EDGE);
        } else if (!decode_steps(walk, &entries[i], patch, &span, steps)) {
            return fail_signals(err, patch->index + i);
        }
    }
    struct pz_mans_rows rows = {patch->out,  patch->codes, patch->pitch,
                                patch->rows, count,        walk->steps + span.skipped,
                                centers};
    if ((size_t)__builtin_popcountll(raw) < count && !decode_values(walk, &rows))
        return fail_values(err, patch->index);
    for (; raw; raw &= raw - 1)
        copy_raw(walk, patch, &span, (size_t)__builtin_ctzll(raw));
    return PZ_OK;
}

/* One tile with rows of another length: its elements are lined up and taken 16 at a time. */
static enum pz_status decode_narrow(struct walk *walk, const struct patch *patch,
                                    struct pz_error *err)
{
    struct lane_span span = lane_span_of(patch);
    const struct pz_mans_entry *entry = entry_of(walk, patch->index);
    if (entry->is_raw) {
        copy_raw(walk, patch, &span, 0);
        return PZ_OK;
    }
    if (!decode_steps(walk, entry, patch, &span, walk->steps))
        return fail_signals(err, patch->index);

    uint8_t codes[PZ_MANS_LINE + PZ_MANS_EDGE];
    uint8_t values[4 * PZ_MANS_LINE];
    size_t count = (size_t)patch->length * patch->rows;
    copy_rows(codes, patch->length, patch->codes, patch->pitch, patch->length, patch->rows);
    memset(codes + count, 0, PZ_MANS_EDGE);
    memset(walk->steps + span.skipped + count, 0, PZ_MANS_EDGE);
    struct pz_mans_rows rows = {values,
                                codes,
                                PZ_MANS_EDGE,
                                pz_div_up(count, PZ_MANS_EDGE),
                                1,
                                walk->steps + span.skipped,
                                &entry->center};
    if (!decode_values(walk, &rows))
        return fail_values(err, patch->index);
    size_t width = walk->geometry->width;
    copy_rows(patch->out, patch->pitch * width, values, patch->length * width,
              patch->length * width, patch->rows);
    return PZ_OK;
}

static void return_tiles(struct walk *walk)
{
    if (walk->tiles.count)
        walk->stream->ops->return_tiles(walk->stream, &walk->tiles);
    walk->tiles.count = 0;
}

static enum pz_status borrow_tile(struct walk *walk, uint64_t index, unsigned layer,
                                  struct pz_error *err)
{
    if (index - walk->tiles.first < walk->tiles.count &&
        layer - walk->tiles.first_layer < walk->tiles.layers)
        return PZ_OK;
    return_tiles(walk);
    struct pz_mans_tiles tiles;
    PZ_TRY(walk->stream->ops->borrow_tiles(walk->stream, index, layer, &tiles, err));
    walk->tiles = tiles;
    return PZ_OK;
}

/* Decodes `rows` rows of `length` elements from (x, y, z), all within one strip of tiles. */
static enum pz_status decode_strip(struct walk *walk, const uint64_t corner[3], uint64_t length,
                                   unsigned rows, struct pz_error *err)
{
    const struct pz_mans_geometry *geometry = walk->geometry;
    uint64_t ty = corner[1] / PZ_MANS_EDGE;
    uint64_t tz = corner[2] / PZ_MANS_EDGE;
    unsigned ly = corner[1] % PZ_MANS_EDGE;
    unsigned lz = corner[2] % PZ_MANS_EDGE;
    unsigned shift = (unsigned)__builtin_ctz(pz_mans_tile_width(geometry));
    for (uint64_t done = 0; done < length;) {
        uint64_t tx = (corner[0] + done) >> shift;
        unsigned lx = (unsigned)(corner[0] + done - (tx << shift));
        struct patch patch = {.index = tx + geometry->gx * (ty + geometry->gy * tz),
                              .tile = pz_mans_tile_in(geometry, tx, ty, tz),
                              .rows = rows,
                              .pitch = geometry->nx,
                              .codes = walk->codes + done,
                              .out = walk->out + done * geometry->width};
        patch.from = lx + patch.tile.sx * (ly + patch.tile.sy * lz);
        patch.length = (unsigned)pz_min(patch.tile.sx - lx, length - done);
        PZ_TRY(borrow_tile(walk, patch.index, geometry->dims == 3 ? lz : ly, err));

        size_t count = 1;
        done += patch.length;
        if (patch.length == PZ_MANS_LINE) {
            patch.rows = PZ_MANS_LINE / PZ_MANS_EDGE;
            patch.pitch = patch.length = PZ_MANS_EDGE;
        } else if (patch.length == PZ_MANS_EDGE && geometry->dims > 1) {
            count = pz_min(pz_min(PASS_TILES, 1 + (length - done) / PZ_MANS_EDGE),
                           walk->tiles.first + walk->tiles.count - patch.index);
            done += (count - 1) * PZ_MANS_EDGE;
        }
        PZ_TRY(patch.length == PZ_MANS_EDGE ? decode_wide(walk, &patch, count, err)
                                            : decode_narrow(walk, &patch, err));
    }
    return PZ_OK;
}

/* Advances to element `end`, for which the codes are there. */
static enum pz_status walk_to(struct walk *walk, uint64_t end, struct pz_error *err)
{
    const struct pz_mans_geometry *geometry = walk->geometry;
    while (walk->element < end) {
        uint64_t row = walk->element / geometry->nx;
        uint64_t corner[3] = {walk->element % geometry->nx, row % geometry->ny, row / geometry->ny};
        uint64_t length = pz_min(geometry->nx - corner[0], end - walk->element);
        uint64_t rows = 1;
        if (length == geometry->nx)
            rows = pz_min(pz_min(PZ_MANS_EDGE - corner[1] % PZ_MANS_EDGE, geometry->ny - corner[1]),
                          (end - walk->element) / length);
        /* In two dimensions each row is a layer, and its lanes may have to be borrowed anew. */
        if (geometry->dims == 2) {
            unsigned layer = corner[1] % PZ_MANS_EDGE;
            uint64_t index = corner[0] / PZ_MANS_EDGE + geometry->gx * (corner[1] / PZ_MANS_EDGE);
            PZ_TRY(borrow_tile(walk, index, layer, err));
            rows = pz_min(rows, walk->tiles.first_layer + walk->tiles.layers - layer);
        }
        PZ_TRY(decode_strip(walk, corner, length, (unsigned)rows, err));
        walk->element += length * rows;
        walk->codes += length * rows;
        walk->out += length * rows * geometry->width;
    }
    return PZ_OK;
}

/*
 * Where to end a batch or a thread's part, at or shortly before `element`: the start of a strip of
 * tiles if that is near, else of a row, else of a tile's row. A lane that is cut decodes twice.
 */
static uint64_t cut_point(const struct pz_mans_geometry *geometry, uint64_t element)
{
    uint64_t x = element % geometry->nx;
    uint64_t in_strip = element / geometry->nx % geometry->ny % PZ_MANS_EDGE * geometry->nx + x;
    if (in_strip <= CARRY_MAX)
        return element - in_strip;
    return element - (x <= CARRY_MAX ? x : x % pz_mans_tile_width(geometry));
}

/* Decodes the codes a batch at a time, so that they are used while still in the cache. */
static enum pz_status walk_range(struct walk *walk, uint64_t end, uint8_t *window,
                                 struct pz_error *err)
{
    uint64_t codes_at = walk->stream->layout.codes;
    for (uint64_t decoded = walk->element; decoded < end;) {
        size_t carried = decoded - walk->element;
        if (carried)
            memmove(window, walk->codes, carried);
        walk->codes = window;
        uint64_t next = pz_mans_batch_end(codes_at + decoded, codes_at + end) - codes_at;
        PZ_TRY(pz_mans_payload_read(walk->stream, codes_at + decoded, next - decoded,
                                    window + carried, NULL, err));
        decoded = next;
        PZ_TRY(walk_to(walk, decoded == end ? end : cut_point(walk->geometry, decoded), err));
    }
    return PZ_OK;
}

struct range {
    struct pz_mans_stream *stream;
    uint64_t first;
    size_t count, parts;
    uint8_t *out;
};

static uint64_t part_start(const struct range *range, size_t index)
{
    if (index == 0 || index == range->parts)
        return range->first + (index ? range->count : 0);
    uint64_t even = range->first + range->count / range->parts * index;
    return pz_max(range->first, cut_point(&range->stream->layout.geometry, even));
}

static enum pz_status decode_part(void *arg, size_t index, struct pz_error *err)
{
    const struct range *range = arg;
    struct pz_mans_stream *stream = range->stream;
    struct walk walk;
    walk.stream = stream;
    walk.geometry = &stream->layout.geometry;
    walk.tiles = (struct pz_mans_tiles){0};
    walk.element = part_start(range, index);
    walk.codes = NULL;
    walk.out = range->out + (walk.element - range->first) * walk.geometry->width;
    uint64_t end = part_start(range, index + 1);

    size_t window_bytes = pz_min(pz_round_up(end - walk.element + 1, 16 * PZ_KIB),
                                 CARRY_MAX + PZ_MANS_BATCH_BYTES + PZ_MANS_BATCH_BYTES / 4);
    uint8_t *window = stream->ops->alloc(stream, window_bytes);
    if (!window)
        return pz_fail_memory(err);
    enum pz_status status = walk_range(&walk, end, window, err);
    return_tiles(&walk);
    stream->ops->release(stream, window, window_bytes);
    return status;
}

enum pz_status pz_mans_decode_range(struct pz_mans_stream *stream, uint64_t first, size_t count,
                                    uint8_t *out, const struct pz_parallel *parallel,
                                    struct pz_error *err)
{
    size_t width = stream->frame.geometry.width;
    if (!stream->frame.mapped)
        return pz_mans_payload_read(stream, first * width, count * width, out, parallel, err);
    /* Each cut costs a block that is decoded twice, so there are no more than threads to use. */
    size_t parts = pz_max(1, pz_min(pz_parallel_width(parallel), count / PART_ELEMENTS_MIN));
    struct range range = {stream, first, count, parts, out};
    return pz_parallel_for(parallel, parts, decode_part, &range, err);
}
