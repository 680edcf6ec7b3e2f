/* Filter 32008: blocks of bit planes, bare or each compressed with LZ4 or Zstandard. */
#include "codecs/filters/blocks.h"
#include "codecs/simd/kernels.h"

enum { VALUE_WIDTH = 2, VALUE_BLOCK, VALUE_COMPRESSOR };
enum { BARE = 0, WITH_LZ4 = 2, WITH_ZSTD = 3 };

/* Safe to divide by, even before check() has refused a width of 0. */
static size_t width_of(const struct pz_filter *filter)
{
    uint32_t width = pz_filter_value(filter, VALUE_WIDTH, 0);

    return width ? width : 1;
}

/*
 * The real filter takes any other value for no compression, and files rely on that: each time a
 * creation list is reused, as by h5repack, it shifts the values up and its version lands here.
 */
static uint32_t compressor_of(const struct pz_filter *filter)
{
    uint32_t value = pz_filter_value(filter, VALUE_COMPRESSOR, BARE);

    return value == WITH_LZ4 || value == WITH_ZSTD ? value : BARE;
}

/* The default is the real filter's: 8 KiB, in whole groups of 8 elements and at least 128. */
static size_t block_elements(size_t asked, size_t width)
{
    return asked ? asked : pz_max(8192 / width / 8 * 8, 128);
}

static enum pz_status check_block(size_t elements, struct pz_error *err)
{
    if (elements % 8)
        return pz_fail(err, PZ_DAMAGED, "a block of %zu elements is no multiple of 8", elements);
    return PZ_OK;
}

static enum pz_status check(const struct pz_filter *filter, struct pz_error *err)
{
    if (pz_filter_value(filter, VALUE_WIDTH, 0) == 0)
        return pz_fail(err, PZ_DAMAGED, "the element size is missing");
    if (compressor_of(filter) == BARE)
        return check_block(pz_filter_value(filter, VALUE_BLOCK, 0), err);
    return PZ_OK;
}

static uint64_t declared_bytes(const struct pz_filter *filter, const uint8_t *in, size_t in_bytes)
{
    return compressor_of(filter) == BARE ? in_bytes : pz_chain_declared_bytes(filter, in, in_bytes);
}

struct bare_job {
    struct pz_blocks blocks;
    const struct pz_coding *coding;
};

static enum pz_status decode_bare_run(const struct pz_blocks *blocks, const struct pz_run *run,
                                      struct pz_error *err)
{
    const struct pz_coding *coding = PZ_CONTAINER(blocks, const struct bare_job, blocks)->coding;
    size_t width = width_of(coding->filter);

    (void)err;
    for (size_t at = run->bytes.start; at < run->bytes.end; at += blocks->block_bytes)
        pz_unshuffle_bits(pz_byte_kernels(), coding->out + at, coding->in + at,
                          pz_min(blocks->block_bytes, run->bytes.end - at) / width, width);
    return PZ_OK;
}

bool pz_bitshuffle_has_lz4(const struct pz_filter *filter)
{
    return compressor_of(filter) == WITH_LZ4;
}

enum pz_status pz_bitshuffle_parse(struct pz_coding *coding, struct pz_chain *out,
                                   struct pz_error *err)
{
    const struct pz_filter *filter = coding->filter;
    bool bare = compressor_of(filter) == BARE;

    PZ_TRY(check(filter, err));
    if (!bare && coding->in_bytes < PZ_CHAIN_HEADER)
        return pz_fail_truncated(err);
    /* A compressor that is yet to be invented would show by the header that all of them write. */
    uint32_t named = pz_filter_value(filter, VALUE_COMPRESSOR, BARE);
    if (bare && named != BARE && coding->in_bytes != coding->out_capacity &&
        pz_chain_declared_bytes(filter, coding->in, coding->in_bytes) == coding->out_capacity)
        return pz_fail(err, PZ_UNSUPPORTED, "compressor %u is unknown", named);

    size_t bytes = declared_bytes(filter, coding->in, coding->in_bytes), width = width_of(filter);
    size_t elements = block_elements(bare ? pz_filter_value(filter, VALUE_BLOCK, 0)
                                          : pz_load_be32(coding->in + 8) / width,
                                     width);

    /* The last 0 to 7 elements are stored as they are. */
    *out = (struct pz_chain){
        .bytes = bytes - bytes % (8 * width), .block_bytes = elements * width, .bit_width = width};
    if (!bare)
        out->decode = pz_bitshuffle_has_lz4(filter) ? pz_lz4_decode_planes : pz_codec_zstd.decode;
    PZ_TRY(pz_coding_claim(coding, bytes, err));
    if (bytes % width)
        return pz_fail(err, PZ_DAMAGED, "%zu bytes are not whole elements of %zu", bytes, width);
    return check_block(elements, err);
}

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    struct pz_chain chain;

    PZ_TRY(pz_bitshuffle_parse(coding, &chain, err));

    struct bare_job job = {{chain.bytes, chain.block_bytes, false, decode_bare_run}, coding};
    size_t loose = coding->out_bytes - chain.bytes, end = chain.bytes;

    PZ_TRY(chain.decode ? pz_chain_decode(&chain, coding, &end, err)
                        : pz_blocks_decode(&job.blocks, coding->parallel, err));
    if (coding->in_bytes - end < loose)
        return pz_fail_truncated(err);
    memcpy(coding->out + chain.bytes, coding->in + end, loose);
    return PZ_OK;
}

static size_t overhead(const struct pz_filter *filter, size_t bytes)
{
    enum { PER_BLOCK = 32 }; /* its length, and the headers of a Zstandard frame */
    size_t width = width_of(filter);

    return PER_BLOCK *
           pz_div_up(bytes / width, block_elements(pz_filter_value(filter, VALUE_BLOCK, 0), width));
}

const struct pz_codec pz_codec_bitshuffle = {
    .id = PZ_FILTER_BITSHUFFLE,
    .name = "bitshuffle",
    .decode = decode,
    .has_blocks = true,
    .check = check,
    .declared_bytes = declared_bytes,
    .overhead = overhead,
};
