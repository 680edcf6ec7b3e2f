/* The blocks of P-mode, which are those of the dietgpu library. */
#ifndef PZ_CODECS_MANS_RANS_ENCODE_H
#define PZ_CODECS_MANS_RANS_ENCODE_H

#include "codecs/mans/frame.h"

enum {
    PZ_RANS_PADDING_WORDS = 8,
    /*
     * A block's words at the worst rate of 10 bits a byte, their padding, and one spare: the
     * encoder stores a word before it knows whether to keep it.
     */
    PZ_RANS_WORDS_MAX = PZ_RANS_BLOCK * PZ_RANS_PRECISION / 16 + PZ_RANS_PADDING_WORDS,
};

struct pz_rans_encoder {
    uint16_t frequencies[256];
    struct pz_rans_symbol {
        uint32_t limit;      /* the lowest state that must give up a word first */
        uint32_t reciprocal; /* of the frequency, with `shift` */
        uint16_t shift, start;
        uint32_t others; /* the slots of all other symbols */
    } symbols[256];
};

/* Adds the number of times that each value occurs. */
void pz_mans_count_bytes(const uint8_t *in, size_t bytes, uint32_t counts[256]);

/* Chooses upstream's frequencies for a payload of `total` bytes, above 0. */
void pz_rans_encoder_init(struct pz_rans_encoder *encoder, const uint32_t counts[256],
                          size_t total);

/* Writes a block's states and its words, zero-padded. Yields the words without the padding. */
size_t pz_rans_encode(const struct pz_rans_encoder *encoder, const uint8_t *in, size_t bytes,
                      uint8_t *states_out, uint8_t *words_out);

#endif
