/* Filter 32000, which comes with h5py: a bare LZF stream. */
#include <errno.h>
#include <limits.h>
#include <lzf.h>

#include "codecs/filters/filters.h"

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    /* liblzf reads one byte before it looks at the length. */
    if (coding->in_bytes == 0)
        return pz_fail_truncated(err);
    if (coding->in_bytes > UINT_MAX)
        return pz_fail(err, PZ_UNSUPPORTED, "the stream is longer than 4 GiB");

    errno = 0;
    coding->out_bytes = lzf_decompress(coding->in, (unsigned)coding->in_bytes, coding->out,
                                       (unsigned)pz_min(coding->out_capacity, UINT_MAX));
    if (coding->out_bytes)
        return PZ_OK;
    if (errno == E2BIG)
        return pz_fail_capacity(coding, err);
    return pz_fail(err, PZ_DAMAGED, "the LZF stream is damaged");
}

static uint64_t declared_bytes(const struct pz_filter *filter, const uint8_t *in, size_t in_bytes)
{
    (void)in;
    (void)in_bytes;
    return pz_filter_value(filter, 2, 0);
}

const struct pz_codec pz_codec_lzf = {
    .id = PZ_FILTER_LZF,
    .name = "lzf",
    .decode = decode,
    .declared_bytes = declared_bytes,
};
