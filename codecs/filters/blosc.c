/*
 * Filter 32001: one Blosc 1 buffer. The blocks are walked here, because libblosc cannot share them
 * with our threads, inflates with zlib and sets Zstandard up anew for each.
 */
#include <blosc.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "codecs/filters/blocks.h"
#include "codecs/simd/kernels.h"

/* Offsets in the header. */
enum { VERSION, COMPRESSOR_VERSION, FLAGS, WIDTH, BYTES, BLOCK_BYTES = 8, STORED_BYTES = 12 };
enum { HEADER = BLOSC_MIN_HEADER_LENGTH, WORD = 4 };
enum { FLAG_RESERVED = 0x08, FLAG_UNSPLIT = 0x10, COMPRESSOR_SHIFT = 5 };

struct job {
    struct pz_blocks blocks;
    const struct pz_coding *coding;
    unsigned flags;
    size_t width;
    pz_decode_fn *decode_stream;
};

static __typeof__(blosc_decompress_ctx) *decompress;

/* Only when a file needs it: with Snappy and the C++ library it would add a third to every start.
 */
static void load_library(void)
{
    void *library = dlopen("libblosc.so.1", RTLD_LAZY);

    decompress = library ? dlsym(library, "blosc_decompress_ctx") : NULL;
}

/* libblosc takes only whole buffers, so the stream is wrapped as one with a single plain block. */
static enum pz_status decode_by_library(struct pz_coding *coding, unsigned compressor,
                                        struct pz_error *err)
{
    enum { STREAM = HEADER + 2 * WORD };
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_library);
    if (!decompress)
        return pz_fail(err, PZ_UNSUPPORTED, "cannot load libblosc.so.1");

    uint8_t *buffer = malloc(STREAM + coding->in_bytes + PZ_SLACK);
    if (!buffer)
        return pz_fail_memory(err);
    buffer[VERSION] = BLOSC_VERSION_FORMAT;
    buffer[COMPRESSOR_VERSION] = 1;
    buffer[FLAGS] = (uint8_t)(compressor << COMPRESSOR_SHIFT | FLAG_UNSPLIT);
    buffer[WIDTH] = 1;
    pz_store_le32(buffer + BYTES, (uint32_t)coding->out_capacity);
    pz_store_le32(buffer + BLOCK_BYTES, (uint32_t)coding->out_capacity);
    pz_store_le32(buffer + STORED_BYTES, (uint32_t)(STREAM + coding->in_bytes));
    pz_store_le32(buffer + HEADER, HEADER + WORD);
    pz_store_le32(buffer + HEADER + WORD, (uint32_t)coding->in_bytes);
    memcpy(buffer + STREAM, coding->in, coding->in_bytes + PZ_SLACK);

    int bytes = decompress(buffer, coding->out, coding->out_capacity, 1);
    free(buffer);
    if (bytes == -5)
        return pz_fail(err, PZ_UNSUPPORTED, "libblosc was built without compressor %u", compressor);
    if (bytes < 0)
        return pz_fail(err, PZ_DAMAGED, "a block is damaged");
    coding->out_bytes = (size_t)bytes;
    return PZ_OK;
}

static enum pz_status decode_blosclz(struct pz_coding *coding, struct pz_error *err)
{
    return decode_by_library(coding, BLOSC_BLOSCLZ_FORMAT, err);
}

static enum pz_status decode_snappy(struct pz_coding *coding, struct pz_error *err)
{
    return decode_by_library(coding, BLOSC_SNAPPY_FORMAT, err);
}

static pz_decode_fn *stream_decoder(unsigned compressor)
{
    switch (compressor) {
    case BLOSC_BLOSCLZ_FORMAT:
        return decode_blosclz;
    case BLOSC_LZ4_FORMAT:
        return pz_lz4_decode_block;
    case BLOSC_SNAPPY_FORMAT:
        return decode_snappy;
    case BLOSC_ZLIB_FORMAT:
        return pz_codec_gzip.decode;
    case BLOSC_ZSTD_FORMAT:
        return pz_codec_zstd.decode;
    default:
        return NULL;
    }
}

/* A full block is one stream for each byte of the element. Old buffers have no flag to say so. */
static size_t stream_count(const struct job *job, size_t bytes)
{
    bool split = !(job->flags & FLAG_UNSPLIT) && bytes == job->blocks.block_bytes &&
                 job->width <= 16 && bytes / job->width >= 128;

    return split ? job->width : 1;
}

static enum pz_status decode_streams(const struct job *job, size_t block, uint8_t *out,
                                     size_t bytes, struct pz_error *err)
{
    const uint8_t *in = job->coding->in;
    size_t in_bytes = job->coding->in_bytes, offset = pz_load_le32(in + HEADER + block * WORD);
    size_t streams = stream_count(job, bytes), share = bytes / streams;

    if (bytes % streams)
        return pz_fail(err, PZ_DAMAGED, "a block of %zu bytes has no %zu parts", bytes, streams);
    for (size_t at = 0; at < bytes; at += share) {
        if (offset + WORD > in_bytes || offset + WORD + pz_load_le32(in + offset) > in_bytes)
            return pz_fail_truncated(err);
        size_t length = pz_load_le32(in + offset);

        /*
         * No compressor grows a stream more than Snappy does. Without this limit a damaged buffer
         * could point many tiny blocks at one long stream, and take quadratic time.
         */
        if (length > share + share / 6 + 32)
            return pz_fail(err, PZ_DAMAGED, "%zu bytes are stored in %zu", share, length);
        offset += WORD;
        if (length == share)
            memcpy(out + at, in + offset, share);
        else
            PZ_TRY(pz_block_decode(job->decode_stream, in + offset, length, out + at, share, err));
        offset += length;
    }
    return PZ_OK;
}

static enum pz_status decode_run(const struct pz_blocks *blocks, const struct pz_run *run,
                                 struct pz_error *err)
{
    const struct job *job = PZ_CONTAINER(blocks, const struct job, blocks);

    for (size_t at = run->bytes.start; at < run->bytes.end; at += blocks->block_bytes) {
        size_t bytes = pz_min(blocks->block_bytes, run->bytes.end - at);
        size_t count = bytes / job->width, whole = count * job->width;
        bool by_byte = job->flags & BLOSC_DOSHUFFLE && job->width > 1;
        bool by_bit = job->flags & BLOSC_DOBITSHUFFLE && count % 8 == 0;
        uint8_t *out = job->coding->out + at, *plain = by_byte || by_bit ? run->scratch : out;

        if (pz_range_skips(job->coding->wanted, at, bytes))
            continue;
        PZ_TRY(decode_streams(job, at / blocks->block_bytes, plain, bytes, err));
        if (by_byte)
            pz_byte_kernels()->unshuffle(out, &(struct pz_planes){plain, count, job->width, 0},
                                         count);
        else if (by_bit)
            pz_unshuffle_bits(pz_byte_kernels(), out, plain, count, job->width);
        else
            continue;
        memcpy(out + whole, plain + whole, bytes - whole);
    }
    return PZ_OK;
}

static enum pz_status decode_blocks(const struct pz_coding *coding, struct pz_error *err)
{
    const uint8_t *header = coding->in;
    unsigned flags = header[FLAGS];
    struct job job = {
        .blocks = {coding->out_bytes, pz_load_le32(header + BLOCK_BYTES),
                   flags & (BLOSC_DOSHUFFLE | BLOSC_DOBITSHUFFLE), decode_run},
        .coding = coding,
        .flags = flags,
        .width = header[WIDTH],
        .decode_stream = stream_decoder(flags >> COMPRESSOR_SHIFT),
    };
    size_t block_bytes = job.blocks.block_bytes;

    if (!job.decode_stream || header[COMPRESSOR_VERSION] != 1)
        return pz_fail(err, PZ_UNSUPPORTED, "version %u of compressor %u is unknown",
                       header[COMPRESSOR_VERSION], flags >> COMPRESSOR_SHIFT);
    if (job.width == 0 || block_bytes == 0 ||
        block_bytes > pz_min(coding->out_bytes, BLOSC_MAX_BLOCKSIZE))
        return pz_fail(err, PZ_DAMAGED, "blocks of %zu bytes with elements of %zu are impossible",
                       block_bytes, job.width);
    if (HEADER + WORD * pz_div_up(coding->out_bytes, block_bytes) > coding->in_bytes)
        return pz_fail_truncated(err);
    return pz_blocks_decode(&job.blocks, coding->parallel, err);
}

static uint64_t declared_bytes(const struct pz_filter *filter, const uint8_t *in, size_t in_bytes)
{
    (void)filter;
    return in_bytes < HEADER ? 0 : pz_load_le32(in + BYTES);
}

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    const uint8_t *header = coding->in;

    if (coding->in_bytes < HEADER || pz_load_le32(header + STORED_BYTES) > coding->in_bytes)
        return pz_fail_truncated(err);
    if (header[VERSION] != BLOSC_VERSION_FORMAT || header[FLAGS] & FLAG_RESERVED)
        return pz_fail(err, PZ_UNSUPPORTED, "format %u with flags %#x is unknown", header[VERSION],
                       header[FLAGS]);
    PZ_TRY(pz_coding_claim(coding, pz_load_le32(header + BYTES), err));

    /* Like the filter, ignore whatever follows the buffer. */
    struct pz_coding buffer = *coding;
    buffer.in_bytes = pz_load_le32(header + STORED_BYTES);
    if (!(header[FLAGS] & BLOSC_MEMCPYED))
        return decode_blocks(&buffer, err);
    if (buffer.in_bytes != HEADER + coding->out_bytes)
        return pz_fail(err, PZ_DAMAGED, "the sizes of an uncompressed buffer disagree");
    memcpy(coding->out, header + HEADER, coding->out_bytes);
    return PZ_OK;
}

const struct pz_codec pz_codec_blosc = {
    .id = PZ_FILTER_BLOSC,
    .name = "blosc",
    .decode = decode,
    .declared_bytes = declared_bytes,
};
