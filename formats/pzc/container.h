/* What precedes the payload of a `.pzc` file: a magic number, a length and a JSON object. */
#ifndef PZ_FORMATS_PZC_CONTAINER_H
#define PZ_FORMATS_PZC_CONTAINER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "volume/array.h"

#define PZ_PZC_MAGIC "PZC1"

enum {
    PZ_PZC_PREFIX_BYTES = 12, /* the magic number and the metadata's length */
    PZ_PZC_METADATA_MAX = 1 << 20,
    PZ_PZC_PARAMS_MAX = 16,
};

enum pz_pzc_codec_id { PZ_PZC_LC, PZ_PZC_PFPL, PZ_PZC_MANS };
enum pz_pzc_delta { PZ_PZC_DELTA_NONE, PZ_PZC_DELTA_INT16, PZ_PZC_DELTA_OFFSET };

struct pz_pzc_meta {
    enum pz_pzc_codec_id codec;
    char backend[32];      /* where it was written, cut to fit; written as "cpu" if empty */
    struct pz_array array; /* of rank 1 or more, and passes pz_array_check() */
    size_t param_count;
    uint32_t params[PZ_PZC_PARAMS_MAX];
    bool has_preprocess; /* the earliest files lack the key */
    enum pz_pzc_delta delta;
    bool clipped; /* the writer clipped differences, so the array is not the original */
    uint64_t clipped_count;
};

const char *pz_pzc_codec_name(enum pz_pzc_codec_id codec);
const char *pz_pzc_delta_name(enum pz_pzc_delta delta); /* NULL for none */

/* What the encoding adds to each difference, for codecs/delta.h. */
static inline uint16_t pz_pzc_delta_bias(enum pz_pzc_delta delta)
{
    return delta == PZ_PZC_DELTA_OFFSET ? 0x8000 : 0;
}

/* `prefix` holds the start of a file of `file_bytes`: PZ_PZC_PREFIX_BYTES, or all there is. */
enum pz_status pz_pzc_parse_prefix(const uint8_t *prefix, uint64_t file_bytes,
                                   size_t *metadata_bytes, struct pz_error *err);
enum pz_status pz_pzc_parse_metadata(const uint8_t *text, size_t length, struct pz_pzc_meta *out,
                                     struct pz_error *err);

/* The prefix and the metadata as PhotonZip writes them, for free(). The payload follows. */
enum pz_status pz_pzc_make_header(const struct pz_pzc_meta *meta, uint8_t **out, size_t *length,
                                  struct pz_error *err);

#endif
