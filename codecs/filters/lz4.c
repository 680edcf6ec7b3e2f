/* Filter 32004: LZ4 blocks in the filter's own framing, not LZ4's frame format. */
#include <limits.h>
#include <lz4.h>

#include "codecs/filters/blocks.h"

enum pz_status pz_lz4_decode_block(struct pz_coding *coding, struct pz_error *err)
{
    int bytes = -1;

    if (coding->in_bytes <= INT_MAX && coding->out_capacity <= LZ4_MAX_INPUT_SIZE)
        bytes = LZ4_decompress_safe((const char *)coding->in, (char *)coding->out,
                                    (int)coding->in_bytes, (int)coding->out_capacity);
    if (bytes < 0)
        return pz_fail(err, PZ_DAMAGED, "an LZ4 block is damaged");
    coding->out_bytes = (size_t)bytes;
    return PZ_OK;
}

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    if (coding->in_bytes < PZ_CHAIN_HEADER)
        return pz_fail_truncated(err);

    struct pz_chain chain = {
        .bytes = pz_load_be64(coding->in),
        .block_bytes = pz_load_be32(coding->in + 8),
        .decode = pz_lz4_decode_block,
        .copies = true,
    };
    size_t end;

    if (chain.block_bytes == 0)
        return pz_fail(err, PZ_DAMAGED, "the block size is 0");
    PZ_TRY(pz_coding_claim(coding, chain.bytes, err));
    return pz_chain_decode(&chain, coding, &end, err);
}

static size_t overhead(const struct pz_filter *filter, size_t bytes)
{
    uint32_t block_bytes = pz_filter_value(filter, 0, 0);

    return block_bytes ? 4 * pz_div_up(bytes, block_bytes) : 0;
}

const struct pz_codec pz_codec_lz4 = {
    .id = PZ_FILTER_LZ4,
    .name = "lz4",
    .decode = decode,
    .declared_bytes = pz_chain_declared_bytes,
    .overhead = overhead,
};
