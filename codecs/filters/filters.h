/* The third-party HDF5 filters, and what they share. Callers go through codecs/codec.h. */
#ifndef PZ_CODECS_FILTERS_FILTERS_H
#define PZ_CODECS_FILTERS_FILTERS_H

#include "base/arith.h"
#include "codecs/codec.h"

extern const struct pz_codec pz_codec_bitshuffle, pz_codec_blosc, pz_codec_blosc2, pz_codec_bzip2,
    pz_codec_fletcher32, pz_codec_gzip, pz_codec_lz4, pz_codec_lzf, pz_codec_lzo, pz_codec_nbit,
    pz_codec_scaleoffset, pz_codec_shuffle, pz_codec_szip, pz_codec_zfp, pz_codec_zstd;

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

static inline enum pz_status pz_fail_checksum(uint32_t sum, uint32_t stored, struct pz_error *err)
{
    return pz_fail(err, PZ_DAMAGED, "the checksum is %08x, but %08x is stored", sum, stored);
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

static inline enum pz_status pz_coding_copy(struct pz_coding *coding, struct pz_error *err)
{
    PZ_TRY(pz_coding_claim(coding, coding->in_bytes, err));
    memcpy(coding->out, coding->in, coding->in_bytes);
    return PZ_OK;
}

/*
 * How many of `count` codes are whole in `bytes`. A stream may hold fewer than its values say,
 * after a compressor or when szip has dropped its last bytes. The pipeline judges whether they
 * suffice.
 */
static inline size_t pz_whole_codes(size_t count, size_t bytes, unsigned bits)
{
    return bits ? pz_min(count, 8 * bytes / bits) : count;
}

/*
 * Code `index` of a run of codes that have `bits` bits each (under 64), high bit first. `width` is
 * the size of the element that a code stands for. It may read into the input's PZ_SLACK.
 */
static inline uint64_t pz_packed_code(const uint8_t *codes, size_t index, unsigned bits,
                                      size_t width)
{
    size_t bit = index * bits;
    const uint8_t *at = codes + bit / 8;
    uint64_t window = pz_load_be64(at) << bit % 8;
    if (width == 8)
        window |= (uint64_t)at[8] >> (8 - bit % 8);
    return window >> 1 >> (63 - bits);
}

/* Calls an inline function with a width of 1, 2, 4 or 8 as a constant last argument. */
#define PZ_FOR_WIDTH(width, function, ...)                                                         \
    ((width) == 1   ? function(__VA_ARGS__, 1)                                                     \
     : (width) == 2 ? function(__VA_ARGS__, 2)                                                     \
     : (width) == 4 ? function(__VA_ARGS__, 4)                                                     \
                    : function(__VA_ARGS__, 8))

/* One bare LZ4 block, which the lz4, bitshuffle and blosc filters each frame in their own way. */
enum pz_status pz_lz4_decode_block(struct pz_coding *coding, struct pz_error *err);
/* The same, but faster on bit planes. It may also write the PZ_SLACK bytes after the output. */
enum pz_status pz_lz4_decode_planes(struct pz_coding *coding, struct pz_error *err);

/* The shuffle filter's decoder, which also reverses words of `swap_width` bytes unless it is 0. */
enum pz_status pz_shuffle_decode(struct pz_coding *coding, unsigned swap_width,
                                 struct pz_error *err);

bool pz_zfp_is_reversible(const struct pz_filter *filter);

#endif
