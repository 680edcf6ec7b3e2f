/*
 * Decodes zfp's lossy streams of floats and doubles in two or three dimensions, which is what it is
 * mostly used for. The result is libzfp's, bit for bit. That library takes one bit at a time, both
 * from the stream and into each value, and is several times slower.
 */
#ifndef PZ_CODECS_FILTERS_ZFP_FLOATS_H
#define PZ_CODECS_FILTERS_ZFP_FLOATS_H

#include <stddef.h>
#include <stdint.h>

struct pz_zfp_floats {
    unsigned width, rank; /* 4 or 8, and 2 or 3 */
    size_t sizes[3];      /* the fastest axis first; the last is 1 at rank 2 */
    /* As in zfp_stream. `most_bits` must exceed the 12 that a block's exponent can take. */
    unsigned least_bits, most_bits, most_planes;
    int least_exponent;
};

/*
 * Starts at bit `position` of `in`, which is followed by PZ_SLACK readable bytes. Returns the bit
 * at which it stopped, which for a truncated stream lies past the end.
 */
size_t pz_zfp_decode_floats(const struct pz_zfp_floats *field, const uint8_t *in, size_t in_bytes,
                            size_t position, uint8_t *out);

#endif
