/* Zarr 3's checksum after the payload. */
#include "codecs/simd/crc32c.h"

#include "codecs/zarr/zarr.h"

static enum pz_status verify(const uint8_t *in, size_t *bytes, struct pz_error *err)
{
    if (*bytes < sizeof(uint32_t))
        return pz_fail_truncated(err);
    *bytes -= sizeof(uint32_t);

    uint32_t stored = pz_load_le32(in + *bytes), sum = pz_crc32c(pz_cpu_best(), in, *bytes);
    return stored == sum ? PZ_OK : pz_fail_checksum(sum, stored, err);
}

const struct pz_codec pz_codec_crc32c = {
    .id = PZ_FILTER_CRC32C,
    .name = "crc32c",
    .verify = verify,
};
