/* MANS as an HDF5 filter: one stream in memory for each chunk. */
#ifndef PZ_CODECS_MANS_MANS_H
#define PZ_CODECS_MANS_MANS_H

#include "codecs/codec.h"
#include "codecs/mans/frame.h"

/* The filter's cd_values. Decoding ignores them, since each stream describes itself. */
enum pz_mans_value {
    PZ_MANS_VALUE_BACKEND,
    PZ_MANS_VALUE_IS_32_BIT,
    PZ_MANS_VALUE_ENCODE_THREADS,
    PZ_MANS_VALUE_DECODE_THREADS,
    PZ_MANS_VALUE_MODE,
    PZ_MANS_VALUE_DIMS,
    PZ_MANS_VALUE_NX,
    PZ_MANS_VALUE_NY,
    PZ_MANS_VALUE_NZ,
    PZ_MANS_VALUE_ELEMENTS,
    PZ_MANS_VALUE_COUNT,
};

/* The values that upstream's plugin stores for chunks of this geometry. */
void pz_mans_filter_values(const struct pz_mans_geometry *geometry, enum pz_mans_mode mode,
                           uint32_t values[PZ_MANS_VALUE_COUNT]);

/* Encoding needs the first nine values. */
extern const struct pz_codec pz_codec_mans;

#endif
