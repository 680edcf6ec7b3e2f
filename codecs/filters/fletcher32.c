/* Filter 3: a checksum after the payload. */
#include "codecs/filters/filters.h"
#include "codecs/simd/kernels.h"

static enum pz_status verify(const uint8_t *in, size_t *bytes, struct pz_error *err)
{
    if (*bytes < sizeof(uint32_t))
        return pz_fail_truncated(err);
    *bytes -= sizeof(uint32_t);

    uint32_t stored = pz_load_le32(in + *bytes), sum = pz_fletcher32(pz_byte_kernels(), in, *bytes);
    /* HDF5 before 1.6.3 exchanged the bytes of each half, and libhdf5 still accepts that. */
    uint32_t old_sum = (sum & 0x00FF00FF) << 8 | (sum >> 8 & 0x00FF00FF);

    return stored == sum || stored == old_sum ? PZ_OK : pz_fail_checksum(sum, stored, err);
}

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    size_t bytes = coding->in_bytes;

    PZ_TRY(verify(coding->in, &bytes, err));
    PZ_TRY(pz_coding_claim(coding, bytes, err));
    memcpy(coding->out, coding->in, bytes);
    return PZ_OK;
}

const struct pz_codec pz_codec_fletcher32 = {
    .id = PZ_FILTER_FLETCHER32,
    .name = "fletcher32",
    .decode = decode,
    .verify = verify,
};
