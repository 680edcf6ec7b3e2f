#include "codecs/mans/map.h"

#include <stdlib.h>

#include "base/arith.h"
#include "codecs/mans/kernels.h"

enum {
    TILE_ELEMENTS_MAX = PZ_MANS_EDGE * PZ_MANS_EDGE * PZ_MANS_EDGE,
    RAW_RANGE = 3500, /* upstream's rule: a tile whose values span this much is not mapped */
    PART_ELEMENTS = 256 << 10, /* one thread's task: enough to be worth waking it for */
};

struct mapping {
    struct pz_mans_layout layout;
    const uint8_t *in;
    uint8_t *payload;
    size_t part_tiles; /* a multiple of 8, so that parts share no byte of the flags */
};

/* One tile, in tile order. */
struct tile_buffers {
    struct pz_mans_tile tile;
    union {
        uint16_t narrow[TILE_ELEMENTS_MAX];
        uint32_t wide[TILE_ELEMENTS_MAX];
    } values;
    uint8_t codes[TILE_ELEMENTS_MAX];
    uint8_t steps[TILE_ELEMENTS_MAX];
};

/* Copies between the array's order and tile order. */
PZ_MANS_TEMPLATE void copy_tile(const struct pz_mans_geometry *geometry,
                                const struct pz_mans_tile *tile, size_t width, bool to_array,
                                uint8_t *to, const uint8_t *from)
{
    size_t in_tile = 0;
    for (size_t z = 0; z < tile->sz; z++) {
        for (size_t y = 0; y < tile->sy; y++, in_tile += tile->sx) {
            size_t in_array = tile->first + geometry->nx * (y + geometry->ny * z);
            uint8_t *row = to + width * (to_array ? in_array : in_tile);
            const uint8_t *source = from + width * (to_array ? in_tile : in_array);
            if (tile->sx == PZ_MANS_EDGE)
                memcpy(row, source, PZ_MANS_EDGE * width);
            else
                memcpy(row, source, tile->sx * width);
        }
    }
}

static void gather(const struct mapping *mapping, uint64_t index, struct tile_buffers *work)
{
    const struct pz_mans_geometry *geometry = &mapping->layout.geometry;
    work->tile = pz_mans_tile_at(geometry, index);
    if (geometry->width == 2)
        copy_tile(geometry, &work->tile, 2, false, (uint8_t *)&work->values, mapping->in);
    else
        copy_tile(geometry, &work->tile, 4, false, (uint8_t *)&work->values, mapping->in);
}

/* False for a tile whose values are too far apart to be mapped. */
static bool find_center(const struct tile_buffers *work, size_t width, uint32_t *center)
{
    size_t count = work->tile.elements;
    uint32_t range;
    uint64_t sum = 0;
    if (width == 2) {
        /* Signed, because every x86-64 processor has a vector minimum for that. */
        int16_t low = INT16_MAX;
        int16_t high = INT16_MIN;
        uint32_t short_sum = 0;
#pragma omp simd reduction(min : low) reduction(max : high) reduction(+ : short_sum)
        for (size_t i = 0; i < count; i++) {
            int16_t value = (int16_t)(work->values.narrow[i] ^ 0x8000);
            low = (int16_t)(value < low ? value : low);
            high = (int16_t)(value > high ? value : high);
            short_sum += work->values.narrow[i];
        }
        range = (uint32_t)(high - low);
        sum = short_sum;
    } else {
        uint32_t low = UINT32_MAX;
        uint32_t high = 0;
#pragma omp simd reduction(min : low) reduction(max : high) reduction(+ : sum)
        for (size_t i = 0; i < count; i++) {
            uint32_t value = work->values.wide[i];
            low = value < low ? value : low;
            high = value > high ? value : high;
            sum += value;
        }
        range = high - low;
    }
    *center = range < RAW_RANGE ? (uint32_t)(sum / pz_max(count, 1)) : 0;
    return range < RAW_RANGE;
}

/* Distances are small, so the low 16 bits of the values decide them. */
PZ_MANS_TEMPLATE void split_values_of(struct tile_buffers *work, size_t width, uint32_t center)
{
    size_t count = work->tile.elements;
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        uint16_t value = width == 2 ? work->values.narrow[i] : (uint16_t)work->values.wide[i];
        int16_t offset = (int16_t)(value - (uint16_t)center);
        uint16_t distance = (uint16_t)(offset < 0 ? -offset : offset);
        uint16_t steps = (uint16_t)(distance - (distance > 0)) / PZ_MANS_STEP;
        work->steps[i] = (uint8_t)steps;
        work->codes[i] = (uint8_t)(2 * (distance - PZ_MANS_STEP * steps) + (offset <= 0));
    }
}

static void split_values(struct tile_buffers *work, size_t width, uint32_t center)
{
    if (width == 2)
        split_values_of(work, 2, center);
    else
        split_values_of(work, 4, center);
}

static size_t lane_length(const struct pz_mans_tile *tile, size_t lane)
{
    size_t first = lane * tile->lane_elements;
    return first < tile->elements ? pz_min(tile->lane_elements, tile->elements - first) : 0;
}

static uint32_t measure_lanes(const struct tile_buffers *work)
{
    size_t longest = 0;
    for (size_t lane = 0; lane < PZ_MANS_LANES; lane++) {
        const uint8_t *steps = work->steps + lane * work->tile.lane_elements;
        size_t count = lane_length(&work->tile, lane);
        size_t bits = count;
        size_t i = 0;
        /* Eight numbers of at most 27 sum within the top byte of this product. */
        for (; i + 8 <= count; i += 8)
            bits += pz_load_le64(steps + i) * 0x0101010101010101U >> 56;
        for (; i < count; i++)
            bits += steps[i];
        longest = pz_max(longest, bits);
    }
    return (uint32_t)pz_div_up(longest, 8);
}

/* The first pass writes all but the signals, with each tile's lane size in place of its offset. */
static enum pz_status map_tiles(void *arg, size_t part, struct pz_error *err)
{
    (void)err;
    const struct mapping *mapping = arg;
    const struct pz_mans_layout *layout = &mapping->layout;
    size_t width = layout->geometry.width;
    uint8_t *payload = mapping->payload;
    uint64_t end = pz_min((part + 1) * mapping->part_tiles, layout->geometry.tiles);
    struct tile_buffers work;
    for (uint64_t index = part * mapping->part_tiles; index < end; index++) {
        gather(mapping, index, &work);
        uint32_t center;
        uint32_t lane_bytes = work.tile.lane_elements * (uint32_t)width;
        if (find_center(&work, width, &center)) {
            split_values(&work, width, center);
            lane_bytes = measure_lanes(&work);
        } else {
            memset(work.codes, 0, work.tile.elements);
            payload[layout->flags + index / 8] ^= pz_mans_flag_mask(index);
        }
        pz_store_le32(payload + 4 * (index + 1), lane_bytes);
        memcpy(payload + layout->centers + width * index, &center, width);
        copy_tile(&layout->geometry, &work.tile, 1, true, payload + layout->codes, work.codes);
    }
    return PZ_OK;
}

/* `lane` is zeroed. */
static void write_lane(const uint8_t *steps, size_t count, uint8_t *lane, size_t lane_bytes)
{
    uint8_t *end = lane + lane_bytes;
    uint64_t bits = 0; /* from the top down */
    size_t used = 0;
    for (size_t i = 0; i < count;) {
        if (i + 8 <= count && pz_load_le64(steps + i) == 0) {
            bits |= (uint64_t)0xFF << 56 >> used;
            used += 8;
            i += 8;
        } else {
            bits |= (uint64_t)1 << 63 >> used;
            used += 1 + steps[i++];
        }
        if (used >= 32) {
            pz_store_be32(lane, (uint32_t)(bits >> 32));
            lane += 4;
            bits <<= 32;
            used -= 32;
        }
    }
    /* Ones fill the byte that would hold the next mark, so that the last run of zeros ends. */
    bits |= (uint64_t)(0xFF >> used % 8) << (56 - used / 8 * 8);
    for (; bits && lane < end; bits <<= 8)
        *lane++ = (uint8_t)(bits >> 56);
}

static enum pz_status write_signals(void *arg, size_t part, struct pz_error *err)
{
    (void)err;
    const struct mapping *mapping = arg;
    const struct pz_mans_layout *layout = &mapping->layout;
    size_t width = layout->geometry.width;
    uint8_t *payload = mapping->payload;
    uint64_t end = pz_min((part + 1) * mapping->part_tiles, layout->geometry.tiles);
    struct tile_buffers work;
    for (uint64_t index = part * mapping->part_tiles; index < end; index++) {
        size_t offset = pz_load_le32(payload + 4 * index);
        size_t lane_bytes = pz_load_le32(payload + 4 * (index + 1)) - offset;
        uint8_t *lanes = payload + layout->signals + PZ_MANS_LANES * offset;
        size_t bytes = PZ_MANS_LANES * lane_bytes;
        bool is_mapped = payload[layout->flags + index / 8] & pz_mans_flag_mask(index);
        if (is_mapped && 8 * bytes == pz_mans_tile_at(&layout->geometry, index).elements) {
            memset(lanes, 0xFF, bytes);
            continue;
        }
        memset(lanes, 0, bytes);
        gather(mapping, index, &work);
        if (!is_mapped) {
            memcpy(lanes, &work.values, work.tile.elements * width);
            continue;
        }
        uint32_t center = 0;
        memcpy(&center, payload + layout->centers + width * index, width);
        split_values(&work, width, center);
        for (size_t lane = 0; lane < PZ_MANS_LANES; lane++)
            write_lane(work.steps + lane * work.tile.lane_elements, lane_length(&work.tile, lane),
                       lanes + lane * lane_bytes, lane_bytes);
    }
    return PZ_OK;
}

enum pz_status pz_mans_map(const struct pz_mans_geometry *geometry, const uint8_t *in,
                           uint8_t **payload, size_t *payload_bytes,
                           const struct pz_parallel *parallel, struct pz_error *err)
{
    struct mapping mapping = {.layout = pz_mans_layout_of(geometry), .in = in};
    const struct pz_mans_layout *layout = &mapping.layout;
    mapping.part_tiles = pz_round_up(PART_ELEMENTS / pz_mans_tile_at(geometry, 0).elements, 8);
    size_t parts = pz_div_up(geometry->tiles, mapping.part_tiles);
    *payload = mapping.payload = malloc(layout->signals);
    if (!mapping.payload)
        return pz_fail_memory(err);
    memset(mapping.payload + layout->flags, 0xFF, layout->codes - layout->flags);
    PZ_TRY(pz_parallel_for(parallel, parts, map_tiles, &mapping, err));

    size_t offset = 0;
    pz_store_le32(mapping.payload, 0);
    for (uint64_t index = 1; index <= geometry->tiles; index++) {
        offset += pz_load_le32(mapping.payload + 4 * index);
        pz_store_le32(mapping.payload + 4 * index, (uint32_t)offset);
    }
    if (PZ_MANS_LANES * offset > INT32_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "PhotonZip cannot decode 2 GiB of MANS signals");
    *payload_bytes = layout->signals + PZ_MANS_LANES * offset;
    mapping.payload = realloc(*payload, *payload_bytes);
    if (!mapping.payload)
        return pz_fail_memory(err);
    *payload = mapping.payload;
    return pz_parallel_for(parallel, parts, write_signals, &mapping, err);
}
