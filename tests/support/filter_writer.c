#include "tests/support/filter_writer.h"

#include <blosc.h>
#include <bzlib.h>
#include <libdeflate.h>
#include <lz4.h>
#include <lzf.h>
#include <zstd.h>
#ifdef PZ_WITH_LZO
#include <lzo/lzo1x.h>
#endif

#include "base/arith.h"
#include "tests/support/buffers.h"
#include "tests/support/shuffles.h"

struct written sample_chunk(size_t bytes, uint64_t seed)
{
    struct rng rng = {seed};
    uint8_t *chunk = guarded_new(bytes + PZ_SLACK);

    rng_fill(&rng, chunk, bytes);
    for (size_t at = 0; at < bytes / 2; at++)
        chunk[at] = at % 2 ? at >> 9 : (at >> 5) + chunk[at] % 3;
    memset(chunk + bytes / 2, 7, bytes / 4);
    return (struct written){chunk, bytes};
}

static size_t write_lz4_block(uint8_t *out, const uint8_t *in, size_t bytes)
{
    return (size_t)LZ4_compress_default((const char *)in, (char *)out, (int)bytes,
                                        LZ4_compressBound((int)bytes));
}

static size_t write_lz4(uint8_t *out, const uint8_t *in, size_t bytes, size_t block)
{
    size_t length = 12;

    pz_store_be64(out, bytes);
    pz_store_be32(out + 8, (uint32_t)block);
    for (size_t at = 0; at < bytes; at += block) {
        size_t plain = pz_min(block, bytes - at);
        size_t coded = pz_min(write_lz4_block(out + length + 4, in + at, plain), plain);

        if (coded == plain)
            memcpy(out + length + 4, in + at, plain);
        pz_store_be32(out + length, (uint32_t)coded);
        length += 4 + coded;
    }
    return length;
}

static size_t write_bitshuffle(uint8_t *out, const uint8_t *in, size_t bytes,
                               const uint32_t values[5])
{
    size_t width = values[2], compressor = values[4], length = 0, at = 0;
    size_t block = values[3] ? values[3] : pz_max(8192 / width & ~(size_t)7, 128);
    uint8_t *planes = guarded_new(block * width);

    if (compressor) {
        pz_store_be64(out, bytes);
        pz_store_be32(out + 8, (uint32_t)(block * width));
        length = 12;
    }
    while (bytes - at >= 8 * width) {
        size_t count = pz_min(block, (bytes - at) / width & ~(size_t)7), coded = count * width;

        reference_shuffle_bits(compressor ? planes : out + length, in + at, count, width);
        at += coded;
        if (compressor) {
            coded = compressor == 2 ? write_lz4_block(out + length + 4, planes, coded)
                                    : ZSTD_compress(out + length + 4, ZSTD_compressBound(coded),
                                                    planes, coded, 1);
            pz_store_be32(out + length, (uint32_t)coded);
            length += 4;
        }
        length += coded;
    }
    guarded_free(planes);
    memcpy(out + length, in + at, bytes - at);
    return length + bytes - at;
}

static size_t write_blosc(uint8_t *out, size_t room, const uint8_t *in, size_t bytes,
                          const uint32_t values[7])
{
    const char *compressor;

    CHECK(blosc_compcode_to_compname((int)values[6], &compressor) >= 0, "no such compressor");
    return (size_t)blosc_compress_ctx((int)values[4], (int)values[5], values[2], bytes, in, out,
                                      room, compressor, values[0], 1);
}

static size_t write_zlib(uint8_t *out, size_t room, const uint8_t *in, size_t bytes, int level)
{
    struct libdeflate_compressor *deflater = libdeflate_alloc_compressor(level);
    size_t length = libdeflate_zlib_compress(deflater, in, bytes, out, room);

    libdeflate_free_compressor(deflater);
    return length;
}

static size_t write_into(uint8_t *out, size_t room, const struct pz_filter *filter,
                         const uint8_t *in, size_t bytes)
{
    const uint32_t *values = filter->values;
    unsigned length = (unsigned)room;

    switch (filter->id) {
    case PZ_FILTER_GZIP:
        return write_zlib(out, room, in, bytes, (int)values[0]);
    case PZ_FILTER_SHUFFLE:
        reference_shuffle(out, in, bytes, values[0]);
        return bytes;
    case PZ_FILTER_FLETCHER32:
        memcpy(out, in, bytes);
        pz_store_le32(out + bytes, reference_fletcher32(in, bytes));
        return bytes + 4;
#ifdef PZ_WITH_LZO
    case PZ_FILTER_LZO: {
        static lzo_align_t work[LZO1X_1_MEM_COMPRESS / sizeof(lzo_align_t) + 1];
        lzo_uint coded = room;

        return lzo1x_1_compress(in, bytes, out, &coded, work) == LZO_E_OK ? coded : 0;
    }
#endif
    case PZ_FILTER_BZIP2:
        return BZ2_bzBuffToBuffCompress((char *)out, &length, (char *)in, (unsigned)bytes,
                                        (int)values[0], 0, 0) == BZ_OK
                   ? length
                   : 0;
    case PZ_FILTER_LZF:
        return lzf_compress(in, (unsigned)bytes, out, length);
    case PZ_FILTER_BLOSC:
        return write_blosc(out, room, in, bytes, values);
    case PZ_FILTER_LZ4:
        return write_lz4(out, in, bytes, values[0] ? values[0] : bytes);
    case PZ_FILTER_BITSHUFFLE:
        return write_bitshuffle(out, in, bytes, values);
    case PZ_FILTER_ZSTD:
        return ZSTD_compress(out, room, in, bytes, (int)values[0]);
    default:
        return 0;
    }
}

struct written filter_write(const struct pz_filter *filter, const uint8_t *in, size_t bytes)
{
    size_t room = 5 * bytes + 4096;
    uint8_t *out = guarded_new(room);
    size_t length = write_into(out, room, filter, in, bytes);

    CHECK(length > 0 && length <= room, "filter %u cannot write %zu bytes", filter->id, bytes);
    struct written written = {guarded_input(out, length), length};
    guarded_free(out);
    return written;
}

size_t backwards_parts;

static unsigned four(const struct pz_parallel *self)
{
    (void)self;
    return 4;
}

static enum pz_status run_backwards(const struct pz_parallel *self, size_t count, pz_part_fn *part,
                                    void *arg, struct pz_error *err)
{
    (void)self;
    backwards_parts += count;
    while (count-- > 0)
        PZ_TRY(part(arg, count, err));
    return PZ_OK;
}

const struct pz_parallel backwards = {four, run_backwards};
