#include "codecs/lc/stream.h"

#include <inttypes.h>

#include "codecs/lc/block.h"

enum {
    BOUND_OFFSET = 8,
    PART_BLOCKS_MIN = 16, /* 256 KiB: less is not worth waking another thread for */
    PARTS_MAX = 128,      /* where each part starts is kept on the stack */
};

static size_t stored_length(const uint8_t *table, size_t block)
{
    return pz_load_le16(table + PZ_LC_ENTRY_BYTES * block);
}

enum pz_status pz_lc_parse_header(enum pz_lc_kind kind, const uint8_t *in, uint64_t stream_bytes,
                                  struct pz_lc_header *out, struct pz_error *err)
{
    if (stream_bytes < pz_lc_table_offset(kind))
        return pz_fail(err, PZ_DAMAGED, "the stream is truncated within its header");
    *out = (struct pz_lc_header){.kind = kind, .bytes = pz_load_le64(in), .threshold = INFINITY};

    /* No block takes less than a byte. */
    if (stream_bytes < pz_lc_blocks_offset(out) + pz_lc_block_count(out))
        return pz_fail(err, PZ_DAMAGED,
                       "the stream is truncated: %" PRIu64 " bytes cannot decode to %" PRIu64,
                       stream_bytes, out->bytes);
    if (kind == PZ_KIND_LC)
        return PZ_OK;
    if (out->bytes % sizeof(float) != 0)
        return pz_fail(err, PZ_DAMAGED, "the stream's %" PRIu64 " bytes are not whole floats",
                       out->bytes);
    out->bound = pz_bits_float(pz_load_le32(in + BOUND_OFFSET));
    if (!(out->bound > 0 && isfinite(out->bound)))
        return pz_fail(err, PZ_DAMAGED, "the stream's error bound is %g", out->bound);
    return PZ_OK;
}

void pz_lc_write_header(const struct pz_lc_header *header, uint8_t *out)
{
    pz_store_le64(out, header->bytes);
    if (header->kind == PZ_KIND_PFPL)
        pz_store_le64(out + BOUND_OFFSET, pz_float_bits(header->bound)); /* and its padding */
}

enum pz_status pz_lc_measure(const struct pz_lc_header *header, const struct pz_lc_run *run,
                             uint64_t *stored_bytes, struct pz_error *err)
{
    uint64_t total = 0;

    for (size_t i = 0; i < run->count; i++) {
        size_t stored = stored_length(run->table, i);
        size_t bytes = pz_lc_block_bytes(header, run->first + i);

        if (stored == 0 || stored > bytes)
            return pz_fail(err, PZ_DAMAGED,
                           "the table stores the %zu bytes of block %" PRIu64 " in %zu", bytes,
                           run->first + i, stored);
        total += stored;
    }
    *stored_bytes = total;
    return PZ_OK;
}

enum pz_status pz_lc_parse_stream(enum pz_lc_kind kind, const uint8_t *in, size_t in_bytes,
                                  struct pz_lc_header *out, struct pz_error *err)
{
    uint64_t stored;

    PZ_TRY(pz_lc_parse_header(kind, in, in_bytes, out, err));
    struct pz_lc_run all = {0, pz_lc_block_count(out), in + pz_lc_table_offset(kind)};
    PZ_TRY(pz_lc_measure(out, &all, &stored, err));
    if (stored > in_bytes - pz_lc_blocks_offset(out))
        return pz_fail(err, PZ_DAMAGED, "the stream is truncated: it has %zu of %" PRIu64 " bytes",
                       in_bytes, pz_lc_blocks_offset(out) + stored);
    return PZ_OK;
}

struct decoding {
    const struct pz_lc_header *header;
    const struct pz_lc_run *run;
    struct pz_lc_coder coder;
    size_t part_blocks;
    const uint8_t *part_in[PARTS_MAX];
    uint8_t *out;
};

static enum pz_status decode_part(void *arg, size_t part, struct pz_error *err)
{
    const struct decoding *job = arg;
    const uint8_t *in = job->part_in[part];
    size_t end = pz_min((part + 1) * job->part_blocks, job->run->count);

    for (size_t i = part * job->part_blocks; i < end; i++) {
        uint64_t block = job->run->first + i;
        size_t stored = stored_length(job->run->table, i);

        if (pz_lc_decode_block(&job->coder, in, stored, job->out + i * PZ_LC_BLOCK_BYTES,
                               pz_lc_block_bytes(job->header, block), err) != PZ_OK)
            return pz_fail_in(err, "block %" PRIu64, block);
        in += stored;
    }
    return PZ_OK;
}

enum pz_status pz_lc_decode_run(const struct pz_lc_header *header, const struct pz_lc_run *run,
                                const uint8_t *in, uint8_t *out, const struct pz_parallel *parallel,
                                struct pz_error *err)
{
    struct decoding job = {header, run, pz_lc_coder_new(header), run->count, {in}, out};

    if (run->count < (size_t)2 * PART_BLOCKS_MIN || pz_parallel_width(parallel) == 1)
        return decode_part(&job, 0, err);

    job.part_blocks = pz_max(PART_BLOCKS_MIN, pz_div_up(run->count, PARTS_MAX));
    for (size_t i = 0; i < run->count; in += stored_length(run->table, i++))
        if (i % job.part_blocks == 0)
            job.part_in[i / job.part_blocks] = in;
    return pz_parallel_for(parallel, pz_div_up(run->count, job.part_blocks), decode_part, &job,
                           err);
}

size_t pz_lc_encode_run(const struct pz_lc_header *header, const uint8_t *in, size_t bytes,
                        uint8_t *table, uint8_t *out)
{
    struct pz_lc_coder coder = pz_lc_coder_new(header);
    size_t length = 0;

    for (size_t done = 0; done < bytes; done += PZ_LC_BLOCK_BYTES, table += PZ_LC_ENTRY_BYTES) {
        size_t stored = pz_lc_encode_block(&coder, in + done,
                                           pz_min(PZ_LC_BLOCK_BYTES, bytes - done), out + length);

        pz_store_le16(table, (uint16_t)stored);
        length += stored;
    }
    return length;
}
