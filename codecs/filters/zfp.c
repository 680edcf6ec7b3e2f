/* Filter 32013: a zfp stream, whose header is in the filter's values. */
#include <stdlib.h>
#include <zfp.h>

#include "codecs/filters/blocks.h"
#include "codecs/filters/zfp_floats.h"
#include "codecs/simd/kernels.h"

enum { LEAST_HEADER_WORDS = 3, MOST_HEADER_WORDS = 5, EXPONENT_BITS = 12 };

struct header {
    zfp_stream settings; /* with no bit stream */
    zfp_field field;     /* with no data */
    bool big_endian;
    size_t width, bytes; /* of an element and of the chunk */
    size_t block_count;
    unsigned rank;
};

typedef __typeof__((zfp_field){0}.nx) field_size; /* narrower before zfp 1.0 */

/* Axis 1 is the fastest. */
static field_size *axis_size(zfp_field *field, unsigned axis)
{
    field_size *sizes[] = {&field->nx, &field->ny, &field->nz, &field->nw};

    return sizes[axis - 1];
}

static enum pz_status read_header(const struct pz_filter *filter, struct header *header,
                                  struct pz_error *err)
{
    _Alignas(8) uint32_t words[MOST_HEADER_WORDS + 1] = {0}; /* a whole number of stream words */
    size_t given = filter->value_count ? pz_min(filter->value_count - 1, MOST_HEADER_WORDS) : 0;

    if (given < LEAST_HEADER_WORDS)
        return pz_fail(err, PZ_DAMAGED, "the filter's values hold no header");
    *header = (struct header){.big_endian = memcmp(filter->values + 1, "zfp", 3) != 0};
    for (size_t i = 0; i < given; i++)
        words[i] =
            header->big_endian ? pz_load_be32(filter->values + 1 + i) : filter->values[1 + i];

    bitstream *bits = stream_open(words, sizeof words);
    if (!bits)
        return pz_fail_memory(err);
    header->settings.stream = bits;
    size_t used = zfp_read_header(&header->settings, &header->field, ZFP_HEADER_FULL);
    header->settings.stream = NULL;
    stream_close(bits);
    if (used == 0 || used > 32 * given)
        return pz_fail(err, PZ_DAMAGED, "the header is damaged, or not of codec version %u",
                       zfp_codec_version);

    /* The sizes share 48 bits, so nothing here overflows. */
    header->width = zfp_type_size(header->field.type);
    header->bytes = zfp_field_size(&header->field, NULL) * header->width;
    header->rank = zfp_field_dimensionality(&header->field);
    header->block_count = 1;
    for (unsigned axis = 1; axis <= header->rank; axis++)
        header->block_count *= pz_div_up(*axis_size(&header->field, axis), 4);
    return PZ_OK;
}

/* The most that libzfp can read for a block, whatever the bits and even if it ignores `maxbits`. */
static size_t most_block_bits(const struct header *header)
{
    size_t values = (size_t)1 << 2 * header->rank, planes = 8 * header->width;

    return pz_max(header->settings.minbits,
                  (values + 1) * (planes + 1) + 2 * (size_t)EXPONENT_BITS);
}

static size_t most_stream_bytes(const struct header *header)
{
    return pz_mul_capped(header->block_count, most_block_bits(header)) / 8 + 2 * sizeof(uint64_t);
}

/* At a fixed rate, each block's place in the stream is known without decoding those before it. */
static bool has_fixed_rate(const struct header *header)
{
    return zfp_stream_compression_mode(&header->settings) == zfp_mode_fixed_rate &&
           header->settings.maxbits > EXPONENT_BITS;
}

/* What is shared among threads is a layer of zfp's blocks: four steps of the slowest axis. */
struct job {
    struct pz_blocks blocks;
    struct header header;
    const struct pz_coding *coding;
    void *padded;
    size_t step_bytes, layer_bits;
};

/* zfp has no checks, so where the decoder stopped is the only sign of damage. */
static enum pz_status check_end(const struct job *job, size_t used, struct pz_error *err)
{
    const struct pz_coding *coding = job->coding;

    if (used > coding->in_bytes)
        return pz_fail_truncated(err);
    for (size_t at = used; at < coding->in_bytes && !has_fixed_rate(&job->header); at++)
        if (coding->in[at] != 0)
            return pz_fail(err, PZ_DAMAGED, "%zu bytes are left over", coding->in_bytes - used);
    return PZ_OK;
}

static bool is_lossy_floats(const struct header *header)
{
    return (header->field.type == zfp_type_float || header->field.type == zfp_type_double) &&
           (header->rank == 2 || header->rank == 3) && header->settings.maxbits > EXPONENT_BITS &&
           header->settings.minexp >= ZFP_MIN_EXP; /* anything lower means reversible */
}

/* Both start at a bit of the stream, and tell how many of its bytes have then been used. */
static size_t decode_floats(const struct job *job, const struct header *part, size_t position)
{
    const zfp_stream *settings = &part->settings;
    struct pz_zfp_floats field = {
        .width = (unsigned)part->width,
        .rank = part->rank,
        .sizes = {part->field.nx, part->field.ny, pz_max(part->field.nz, 1)},
        .least_bits = settings->minbits,
        .most_bits = settings->maxbits,
        .most_planes = settings->maxprec,
        .least_exponent = settings->minexp};

    return pz_div_up(pz_zfp_decode_floats(&field, job->coding->in, job->coding->in_bytes, position,
                                          part->field.data),
                     8);
}

static enum pz_status decode_by_library(const struct job *job, struct header *part, size_t position,
                                        size_t *used, struct pz_error *err)
{
    part->settings.stream = stream_open(job->padded, most_stream_bytes(part));
    if (!part->settings.stream)
        return pz_fail_memory(err);
    stream_rseek(part->settings.stream, position);
    *used = zfp_decompress(&part->settings, &part->field);
    stream_close(part->settings.stream);
    if (*used == 0)
        return pz_fail(err, PZ_UNSUPPORTED, "libzfp cannot decode this kind of stream");
    /* It rounds up to a word of its own, which may be longer than the filter's bytes. */
    if (*used <= pz_round_up(job->coding->in_bytes, stream_word_bits / 8))
        *used = pz_min(*used, job->coding->in_bytes);
    return PZ_OK;
}

static enum pz_status decode_run(const struct pz_blocks *blocks, const struct pz_run *run,
                                 struct pz_error *err)
{
    const struct job *job = PZ_CONTAINER(blocks, const struct job, blocks);
    struct header part = job->header;
    uint8_t *out = job->coding->out + run->bytes.start;
    size_t bytes = pz_range_length(run->bytes), used;
    size_t position = run->bytes.start / blocks->block_bytes * job->layer_bits;

    *axis_size(&part.field, part.rank) = bytes / job->step_bytes;
    zfp_field_set_pointer(&part.field, out);
    if (is_lossy_floats(&part))
        used = decode_floats(job, &part, position);
    else
        PZ_TRY(decode_by_library(job, &part, position, &used, err));
    if (part.big_endian)
        pz_byte_kernels()->swap(out, out, bytes, (unsigned)part.width);
    return check_end(job, used, err);
}

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    struct job job = {.coding = coding};
    struct header *header = &job.header;

    PZ_TRY(read_header(coding->filter, header, err));
    PZ_TRY(pz_coding_claim(coding, header->bytes, err));
    if (pz_mul_capped(header->block_count, header->settings.minbits) / 8 > coding->in_bytes)
        return pz_fail_truncated(err);

    size_t steps = *axis_size(&header->field, header->rank);
    job.step_bytes = header->bytes / steps;
    job.layer_bits = header->block_count / pz_div_up(steps, 4) * header->settings.maxbits;
    job.blocks = (struct pz_blocks){
        .bytes = header->bytes,
        .block_bytes = has_fixed_rate(header) ? 4 * job.step_bytes : header->bytes,
        .decode = decode_run,
    };

    if (is_lossy_floats(header))
        return pz_blocks_decode(&job.blocks, coding->parallel, err);

    /* libzfp never looks for the end of its input. Only a stream that fails reads the padding. */
    size_t room = most_stream_bytes(header);
    job.padded = malloc(room);
    if (!job.padded)
        return pz_fail_memory(err);
    memcpy(job.padded, coding->in, pz_min(coding->in_bytes, room));
    enum pz_status status = pz_blocks_decode(&job.blocks, coding->parallel, err);
    free(job.padded);
    return status;
}

static enum pz_status check(const struct pz_filter *filter, struct pz_error *err)
{
    struct header header;

    return read_header(filter, &header, err);
}

/* All zeros for a bad header, which check() and decode() report. */
static struct header header_or_nothing(const struct pz_filter *filter)
{
    struct header header;
    struct pz_error ignored;

    return read_header(filter, &header, &ignored) == PZ_OK ? header : (struct header){0};
}

static uint64_t declared_bytes(const struct pz_filter *filter, const uint8_t *in, size_t in_bytes)
{
    (void)in;
    (void)in_bytes;
    return header_or_nothing(filter).bytes;
}

/* Partial blocks are padded, and a rate may exceed the type's width. */
static size_t overhead(const struct pz_filter *filter, size_t bytes)
{
    struct header header = header_or_nothing(filter);

    return header.bytes <= bytes ? pz_max(most_stream_bytes(&header), bytes) - bytes : 0;
}

bool pz_zfp_is_reversible(const struct pz_filter *filter)
{
    struct header header = header_or_nothing(filter);

    return header.bytes && zfp_stream_compression_mode(&header.settings) == zfp_mode_reversible;
}

const struct pz_codec pz_codec_zfp = {
    .id = PZ_FILTER_ZFP,
    .name = "zfp",
    .decode = decode,
    .check = check,
    .declared_bytes = declared_bytes,
    .overhead = overhead,
};
