/*
 * NAME.sgy: SEG-Y revision 1. The last axis is the trace, the one before it the crossline, and in a
 * cube the first is the inline. Every trace has a header of its own, and all numbers are
 * big-endian.
 */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/cpu.h"
#include "fs/axes.h"
#include "fs/views/format.h"

enum { CARD_BYTES = 80, CARDS = 40, HEAD_BYTES = 3600, TRACE_HEADER_BYTES = 240 };

/* Places as the standard numbers them, from 1. */
enum file_field {
    FILE_TRACES_PER_ENSEMBLE = 3213,
    FILE_INTERVAL = 3217,
    FILE_SAMPLES = 3221,
    FILE_SAMPLE_FORMAT = 3225,
    FILE_FOLD = 3227,
    FILE_SORTING = 3229,
    FILE_MEASUREMENT = 3255,
    FILE_REVISION = 3501,
    FILE_FIXED_LENGTH = 3503,
};

enum trace_field {
    TRACE_IN_LINE = 1,
    TRACE_IN_FILE = 5,
    TRACE_ENSEMBLE = 21,
    TRACE_KIND = 29,
    TRACE_COORDINATE_SCALE = 71,
    TRACE_COORDINATE_UNITS = 89,
    TRACE_SAMPLES = 115,
    TRACE_INTERVAL = 117,
    TRACE_X = 181,
    TRACE_Y = 185,
    TRACE_INLINE = 189,
    TRACE_CROSSLINE = 193,
};

enum { IEEE_FLOAT = 5, STACKED = 4, METRES = 1, REVISION_1 = 0x100, SEISMIC = 1, LENGTH = 1 };
enum { IN_CENTIMETRES = -100 };   /* a negative scale divides */
enum { UNKNOWN_INTERVAL = 1000 }; /* one millisecond; readers divide by it, so it cannot be 0 */

struct traces {
    struct pz_generated generated;
    uint64_t crosslines, samples, trace_bytes;
    uint16_t interval;
    double x_step, y_step; /* in centimetres; 0 if unknown */
};

static void put16(uint8_t *header, int place, int64_t value)
{
    pz_store_be16(header + place - 1, (uint16_t)value);
}

static void put32(uint8_t *header, int place, uint64_t value)
{
    pz_store_be32(header + place - 1, (uint32_t)value);
}

static void write_trace_header(const struct traces *traces, uint64_t trace, uint8_t *header)
{
    uint64_t line = trace / traces->crosslines, crossline = trace % traces->crosslines;

    memset(header, 0, TRACE_HEADER_BYTES);
    put32(header, TRACE_IN_LINE, crossline + 1);
    put32(header, TRACE_IN_FILE, trace + 1);
    put32(header, TRACE_ENSEMBLE, trace + 1);
    put16(header, TRACE_KIND, SEISMIC);
    put16(header, TRACE_COORDINATE_SCALE, IN_CENTIMETRES);
    put16(header, TRACE_COORDINATE_UNITS, LENGTH);
    put16(header, TRACE_SAMPLES, (int64_t)traces->samples);
    put16(header, TRACE_INTERVAL, traces->interval);
    put32(header, TRACE_X, (uint64_t)llround((double)crossline * traces->x_step));
    put32(header, TRACE_Y, (uint64_t)llround((double)line * traces->y_step));
    put32(header, TRACE_INLINE, line + 1);
    put32(header, TRACE_CROSSLINE, crossline + 1);
}

#ifdef __clang__ /* Under a sanitizer the loop stays scalar, which is no fault. */
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

/* The compiler vectorises it once for each instruction set that it is inlined into. */
PZ_INLINE void swap_any(const uint8_t *in, uint8_t *out, size_t count)
{
    typedef uint32_t __attribute__((aligned(1), may_alias)) loose;

#pragma omp simd
    for (size_t i = 0; i < count; i++)
        ((loose *)out)[i] = __builtin_bswap32(((const loose *)in)[i]);
}

static void swap_c(const uint8_t *in, uint8_t *out, size_t count)
{
    swap_any(in, out, count);
}

#ifdef __x86_64__
PZ_TARGET_AVX2 static void swap_avx2(const uint8_t *in, uint8_t *out, size_t count)
{
    swap_any(in, out, count);
}
#else
#define swap_avx2 swap_c
#endif

/* How many bytes of samples come before this offset in the traces. */
static uint64_t samples_before(const struct traces *traces, uint64_t offset)
{
    uint64_t headers = offset / traces->trace_bytes * TRACE_HEADER_BYTES;

    return offset - headers - pz_min(offset % traces->trace_bytes, TRACE_HEADER_BYTES);
}

/* `samples` lists the values under the range, from the start of the one in which it begins. */
static void write_traces(const struct traces *traces, struct pz_range range,
                         const struct iovec *samples, uint8_t *out)
{
    void (*swap)(const uint8_t *, uint8_t *, size_t) = pz_cpu_has(PZ_ISA_AVX2) ? swap_avx2 : swap_c;
    uint8_t header[TRACE_HEADER_BYTES];
    uint64_t from = samples_before(traces, range.start) % 4;

    for (uint64_t offset = range.start, take; offset < range.end; offset += take, out += take) {
        uint64_t place = offset % traces->trace_bytes;

        if (place < sizeof header) {
            take = pz_min(range.end - offset, sizeof header - place);
            write_trace_header(traces, offset / traces->trace_bytes, header);
            memcpy(out, header + place, take);
            continue;
        }
        for (; from == samples->iov_len; samples++)
            from = 0;
        const uint8_t *piece = samples->iov_base;
        take = pz_min(pz_min(range.end - offset, traces->trace_bytes - place),
                      samples->iov_len - from);
        if ((from | take) % 4 == 0)
            swap(piece + from, out, take / 4);
        else
            for (uint64_t i = 0; i < take; i++)
                out[i] = piece[(from + i) ^ 3];
        from += take;
    }
}

/* It reads no sample that it does not show, so that a pass over the file is one over the volume. */
static enum pz_status read_traces(const struct pz_generated *generated,
                                  const struct pz_values *values, uint64_t offset, size_t length,
                                  uint8_t *out, struct pz_error *err)
{
    const struct traces *traces = PZ_CONTAINER(generated, struct traces, generated);
    uint64_t first = samples_before(traces, offset) / 4 * 4;
    uint64_t bytes = pz_round_up(samples_before(traces, offset + length), 4) - first;
    struct pz_zero_copy pinned = {0};
    struct iovec samples[PZ_ZERO_COPY_IOV_MAX];
    uint8_t *buffer = malloc(bytes + 1);

    if (!buffer)
        return pz_fail_memory(err);
    enum pz_status status =
        bytes ? pz_values_read(values, first, bytes, buffer, &pinned, err) : PZ_OK;
    if (status == PZ_OK) {
        pz_zero_copy_iov(&pinned, buffer, bytes, samples);
        write_traces(traces, (struct pz_range){offset, offset + length}, samples, out);
    }
    pz_zero_copy_release(&pinned);
    free(buffer);
    return status;
}

/* Only what the cards below need: capitals, digits, and a space for anything else. */
static uint8_t ebcdic(char c)
{
    if (c >= '0' && c <= '9')
        return (uint8_t)(0xF0 + c - '0');
    if (c < 'A' || c > 'Z')
        return 0x40;
    return (uint8_t)(c <= 'I' ? 0xC1 + c - 'A' : c <= 'R' ? 0xD1 + c - 'J' : 0xE2 + c - 'S');
}

static void write_cards(const char *interval, uint8_t *head)
{
    const char *const texts[CARDS] = {
        "AN ARRAY SHOWN AS SEG Y BY PZFS",
        "SAMPLES ARE IEEE FLOATS",
        interval,
        "INLINE NUMBERS ARE AT BYTE 189 AND CROSSLINE NUMBERS AT BYTE 193",
        "LINES COUNT FROM 1 AND COORDINATES FROM THE FIRST TRACE",
        [CARDS - 2] = "SEG Y REV1",
        [CARDS - 1] = "END TEXTUAL HEADER",
    };

    for (int i = 0; i < CARDS; i++) {
        char card[2 * CARD_BYTES];
        snprintf(card, sizeof card, "C%2d %-76.76s", i + 1, texts[i] ? texts[i] : "");
        for (int column = 0; column < CARD_BYTES; column++)
            *head++ = ebcdic(card[column]);
    }
}

/* By custom a depth is given in millimetres where a time would be in microseconds. */
static const char *choose_interval(const struct pz_axis *axis, uint16_t *out)
{
    double time = pz_axis_spacing_in(axis, "us");
    double interval = time > 0 ? time : pz_axis_spacing_in(axis, "mm");
    double whole = round(interval);

    /* The slack allows for a spacing that was stored as a float. */
    if (whole < 1 || whole > INT16_MAX || fabs(interval - whole) > 1e-6 * whole) {
        *out = UNKNOWN_INTERVAL;
        return "THE SAMPLE INTERVAL IS UNKNOWN AND GIVEN AS 1000";
    }
    *out = (uint16_t)whole;
    return time > 0 ? "THE SAMPLE INTERVAL IS IN MICROSECONDS"
                    : "THE SAMPLE INTERVAL IS IN MILLIMETRES";
}

static double coordinate_step(const struct pz_meaning *meaning, unsigned axis)
{
    double step = pz_axis_spacing_in(&meaning->axes[axis], "mm") / 10;

    return step * (double)meaning->array.shape[axis] < INT32_MAX ? step : 0;
}

static enum pz_status wrap(const struct pz_view_input *input, struct pz_wrapping *out,
                           struct pz_error *err)
{
    const struct pz_meaning *meaning = input->meaning;
    unsigned last = meaning->array.rank - 1;
    uint64_t samples = meaning->array.shape[last], crosslines = meaning->array.shape[last - 1];
    uint64_t count = pz_array_frame_count(&meaning->array) * crosslines;
    uint64_t trace_bytes = TRACE_HEADER_BYTES + samples * sizeof(float);
    uint8_t *head = calloc(1, HEAD_BYTES);
    struct traces *traces = head ? malloc(sizeof *traces) : NULL;

    out->head = (char *)head;
    out->head_bytes = HEAD_BYTES;
    if (!traces)
        return pz_fail_memory(err);
    *traces = (struct traces){
        .generated = {.bytes = count * trace_bytes, .read = read_traces},
        .crosslines = crosslines,
        .samples = samples,
        .trace_bytes = trace_bytes,
        .x_step = coordinate_step(meaning, last - 1),
        .y_step = last == 2 ? coordinate_step(meaning, 0) : 0,
    };
    pz_ref_init(&traces->generated.ref, pz_generated_free);
    out->tail = &traces->generated;

    write_cards(choose_interval(&meaning->axes[last], &traces->interval), head);
    put16(head, FILE_TRACES_PER_ENSEMBLE, 1);
    put16(head, FILE_INTERVAL, traces->interval);
    put16(head, FILE_SAMPLES, (int64_t)samples);
    put16(head, FILE_SAMPLE_FORMAT, input->type->code);
    put16(head, FILE_FOLD, 1);
    put16(head, FILE_SORTING, STACKED);
    put16(head, FILE_MEASUREMENT, METRES);
    put16(head, FILE_REVISION, REVISION_1);
    put16(head, FILE_FIXED_LENGTH, 1);
    return PZ_OK;
}

/* Revision 1 counts samples in 16 bits and traces in 32, both with a sign. */
static enum pz_status suits(const struct pz_array *array, struct pz_error *err)
{
    uint64_t samples = array->shape[array->rank - 1];

    if (samples > INT16_MAX)
        return pz_fail(err, PZ_UNSUPPORTED, "SEG-Y holds at most %d samples a trace, not %" PRIu64,
                       INT16_MAX, samples);
    if (pz_array_bytes(array) / sizeof(float) / samples > INT32_MAX)
        return pz_fail(err, PZ_UNSUPPORTED, "SEG-Y cannot count 2^31 traces or more");
    return PZ_OK;
}

static const struct pz_view_type types[] = {{{PZ_FLOAT, 4}, .code = IEEE_FLOAT}, {.name = NULL}};

const struct pz_view_format pz_view_segy = {
    .name = "SEG-Y", .types = types, .rank_min = 2, .rank_max = 3, .suits = suits, .wrap = wrap};
