#include "codecs/mans/payload.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/arith.h"
#include "codecs/mans/fse.h"

enum { RANS_RUNS = 16 }; /* blocks for one call of a kernel, which interleaves them */

/*
 * The blocks that a range of the payload touches. Those at its ends, which it covers only in part,
 * are decoded into `edges` and copied from there.
 */
struct batch {
    struct pz_mans_stream *stream;
    uint64_t at, end;
    uint8_t *out;
    uint64_t first, count;
    uint8_t *edges;
};

/* Bytes of the stream, followed by PZ_SLACK. */
struct fetched {
    const uint8_t *bytes;
    uint8_t *copy;
    size_t size;
};

uint8_t *pz_mans_heap_alloc(struct pz_mans_stream *stream, size_t bytes)
{
    (void)stream;
    return malloc(bytes + PZ_SLACK);
}

void pz_mans_heap_release(struct pz_mans_stream *stream, uint8_t *memory, size_t bytes)
{
    (void)stream, (void)bytes;
    free(memory);
}

enum pz_status pz_mans_stream_init(struct pz_mans_stream *stream, const struct pz_mans_ops *ops,
                                   const uint8_t *start, uint64_t stream_bytes,
                                   struct pz_error *err)
{
    stream->ops = ops;
    stream->memory = NULL;
    stream->kernels = pz_mans_kernels(pz_cpu_best());
    PZ_TRY(pz_mans_frame_parse(start, stream_bytes, &stream->frame, err));
    if (stream->frame.mode == PZ_MANS_P)
        pz_rans_table_build(stream->frame.rans.frequencies, &stream->rans);
    return PZ_OK;
}

/* `out` is to be dropped even on failure. */
static enum pz_status fetch(struct pz_mans_stream *stream, uint64_t at, size_t size,
                            struct fetched *out, struct pz_error *err)
{
    if (stream->memory) {
        *out = (struct fetched){.bytes = stream->memory + at};
        return PZ_OK;
    }
    /* Rounded, so that the allocator's pool sees few sizes and can reuse its buffers. */
    out->size = pz_round_up(size + 1, 16 * PZ_KIB);
    out->bytes = out->copy = stream->ops->alloc(stream, out->size);
    if (!out->copy)
        return pz_fail_memory(err);
    return stream->ops->read(stream, at, size, out->copy, err);
}

static void drop(struct pz_mans_stream *stream, const struct fetched *fetched)
{
    stream->ops->release(stream, fetched->copy, fetched->size);
}

static bool is_edge(const struct batch *batch, uint64_t block)
{
    const struct pz_mans_frame *frame = &batch->stream->frame;
    uint64_t start = block * frame->block_bytes;
    return start < batch->at || start + pz_mans_block_bytes(frame, block) > batch->end;
}

static uint8_t *destination(const struct batch *batch, uint64_t block)
{
    size_t block_bytes = batch->stream->frame.block_bytes;
    if (is_edge(batch, block))
        return batch->edges + (block == batch->first ? 0 : block_bytes);
    return batch->out + (block * block_bytes - batch->at);
}

static void copy_edge(const struct batch *batch, uint64_t block)
{
    if (!is_edge(batch, block))
        return;
    size_t block_bytes = batch->stream->frame.block_bytes;
    uint64_t from = pz_max(batch->at, block * block_bytes);
    uint64_t to = pz_min(batch->end, (block + 1) * block_bytes);
    memcpy(batch->out + (from - batch->at), destination(batch, block) + from % block_bytes,
           to - from);
}

static enum pz_status fail_blocks(struct pz_error *err, uint64_t first, uint64_t last)
{
    if (first == last)
        return pz_fail(err, PZ_DAMAGED, "MANS block %" PRIu64 " does not decode", first);
    return pz_fail(err, PZ_DAMAGED, "one of MANS blocks %" PRIu64 " to %" PRIu64 " does not decode",
                   first, last);
}

/* The runs have one size, and only a single run may end in a short row. */
static bool decode_rans_runs(const struct pz_mans_stream *stream, struct pz_rans_run *runs,
                             size_t count, size_t bytes)
{
    uint32_t bad = 0;
    for (size_t r = 0; r < count; r++)
        for (size_t lane = 0; lane < PZ_RANS_LANES; lane++)
            bad |= runs[r].states[lane] | (runs[r].states[lane] - PZ_RANS_STATE_MIN);
    size_t rows = bytes / PZ_RANS_LANES;
    if (bad >> 31 || !pz_rans_row(&stream->rans, runs, rows, bytes % PZ_RANS_LANES) ||
        !stream->kernels->rans(&stream->rans, runs, count, rows))
        return false;
    bad = 0;
    for (size_t r = 0; r < count; r++) {
        bad |= (uint32_t)runs[r].words_left;
        for (size_t lane = 0; lane < PZ_RANS_LANES; lane++)
            bad |= runs[r].states[lane] ^ PZ_RANS_STATE_MIN;
    }
    return !bad;
}

/* Blocks whose words lie close together, in order. */
struct rans_span {
    uint64_t first;
    size_t count;
    const uint8_t *states;
    struct pz_rans_block blocks[2 * PZ_MANS_BATCH_BYTES / PZ_RANS_BLOCK];
};

static enum pz_status decode_rans_span(const struct batch *batch, const struct rans_span *span,
                                       const uint8_t *words, struct pz_error *err)
{
    for (size_t i = 0; i < span->count;) {
        struct pz_rans_run runs[RANS_RUNS];
        size_t bytes = span->blocks[i].bytes;
        size_t count = 0;
        do {
            struct pz_rans_run *run = &runs[count++];
            memcpy(run->states, span->states + i * PZ_RANS_STATES_BYTES, sizeof run->states);
            run->words = words + (span->blocks[i].words_at - span->blocks[0].words_at);
            run->words_left = span->blocks[i].words;
            run->out = destination(batch, span->first + i);
        } while (++i < span->count && count < RANS_RUNS && span->blocks[i].bytes == bytes);
        if (!decode_rans_runs(batch->stream, runs, count, bytes))
            return fail_blocks(err, span->first + i - count, span->first + i - 1);
    }
    return PZ_OK;
}

static enum pz_status decode_rans_blocks(const struct batch *batch, const uint8_t *states,
                                         const uint8_t *directory, struct pz_error *err)
{
    enum { GAP_BYTES_MAX = 256 }; /* reading over a gap this small is cheaper than a second read */
    struct pz_mans_stream *stream = batch->stream;
    struct rans_span span;
    for (size_t done = 0; done < batch->count; done += span.count) {
        span.first = batch->first + done;
        span.states = states + done * PZ_RANS_STATES_BYTES;
        uint64_t end = 0;
        for (span.count = 0; done + span.count < batch->count; span.count++) {
            struct pz_rans_block *block = &span.blocks[span.count];
            PZ_TRY(pz_rans_block_parse(&stream->frame, span.first + span.count,
                                       directory + (done + span.count) * PZ_RANS_ENTRY_BYTES, block,
                                       err));
            if (span.count > 0 && block->words_at - end > GAP_BYTES_MAX)
                break;
            end = block->words_at + 2 * (uint64_t)block->words;
        }
        struct fetched words;
        uint64_t start = span.blocks[0].words_at;
        enum pz_status status = fetch(stream, start, end - start, &words, err);
        if (status == PZ_OK)
            status = decode_rans_span(batch, &span, words.bytes, err);
        drop(stream, &words);
        PZ_TRY(status);
    }
    return PZ_OK;
}

static enum pz_status decode_rans(const struct batch *batch, struct pz_error *err)
{
    struct pz_mans_stream *stream = batch->stream;
    struct fetched states;
    struct fetched directory = {0};
    enum pz_status status = fetch(stream, PZ_RANS_STATES_AT + batch->first * PZ_RANS_STATES_BYTES,
                                  batch->count * PZ_RANS_STATES_BYTES, &states, err);
    if (status == PZ_OK)
        status = fetch(stream, stream->frame.rans.directory_at + batch->first * PZ_RANS_ENTRY_BYTES,
                       batch->count * PZ_RANS_ENTRY_BYTES, &directory, err);
    if (status == PZ_OK)
        status = decode_rans_blocks(batch, states.bytes, directory.bytes, err);
    drop(stream, &directory);
    drop(stream, &states);
    return status;
}

/* `bytes` are the stream from `start` to `end`. */
static enum pz_status decode_fse_blocks(const struct batch *batch, const uint8_t *bytes,
                                        uint64_t start, uint64_t end, struct pz_error *err)
{
    const struct pz_mans_frame *frame = &batch->stream->frame;
    struct pz_fse_run runs[PZ_FSE_RUNS_MAX];
    size_t waiting = 0;
    uint64_t oldest = 0;
    uint64_t at = start;
    for (uint64_t index = batch->first, left = batch->count; left-- > 0; index++) {
        struct pz_fse_block block;
        PZ_TRY(pz_fse_block_parse(frame, index, at, bytes + (at - start), &block, err));
        at = block.body_at + block.body_bytes;
        if (at > end)
            return pz_fail(err, PZ_STALE, "MANS block %" PRIu64 " has moved", index);
        const uint8_t *body = bytes + (block.body_at - start);
        uint8_t *out = destination(batch, index);
        if (block.kind == PZ_FSE_STORED) {
            memcpy(out, body, block.bytes);
        } else if (block.kind == PZ_FSE_RUN) {
            memset(out, body[0], block.bytes);
        } else {
            if (pz_fse_start(&runs[waiting], body, block.body_bytes, err) != PZ_OK)
                return pz_fail_in(err, "MANS block %" PRIu64, index);
            oldest = waiting ? oldest : index;
            runs[waiting++].out = out;
        }
        /* A block left on its own would decode at half the speed. */
        bool is_full = waiting == PZ_FSE_RUNS_MAX || (waiting == PZ_FSE_RUNS_MAX - 1 && left == 2);
        if (waiting && (is_full || !left || pz_mans_block_bytes(frame, index + 1) != block.bytes)) {
            if (!pz_fse_decode(batch->stream->kernels, runs, waiting, block.bytes))
                return fail_blocks(err, oldest, index);
            waiting = 0;
        }
    }
    return PZ_OK;
}

static enum pz_status decode_fse(const struct batch *batch, struct pz_error *err)
{
    struct pz_mans_stream *stream = batch->stream;
    uint64_t start;
    uint64_t end;
    PZ_TRY(stream->ops->locate(stream, batch->first, &start, err));
    PZ_TRY(stream->ops->locate(stream, batch->first + batch->count, &end, err));
    struct fetched blocks;
    enum pz_status status = fetch(stream, start, end - start, &blocks, err);
    if (status == PZ_OK)
        status = decode_fse_blocks(batch, blocks.bytes, start, end, err);
    drop(stream, &blocks);
    return status;
}

uint64_t pz_mans_batch_end(uint64_t at, uint64_t end)
{
    uint64_t next = at - at % PZ_FSE_BLOCK + PZ_MANS_BATCH_BYTES;
    /* A short remainder joins the last batch, where it has other blocks to interleave with. */
    return next + PZ_MANS_BATCH_BYTES / 4 >= end ? end : next;
}

/* Decodes batch number `index` of the range in `arg`. */
static enum pz_status decode_batch(void *arg, size_t index, struct pz_error *err)
{
    const struct batch *whole = arg;
    struct batch batch = *whole;
    struct pz_mans_stream *stream = batch.stream;
    if (index > 0)
        batch.at = whole->at - whole->at % PZ_FSE_BLOCK + index * PZ_MANS_BATCH_BYTES;
    batch.end = pz_mans_batch_end(batch.at, whole->end);
    batch.out += batch.at - whole->at;
    size_t block_bytes = stream->frame.block_bytes;
    uint64_t last = (batch.end - 1) / block_bytes;
    batch.first = batch.at / block_bytes;
    batch.count = last + 1 - batch.first;

    if (is_edge(&batch, batch.first) || is_edge(&batch, last)) {
        batch.edges = stream->ops->alloc(stream, 2 * block_bytes);
        if (!batch.edges)
            return pz_fail_memory(err);
    }
    enum pz_status status =
        stream->frame.mode == PZ_MANS_P ? decode_rans(&batch, err) : decode_fse(&batch, err);
    if (status == PZ_OK) {
        copy_edge(&batch, batch.first);
        if (last != batch.first)
            copy_edge(&batch, last);
    }
    stream->ops->release(stream, batch.edges, 2 * block_bytes);
    return status;
}

enum pz_status pz_mans_payload_read(struct pz_mans_stream *stream, uint64_t at, size_t bytes,
                                    uint8_t *out, const struct pz_parallel *parallel,
                                    struct pz_error *err)
{
    struct batch whole = {.stream = stream, .at = at, .end = at + bytes};
    whole.out = out;
    size_t batches = 0;
    for (; at < whole.end; at = pz_mans_batch_end(at, whole.end))
        batches++;
    return pz_parallel_for(parallel, batches, decode_batch, &whole, err);
}
