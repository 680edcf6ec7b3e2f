/* Filter 1: a zlib stream, despite the name. */
#include <libdeflate.h>

#include "codecs/filters/filters.h"

enum { DEFAULT_LEVEL = 4, HIGHEST_LEVEL = 9 };

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();

    if (!inflater)
        return pz_fail_memory(err);
    enum libdeflate_result result =
        libdeflate_zlib_decompress(inflater, coding->in, coding->in_bytes, coding->out,
                                   coding->out_capacity, &coding->out_bytes);
    libdeflate_free_decompressor(inflater);
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE)
        return pz_fail_capacity(coding, err);
    if (result != LIBDEFLATE_SUCCESS)
        return pz_fail(err, PZ_DAMAGED, "the zlib stream is damaged");
    return PZ_OK;
}

static enum pz_status encode(struct pz_coding *coding, struct pz_error *err)
{
    uint32_t level = pz_filter_value(coding->filter, 0, DEFAULT_LEVEL);

    if (level > HIGHEST_LEVEL)
        return pz_fail(err, PZ_USAGE, "level %u is above %d", level, HIGHEST_LEVEL);
    struct libdeflate_compressor *deflater = libdeflate_alloc_compressor((int)level);
    if (!deflater)
        return pz_fail_memory(err);
    coding->out_bytes = libdeflate_zlib_compress(deflater, coding->in, coding->in_bytes,
                                                 coding->out, coding->out_capacity);
    libdeflate_free_compressor(deflater);
    return coding->out_bytes ? PZ_OK : pz_fail_capacity(coding, err);
}

static size_t encode_bound(const struct pz_filter *filter, size_t in_bytes)
{
    (void)filter;
    return libdeflate_zlib_compress_bound(NULL, in_bytes);
}

const struct pz_codec pz_codec_gzip = {
    .id = PZ_FILTER_GZIP,
    .name = "gzip",
    .decode = decode,
    .encode = encode,
    .encode_bound = encode_bound,
};
