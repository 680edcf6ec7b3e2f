/*
 * Filter 4: Rice codes, which libaec decodes. Its szip layer is not used, because that allocates a
 * second chunk and takes a short stream for a whole one.
 */
#include <szlib.h>

#include "codecs/filters/filters.h"

enum { OPTIONS, BLOCK_SAMPLES, BITS, LINE_SAMPLES, VALUE_COUNT };
enum { HEADER = 4, BATCH_BYTES = 32 * PZ_KIB }; /* a batch holds at least the longest line */

/* The stream is `planes` runs of `plane_bytes`, cut into lines that are padded to whole blocks. */
struct layout {
    size_t planes, plane_bytes;
    size_t sample_bytes, line_bytes, padded_bytes;
};

static enum pz_status check(const struct pz_filter *filter, struct pz_error *err)
{
    uint32_t block = pz_filter_value(filter, BLOCK_SAMPLES, 0);
    uint32_t bits = pz_filter_value(filter, BITS, 0);
    uint32_t line = pz_filter_value(filter, LINE_SAMPLES, 0);

    if (filter->value_count != VALUE_COUNT || block == 0 || block % 2 ||
        block > SZ_MAX_PIXELS_PER_BLOCK || bits == 0 || (bits > 32 && bits != 64) || line == 0 ||
        line > SZ_MAX_PIXELS_PER_SCANLINE)
        return pz_fail(err, PZ_DAMAGED, "its values describe no stream");
    return PZ_OK;
}

/* Puts `bytes` of the stream, which start `at` bytes into it, in their places. */
static void place(const struct layout *layout, uint8_t *out, size_t at, const uint8_t *in,
                  size_t bytes)
{
    const size_t planes = layout->planes;

    if (planes == 1) {
        memcpy(out + at, in, bytes);
        return;
    }
    while (bytes > 0) {
        size_t index = at % layout->plane_bytes, run = pz_min(bytes, layout->plane_bytes - index);
        uint8_t *first = out + index * planes + at / layout->plane_bytes;

        for (size_t i = 0; i < run; i++)
            first[i * planes] = in[i];
        at += run;
        in += run;
        bytes -= run;
    }
}

static enum pz_status decode_lines(struct aec_stream *stream, const struct layout *layout,
                                   const struct pz_coding *coding, struct pz_error *err)
{
    const size_t line = layout->line_bytes, padded = layout->padded_bytes;
    uint8_t batch[BATCH_BYTES];

    for (size_t at = 0; at < coding->out_bytes;) {
        size_t bytes = pz_min(coding->out_bytes - at, sizeof batch / padded * line);

        /*
         * Offer only what a sound batch can need: libaec's counts overflow on megabytes of zeros.
         */
        stream->avail_in =
            pz_min((size_t)(coding->in + coding->in_bytes - stream->next_in), 4 * sizeof batch);
        stream->next_out = batch;
        stream->avail_out = at + bytes < coding->out_bytes
                                ? bytes / line * padded
                                : (bytes - 1) / line * padded +
                                      pz_round_up((bytes - 1) % line + 1, layout->sample_bytes);
        if (aec_decode(stream, AEC_NO_FLUSH) != AEC_OK)
            return pz_fail(err, PZ_DAMAGED, "the stream is damaged");
        if (stream->avail_out > 0)
            return pz_fail_truncated(err);
        for (size_t done = 0, from = 0; done < bytes; done += line, from += padded)
            place(layout, coding->out, at + done, batch + from, pz_min(line, bytes - done));
        at += bytes;
    }
    return PZ_OK;
}

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    PZ_TRY(check(coding->filter, err));
    if (coding->in_bytes < HEADER)
        return pz_fail_truncated(err);

    const uint32_t *values = coding->filter->values;
    struct layout layout = {.planes = values[BITS] >= 32 ? values[BITS] / 8 : 1};
    struct aec_stream stream = {
        .next_in = coding->in + HEADER,
        .bits_per_sample = layout.planes > 1 ? 8 : values[BITS],
        .block_size = values[BLOCK_SAMPLES],
        .rsi = (unsigned)pz_div_up(values[LINE_SAMPLES], values[BLOCK_SAMPLES]),
        .flags = (values[OPTIONS] & SZ_MSB_OPTION_MASK ? AEC_DATA_MSB : 0) |
                 (values[OPTIONS] & SZ_NN_OPTION_MASK ? AEC_DATA_PREPROCESS : 0),
    };
    layout.sample_bytes = stream.bits_per_sample > 16 ? 4 : pz_div_up(stream.bits_per_sample, 8);
    layout.line_bytes = layout.sample_bytes * values[LINE_SAMPLES];
    layout.padded_bytes = layout.sample_bytes * stream.rsi * stream.block_size;
    /* After another filter there may be bytes beyond the planes, which the writer has lost. */
    layout.plane_bytes = pz_load_le32(coding->in) / layout.planes;
    PZ_TRY(pz_coding_claim(coding, layout.plane_bytes * layout.planes, err));

    if (aec_decode_init(&stream) != AEC_OK)
        return pz_fail_memory(err);
    enum pz_status status = decode_lines(&stream, &layout, coding, err);
    aec_decode_end(&stream);
    return status;
}

const struct pz_codec pz_codec_szip = {
    .id = PZ_FILTER_SZIP,
    .name = "szip",
    .decode = decode,
    .check = check,
};
