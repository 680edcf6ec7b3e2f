#include "codecs/mans/tiles.h"

#include <inttypes.h>

#include "base/arith.h"

enum { SLICE_TILES = 1024 }; /* about 8 KiB, so that it fits on the stack */

/* The offsets, centers and flags of some consecutive tiles. */
struct head_slice {
    uint32_t offsets[SLICE_TILES + 1];
    uint8_t centers[4 * SLICE_TILES + 2];
    uint8_t flags[SLICE_TILES / 8 + 1];
};

uint64_t pz_mans_band_tiles(const struct pz_mans_geometry *geometry)
{
    return geometry->dims == 1   ? 1
           : geometry->dims == 2 ? geometry->gx
                                 : geometry->gx * geometry->gy;
}

enum pz_status pz_mans_offset_read(struct pz_mans_stream *stream, pz_mans_head_fn *read_head,
                                   uint64_t tile, uint32_t *out, struct pz_error *err)
{
    if (stream->layout.legacy && tile == stream->layout.geometry.tiles) {
        *out = (uint32_t)stream->layout.signal_units;
        return PZ_OK;
    }
    return read_head(stream, 4 * tile, 4, (uint8_t *)out, err);
}

static enum pz_status check_ends(struct pz_mans_stream *stream, pz_mans_head_fn *read_head,
                                 struct pz_error *err)
{
    uint32_t first;
    uint32_t last;
    PZ_TRY(pz_mans_offset_read(stream, read_head, 0, &first, err));
    PZ_TRY(pz_mans_offset_read(stream, read_head, stream->layout.geometry.tiles, &last, err));
    if (first != 0 || last != stream->layout.signal_units)
        return pz_fail(err, PZ_DAMAGED, "MANS tile offsets do not span the signals");
    return PZ_OK;
}

enum pz_status pz_mans_layout_find(struct pz_mans_stream *stream, pz_mans_head_fn *read_head,
                                   bool may_be_legacy, struct pz_error *err)
{
    enum pz_status status = pz_mans_layout_parse(&stream->frame, &stream->layout, err);
    if (status == PZ_OK)
        status = check_ends(stream, read_head, err);
    struct pz_error not_legacy;
    if (status != PZ_DAMAGED || !may_be_legacy ||
        pz_mans_layout_parse_legacy(&stream->frame, &stream->layout, &not_legacy) != PZ_OK)
        return status;
    return check_ends(stream, read_head, err);
}

static enum pz_status read_head_slice(struct pz_mans_stream *stream, pz_mans_head_fn *read_head,
                                      uint64_t first, size_t count, struct head_slice *slice,
                                      struct pz_error *err)
{
    const struct pz_mans_layout *layout = &stream->layout;
    size_t width = layout->geometry.width;
    PZ_TRY(read_head(stream, 4 * first, 4 * count, (uint8_t *)slice->offsets, err));
    PZ_TRY(pz_mans_offset_read(stream, read_head, first + count, &slice->offsets[count], err));
    PZ_TRY(read_head(stream, layout->centers + width * first, width * count, slice->centers, err));
    if (layout->legacy) {
        memset(slice->flags, 0xFF, sizeof slice->flags);
        return PZ_OK;
    }
    return read_head(stream, layout->flags + first / 8, pz_div_up(first % 8 + count, 8),
                     slice->flags, err);
}

/* Yields how many lanes hold the layers that `tiles` names. */
static unsigned keep_lanes(const struct pz_mans_geometry *geometry,
                           const struct pz_mans_tiles *tiles, uint64_t index, uint8_t *first_lane)
{
    *first_lane = 0;
    if (tiles->layers == PZ_MANS_EDGE)
        return PZ_MANS_LANES;
    struct pz_mans_tile tile = pz_mans_tile_at(geometry, index);
    unsigned layer = geometry->dims == 3 ? tile.sx * tile.sy : tile.sx;
    unsigned from = tiles->first_layer * layer;
    unsigned to = (unsigned)pz_min(from + tiles->layers * layer, tile.elements);
    if (from >= to)
        return 0;
    *first_lane = (uint8_t)(from / tile.lane_elements);
    return (to - 1) / tile.lane_elements + 1 - *first_lane;
}

enum pz_status pz_mans_entries_read(struct pz_mans_stream *stream, pz_mans_head_fn *read_head,
                                    const struct pz_mans_tiles *tiles, struct pz_mans_entry *out,
                                    struct pz_mans_extent *extent, struct pz_error *err)
{
    const struct pz_mans_layout *layout = &stream->layout;
    const struct pz_mans_geometry *geometry = &layout->geometry;
    struct head_slice slice;
    *extent = (struct pz_mans_extent){0};
    for (uint64_t done = 0; done < tiles->count; done++) {
        uint64_t index = tiles->first + done;
        size_t i = done % SLICE_TILES;
        if (i == 0)
            PZ_TRY(read_head_slice(stream, read_head, index,
                                   pz_min(SLICE_TILES, tiles->count - done), &slice, err));
        if (done == 0)
            extent->at = layout->signals + (uint64_t)PZ_MANS_LANES * slice.offsets[0];
        uint32_t lane_bytes = slice.offsets[i + 1] - slice.offsets[i];
        if (slice.offsets[i] >= slice.offsets[i + 1] ||
            slice.offsets[i + 1] > layout->signal_units ||
            lane_bytes > pz_mans_lane_bytes_max(geometry))
            return pz_fail(err, PZ_DAMAGED, "MANS tile %" PRIu64 " has bad offsets", index);

        struct pz_mans_entry *entry = &out[done];
        entry->lanes_at = extent->kept_bytes;
        entry->lane_bytes = (uint16_t)lane_bytes;
        entry->center = geometry->width == 2 ? pz_load_le16(slice.centers + 2 * i)
                                             : pz_load_le32(slice.centers + 4 * i);
        entry->is_raw = !(slice.flags[(tiles->first % 8 + i) / 8] & pz_mans_flag_mask(index));
        if (entry->is_raw &&
            lane_bytes != pz_mans_tile_at(geometry, index).lane_elements * geometry->width)
            return pz_fail(err, PZ_DAMAGED, "MANS tile %" PRIu64 " has the wrong raw size", index);
        extent->bytes += (uint64_t)PZ_MANS_LANES * lane_bytes;
        extent->kept_bytes +=
            (uint64_t)keep_lanes(geometry, tiles, index, &entry->first_lane) * lane_bytes;
    }
    return PZ_OK;
}

enum pz_status pz_mans_lanes_read(struct pz_mans_stream *stream, const struct pz_mans_tiles *tiles,
                                  const struct pz_mans_extent *extent, uint8_t *out,
                                  const struct pz_parallel *parallel, struct pz_error *err)
{
    if (extent->kept_bytes == extent->bytes)
        return pz_mans_payload_read(stream, extent->at, extent->bytes, out, parallel, err);

    uint8_t *all = stream->ops->alloc(stream, extent->bytes);
    if (!all)
        return pz_fail_memory(err);
    enum pz_status status =
        pz_mans_payload_read(stream, extent->at, extent->bytes, all, parallel, err);
    const uint8_t *lanes = all;
    for (size_t i = 0; status == PZ_OK && i < tiles->count; i++) {
        const struct pz_mans_entry *entry = &tiles->entries[i];
        uint64_t end = i + 1 < tiles->count ? entry[1].lanes_at : extent->kept_bytes;
        memcpy(out + entry->lanes_at, lanes + (size_t)entry->first_lane * entry->lane_bytes,
               end - entry->lanes_at);
        lanes += (size_t)PZ_MANS_LANES * entry->lane_bytes;
    }
    stream->ops->release(stream, all, extent->bytes);
    return status;
}
