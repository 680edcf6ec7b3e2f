/*
 * Filter 32026: a Blosc 2 frame that holds one buffer, whose blocks are often boxes of an array.
 * libblosc2 is not used: it cannot share blocks with our threads, and for a compressor that it does
 * not know it starts Python. Such forms fail with PZ_UNSUPPORTED, which leaves them to a plugin.
 */
#include <stdlib.h>

#include "codecs/filters/blosc.h"

/* A frame's header is msgpack with fields of fixed widths. These are the offsets of their values.
 */
enum { HEADER_BYTES = 11, FRAME_FLAGS = 25, FRAME_TYPE = 26, DECODED_BYTES = 30 };
enum { STORED_BYTES = 39, ELEMENT_BYTES = 48, LAYER_COUNT = 92, LAYERS = 94 };
/* Offsets in the second half of a buffer's header. */
enum { FILTERS = 16, FILTER_VALUES = 24, VARIABLE_BLOCKS = 30, MORE_FLAGS = 31, FILTER_SLOTS = 6 };
enum { NO_FILTER, SHUFFLE, BITSHUFFLE, DELTA, TRUNCATE };
/* A buffer that is one value throughout has no blocks. */
enum uniform { NOT_UNIFORM, ZEROS, NANS, REPEATED, UNWRITTEN, UNIFORM_SHIFT = 4 };
enum { RANK_MAX = 16 };

/* Blocks are boxes in C order, padded at the edges. Without a rank, they are pieces of the bytes.
 */
struct layout {
    size_t bytes, element_bytes;
    unsigned rank;
    size_t shape[RANK_MAX], box[RANK_MAX];
};

struct job {
    struct pz_blocks blocks;
    struct pz_blosc buffer;
    const struct layout *layout;
    const struct pz_coding *coding;
    size_t delta_width; /* 0 without the delta filter */
    uint8_t *first;     /* the first block, which the others differ from */
};

static enum pz_status fail_unknown(const char *what, struct pz_error *err)
{
    return pz_fail(err, PZ_UNSUPPORTED, "only its HDF5 plugin can decode %s", what);
}

/* The array's metadata: version, rank, then shape, chunk and box, each a list of tagged numbers. */
static enum pz_status read_shape(const uint8_t *in, size_t in_bytes, struct layout *layout,
                                 struct pz_error *err)
{
    size_t rank = in_bytes > 2 ? in[2] : 0;

    if (rank > RANK_MAX || in_bytes < 6 + 19 * rank)
        return pz_fail(err, PZ_DAMAGED, "the array's shape is damaged");
    layout->rank = (unsigned)rank;
    size_t count = 1, padded_count = 1;
    for (size_t axis = 0; axis < rank; axis++) {
        size_t length = layout->shape[axis] = pz_load_be64(in + 5 + 9 * axis);
        size_t box = layout->box[axis] = pz_load_be32(in + 7 + 14 * rank + 5 * axis);

        if (pz_load_be32(in + 6 + 9 * rank + 5 * axis) != length || box == 0 || box > length)
            return fail_unknown("an array that is not one whole chunk", err);
        count = pz_mul_capped(count, length);
        padded_count = pz_mul_capped(padded_count, pz_round_up(length, box));
    }
    /* The header gives the size of an element only up to 255. */
    layout->element_bytes = layout->bytes / padded_count;
    layout->bytes = count * layout->element_bytes;
    if (layout->bytes == 0)
        return pz_fail(err, PZ_DAMAGED, "the array is larger than its frame");
    return PZ_OK;
}

/* Each layer of metadata is listed as a short name and the offset of its length and bytes. */
static enum pz_status read_layout(const uint8_t *in, size_t in_bytes, struct layout *layout,
                                  struct pz_error *err)
{
    if (in_bytes < LAYERS || memcmp(in + 2, "b2frame", sizeof "b2frame") != 0)
        return pz_fail(err, PZ_DAMAGED, "it is no Blosc 2 frame");
    size_t end = pz_load_be32(in + HEADER_BYTES), at = LAYERS;
    if (end > in_bytes)
        return pz_fail_truncated(err);
    if (in[FRAME_FLAGS] % 16 > 3 || in[FRAME_TYPE] != 0)
        return fail_unknown("this kind of frame", err);

    *layout = (struct layout){.bytes = pz_load_be64(in + DECODED_BYTES),
                              .element_bytes = pz_load_be32(in + ELEMENT_BYTES)};
    for (size_t left = (size_t)in[LAYER_COUNT] << 8 | in [LAYER_COUNT + 1]; left > 0; left--) {
        if (at >= end || at + 6 + in[at] % 32 > end)
            return pz_fail_truncated(err);
        const uint8_t *name = in + at + 1;
        size_t length = in[at] % 32, start = (size_t)pz_load_be32(name + length + 1) + 5;

        if ((length == 4 && memcmp(name, "b2nd", 4) == 0) ||
            (length == 7 && memcmp(name, "caterva", 7) == 0))
            return start <= end ? read_shape(in + start, end - start, layout, err)
                                : pz_fail_truncated(err);
        at += 6 + length;
    }
    return PZ_OK;
}

static enum pz_status fill(enum uniform kind, const uint8_t *value, size_t width,
                           const struct pz_coding *coding, struct pz_error *err)
{
    static const uint8_t nans[] = {0, 0, 0xC0, 0x7F, 0, 0, 0, 0, 0, 0, 0xF8, 0x7F}, zero;

    if (kind == ZEROS || kind == UNWRITTEN) {
        value = &zero;
        width = 1;
    } else if (kind == NANS && (width == 4 || width == 8)) {
        value = nans + width - 4;
    } else if (kind != REPEATED || !value || width == 0) {
        return pz_fail(err, PZ_DAMAGED, "a uniform buffer has no value");
    }
    size_t done = pz_min(width, coding->out_bytes);
    memcpy(coding->out, value, done);
    for (; done < coding->out_bytes; done *= 2)
        memcpy(coding->out + done, coding->out, pz_min(done, coding->out_bytes - done));
    return PZ_OK;
}

/* Takes a delta, then a shuffle. Truncation lost its bits for good, and needs no undoing. */
static enum pz_status read_filters(struct job *job, struct pz_error *err)
{
    struct pz_blosc *buffer = &job->buffer;

    for (size_t slot = 0; slot < FILTER_SLOTS && !pz_blosc_is_plain(buffer); slot++) {
        unsigned filter = buffer->in[FILTERS + slot];

        if (filter == NO_FILTER || filter == TRUNCATE)
            continue;
        if (filter > DELTA || buffer->in[FILTER_VALUES + slot] || buffer->by_byte ||
            buffer->by_bit || (filter == DELTA && job->delta_width))
            return fail_unknown("these filters", err);
        buffer->by_byte = filter == SHUFFLE;
        buffer->by_bit = filter == BITSHUFFLE;
        if (filter == DELTA)
            job->delta_width = buffer->width % 8 == 0                     ? 8
                               : buffer->width == 2 || buffer->width == 4 ? buffer->width
                                                                          : 1;
    }
    return PZ_OK;
}

static enum pz_status decode_block(const struct job *job, size_t at, uint8_t *out, uint8_t *scratch,
                                   struct pz_error *err)
{
    size_t bytes = pz_min(job->buffer.block_bytes, job->buffer.bytes - at);

    PZ_TRY(pz_blosc_decode_block(&job->buffer, at, out, scratch, err));
    if (!job->delta_width)
        return PZ_OK;
    if (bytes % job->delta_width)
        return fail_unknown("a delta of part of an element", err);
    /* In the first block each word differs from the one before it. */
    for (size_t i = job->delta_width; at == 0 && i < bytes; i++)
        out[i] ^= out[i - job->delta_width];
    for (size_t i = 0; at > 0 && i < bytes; i++)
        out[i] ^= job->first[i];
    return PZ_OK;
}

/* The part of a box that lies inside the array. */
struct placement {
    size_t count[RANK_MAX];
    size_t from_step[RANK_MAX], to_step[RANK_MAX]; /* in bytes, in the box and in the array */
    struct pz_range span;                          /* of the output, from first byte to last */
    size_t bytes;
};

static void place(const struct job *job, size_t at, struct placement *out)
{
    const struct layout *layout = job->layout;
    size_t index = at / job->buffer.block_bytes;
    size_t from_step = layout->element_bytes, to_step = from_step;

    if (layout->rank == 0) {
        out->bytes = pz_min(job->buffer.block_bytes, layout->bytes - at);
        out->span = (struct pz_range){at, at + out->bytes};
        return;
    }
    out->bytes = layout->element_bytes;
    out->span = (struct pz_range){0, layout->element_bytes};
    for (unsigned axis = layout->rank; axis-- > 0;) {
        size_t boxes = pz_div_up(layout->shape[axis], layout->box[axis]);
        size_t start = index % boxes * layout->box[axis];

        index /= boxes;
        out->count[axis] = pz_min(layout->box[axis], layout->shape[axis] - start);
        out->from_step[axis] = from_step;
        out->to_step[axis] = to_step;
        out->span.start += start * to_step;
        out->span.end += (start + out->count[axis] - 1) * to_step;
        out->bytes *= out->count[axis];
        from_step *= layout->box[axis];
        to_step *= layout->shape[axis];
    }
}

static void copy_rows(const struct placement *placement, unsigned rank, const uint8_t *from,
                      uint8_t *to)
{
    size_t index[RANK_MAX] = {0};
    size_t row_bytes = placement->count[rank - 1] * placement->to_step[rank - 1];

    /* Rows that follow each other on both sides are one. */
    for (; rank > 1 && placement->from_step[rank - 2] == row_bytes &&
           placement->to_step[rank - 2] == row_bytes;
         rank--)
        row_bytes *= placement->count[rank - 2];
    for (;;) {
        unsigned axis = rank - 1;

        memcpy(to, from, row_bytes);
        for (; axis > 0 && ++index[axis - 1] == placement->count[axis - 1]; index[--axis] = 0) {
            from -= (index[axis - 1] - 1) * placement->from_step[axis - 1];
            to -= (index[axis - 1] - 1) * placement->to_step[axis - 1];
        }
        if (axis == 0)
            return;
        from += placement->from_step[axis - 1];
        to += placement->to_step[axis - 1];
    }
}

static enum pz_status decode_run(const struct pz_blocks *blocks, const struct pz_run *run,
                                 struct pz_error *err)
{
    const struct job *job = PZ_CONTAINER(blocks, const struct job, blocks);
    unsigned rank = job->layout->rank;
    uint8_t *box = malloc(blocks->block_bytes);
    enum pz_status status = box ? PZ_OK : pz_fail_memory(err);

    for (size_t at = run->bytes.start; status == PZ_OK && at < run->bytes.end;
         at += blocks->block_bytes) {
        struct placement placement;

        place(job, at, &placement);
        size_t span = pz_range_length(placement.span);
        uint8_t *out = job->coding->out + placement.span.start;
        bool in_place = rank == 0 || (span == blocks->block_bytes && span == placement.bytes);

        if (pz_range_skips(job->coding->wanted, placement.span.start, span))
            continue;
        status = decode_block(job, at, in_place ? out : box, run->scratch, err);
        if (status == PZ_OK && !in_place)
            copy_rows(&placement, rank, box, out);
    }
    free(box);
    return status;
}

static bool fits(const struct layout *layout, const struct pz_blosc *buffer)
{
    size_t box_bytes = layout->element_bytes, boxes = 1;

    for (unsigned axis = 0; axis < layout->rank; axis++) {
        box_bytes = pz_mul_capped(box_bytes, layout->box[axis]);
        boxes = pz_mul_capped(boxes, pz_div_up(layout->shape[axis], layout->box[axis]));
    }
    if (layout->rank == 0)
        return buffer->bytes == layout->bytes;
    return buffer->block_bytes == box_bytes && buffer->bytes == pz_mul_capped(boxes, box_bytes);
}

/* `coding->in` is a buffer, and `out_bytes` is that of the layout. */
static enum pz_status decode_buffer(const struct pz_coding *coding, const struct layout *layout,
                                    struct pz_error *err)
{
    enum { OLDEST = 4, NEWEST = 6, FLAGS = 2, LONG_HEADER = 0x05 };
    const uint8_t *in = coding->in;
    struct job job = {.layout = layout, .coding = coding};
    struct pz_blosc *buffer = &job.buffer;

    PZ_TRY(pz_blosc_open(in, coding->in_bytes, PZ_BLOSC2_HEADER, buffer, err));
    if (in[0] < OLDEST || in[0] > NEWEST || (in[FLAGS] & LONG_HEADER) != LONG_HEADER ||
        in[VARIABLE_BLOCKS] || in[MORE_FLAGS] & ~(7 << UNIFORM_SHIFT))
        return fail_unknown("this version, or a dictionary", err);

    enum uniform uniform = in[MORE_FLAGS] >> UNIFORM_SHIFT;
    if (uniform != NOT_UNIFORM)
        return fill(uniform, in + PZ_BLOSC2_HEADER,
                    uniform == REPEATED ? buffer->in_bytes - PZ_BLOSC2_HEADER : buffer->width,
                    coding, err);
    buffer->block_bytes = pz_min(buffer->block_bytes, buffer->bytes);
    PZ_TRY(read_filters(&job, err));
    PZ_TRY(pz_blosc_check(buffer, err));
    if (!fits(layout, buffer))
        return pz_fail(err, PZ_DAMAGED, "the sizes of the frame and its buffer disagree");

    job.blocks = (struct pz_blocks){buffer->bytes, buffer->block_bytes, true, decode_run};
    enum pz_status status = PZ_OK;
    if (job.delta_width)
        status = (job.first = malloc(2 * buffer->block_bytes))
                     ? decode_block(&job, 0, job.first, job.first + buffer->block_bytes, err)
                     : pz_fail_memory(err);
    if (status == PZ_OK)
        status = pz_blocks_decode(&job.blocks, coding->parallel, err);
    free(job.first);
    return status;
}

/* After the frame's buffers comes one more, with the offset of each. */
static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    struct layout layout;
    uint8_t offset[sizeof(uint64_t)];

    PZ_TRY(read_layout(coding->in, coding->in_bytes, &layout, err));
    PZ_TRY(pz_coding_claim(coding, layout.bytes, err));

    size_t start = pz_load_be32(coding->in + HEADER_BYTES);
    size_t stored = pz_load_be64(coding->in + STORED_BYTES);
    if (stored > coding->in_bytes - start)
        return pz_fail_truncated(err);
    struct pz_coding index = {.in = coding->in + start + stored,
                              .in_bytes = coding->in_bytes - start - stored,
                              .out = offset,
                              .out_bytes = sizeof offset};
    PZ_TRY(decode_buffer(&index, &(struct layout){.bytes = sizeof offset}, err));
    if (offset[7] & 0x80) /* in place of an offset, the kind of a uniform buffer */
        return fill(offset[7] % 8, NULL, layout.element_bytes, coding, err);
    if (pz_load_le64(offset) > stored)
        return pz_fail_truncated(err);

    struct pz_coding buffer = *coding;
    buffer.in += start + pz_load_le64(offset);
    buffer.in_bytes = stored - pz_load_le64(offset);
    return decode_buffer(&buffer, &layout, err);
}

static uint64_t declared_bytes(const struct pz_filter *filter, const uint8_t *in, size_t in_bytes)
{
    struct layout layout;
    struct pz_error ignored;

    (void)filter;
    return read_layout(in, in_bytes, &layout, &ignored) == PZ_OK ? layout.bytes : 0;
}

/* Padding can all but double each axis of a cube, and at level 0 it is stored. */
static size_t overhead(const struct pz_filter *filter, size_t bytes)
{
    (void)filter;
    return 7 * bytes;
}

const struct pz_codec pz_codec_blosc2 = {
    .id = PZ_FILTER_BLOSC2,
    .name = "blosc2",
    .decode = decode,
    .declared_bytes = declared_bytes,
    .overhead = overhead,
    .is_partial = true,
    .has_blocks = true,
};
