#include "codecs/mans/frame.h"

#include <inttypes.h>

#include "base/arith.h"

/* Leaves room to count every section of the payload in 64 bits. */
#define RAW_BYTES_MAX ((uint64_t)1 << 50)

uint64_t pz_mans_declared_bytes(const uint8_t *start, uint64_t stream_bytes)
{
    return stream_bytes < PZ_MANS_HEADER_BYTES ? 0 : pz_load_le64(start + 3);
}

static enum pz_status parse_geometry(const uint8_t *start, struct pz_mans_frame *frame,
                                     struct pz_error *err)
{
    unsigned dims = start[2];
    if (dims < 1 || dims > 3)
        return pz_fail(err, PZ_DAMAGED, "MANS header has %u dimensions", dims);
    uint64_t size[3] = {1, 1, 1};
    uint64_t elements = 1;
    for (size_t axis = 0; axis < dims; axis++) {
        size[axis] = pz_load_le64(start + 16 + 8 * axis);
        if (size[axis] == 0 || size[axis] > UINT32_MAX || !pz_mul(elements, size[axis], &elements))
            return pz_fail(err, PZ_DAMAGED, "MANS header has an axis of size %" PRIu64, size[axis]);
    }
    uint64_t width = frame->raw_bytes / elements;
    if ((width != 2 && width != 4) || frame->raw_bytes % elements)
        return pz_fail(err, PZ_DAMAGED, "MANS header has %" PRIu64 " elements in %" PRIu64 " bytes",
                       elements, frame->raw_bytes);
    if (frame->raw_bytes > RAW_BYTES_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "MANS array is larger than a stream can hold");
    frame->geometry = pz_mans_geometry_of(dims, (uint32_t)width, size[0], size[1], size[2]);
    return PZ_OK;
}

static enum pz_status parse_rans(const uint8_t *start, struct pz_mans_frame *frame,
                                 struct pz_error *err)
{
    if (frame->stream_bytes < PZ_RANS_STATES_AT)
        return pz_fail(err, PZ_DAMAGED, "MANS stream ends inside its rANS header");
    /* The magic number is not checked: older encoders left it unset. */
    const uint8_t *fields = start + PZ_MANS_HEADER_BYTES;
    frame->block_bytes = PZ_RANS_BLOCK;
    frame->blocks = pz_load_le32(fields + 4);
    frame->payload_bytes = pz_load_le32(fields + 8);
    frame->rans.words = pz_load_le32(fields + 12);
    if ((fields[16] & 15) != PZ_RANS_PRECISION)
        return pz_fail(err, PZ_DAMAGED, "MANS stream has rANS precision %d", fields[16] & 15);

    frame->rans.directory_at = PZ_RANS_STATES_AT + PZ_RANS_STATES_BYTES * frame->blocks;
    frame->rans.words_at =
        frame->rans.directory_at + PZ_RANS_ENTRY_BYTES * pz_round_up(frame->blocks, 2);
    uint64_t end = frame->rans.words_at + 2 * frame->rans.words;
    if (end != frame->stream_bytes)
        return pz_fail(err, PZ_DAMAGED, "MANS stream has %" PRIu64 " bytes instead of %" PRIu64,
                       frame->stream_bytes, end);

    memcpy(frame->rans.frequencies, start + PZ_RANS_FREQUENCIES_AT, sizeof frame->rans.frequencies);
    unsigned sum = 0;
    for (size_t symbol = 0; symbol < 256; symbol++)
        sum += frame->rans.frequencies[symbol];
    if (sum != PZ_RANS_SLOTS)
        return pz_fail(err, PZ_DAMAGED, "MANS stream has rANS frequencies that sum to %u", sum);
    return PZ_OK;
}

static enum pz_status parse_fse(const uint8_t *start, struct pz_mans_frame *frame,
                                struct pz_error *err)
{
    if (frame->stream_bytes < PZ_FSE_BLOCKS_AT)
        return pz_fail(err, PZ_DAMAGED, "MANS stream ends inside its FSE header");
    const uint8_t *fields = start + PZ_MANS_HEADER_BYTES;
    if (memcmp(fields, "MFSE", 4) != 0)
        return pz_fail(err, PZ_DAMAGED, "MANS stream lacks the FSE magic number");
    frame->block_bytes = pz_load_le32(fields + 4);
    frame->payload_bytes = pz_load_le64(fields + 8);
    frame->blocks = pz_load_le32(fields + 16);
    if (frame->block_bytes != PZ_FSE_BLOCK)
        return pz_fail(err, PZ_DAMAGED, "MANS stream has an FSE block size of %" PRIu32,
                       frame->block_bytes);
    if (frame->blocks > (frame->stream_bytes - PZ_FSE_BLOCKS_AT) / (PZ_FSE_BLOCK_HEADER_BYTES + 1))
        return pz_fail(err, PZ_DAMAGED, "MANS stream is too short for its %" PRIu64 " blocks",
                       frame->blocks);
    return PZ_OK;
}

enum pz_status pz_mans_frame_parse(const uint8_t *start, uint64_t stream_bytes,
                                   struct pz_mans_frame *out, struct pz_error *err)
{
    memset(out, 0, sizeof *out);
    if (stream_bytes < PZ_MANS_HEADER_BYTES)
        return pz_fail(err, PZ_DAMAGED, "MANS stream ends inside its header");
    if (start[0] == PZ_MANS_AMD)
        return pz_fail(err, PZ_UNSUPPORTED, "MANS streams from the AMD backend are not supported");
    if (start[0] != PZ_MANS_MAPPED && start[0] != PZ_MANS_PLAIN)
        return pz_fail(err, PZ_DAMAGED, "MANS header has unknown codec %u", start[0]);
    if (start[1] > PZ_MANS_R)
        return pz_fail(err, PZ_DAMAGED, "MANS header has unknown mode %u", start[1]);
    out->mapped = start[0] == PZ_MANS_MAPPED;
    out->mode = (enum pz_mans_mode)start[1];
    out->stream_bytes = stream_bytes;
    out->raw_bytes = pz_mans_declared_bytes(start, stream_bytes);
    PZ_TRY(parse_geometry(start, out, err));
    PZ_TRY(out->mode == PZ_MANS_P ? parse_rans(start, out, err) : parse_fse(start, out, err));
    if (out->blocks == 0 || out->blocks != pz_div_up(out->payload_bytes, out->block_bytes))
        return pz_fail(err, PZ_DAMAGED, "MANS stream has %" PRIu64 " blocks for %" PRIu64 " bytes",
                       out->blocks, out->payload_bytes);
    if (!out->mapped && out->payload_bytes != out->raw_bytes)
        return pz_fail(err, PZ_DAMAGED, "MANS payload is not the size of its array");
    return PZ_OK;
}

static enum pz_status size_signals(const struct pz_mans_frame *frame, struct pz_mans_layout *layout,
                                   struct pz_error *err)
{
    const struct pz_mans_geometry *geometry = &layout->geometry;
    uint64_t bytes = frame->payload_bytes - layout->signals;
    layout->signal_units = bytes / PZ_MANS_LANES;
    if (frame->payload_bytes < layout->signals || bytes % PZ_MANS_LANES ||
        layout->signal_units < geometry->tiles || layout->signal_units > INT32_MAX ||
        layout->signal_units > geometry->tiles * pz_mans_lane_bytes_max(geometry))
        return pz_fail(err, PZ_DAMAGED, "MANS payload of %" PRIu64 " bytes does not fit its shape",
                       frame->payload_bytes);
    return PZ_OK;
}

enum pz_status pz_mans_layout_parse(const struct pz_mans_frame *frame, struct pz_mans_layout *out,
                                    struct pz_error *err)
{
    *out = pz_mans_layout_of(&frame->geometry);
    return size_signals(frame, out, err);
}

enum pz_status pz_mans_layout_parse_legacy(const struct pz_mans_frame *frame,
                                           struct pz_mans_layout *out, struct pz_error *err)
{
    if (frame->mode != PZ_MANS_P)
        return pz_fail(err, PZ_DAMAGED, "MANS legacy payloads exist only in P-mode");
    struct pz_mans_geometry line =
        pz_mans_geometry_of(1, frame->geometry.width, frame->geometry.elements, 1, 1);
    *out = (struct pz_mans_layout){.geometry = line, .centers = 4 * line.tiles, .legacy = 1};
    out->flags = out->codes = out->centers + line.width * line.tiles;
    out->signals = out->codes + line.elements;
    return size_signals(frame, out, err);
}

enum pz_status pz_rans_block_parse(const struct pz_mans_frame *frame, uint64_t block,
                                   const uint8_t *entry, struct pz_rans_block *out,
                                   struct pz_error *err)
{
    uint64_t first_word = pz_load_le32(entry + 4);
    out->words = pz_load_le16(entry);
    out->bytes = pz_load_le16(entry + 2);
    out->words_at = frame->rans.words_at + 2 * first_word;
    if (out->bytes != pz_mans_block_bytes(frame, block))
        return pz_fail(err, PZ_DAMAGED, "MANS block %" PRIu64 " has the wrong size", block);
    /* Each byte takes at most one word. */
    if (first_word + out->words > frame->rans.words || out->words > out->bytes)
        return pz_fail(err, PZ_DAMAGED, "MANS block %" PRIu64 " has words out of range", block);
    return PZ_OK;
}

void pz_rans_slots_build(const uint16_t frequencies[256], uint32_t slots[PZ_RANS_SLOTS])
{
    for (uint32_t symbol = 0; symbol < 256; symbol++) {
        uint32_t frequency = frequencies[symbol];
        for (uint32_t rank = 0; rank < frequency; rank++)
            *slots++ = symbol | rank << 8 | frequency << 20;
    }
}

enum pz_status pz_fse_block_parse(const struct pz_mans_frame *frame, uint64_t block, uint64_t at,
                                  const uint8_t *header, struct pz_fse_block *out,
                                  struct pz_error *err)
{
    out->body_at = at + PZ_FSE_BLOCK_HEADER_BYTES;
    if (out->body_at > frame->stream_bytes)
        return pz_fail(err, PZ_DAMAGED, "MANS stream ends before block %" PRIu64, block);
    if (header[0] > PZ_FSE_RUN)
        return pz_fail(err, PZ_DAMAGED, "MANS block %" PRIu64 " has unknown kind %u", block,
                       header[0]);
    out->kind = (enum pz_fse_kind)header[0];
    out->bytes = pz_load_le32(header + 1);
    out->body_bytes = pz_load_le32(header + 5);
    if (out->bytes != pz_mans_block_bytes(frame, block))
        return pz_fail(err, PZ_DAMAGED, "MANS block %" PRIu64 " has the wrong size", block);
    bool fits =
        out->kind == PZ_FSE_CODED
            ? out->bytes >= 2 && out->body_bytes >= 2 && out->body_bytes <= PZ_FSE_BODY_BYTES_MAX
            : out->body_bytes == (out->kind == PZ_FSE_RUN ? 1 : out->bytes);
    if (!fits)
        return pz_fail(err, PZ_DAMAGED, "MANS block %" PRIu64 " has a body of the wrong size",
                       block);
    uint64_t end = out->body_at + out->body_bytes;
    if (end > frame->stream_bytes)
        return pz_fail(err, PZ_DAMAGED, "MANS stream ends inside block %" PRIu64, block);
    if (block + 1 == frame->blocks && end != frame->stream_bytes)
        return pz_fail(err, PZ_DAMAGED, "MANS stream goes on after its last block");
    return PZ_OK;
}

static uint32_t peek_bits(const uint8_t *bytes, size_t position)
{
    return pz_load_le32(bytes + position / 8) >> (position % 8);
}

enum pz_status pz_fse_counts_parse(const uint8_t *body, size_t body_bytes,
                                   struct pz_fse_counts *out, size_t *table_bytes,
                                   struct pz_error *err)
{
    out->log = (peek_bits(body, 0) & 15) + PZ_FSE_LOG_MIN;
    if (out->log > PZ_FSE_LOG_MAX)
        return pz_fail(err, PZ_DAMAGED, "FSE table has log %" PRIu32, out->log);
    memset(out->count, 0, sizeof out->count);
    size_t position = 4;
    size_t end = 8 * body_bytes;
    uint32_t symbol = 0;
    for (uint32_t left = 1U << out->log; left > 0 && position < end;) {
        if (symbol > 255)
            return pz_fail(err, PZ_DAMAGED, "FSE table has more than 256 symbols");
        unsigned bits = 31 - __builtin_clz(left + 1);
        uint32_t short_codes = (2U << bits) - left - 2;
        uint32_t field = peek_bits(body, position);
        uint32_t value = field & ((1U << bits) - 1);
        uint32_t is_long = value >= short_codes;
        value += ((1U << bits) - short_codes) & -(is_long & field >> bits);
        position += bits + is_long;
        out->count[symbol++] = (int16_t)((int)value - 1);
        left -= value ? value - 1 : 1;
        for (uint32_t skip = value == 1 ? 3 : 0; skip == 3 && position < end; position += 2) {
            skip = peek_bits(body, position) & 3;
            symbol += skip;
        }
    }
    out->symbols = symbol;
    *table_bytes = pz_div_up(position, 8);
    if (*table_bytes >= body_bytes)
        return pz_fail(err, PZ_DAMAGED, "FSE table does not end before its block does");
    return PZ_OK;
}
