/* Filter 305, from PyTables: a bare LZO1X stream. liblzo2 is GPL, so it can be left out. */
#include "codecs/filters/filters.h"

#ifdef PZ_WITH_LZO
#include <lzo/lzo1x.h>

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    lzo_uint bytes = coding->out_capacity;

    if (lzo_init() != LZO_E_OK)
        return pz_fail(err, PZ_UNSUPPORTED, "liblzo2 does not match its headers");
    switch (lzo1x_decompress_safe(coding->in, coding->in_bytes, coding->out, &bytes, NULL)) {
    case LZO_E_OK:
        coding->out_bytes = bytes;
        return PZ_OK;
    case LZO_E_OUTPUT_OVERRUN:
        return pz_fail_capacity(coding, err);
    case LZO_E_INPUT_OVERRUN:
        return pz_fail_truncated(err);
    default:
        return pz_fail(err, PZ_DAMAGED, "the LZO stream is damaged");
    }
}

const struct pz_codec pz_codec_lzo = {
    .id = PZ_FILTER_LZO,
    .name = "lzo",
    .decode = decode,
};
#endif
