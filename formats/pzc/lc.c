/*
 * Random access to an LC or PFPL payload. A block's place is the sum of the table before it, so the
 * stream remembers that sum at regular marks, and reads the table from the nearest one.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/wait.h"
#include "codecs/lc/stream.h"
#include "formats/pzc/stream.h"
#include "gpu/jobs.h"

enum {
    MARK_BLOCKS_MIN = 256, /* summing so few entries costs less than reading them */
    MARKS_MAX = 1 << 16,   /* which take 512 KiB */
    TABLE_BATCH = 16384,   /* entries read at once */
    /* Opening sums a table of up to this many blocks (256 GiB decoded) to find truncation. */
    OPEN_BLOCKS_MAX = 1 << 24,
};

struct lc_stream {
    struct pz_cache *cache;
    struct pz_file *file;
    uint64_t offset, length; /* of the payload */
    struct pz_lc_header header;
    uint64_t mark_blocks;
    /* Threads that race to extend the marks store the same values, so no lock is needed. */
    _Atomic uint64_t last_mark;
    _Atomic uint64_t marks[]; /* the stored bytes before block i * mark_blocks */
};

static enum pz_status read_table(const struct lc_stream *stream, uint64_t first, size_t count,
                                 uint8_t *table, struct pz_error *err)
{
    uint64_t at = pz_lc_table_offset(stream->header.kind) + PZ_LC_ENTRY_BYTES * first;

    return pz_file_read(stream->file, table, PZ_LC_ENTRY_BYTES * count, stream->offset + at, err);
}

static void set_mark(struct lc_stream *stream, uint64_t mark, uint64_t before)
{
    uint64_t last = stream->last_mark;

    stream->marks[mark] = before;
    while (last < mark && !atomic_compare_exchange_weak(&stream->last_mark, &last, mark))
        continue;
}

/* The stored bytes of all blocks before `target`. */
static enum pz_status locate(struct lc_stream *stream, uint64_t target, uint64_t *before,
                             struct pz_error *err)
{
    uint8_t table[PZ_LC_ENTRY_BYTES * TABLE_BATCH];
    uint64_t spacing = stream->mark_blocks, mark = pz_min(target / spacing, stream->last_mark);

    *before = stream->marks[mark];
    for (uint64_t block = mark * spacing; block < target;) {
        uint64_t first = block, end = pz_min(target, first + TABLE_BATCH), stored;

        if (end < target && pz_interrupted())
            return pz_fail(err, PZ_INTERRUPTED, "interrupted");
        PZ_TRY(read_table(stream, first, end - first, table, err));
        while (block < end) {
            struct pz_lc_run run = {block, pz_min(end - block, spacing - block % spacing),
                                    table + PZ_LC_ENTRY_BYTES * (block - first)};

            PZ_TRY(pz_lc_measure(&stream->header, &run, &stored, err));
            *before += stored;
            block += run.count;
            if (block % spacing == 0)
                set_mark(stream, block / spacing, *before);
        }
    }
    return PZ_OK;
}

static enum pz_status check_end(const struct lc_stream *stream, uint64_t stored,
                                struct pz_error *err)
{
    uint64_t end = pz_lc_blocks_offset(&stream->header) + stored;

    if (end > stream->length)
        return pz_fail(err, PZ_DAMAGED,
                       "truncated: the payload has %" PRIu64 " bytes and needs %" PRIu64,
                       stream->length, end);
    return PZ_OK;
}

/* Decodes the blocks of `run`, of which the first and the last may lie partly outside `range`. */
static enum pz_status decode_blocks(const struct pz_lc_header *header, struct pz_lc_run run,
                                    const uint8_t *in, const struct pz_pzc_range *range,
                                    struct pz_error *err)
{
    _Alignas(64) uint8_t partial[PZ_LC_BLOCK_BYTES];
    uint64_t end = range->offset + range->length, stored;

    while (run.count > 0) {
        uint64_t start = run.first * PZ_LC_BLOCK_BYTES, from = pz_max(start, range->offset);
        uint64_t whole = from == start ? (end - start) / PZ_LC_BLOCK_BYTES : 0;
        struct pz_lc_run part = {run.first, pz_max(whole, 1), run.table};
        uint8_t *out = range->out + (from - range->offset);

        PZ_TRY(pz_lc_decode_run(header, &part, in, whole ? out : partial, range->parallel, err));
        if (!whole)
            memcpy(out, partial + (from - start), pz_min(end, start + PZ_LC_BLOCK_BYTES) - from);
        PZ_TRY(pz_lc_measure(header, &part, &stored, err));
        in += stored;
        run = (struct pz_lc_run){run.first + part.count, run.count - part.count,
                                 run.table + PZ_LC_ENTRY_BYTES * part.count};
    }
    return PZ_OK;
}

/* The blocks that a range touches. */
struct found {
    struct pz_lc_run run;
    uint64_t at, stored; /* in the file */
    uint8_t table[PZ_LC_ENTRY_BYTES * TABLE_BATCH];
};

/* A piece has far fewer blocks than TABLE_BATCH. */
static enum pz_status find_blocks(struct lc_stream *stream, const struct pz_pzc_range *range,
                                  struct found *out, struct pz_error *err)
{
    uint64_t first = range->offset / PZ_LC_BLOCK_BYTES, before;
    uint64_t end = pz_div_up(range->offset + range->length, PZ_LC_BLOCK_BYTES);

    out->run = (struct pz_lc_run){first, end - first, out->table};
    PZ_TRY(locate(stream, first, &before, err));
    PZ_TRY(read_table(stream, first, out->run.count, out->table, err));
    PZ_TRY(pz_lc_measure(&stream->header, &out->run, &out->stored, err));
    out->at = stream->offset + pz_lc_blocks_offset(&stream->header) + before;
    return check_end(stream, before + out->stored, err);
}

static enum pz_status plan_range_job(void *state, const struct pz_pzc_range *range,
                                     struct pz_job *job, struct pz_error *err)
{
    struct lc_stream *stream = state;
    struct found found;
    uint8_t *in;

    PZ_TRY(find_blocks(stream, range, &found, err));
    PZ_TRY(pz_job_lc_run(job, &stream->header, &found.run, found.stored, &in, err));
    pz_job_trim(job, range->offset % PZ_LC_BLOCK_BYTES, range->length);
    return pz_file_read(stream->file, in, found.stored, found.at, err);
}

static enum pz_status read_range(void *state, const struct pz_pzc_range *range,
                                 struct pz_error *err)
{
    struct lc_stream *stream = state;
    struct found found;

    PZ_TRY(find_blocks(stream, range, &found, err));

    struct pz_lc_run run = found.run;
    uint64_t at = found.at, stored = found.stored;
    if (stored == run.count * PZ_LC_BLOCK_BYTES) /* all raw */
        return pz_file_read(stream->file, range->out, range->length,
                            at + range->offset % PZ_LC_BLOCK_BYTES, err);

    uint8_t *in = pz_cache_alloc(stream->cache, stored);
    if (!in)
        return pz_fail_memory(err);
    enum pz_status status = pz_file_read(stream->file, in, stored, at, err);
    if (status == PZ_OK)
        status = decode_blocks(&stream->header, run, in, range, err);
    pz_cache_release(stream->cache, in, stored);
    return status;
}

static void free_stream(void *state)
{
    struct lc_stream *stream = state;

    PZ_DROP(stream->file);
    free(stream);
}

static enum pz_status read_header(const struct pz_pzc_payload *payload, struct pz_lc_header *header,
                                  struct pz_error *err)
{
    const struct pz_pzc_meta *meta = &payload->meta;
    enum pz_lc_kind kind = meta->codec == PZ_PZC_PFPL ? PZ_KIND_PFPL : PZ_KIND_LC;
    struct pz_filter filter = {PZ_FILTER_PFPL, meta->param_count, meta->params};
    uint8_t bytes[PZ_LC_HEADER_MAX];

    if (kind == PZ_KIND_PFPL)
        PZ_TRY(pz_codec_pfpl.check(&filter, err));
    PZ_TRY(pz_file_read(payload->file, bytes, pz_min(sizeof bytes, payload->length),
                        payload->offset, err));
    PZ_TRY(pz_lc_parse_header(kind, bytes, payload->length, header, err));
    if (header->bytes != pz_array_bytes(&meta->array))
        return pz_fail(err, PZ_DAMAGED,
                       "the payload decodes to %" PRIu64 " bytes, but the shape needs %" PRIu64,
                       header->bytes, pz_array_bytes(&meta->array));
    return PZ_OK;
}

enum pz_status pz_pzc_pfpl_bound(const struct pz_pzc_payload *payload, float *bound,
                                 struct pz_error *err)
{
    struct pz_lc_header header;

    PZ_TRY(read_header(payload, &header, err));
    *bound = header.bound;
    return PZ_OK;
}

enum pz_status pz_pzc_open_lc(const struct pz_pzc_payload *payload, struct pz_pzc_stream *out,
                              struct pz_error *err)
{
    static const struct pz_pzc_stream_ops ops = {
        .read = read_range, .free = free_stream, .plan_job = plan_range_job};
    struct pz_lc_header header;

    PZ_TRY(read_header(payload, &header, err));
    uint64_t blocks = pz_lc_block_count(&header), stored;
    uint64_t spacing = pz_max(MARK_BLOCKS_MIN, pz_div_up(blocks, MARKS_MAX));
    struct lc_stream *stream =
        calloc(1, sizeof *stream + (blocks / spacing + 1) * sizeof stream->marks[0]);

    if (!stream)
        return pz_fail_memory(err);
    stream->cache = payload->cache;
    stream->file = PZ_HOLD(payload->file);
    stream->offset = payload->offset;
    stream->length = payload->length;
    stream->header = header;
    stream->mark_blocks = spacing;

    if (blocks <= OPEN_BLOCKS_MAX && (locate(stream, blocks, &stored, err) != PZ_OK ||
                                      check_end(stream, stored, err) != PZ_OK)) {
        free_stream(stream);
        return pz_error_status(err);
    }
    out->ops = &ops;
    out->state = stream;
    out->scratch_bytes = pz_min(pz_stored_piece_bytes(payload->cache), payload->length);
    return PZ_OK;
}
