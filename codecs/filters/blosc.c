/*
 * Filter 32001: one Blosc 1 buffer. The blocks are walked here, because libblosc cannot share them
 * with our threads, inflates with zlib and sets Zstandard up anew for each.
 */
#include "codecs/filters/blosc.h"

#include <blosc.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "codecs/simd/kernels.h"

/* Offsets in the header. */
enum { VERSION, COMPRESSOR_VERSION, FLAGS, WIDTH, BYTES, BLOCK_BYTES = 8, STORED_BYTES = 12 };
enum { HEADER = PZ_BLOSC_HEADER, WORD = 4 };
enum { FLAG_RESERVED = 0x08, FLAG_UNSPLIT = 0x10, COMPRESSOR_SHIFT = 5 };

struct job {
    struct pz_blocks blocks;
    struct pz_blosc buffer;
    const struct pz_coding *coding;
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

enum pz_status pz_blosc_open(const uint8_t *in, size_t in_bytes, size_t header_bytes,
                             struct pz_blosc *out, struct pz_error *err)
{
    /* Like the filter, ignore whatever follows the buffer. */
    size_t stored = in_bytes < header_bytes ? 0 : pz_load_le32(in + STORED_BYTES);

    if (stored < header_bytes || stored > in_bytes)
        return pz_fail_truncated(err);
    *out = (struct pz_blosc){.in = in,
                             .in_bytes = stored,
                             .header_bytes = header_bytes,
                             .bytes = pz_load_le32(in + BYTES),
                             .block_bytes = pz_load_le32(in + BLOCK_BYTES),
                             .width = in[WIDTH]};
    return PZ_OK;
}

bool pz_blosc_is_plain(const struct pz_blosc *buffer)
{
    return buffer->in[FLAGS] & BLOSC_MEMCPYED;
}

enum pz_status pz_blosc_check(const struct pz_blosc *buffer, struct pz_error *err)
{
    unsigned compressor = buffer->in[FLAGS] >> COMPRESSOR_SHIFT;

    if (buffer->width == 0 || buffer->block_bytes == 0 ||
        buffer->block_bytes > pz_min(buffer->bytes, BLOSC_MAX_BLOCKSIZE))
        return pz_fail(err, PZ_DAMAGED, "blocks of %zu bytes with elements of %zu are impossible",
                       buffer->block_bytes, buffer->width);
    if (pz_blosc_is_plain(buffer))
        return buffer->in_bytes == buffer->header_bytes + buffer->bytes
                   ? PZ_OK
                   : pz_fail(err, PZ_DAMAGED, "the sizes of an uncompressed buffer disagree");
    if (!stream_decoder(compressor) || buffer->in[COMPRESSOR_VERSION] != 1)
        return pz_fail(err, PZ_UNSUPPORTED, "version %u of compressor %u is unknown",
                       buffer->in[COMPRESSOR_VERSION], compressor);
    if (buffer->header_bytes + WORD * pz_div_up(buffer->bytes, buffer->block_bytes) >
        buffer->in_bytes)
        return pz_fail_truncated(err);
    return PZ_OK;
}

/* A full block is one stream for each byte of the element. Old buffers have no flag to say so. */
static size_t stream_count(const struct pz_blosc *buffer, size_t bytes)
{
    bool split =
        !(buffer->in[FLAGS] & FLAG_UNSPLIT) && bytes == buffer->block_bytes &&
        (buffer->header_bytes > HEADER || (buffer->width <= 16 && bytes / buffer->width >= 128));

    return split ? buffer->width : 1;
}

/* Decodes the stream at `*offset`, and moves past it. */
static enum pz_status decode_stream(const struct pz_blosc *buffer, size_t *offset, uint8_t *out,
                                    size_t bytes, struct pz_error *err)
{
    if (*offset + WORD > buffer->in_bytes)
        return pz_fail_truncated(err);
    size_t length = pz_load_le32(buffer->in + *offset);
    const uint8_t *in = buffer->in + *offset + WORD;
    /* Blosc 2 writes a run of one byte as that byte negated, then a 1 unless it is zero. */
    uint32_t run = -(uint32_t)length;
    bool is_run = buffer->header_bytes > HEADER && run <= UINT8_MAX;

    if ((*offset += WORD + (is_run ? run != 0 : length)) > buffer->in_bytes)
        return pz_fail_truncated(err);
    if (is_run && (run == 0 || *in == 1)) {
        memset(out, (int)run, bytes);
        return PZ_OK;
    }
    /*
     * No compressor grows a stream more than Snappy does. Without this limit a damaged buffer
     * could point many tiny blocks at one long stream, and take quadratic time.
     */
    if (length > bytes + bytes / 6 + 32)
        return pz_fail(err, PZ_DAMAGED, "%zu bytes are stored in %zu", bytes, length);
    if (length != bytes)
        return pz_block_decode(stream_decoder(buffer->in[FLAGS] >> COMPRESSOR_SHIFT), in, length,
                               out, bytes, err);
    memcpy(out, in, bytes);
    return PZ_OK;
}

enum pz_status pz_blosc_decode_block(const struct pz_blosc *buffer, size_t at, uint8_t *out,
                                     uint8_t *scratch, struct pz_error *err)
{
    const uint8_t *body = buffer->in + buffer->header_bytes;
    size_t bytes = pz_min(buffer->block_bytes, buffer->bytes - at), width = buffer->width;

    if (pz_blosc_is_plain(buffer)) {
        memcpy(out, body + at, bytes);
        return PZ_OK;
    }
    /* Bits are shuffled for a multiple of 8 elements. Given any other count, Blosc 1 leaves all. */
    size_t count = bytes / width;
    bool by_byte = buffer->by_byte && width > 1;
    bool by_bit = buffer->by_bit && (count % 8 == 0 || buffer->header_bytes > HEADER);
    uint8_t *plain = by_byte || by_bit ? scratch : out;
    size_t offset = pz_load_le32(body + at / buffer->block_bytes * WORD);
    size_t streams = stream_count(buffer, bytes);

    if (bytes % streams)
        return pz_fail(err, PZ_DAMAGED, "a block of %zu bytes has no %zu parts", bytes, streams);
    for (size_t done = 0; done < bytes; done += bytes / streams)
        PZ_TRY(decode_stream(buffer, &offset, plain + done, bytes / streams, err));
    if (by_byte)
        pz_byte_kernels()->unshuffle(out, &(struct pz_planes){plain, count, width, 0}, count);
    else if (by_bit)
        pz_unshuffle_bits(pz_byte_kernels(), out, plain, count -= count % 8, width);
    if (plain != out)
        memcpy(out + count * width, plain + count * width, bytes - count * width);
    return PZ_OK;
}

static enum pz_status decode_run(const struct pz_blocks *blocks, const struct pz_run *run,
                                 struct pz_error *err)
{
    const struct job *job = PZ_CONTAINER(blocks, const struct job, blocks);

    for (size_t at = run->bytes.start; at < run->bytes.end; at += blocks->block_bytes)
        if (!pz_range_skips(job->coding->wanted, at, blocks->block_bytes))
            PZ_TRY(
                pz_blosc_decode_block(&job->buffer, at, job->coding->out + at, run->scratch, err));
    return PZ_OK;
}

static uint64_t declared_bytes(const struct pz_filter *filter, const uint8_t *in, size_t in_bytes)
{
    (void)filter;
    return in_bytes < HEADER ? 0 : pz_load_le32(in + BYTES);
}

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    const uint8_t *header = coding->in;
    struct job job = {.coding = coding};
    struct pz_blosc *buffer = &job.buffer;

    PZ_TRY(pz_blosc_open(header, coding->in_bytes, HEADER, buffer, err));
    if (header[VERSION] != BLOSC_VERSION_FORMAT || header[FLAGS] & FLAG_RESERVED)
        return pz_fail(err, PZ_UNSUPPORTED, "format %u with flags %#x is unknown", header[VERSION],
                       header[FLAGS]);
    PZ_TRY(pz_coding_claim(coding, buffer->bytes, err));
    if (pz_blosc_is_plain(buffer) && buffer->in_bytes == HEADER + buffer->bytes) {
        memcpy(coding->out, header + HEADER, buffer->bytes);
        return PZ_OK;
    }
    PZ_TRY(pz_blosc_check(buffer, err));
    buffer->by_byte = header[FLAGS] & BLOSC_DOSHUFFLE;
    buffer->by_bit = header[FLAGS] & BLOSC_DOBITSHUFFLE;
    job.blocks = (struct pz_blocks){buffer->bytes, buffer->block_bytes,
                                    buffer->by_byte || buffer->by_bit, decode_run};
    return pz_blocks_decode_output(&job.blocks, coding, err);
}

const struct pz_codec pz_codec_blosc = {
    .id = PZ_FILTER_BLOSC,
    .name = "blosc",
    .decode = decode,
    .has_blocks = true,
    .declared_bytes = declared_bytes,
};
