/* The third-party HDF5 filters, and what they share. Callers go through codecs/codec.h. */
#ifndef PZ_CODECS_FILTERS_FILTERS_H
#define PZ_CODECS_FILTERS_FILTERS_H

#include "base/arith.h"
#include "codecs/codec.h"

extern const struct pz_codec pz_codec_bitshuffle, pz_codec_blosc, pz_codec_bzip2,
    pz_codec_fletcher32, pz_codec_gzip, pz_codec_lz4, pz_codec_lzf, pz_codec_lzo,
    pz_codec_scaleoffset, pz_codec_shuffle, pz_codec_zfp, pz_codec_zstd;

/* Older writers store fewer values. */
static inline uint32_t pz_filter_value(const struct pz_filter *filter, size_t index,
                                       uint32_t absent)
{
    return index < filter->value_count ? filter->values[index] : absent;
}

static inline enum pz_status pz_fail_truncated(struct pz_error *err)
{
    return pz_fail(err, PZ_DAMAGED, "the stream ends too soon");
}

static inline enum pz_status pz_fail_capacity(const struct pz_coding *coding, struct pz_error *err)
{
    return pz_fail(err, PZ_TOO_LARGE, "the stream gives more than %zu bytes", coding->out_capacity);
}

/* Sets `out_bytes` for a stream that declares its size, if there is room. */
static inline enum pz_status pz_coding_claim(struct pz_coding *coding, uint64_t bytes,
                                             struct pz_error *err)
{
    if (bytes > coding->out_capacity)
        return pz_fail_capacity(coding, err);
    coding->out_bytes = bytes;
    return PZ_OK;
}

/* One bare LZ4 block, which the lz4, bitshuffle and blosc filters each frame in their own way. */
enum pz_status pz_lz4_decode_block(struct pz_coding *coding, struct pz_error *err);

/* The shuffle filter's decoder, which also reverses words of `swap_width` bytes unless it is 0. */
enum pz_status pz_shuffle_decode(struct pz_coding *coding, unsigned swap_width,
                                 struct pz_error *err);

/* Checks the sum at the end of `in`, and takes it off `*bytes`. */
enum pz_status pz_fletcher32_verify(const uint8_t *in, size_t *bytes, struct pz_error *err);

bool pz_zfp_is_reversible(const struct pz_filter *filter);

#endif
