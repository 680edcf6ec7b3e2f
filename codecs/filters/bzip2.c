/* Filter 307: a bzip2 stream. */
#include <bzlib.h>
#include <limits.h>

#include "codecs/filters/filters.h"

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    unsigned bytes = (unsigned)pz_min(coding->out_capacity, UINT_MAX);

    switch (BZ2_bzBuffToBuffDecompress((char *)coding->out, &bytes, (char *)coding->in,
                                       (unsigned)pz_min(coding->in_bytes, UINT_MAX), 0, 0)) {
    case BZ_OK:
        coding->out_bytes = bytes;
        return PZ_OK;
    case BZ_OUTBUFF_FULL:
        return pz_fail_capacity(coding, err);
    case BZ_UNEXPECTED_EOF:
        return pz_fail_truncated(err);
    case BZ_MEM_ERROR:
        return pz_fail_memory(err);
    default:
        return pz_fail(err, PZ_DAMAGED, "the bzip2 stream is damaged");
    }
}

const struct pz_codec pz_codec_bzip2 = {
    .id = PZ_FILTER_BZIP2,
    .name = "bzip2",
    .decode = decode,
};
