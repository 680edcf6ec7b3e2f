/* Chooses each block's kind, table log and counts as the FiniteStateEntropy library does. */
#include "codecs/mans/fse.h"

#include "base/arith.h"
#include "codecs/mans/rans_encode.h"

enum { LOG_PREFERRED = 11, UNDECIDED = -2 };

struct histogram {
    uint32_t times[256];
    uint32_t total, symbols, commonest;
};

/* Appends from the lowest bit up. Each flush writes 8 bytes. */
struct bit_writer {
    uint8_t *out;
    uint64_t bits;
    unsigned used;
};

static inline void put_bits(struct bit_writer *writer, uint64_t value, unsigned count)
{
    writer->bits |= value << writer->used;
    writer->used += count;
}

static inline void flush_bits(struct bit_writer *writer)
{
    pz_store_le64(writer->out, writer->bits);
    writer->out += writer->used / 8;
    writer->bits >>= writer->used & ~7U;
    writer->used %= 8;
}

static void finish_byte(struct bit_writer *writer)
{
    writer->used = (writer->used + 7) & ~7U;
    flush_bits(writer);
}

static int top_bit(uint32_t value)
{
    return 31 - __builtin_clz(value);
}

static uint32_t choose_log(const struct histogram *histogram)
{
    int for_size = top_bit(histogram->total - 1) - 2;
    int log = for_size < LOG_PREFERRED ? for_size : LOG_PREFERRED;
    int needed = (int)pz_min(top_bit(histogram->total) + 1, top_bit(histogram->symbols - 1) + 2);
    return (uint32_t)pz_max(PZ_FSE_LOG_MIN, log > needed ? log : needed);
}

/* False where the rounding errors are too large to leave to the commonest symbol. */
static bool scale_by_rounding(const struct histogram *histogram, struct pz_fse_counts *counts)
{
    static const uint64_t round_up_above[8] = {0,      473195, 504333, 520860,
                                               550000, 700000, 750000, 830000};
    unsigned scale = 62 - counts->log;
    uint64_t unit = ((uint64_t)1 << 62) / histogram->total;
    int left = 1 << counts->log;
    size_t largest = 0;
    for (size_t symbol = 0; symbol < counts->symbols; symbol++) {
        uint32_t times = histogram->times[symbol];
        if (times <= histogram->total >> counts->log) {
            counts->count[symbol] = (int16_t)(times ? -1 : 0);
            left -= times > 0;
            continue;
        }
        uint64_t count = times * unit >> scale;
        if (count < 8)
            count += times * unit - (count << scale) > round_up_above[count] << (scale - 20);
        counts->count[symbol] = (int16_t)count;
        left -= (int)count;
        if (counts->count[symbol] > counts->count[largest])
            largest = symbol;
    }
    if (-left >= counts->count[largest] / 2)
        return false;
    counts->count[largest] = (int16_t)(counts->count[largest] + left);
    return true;
}

/* What the undecided symbols have to share, and how often they occur together. */
struct remainder {
    uint64_t cells, times;
};

static void decide_up_to(const struct histogram *histogram, uint64_t most_times, int16_t count,
                         struct pz_fse_counts *counts, struct remainder *remainder)
{
    for (size_t symbol = 0; symbol < counts->symbols; symbol++) {
        if (counts->count[symbol] == UNDECIDED && histogram->times[symbol] <= most_times) {
            counts->count[symbol] = count;
            remainder->cells -= count != 0;
            remainder->times -= histogram->times[symbol];
        }
    }
}

static void scale_by_sharing(const struct histogram *histogram, struct pz_fse_counts *counts)
{
    for (size_t symbol = 0; symbol < counts->symbols; symbol++)
        counts->count[symbol] = UNDECIDED;
    struct remainder left = {1U << counts->log, histogram->total};
    uint64_t single = 3 * histogram->total >> (counts->log + 1);
    decide_up_to(histogram, 0, 0, counts, &left);
    decide_up_to(histogram, histogram->total >> counts->log, -1, counts, &left);
    decide_up_to(histogram, single, 1, counts, &left);
    if (left.cells > 0 && left.times / left.cells > single)
        decide_up_to(histogram, 3 * left.times / (2 * left.cells), 1, counts, &left);
    if (left.times == 0) {
        int16_t *commonest = &counts->count[histogram->commonest];
        *commonest = (int16_t)(1 + left.cells);
        return;
    }
    unsigned scale = 62 - counts->log;
    uint64_t running = ((uint64_t)1 << (scale - 1)) - 1;
    uint64_t step = ((left.cells << scale) + running) / left.times;
    for (size_t symbol = 0; symbol < counts->symbols; symbol++) {
        if (counts->count[symbol] != UNDECIDED)
            continue;
        uint64_t before = running >> scale;
        running += histogram->times[symbol] * step;
        counts->count[symbol] = (int16_t)((running >> scale) - before);
    }
}

static void write_counts(const struct pz_fse_counts *counts, struct bit_writer *writer)
{
    put_bits(writer, counts->log - PZ_FSE_LOG_MIN, 4);
    size_t symbol = 0;
    for (uint32_t left = 1U << counts->log; left > 0;) {
        unsigned bits = (unsigned)top_bit(left + 1);
        uint32_t short_codes = (2U << bits) - left - 2;
        uint32_t value = (uint32_t)(counts->count[symbol++] + 1);
        put_bits(writer, value >> bits ? value + short_codes : value,
                 bits + (value >= short_codes));
        left -= value ? value - 1 : 1;
        for (unsigned zeros = value == 1 ? 3 : 0; zeros == 3; flush_bits(writer)) {
            for (zeros = 0; zeros < 3 && counts->count[symbol] == 0; zeros++)
                symbol++;
            put_bits(writer, zeros, 2);
        }
        flush_bits(writer);
    }
    finish_byte(writer);
}

struct encoder {
    uint16_t states[1 << PZ_FSE_LOG_MAX]; /* each symbol's cells in order, plus the table's size */
    struct {
        int32_t first;  /* where its states start, less its count */
        uint32_t count; /* of its cells */
        uint32_t bias;  /* added to a state, gives the bits to emit in the upper half */
    } symbols[256];
};

static void build_encoder(const struct pz_fse_counts *counts, struct encoder *encoder)
{
    uint32_t next[256];
    uint32_t start = 0;
    for (size_t symbol = 0; symbol < counts->symbols; symbol++) {
        next[symbol] = start;
        uint32_t count = counts->count[symbol] < 0 ? 1 : (uint32_t)counts->count[symbol];
        uint32_t bits = counts->log - (uint32_t)top_bit(count | 1);
        encoder->symbols[symbol].first = (int32_t)(start - count);
        encoder->symbols[symbol].count = count;
        encoder->symbols[symbol].bias = (bits << 16) - (count << bits);
        start += count;
    }
    uint8_t symbols[1 << PZ_FSE_LOG_MAX];
    pz_fse_spread(counts, symbols);
    for (uint32_t cell = 0; cell < start; cell++)
        encoder->states[next[symbols[cell]]++] = (uint16_t)(start + cell);
}

static inline uint32_t encode_byte(const struct encoder *encoder, uint8_t byte, uint32_t state,
                                   struct bit_writer *writer)
{
    unsigned bits = (state + encoder->symbols[byte].bias) >> 16;
    put_bits(writer, state & ((1U << bits) - 1), bits);
    return encoder->states[encoder->symbols[byte].first + (int32_t)(state >> bits)];
}

static uint32_t first_state(const struct encoder *encoder, uint8_t byte)
{
    return encoder->states[encoder->symbols[byte].first + (int32_t)encoder->symbols[byte].count];
}

/* Yields the body's size, which is at least `bytes` if it gave up. */
static size_t encode_body(const struct histogram *histogram, const uint8_t *in, size_t bytes,
                          uint8_t *out)
{
    struct pz_fse_counts counts = {.log = choose_log(histogram), .symbols = histogram->symbols};
    if (!scale_by_rounding(histogram, &counts))
        scale_by_sharing(histogram, &counts);
    for (size_t symbol = 0; symbol < counts.symbols; symbol++)
        if (histogram->times[symbol] && !counts.count[symbol])
            return bytes;
    struct bit_writer table = {.out = out};
    write_counts(&counts, &table);
    struct encoder encoder;
    build_encoder(&counts, &encoder);

    struct bit_writer writer = {.out = table.out};
    size_t i = bytes - 2;
    uint32_t even = first_state(&encoder, in[i + i % 2]);
    uint32_t odd = first_state(&encoder, in[i + 1 - i % 2]);
    if (i % 2)
        even = encode_byte(&encoder, in[--i], even, &writer);
    for (; i > 0 && writer.out < out + bytes; i -= 2) {
        odd = encode_byte(&encoder, in[i - 1], odd, &writer);
        even = encode_byte(&encoder, in[i - 2], even, &writer);
        flush_bits(&writer);
    }
    put_bits(&writer, odd - (1U << counts.log), counts.log);
    put_bits(&writer, even - (1U << counts.log), counts.log);
    put_bits(&writer, 1, 1);
    finish_byte(&writer);
    return (size_t)(writer.out - out);
}

size_t pz_fse_encode(const uint8_t *in, size_t bytes, uint8_t *out)
{
    struct histogram histogram = {.total = (uint32_t)bytes};
    pz_mans_count_bytes(in, bytes, histogram.times);
    for (uint32_t symbol = 0; symbol < 256; symbol++) {
        if (histogram.times[symbol])
            histogram.symbols = symbol + 1;
        if (histogram.times[symbol] > histogram.times[histogram.commonest])
            histogram.commonest = symbol;
    }
    size_t most = histogram.times[histogram.commonest];
    uint8_t *body = out + PZ_FSE_BLOCK_HEADER_BYTES;
    enum pz_fse_kind kind = PZ_FSE_STORED;
    size_t body_bytes = bytes;
    if (most == bytes && bytes > 1) {
        kind = PZ_FSE_RUN;
        body_bytes = 1;
    } else if (most > 1 && most >= bytes / 128) {
        size_t coded = encode_body(&histogram, in, bytes, body);
        if (coded < bytes - 1) {
            kind = PZ_FSE_CODED;
            body_bytes = coded;
        }
    }
    if (kind != PZ_FSE_CODED)
        memcpy(body, in, body_bytes);
    out[0] = (uint8_t)kind;
    pz_store_le32(out + 1, (uint32_t)bytes);
    pz_store_le32(out + 5, (uint32_t)body_bytes);
    return PZ_FSE_BLOCK_HEADER_BYTES + body_bytes;
}
