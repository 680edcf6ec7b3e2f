/*
 * LC and PFPL streams: a header, a table with the stored length of each block, and the blocks.
 * Each block decodes alone, to 16 KiB. Any thread may call any function.
 */
#ifndef PZ_CODECS_LC_STREAM_H
#define PZ_CODECS_LC_STREAM_H

#include <stddef.h>
#include <stdint.h>

#include "base/arith.h"
#include "base/error.h"
#include "codecs/codec.h"

enum {
    PZ_LC_BLOCK_BYTES = 16384,
    PZ_LC_ENTRY_BYTES = 2, /* a block's entry in the table is a little-endian uint16 */
    PZ_LC_HEADER_MAX = 16,
};

enum pz_lc_kind { PZ_KIND_LC, PZ_KIND_PFPL };

struct pz_lc_header {
    enum pz_lc_kind kind;
    uint64_t bytes;  /* decoded; for PFPL a multiple of 4 */
    float bound;     /* PFPL's relative error: positive and finite */
    float threshold; /* PFPL's encoder keeps magnitudes from here up exact; usually INFINITY */
};

static inline size_t pz_lc_table_offset(enum pz_lc_kind kind)
{
    return kind == PZ_KIND_LC ? 8 : 16;
}

static inline uint64_t pz_lc_block_count(const struct pz_lc_header *header)
{
    return pz_div_up(header->bytes, PZ_LC_BLOCK_BYTES);
}

static inline uint64_t pz_lc_blocks_offset(const struct pz_lc_header *header)
{
    return pz_lc_table_offset(header->kind) + PZ_LC_ENTRY_BYTES * pz_lc_block_count(header);
}

/* A block that is stored in as many bytes as it decodes to is raw. */
static inline size_t pz_lc_block_bytes(const struct pz_lc_header *header, uint64_t block)
{
    return pz_min(PZ_LC_BLOCK_BYTES, header->bytes - block * PZ_LC_BLOCK_BYTES);
}

/* Blocks [first, first + count) of a stream. */
struct pz_lc_run {
    uint64_t first;
    size_t count;
    const uint8_t *table; /* their entries in the table of stored lengths */
};

/*
 * Reads the header of a stream of `stream_bytes`, of which `in` holds the header or all there is.
 * Checks that the table fits. The caller checks that `bytes` is what it expects.
 */
enum pz_status pz_lc_parse_header(enum pz_lc_kind kind, const uint8_t *in, uint64_t stream_bytes,
                                  struct pz_lc_header *out, struct pz_error *err);

/* Checks the run's entries and adds them up. */
enum pz_status pz_lc_measure(const struct pz_lc_header *header, const struct pz_lc_run *run,
                             uint64_t *stored_bytes, struct pz_error *err);

/* pz_lc_parse_header() and pz_lc_measure() for a whole stream in memory. */
enum pz_status pz_lc_parse_stream(enum pz_lc_kind kind, const uint8_t *in, size_t in_bytes,
                                  struct pz_lc_header *out, struct pz_error *err);

/*
 * Decodes a run that has passed pz_lc_measure(). `in` holds its blocks, followed by PZ_SLACK
 * readable bytes. A PFPL block that names a bin outside -1 < bin * step + 127 < 255 is damaged.
 */
enum pz_status pz_lc_decode_run(const struct pz_lc_header *header, const struct pz_lc_run *run,
                                const uint8_t *in, uint8_t *out, const struct pz_parallel *parallel,
                                struct pz_error *err);

/* Writes the pz_lc_table_offset() bytes that precede the table. */
void pz_lc_write_header(const struct pz_lc_header *header, uint8_t *out);

/*
 * Encodes `bytes` of input, which are whole blocks unless they end the stream. Writes an entry for
 * each block to `table`, and the blocks to `out`, which has room for `bytes`. Returns their length.
 */
size_t pz_lc_encode_run(const struct pz_lc_header *header, const uint8_t *in, size_t bytes,
                        uint8_t *table, uint8_t *out);

/* The width of PFPL's bins for an error bound, in its own logarithm. */
float pz_pfpl_step(float bound);

/* PFPL's values are the mode (0), the bound's bits and, optionally, the threshold's. */
extern const struct pz_codec pz_codec_lc, pz_codec_pfpl;

#endif
