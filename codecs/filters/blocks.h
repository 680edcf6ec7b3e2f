/* For filters whose chunks are made of independent blocks, which idle threads can share. */
#ifndef PZ_CODECS_FILTERS_BLOCKS_H
#define PZ_CODECS_FILTERS_BLOCKS_H

#include "codecs/filters/filters.h"

/* Consecutive blocks, which one thread decodes. */
struct pz_run {
    size_t index;
    struct pz_range bytes; /* of the output */
    uint8_t *scratch;      /* one block and PZ_SLACK, if the job asks for it */
};

struct pz_blocks {
    size_t bytes;       /* of output */
    size_t block_bytes; /* not 0; the last block may be shorter */
    bool needs_scratch;
    /* Decodes one run. A caller with data of its own embeds this struct in a larger one. */
    enum pz_status (*decode)(const struct pz_blocks *blocks, const struct pz_run *run,
                             struct pz_error *err);
};

enum pz_status pz_blocks_decode(const struct pz_blocks *blocks, const struct pz_parallel *parallel,
                                struct pz_error *err);

/*
 * The same, for blocks that are the start of the coding's output and each have their length
 * checked. It raises the watermark as they are done.
 */
enum pz_status pz_blocks_decode_output(const struct pz_blocks *blocks,
                                       const struct pz_coding *coding, struct pz_error *err);

typedef enum pz_status pz_decode_fn(struct pz_coding *coding, struct pz_error *err);

/* Decodes a stream that must give exactly `out_bytes`. */
enum pz_status pz_block_decode(pz_decode_fn *decode, const uint8_t *in, size_t in_bytes,
                               uint8_t *out, size_t out_bytes, struct pz_error *err);

/*
 * A chain is the framing that lz4 and bitshuffle share: a header with the decoded size and the
 * block size, then each block after its stored length.
 */
enum { PZ_CHAIN_HEADER = 12, PZ_CHAIN_LENGTH_BYTES = 4 };

struct pz_chain {
    size_t bytes, block_bytes;
    pz_decode_fn *decode;
    bool copies;      /* a block as long as its output is not compressed */
    size_t bit_width; /* of the elements, if blocks are bit-shuffled; otherwise 0 */
};

uint64_t pz_chain_declared_bytes(const struct pz_filter *filter, const uint8_t *in,
                                 size_t in_bytes);

/* Moves `*offset` past one block and its length. */
enum pz_status pz_chain_skip_block(const struct pz_coding *coding, size_t *offset,
                                   struct pz_error *err);

/* Checks a bitshuffle stream's header and sets `out_bytes`. Bare blocks have no `decode`. */
enum pz_status pz_bitshuffle_parse(struct pz_coding *coding, struct pz_chain *out,
                                   struct pz_error *err);
bool pz_bitshuffle_has_lz4(const struct pz_filter *filter);

/* Decodes the blocks after the header, and gives the offset at which they end. */
enum pz_status pz_chain_decode(const struct pz_chain *chain, const struct pz_coding *coding,
                               size_t *end, struct pz_error *err);

#endif
