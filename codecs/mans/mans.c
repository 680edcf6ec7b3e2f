#include "codecs/mans/mans.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/arith.h"
#include "codecs/mans/decode.h"
#include "codecs/mans/encode.h"
#include "codecs/mans/tiles.h"

/* A stream in memory, which keeps all its tiles while it is decoded. */
struct chunk {
    struct pz_mans_stream stream;
    uint64_t *positions; /* R-mode: of each block, and of the end */
    uint8_t *head, *lanes;
    struct pz_mans_entry *entries;
    struct pz_mans_tiles tiles;
};

static enum pz_status chunk_locate(struct pz_mans_stream *stream, uint64_t block, uint64_t *at,
                                   struct pz_error *err)
{
    (void)err;
    *at = PZ_CONTAINER(stream, struct chunk, stream)->positions[block];
    return PZ_OK;
}

static enum pz_status chunk_borrow_tiles(struct pz_mans_stream *stream, uint64_t tile,
                                         unsigned layer, struct pz_mans_tiles *out,
                                         struct pz_error *err)
{
    (void)tile, (void)layer, (void)err;
    *out = PZ_CONTAINER(stream, struct chunk, stream)->tiles;
    return PZ_OK;
}

static void chunk_return_tiles(struct pz_mans_stream *stream, const struct pz_mans_tiles *tiles)
{
    (void)stream, (void)tiles;
}

static enum pz_status chunk_read_head(struct pz_mans_stream *stream, uint64_t at, size_t bytes,
                                      uint8_t *out, struct pz_error *err)
{
    (void)err;
    memcpy(out, PZ_CONTAINER(stream, struct chunk, stream)->head + at, bytes);
    return PZ_OK;
}

static const struct pz_mans_ops chunk_ops = {
    .alloc = pz_mans_heap_alloc,
    .release = pz_mans_heap_release,
    .locate = chunk_locate,
    .borrow_tiles = chunk_borrow_tiles,
    .return_tiles = chunk_return_tiles,
};

static enum pz_status locate_blocks(struct chunk *chunk, struct pz_error *err)
{
    const struct pz_mans_frame *frame = &chunk->stream.frame;
    chunk->positions = malloc((frame->blocks + 1) * sizeof *chunk->positions);
    if (!chunk->positions)
        return pz_fail_memory(err);
    uint64_t at = chunk->positions[0] = PZ_FSE_BLOCKS_AT;
    for (uint64_t i = 0; i < frame->blocks; i++) {
        struct pz_fse_block block;
        PZ_TRY(pz_fse_block_parse(frame, i, at, chunk->stream.memory + at, &block, err));
        at = chunk->positions[i + 1] = block.body_at + block.body_bytes;
    }
    return PZ_OK;
}

static enum pz_status load_tiles(struct chunk *chunk, const struct pz_parallel *parallel,
                                 struct pz_error *err)
{
    struct pz_mans_stream *stream = &chunk->stream;
    const struct pz_mans_layout *layout = &stream->layout;
    PZ_TRY(pz_mans_layout_parse(&stream->frame, &stream->layout, err));
    /* The format would let thin tiles have the lanes of full ones, 256 times their own size. */
    uint64_t signal_bytes = PZ_MANS_LANES * layout->signal_units;
    if (signal_bytes > pz_mans_signal_bound(&layout->geometry) + PZ_MIB)
        return pz_fail(err, PZ_DAMAGED, "MANS signals are longer than their elements can need");

    chunk->head = malloc(layout->codes);
    chunk->entries = malloc(layout->geometry.tiles * sizeof *chunk->entries);
    chunk->lanes = malloc(signal_bytes + PZ_SLACK);
    if (!chunk->head || !chunk->entries || !chunk->lanes)
        return pz_fail_memory(err);
    chunk->tiles = (struct pz_mans_tiles){.count = layout->geometry.tiles,
                                          .layers = PZ_MANS_EDGE,
                                          .entries = chunk->entries,
                                          .lanes = chunk->lanes};
    struct pz_mans_extent extent;
    PZ_TRY(pz_mans_payload_read(stream, 0, layout->codes, chunk->head, parallel, err));
    PZ_TRY(pz_mans_layout_find(stream, chunk_read_head, false, err));
    PZ_TRY(
        pz_mans_entries_read(stream, chunk_read_head, &chunk->tiles, chunk->entries, &extent, err));
    return pz_mans_lanes_read(stream, &chunk->tiles, &extent, chunk->lanes, parallel, err);
}

static enum pz_status decode_chunk(struct chunk *chunk, struct pz_coding *coding,
                                   struct pz_error *err)
{
    struct pz_mans_stream *stream = &chunk->stream;
    PZ_TRY(pz_mans_stream_init(stream, &chunk_ops, coding->in, coding->in_bytes, err));
    stream->memory = coding->in;
    if (stream->frame.raw_bytes > coding->out_capacity)
        return pz_fail(err, PZ_DAMAGED, "MANS stream holds %" PRIu64 " bytes where %zu fit",
                       stream->frame.raw_bytes, coding->out_capacity);
    if (stream->frame.mode == PZ_MANS_R)
        PZ_TRY(locate_blocks(chunk, err));
    if (stream->frame.mapped)
        PZ_TRY(load_tiles(chunk, coding->parallel, err));
    coding->out_bytes = stream->frame.raw_bytes;
    return pz_mans_decode_range(stream, 0, stream->frame.geometry.elements, coding->out,
                                coding->parallel, err);
}

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    struct chunk chunk = {0};
    enum pz_status status = decode_chunk(&chunk, coding, err);
    free(chunk.positions);
    free(chunk.head);
    free(chunk.entries);
    free(chunk.lanes);
    return status;
}

static uint64_t declared_bytes(const struct pz_filter *filter, const uint8_t *in, size_t in_bytes)
{
    (void)filter;
    return pz_mans_declared_bytes(in, in_bytes);
}

void pz_mans_filter_values(const struct pz_mans_geometry *geometry, enum pz_mans_mode mode,
                           uint32_t values[PZ_MANS_VALUE_COUNT])
{
    values[PZ_MANS_VALUE_BACKEND] = 0;
    values[PZ_MANS_VALUE_IS_32_BIT] = geometry->width == 4;
    values[PZ_MANS_VALUE_ENCODE_THREADS] = values[PZ_MANS_VALUE_DECODE_THREADS] = PZ_MANS_THREADS;
    values[PZ_MANS_VALUE_MODE] = mode;
    values[PZ_MANS_VALUE_DIMS] = geometry->dims;
    values[PZ_MANS_VALUE_NX] = (uint32_t)geometry->nx;
    values[PZ_MANS_VALUE_NY] = geometry->dims >= 2 ? (uint32_t)geometry->ny : 0;
    values[PZ_MANS_VALUE_NZ] = geometry->dims == 3 ? (uint32_t)geometry->nz : 0;
    values[PZ_MANS_VALUE_ELEMENTS] = (uint32_t)geometry->elements;
}

static enum pz_status plan_chunk(const struct pz_filter *filter, size_t bytes,
                                 struct pz_mans_geometry *geometry, enum pz_mans_mode *mode,
                                 struct pz_error *err)
{
    const uint32_t *values = filter->values;
    if (filter->value_count <= PZ_MANS_VALUE_NZ || values[PZ_MANS_VALUE_IS_32_BIT] > 1 ||
        values[PZ_MANS_VALUE_MODE] > PZ_MANS_R || values[PZ_MANS_VALUE_DIMS] - 1 > 2)
        return pz_fail(err, PZ_UNSUPPORTED, "the MANS filter's values give no type, mode or shape");
    *mode = (enum pz_mans_mode)values[PZ_MANS_VALUE_MODE];
    unsigned width = values[PZ_MANS_VALUE_IS_32_BIT] ? 4 : 2;
    if (bytes % width)
        return pz_fail(err, PZ_UNSUPPORTED, "MANS cannot take %zu bytes as %u-byte elements", bytes,
                       width);
    unsigned rank = values[PZ_MANS_VALUE_DIMS];
    uint64_t shape[3];
    uint64_t elements = 1;
    for (unsigned axis = 0; axis < rank; axis++) {
        shape[rank - 1 - axis] = values[PZ_MANS_VALUE_NX + axis];
        elements = pz_mul_capped(elements, values[PZ_MANS_VALUE_NX + axis]);
    }
    /* An earlier filter has changed the chunk's size, so it has no shape any more. */
    if (elements != bytes / width) {
        rank = 1;
        shape[0] = bytes / width;
    }
    return pz_mans_plan(width, rank, shape, geometry, err);
}

static enum pz_status encode(struct pz_coding *coding, struct pz_error *err)
{
    struct pz_mans_geometry geometry;
    enum pz_mans_mode mode;
    PZ_TRY(plan_chunk(coding->filter, coding->in_bytes, &geometry, &mode, err));
    return pz_mans_encode(&geometry, mode, coding->in, coding->out, coding->out_capacity,
                          &coding->out_bytes, coding->parallel, err);
}

static size_t encode_bound(const struct pz_filter *filter, size_t in_bytes)
{
    struct pz_mans_geometry geometry;
    enum pz_mans_mode mode;
    struct pz_error left_to_encode;
    if (plan_chunk(filter, in_bytes, &geometry, &mode, &left_to_encode) != PZ_OK)
        return PZ_MANS_HEADER_BYTES;
    return pz_mans_encode_bound(&geometry, mode);
}

const struct pz_codec pz_codec_mans = {
    .id = PZ_FILTER_MANS,
    .name = "mans",
    .decode = decode,
    .declared_bytes = declared_bytes,
    .encode = encode,
    .encode_bound = encode_bound,
};
