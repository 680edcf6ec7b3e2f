/* Compressors that HDF5 has too, but frames in another way. */
#include <libdeflate.h>

#include "codecs/zarr/zarr.h"

/* RFC 1952: one or more members, each with its own checksum. */
static enum pz_status decode_gzip(struct pz_coding *coding, struct pz_error *err)
{
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    enum libdeflate_result result;
    size_t at = 0;

    if (!inflater)
        return pz_fail_memory(err);
    coding->out_bytes = 0;
    do {
        size_t taken = 0, given = 0;
        result = libdeflate_gzip_decompress_ex(
            inflater, coding->in + at, coding->in_bytes - at, coding->out + coding->out_bytes,
            coding->out_capacity - coding->out_bytes, &taken, &given);
        at += taken;
        coding->out_bytes += given;
    } while (result == LIBDEFLATE_SUCCESS && at < coding->in_bytes && coding->in[at] != 0);
    libdeflate_free_decompressor(inflater);
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE)
        return pz_fail_capacity(coding, err);
    return result == LIBDEFLATE_SUCCESS ? PZ_OK
                                        : pz_fail(err, PZ_DAMAGED, "the gzip stream is damaged");
}

/* numcodecs' LZ4: the decoded size, then one block. */
static enum pz_status decode_lz4(struct pz_coding *coding, struct pz_error *err)
{
    if (coding->in_bytes < sizeof(uint32_t))
        return pz_fail_truncated(err);
    PZ_TRY(pz_coding_claim(coding, pz_load_le32(coding->in), err));

    struct pz_coding block = {.in = coding->in + sizeof(uint32_t),
                              .in_bytes = coding->in_bytes - sizeof(uint32_t),
                              .out = coding->out,
                              .out_capacity = coding->out_bytes};
    PZ_TRY(pz_lz4_decode_block(&block, err));
    return block.out_bytes == coding->out_bytes ? PZ_OK : pz_fail_truncated(err);
}

const struct pz_codec pz_codec_gzip_file = {
    .id = PZ_FILTER_GZIP_FILE,
    .name = "gzip",
    .decode = decode_gzip,
};

const struct pz_codec pz_codec_lz4_sized = {
    .id = PZ_FILTER_LZ4_SIZED,
    .name = "lz4",
    .decode = decode_lz4,
};
