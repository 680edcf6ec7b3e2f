#include "codecs/filters/blocks.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "codecs/simd/kernels.h"

enum {
    LEAST_RUN_BYTES = 128 << 10, /* less is decoded before another thread has woken */
    RUNS_PER_THREAD = 4,         /* so that a helper that comes late still finds work */
    MOST_RUNS = 256,             /* their offsets are kept on the stack */
};

struct split {
    const struct pz_blocks *blocks;
    size_t run_bytes;
    struct pz_watermark *watermark;
    atomic_bool done[MOST_RUNS];
};

static size_t run_bytes_for(const struct pz_blocks *blocks, const struct pz_parallel *parallel)
{
    size_t run_bytes = pz_max(blocks->bytes, 1);

    if (blocks->bytes > pz_max(blocks->block_bytes, LEAST_RUN_BYTES)) {
        size_t width = pz_parallel_width(parallel);
        size_t runs = width > 1 ? pz_min(width * RUNS_PER_THREAD, MOST_RUNS) : 1;

        run_bytes = pz_max(pz_div_up(blocks->bytes, runs), LEAST_RUN_BYTES);
    }
    return pz_round_up(run_bytes, blocks->block_bytes);
}

/* A stream that is shorter than its chunk may yet be refused, so none of it is given out early. */
static struct pz_watermark *watermark_of(const struct pz_coding *coding)
{
    return coding->out_bytes == coding->out_capacity ? coding->watermark : NULL;
}

static void finish_run(struct split *split, size_t index)
{
    size_t leading = 0;

    split->done[index] = true;
    while (leading < MOST_RUNS && split->done[leading])
        leading++;
    /* The end is left to the caller, who has more to check. */
    if (leading > index && leading * split->run_bytes < split->blocks->bytes)
        split->watermark->raise(split->watermark, leading * split->run_bytes);
}

static enum pz_status decode_run(void *arg, size_t index, struct pz_error *err)
{
    struct split *split = arg;
    const struct pz_blocks *blocks = split->blocks;
    struct pz_run run = {.index = index, .bytes.start = index * split->run_bytes};
    uint8_t *memory = NULL;

    run.bytes.end = pz_min(run.bytes.start + split->run_bytes, blocks->bytes);
    if (blocks->needs_scratch) {
        /* Aligned by hand: aligned_alloc() fragments glibc's heap until it keeps growing. */
        memory = malloc(pz_min(blocks->block_bytes, pz_range_length(run.bytes)) + PZ_SLACK + 63);
        if (!memory)
            return pz_fail_memory(err);
        run.scratch = memory + -(uintptr_t)memory % 64;
    }
    enum pz_status status = blocks->decode(blocks, &run, err);
    free(memory);
    if (status == PZ_OK && split->watermark)
        finish_run(split, index);
    return status;
}

static enum pz_status decode_split(struct split *split, const struct pz_parallel *parallel,
                                   struct pz_error *err)
{
    size_t runs = pz_div_up(split->blocks->bytes, split->run_bytes);

    return pz_parallel_for(parallel, runs, decode_run, split, err);
}

enum pz_status pz_blocks_decode(const struct pz_blocks *blocks, const struct pz_parallel *parallel,
                                struct pz_error *err)
{
    return pz_blocks_decode_output(blocks, &(struct pz_coding){.parallel = parallel}, err);
}

enum pz_status pz_blocks_decode_output(const struct pz_blocks *blocks,
                                       const struct pz_coding *coding, struct pz_error *err)
{
    struct split split = {
        blocks, run_bytes_for(blocks, coding->parallel), watermark_of(coding), {0}};

    return decode_split(&split, coding->parallel, err);
}

enum pz_status pz_block_decode(pz_decode_fn *decode, const uint8_t *in, size_t in_bytes,
                               uint8_t *out, size_t out_bytes, struct pz_error *err)
{
    struct pz_coding coding = {.in = in, .in_bytes = in_bytes, .out_capacity = out_bytes};

    coding.out = out;
    enum pz_status status = decode(&coding, err);
    if (status == PZ_TOO_LARGE || (status == PZ_OK && coding.out_bytes != out_bytes))
        return pz_fail(err, PZ_DAMAGED, "a block does not give its %zu bytes", out_bytes);
    return status;
}

uint64_t pz_chain_declared_bytes(const struct pz_filter *filter, const uint8_t *in, size_t in_bytes)
{
    (void)filter;
    return in_bytes < PZ_CHAIN_HEADER ? 0 : pz_load_be64(in);
}

struct chain_job {
    struct pz_blocks blocks;
    const struct pz_chain *chain;
    const struct pz_coding *coding;
    const size_t *run_offsets;
    size_t *end;
};

enum pz_status pz_chain_skip_block(const struct pz_coding *coding, size_t *offset,
                                   struct pz_error *err)
{
    size_t left = coding->in_bytes - *offset;

    if (left < PZ_CHAIN_LENGTH_BYTES ||
        pz_load_be32(coding->in + *offset) > left - PZ_CHAIN_LENGTH_BYTES)
        return pz_fail_truncated(err);
    *offset += PZ_CHAIN_LENGTH_BYTES + (size_t)pz_load_be32(coding->in + *offset);
    return PZ_OK;
}

static enum pz_status decode_chain_run(const struct pz_blocks *blocks, const struct pz_run *run,
                                       struct pz_error *err)
{
    const struct chain_job *job = PZ_CONTAINER(blocks, const struct chain_job, blocks);
    const struct pz_chain *chain = job->chain;
    size_t offset = job->run_offsets[run->index];

    for (size_t at = run->bytes.start; at < run->bytes.end; at += chain->block_bytes) {
        size_t bytes = pz_min(chain->block_bytes, run->bytes.end - at),
               start = offset + PZ_CHAIN_LENGTH_BYTES;
        uint8_t *out = job->coding->out + at, *plain = chain->bit_width ? run->scratch : out;

        PZ_TRY(pz_chain_skip_block(job->coding, &offset, err));
        if (pz_range_skips(job->coding->wanted, at, bytes))
            continue;
        const uint8_t *in = job->coding->in + start;
        if (chain->copies && offset - start == bytes)
            memcpy(plain, in, bytes);
        else
            PZ_TRY(pz_block_decode(chain->decode, in, offset - start, plain, bytes, err));
        if (chain->bit_width)
            pz_unshuffle_bits(pz_byte_kernels(), out, plain, bytes / chain->bit_width,
                              chain->bit_width);
    }
    if (run->bytes.end == chain->bytes)
        *job->end = offset;
    return PZ_OK;
}

enum pz_status pz_chain_decode(const struct pz_chain *chain, const struct pz_coding *coding,
                               size_t *end, struct pz_error *err)
{
    size_t run_offsets[MOST_RUNS], offset = PZ_CHAIN_HEADER;
    struct chain_job job = {
        .blocks = {chain->bytes, chain->block_bytes, chain->bit_width != 0, decode_chain_run},
        .chain = chain,
        .coding = coding,
        .run_offsets = run_offsets,
        .end = end,
    };
    struct split split = {
        &job.blocks, run_bytes_for(&job.blocks, coding->parallel), watermark_of(coding), {0}};

    *end = run_offsets[0] = offset;
    for (size_t run = 1; run * split.run_bytes < chain->bytes; run++) {
        for (size_t at = 0; at < split.run_bytes; at += chain->block_bytes)
            PZ_TRY(pz_chain_skip_block(coding, &offset, err));
        run_offsets[run] = offset;
    }
    return decode_split(&split, coding->parallel, err);
}
