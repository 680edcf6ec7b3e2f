/*
 * The framing of a MANS stream: its header, the fixed part of its entropy stage and the layout of
 * its payload. Nothing here decodes, and each function checks all that it can see.
 */
#ifndef PZ_CODECS_MANS_FRAME_H
#define PZ_CODECS_MANS_FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "codecs/mans/geometry.h"

enum pz_mans_codec { PZ_MANS_MAPPED = 1, PZ_MANS_PLAIN, PZ_MANS_AMD };
enum pz_mans_mode { PZ_MANS_P, PZ_MANS_R };

enum {
    PZ_MANS_HEADER_BYTES = 40,
    PZ_MANS_FRAME_BYTES = 584, /* the most that pz_mans_frame_parse() looks at */

    /* P-mode */
    PZ_RANS_BLOCK = 4096,
    PZ_RANS_LANES = 32,
    PZ_RANS_PRECISION = 10,
    PZ_RANS_SLOTS = 1 << PZ_RANS_PRECISION,
    PZ_RANS_STATE_MIN = 1 << 15,
    PZ_RANS_STATES_BYTES = 4 * PZ_RANS_LANES, /* for each block */
    PZ_RANS_ENTRY_BYTES = 8,                  /* likewise */
    PZ_RANS_FREQUENCIES_AT = 72,
    PZ_RANS_STATES_AT = 584,

    /* R-mode */
    PZ_FSE_BLOCK = 32768,
    PZ_FSE_BLOCKS_AT = 60,
    PZ_FSE_BLOCK_HEADER_BYTES = 9,
    PZ_FSE_LOG_MIN = 5,
    PZ_FSE_LOG_MAX = 12,
    /* A full count table, and the longest code for every byte. */
    PZ_FSE_BODY_BYTES_MAX = 1024 + PZ_FSE_BLOCK * PZ_FSE_LOG_MAX / 8,
};

/* Positions count from the start of the stream. */
struct pz_mans_frame {
    enum pz_mans_mode mode;
    bool mapped; /* false for codec 2, whose payload is the array itself */
    struct pz_mans_geometry geometry;
    uint64_t raw_bytes, stream_bytes, payload_bytes;
    uint32_t block_bytes; /* of the payload, in each block but the last */
    uint64_t blocks;
    struct {
        uint64_t directory_at, words_at;
        uint64_t words;
        uint16_t frequencies[256];
    } rans;
};

/*
 * `start` holds the first PZ_MANS_FRAME_BYTES of a stream, or all of a shorter one. The caller
 * compares `raw_bytes` with what it expects; that bounds all the other sizes.
 */
enum pz_status pz_mans_frame_parse(const uint8_t *start, uint64_t stream_bytes,
                                   struct pz_mans_frame *out, struct pz_error *err);

/* The header's raw size, unverified. 0 if the stream is too short to have one. */
uint64_t pz_mans_declared_bytes(const uint8_t *start, uint64_t stream_bytes);

PZ_MANS_INLINE uint32_t pz_mans_block_bytes(const struct pz_mans_frame *frame, uint64_t block)
{
    return pz_mans_clip(frame->payload_bytes, block * frame->block_bytes, frame->block_bytes);
}

/*
 * Find where a mapped payload's sections lie. The tile offsets are still encoded then, so the
 * caller checks later that the first is 0 and the last is `signal_units`. The legacy layout, of the
 * early CUDA encoder, is tried only after the usual one has failed.
 */
enum pz_status pz_mans_layout_parse(const struct pz_mans_frame *frame, struct pz_mans_layout *out,
                                    struct pz_error *err);
enum pz_status pz_mans_layout_parse_legacy(const struct pz_mans_frame *frame,
                                           struct pz_mans_layout *out, struct pz_error *err);

struct pz_rans_block {
    uint64_t words_at;
    uint32_t words;
    uint32_t bytes; /* decoded */
};

/* `entry` is the block's PZ_RANS_ENTRY_BYTES of the directory. */
enum pz_status pz_rans_block_parse(const struct pz_mans_frame *frame, uint64_t block,
                                   const uint8_t *entry, struct pz_rans_block *out,
                                   struct pz_error *err);

/*
 * Builds rANS's decoding table. Each slot has a symbol in bits 0-7, the slot's position among that
 * symbol's slots in bits 8-19, and the symbol's frequency above those.
 */
void pz_rans_slots_build(const uint16_t frequencies[256], uint32_t slots[PZ_RANS_SLOTS]);

enum pz_fse_kind { PZ_FSE_CODED, PZ_FSE_STORED, PZ_FSE_RUN };

struct pz_fse_block {
    enum pz_fse_kind kind;
    uint32_t bytes; /* decoded */
    uint64_t body_at;
    uint32_t body_bytes; /* the next block follows */
};

/* `header` is the stream from position `at`, and is read only if the stream has room for one. */
enum pz_status pz_fse_block_parse(const struct pz_mans_frame *frame, uint64_t block, uint64_t at,
                                  const uint8_t *header, struct pz_fse_block *out,
                                  struct pz_error *err);

struct pz_fse_counts {
    uint32_t log;
    uint32_t symbols;   /* the highest one present, plus 1 */
    int16_t count[256]; /* -1 for a rare symbol, which has one cell */
};

/* Reads the table that opens a coded body, and gives its size. Up to 8 bytes more are loaded. */
enum pz_status pz_fse_counts_parse(const uint8_t *body, size_t body_bytes,
                                   struct pz_fse_counts *out, size_t *table_bytes,
                                   struct pz_error *err);

#endif
