/* The blocks of a Blosc buffer. Blosc 2 stores them as Blosc 1 does, under a longer header. */
#ifndef PZ_CODECS_FILTERS_BLOSC_H
#define PZ_CODECS_FILTERS_BLOSC_H

#include "codecs/filters/blocks.h"

enum { PZ_BLOSC_HEADER = 16, PZ_BLOSC2_HEADER = 32 };

struct pz_blosc {
    const uint8_t *in;
    size_t in_bytes, header_bytes;
    size_t bytes, block_bytes, width; /* decoded: of all, of a full block, and of an element */
    bool by_byte, by_bit;             /* how each block is shuffled */
};

/* Reads the part of the header that both versions have. */
enum pz_status pz_blosc_open(const uint8_t *in, size_t in_bytes, size_t header_bytes,
                             struct pz_blosc *out, struct pz_error *err);
/* Whether it is stored as it is, and so not filtered either. */
bool pz_blosc_is_plain(const struct pz_blosc *buffer);
/* To be passed before any block is decoded. */
enum pz_status pz_blosc_check(const struct pz_blosc *buffer, struct pz_error *err);
/* Decodes the block that starts at byte `at`. `scratch` holds one block. */
enum pz_status pz_blosc_decode_block(const struct pz_blosc *buffer, size_t at, uint8_t *out,
                                     uint8_t *scratch, struct pz_error *err);

#endif
