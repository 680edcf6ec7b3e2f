#include "gpu/jobs.h"

#include "codecs/filters/blocks.h"
#include "codecs/mans/mans.h"

/* One warp decodes a whole LZ4 block, so with longer ones the card is the slower. */
enum { BITSHUFFLE_BLOCK_MAX = 1 << 20 };

const struct pz_codec *pz_job_codec(const struct pz_filter *filter)
{
    switch (filter->id) {
    case PZ_FILTER_LC:
        return &pz_codec_lc;
    case PZ_FILTER_PFPL:
        return &pz_codec_pfpl;
    case PZ_FILTER_MANS:
        return &pz_codec_mans;
    case PZ_FILTER_BITSHUFFLE:
        return pz_bitshuffle_has_lz4(filter) ? &pz_codec_bitshuffle : NULL;
    default:
        return NULL;
    }
}

enum pz_status pz_job_lc_run(struct pz_job *job, const struct pz_lc_header *header,
                             const struct pz_lc_run *run, uint64_t stored_bytes, uint8_t **blocks,
                             struct pz_error *err)
{
    uint64_t start = run->first * PZ_LC_BLOCK_BYTES;
    bool is_pfpl = header->kind == PZ_KIND_PFPL;
    struct pz_lc_task task = {.job = job->index, .step = is_pfpl ? pz_pfpl_step(header->bound) : 0};
    PZ_TRY(pz_job_reserve(job, pz_min(run->count * PZ_LC_BLOCK_BYTES, header->bytes - start), err));
    PZ_TRY(pz_gpu_plan_reserve(job->plan, PZ_AREA_IN, stored_bytes, &task.in, err));
    *blocks = job->plan->in + task.in;
    for (size_t i = 0; i < run->count; i++) {
        task.out = job->out + i * PZ_LC_BLOCK_BYTES;
        task.stored_bytes = pz_load_le16(run->table + i * PZ_LC_ENTRY_BYTES);
        task.bytes = pz_lc_block_bytes(header, run->first + i);
        PZ_TRY(
            pz_gpu_plan_add_task(job->plan, is_pfpl ? PZ_KERNEL_PFPL : PZ_KERNEL_LC, &task, err));
        task.in += task.stored_bytes;
    }
    return PZ_OK;
}

static enum pz_status add_lc(struct pz_job *job, enum pz_lc_kind kind, const uint8_t *in,
                             size_t in_bytes, struct pz_error *err)
{
    struct pz_lc_header header;
    uint64_t stored_bytes;
    uint8_t *blocks;
    PZ_TRY(pz_lc_parse_stream(kind, in, in_bytes, &header, err));
    struct pz_lc_run run = {0, pz_lc_block_count(&header), in + pz_lc_table_offset(kind)};
    PZ_TRY(pz_lc_measure(&header, &run, &stored_bytes, err));
    PZ_TRY(pz_job_lc_run(job, &header, &run, stored_bytes, &blocks, err));
    memcpy(blocks, in + pz_lc_blocks_offset(&header), stored_bytes);
    return PZ_OK;
}

static enum pz_status add_bitshuffle(struct pz_job *job, struct pz_coding *coding,
                                     struct pz_error *err)
{
    struct pz_chain chain;
    uint32_t in;
    PZ_TRY(pz_bitshuffle_parse(coding, &chain, err));
    if (pz_min(chain.block_bytes, chain.bytes) > BITSHUFFLE_BLOCK_MAX)
        return pz_fail(err, PZ_UNSUPPORTED, "the blocks are too long for the GPU");
    PZ_TRY(pz_job_reserve(job, coding->out_bytes, err));
    PZ_TRY(pz_gpu_plan_copy_in(job->plan, coding->in, coding->in_bytes, &in, err));

    size_t offset = PZ_CHAIN_HEADER;
    for (size_t done = 0; done < chain.bytes; done += chain.block_bytes) {
        size_t start = offset + PZ_CHAIN_LENGTH_BYTES;
        PZ_TRY(pz_chain_skip_block(coding, &offset, err));
        struct pz_bitshuffle_task task = {.job = job->index,
                                          .in = in + start,
                                          .out = job->out + done,
                                          .stored_bytes = offset - start,
                                          .bytes = pz_min(chain.block_bytes, chain.bytes - done),
                                          .element_bytes = chain.bit_width};
        if (task.stored_bytes > 2 * BITSHUFFLE_BLOCK_MAX)
            return pz_fail(err, PZ_DAMAGED, "an LZ4 block is too long");
        if (task.bytes > PZ_BITSHUFFLE_SHARED_BYTES)
            PZ_TRY(pz_gpu_plan_reserve(job->plan, PZ_AREA_WORK, task.bytes, &task.work, err));
        PZ_TRY(pz_gpu_plan_add_task(job->plan, PZ_KERNEL_BITSHUFFLE, &task, err));
    }
    struct pz_bitshuffle_task loose = {.job = job->index,
                                       .in = in + offset,
                                       .out = job->out + chain.bytes,
                                       .bytes = job->bytes - chain.bytes};
    if (loose.bytes > coding->in_bytes - offset)
        return pz_fail_truncated(err);
    return loose.bytes ? pz_gpu_plan_add_task(job->plan, PZ_KERNEL_BITSHUFFLE, &loose, err) : PZ_OK;
}

enum pz_status pz_job_chunk(struct pz_job *job, const struct pz_filter *filter, const uint8_t *in,
                            size_t in_bytes, size_t bytes, struct pz_error *err)
{
    const struct pz_codec *codec = pz_job_codec(filter);
    if (!codec || bytes == 0)
        return pz_fail(err, PZ_UNSUPPORTED, "the GPU has no kernel for this chunk");
    if (codec->check)
        PZ_TRY(codec->check(filter, err));
    if (codec->declared_bytes(filter, in, in_bytes) != bytes)
        return pz_fail(err, PZ_DAMAGED, "the stream is not of its chunk's size");
    if (codec == &pz_codec_mans)
        return pz_job_mans_stream(job, in, in_bytes, err);
    if (codec != &pz_codec_bitshuffle)
        return add_lc(job, codec == &pz_codec_lc ? PZ_KIND_LC : PZ_KIND_PFPL, in, in_bytes, err);
    struct pz_coding coding = {
        .filter = filter, .in = in, .in_bytes = in_bytes, .out_capacity = bytes};
    return add_bitshuffle(job, &coding, err);
}

void pz_job_trim(struct pz_job *job, size_t skip, size_t bytes)
{
    job->out += skip;
    job->bytes = bytes;
}

enum pz_status pz_job_delta(struct pz_job *job, size_t slice, uint16_t bias, struct pz_error *err)
{
    struct pz_delta_task task = {
        .out = job->out, .elements = job->bytes / 2, .row_elements = slice, .bias = bias};
    if (slice >= task.elements)
        return PZ_OK;
    for (; task.first_column < slice; task.first_column += task.columns) {
        task.columns = pz_min(slice - task.first_column, PZ_DELTA_THREADS);
        PZ_TRY(pz_gpu_plan_add_task(job->plan, PZ_KERNEL_DELTA, &task, err));
    }
    return PZ_OK;
}
