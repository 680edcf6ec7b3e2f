#include "sources/pzc/mans_index.h"

#include <time.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/counters.h"

enum { HEADER = PZ_FSE_BLOCK_HEADER_BYTES, SLOW_READ_NS = 50000 };

/*
 * Headers in the page cache are cheapest to fetch singly. Where a read has to wait for storage,
 * one large read is cheaper than a wait for each header in it.
 */
struct header_reader {
    const struct pz_pzc_payload *payload;
    int fd;
    bool is_slow;
    uint8_t single[HEADER];
    uint8_t *window;
    size_t capacity, filled;
    uint64_t window_at;
};

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return pz_timespec_ns(now);
}

static enum pz_status read_header(struct header_reader *reader, uint64_t at, const uint8_t **out,
                                  struct pz_error *err)
{
    const struct pz_pzc_payload *payload = reader->payload;
    *out = reader->single;
    if (at + HEADER > payload->length)
        return PZ_OK; /* The parser reports this. */
    if (at + HEADER > reader->window_at + reader->filled) {
        int64_t start = now_ns();
        if (!reader->is_slow &&
            pread(reader->fd, reader->single, HEADER, (off_t)(payload->offset + at)) == HEADER) {
            reader->is_slow = now_ns() - start > SLOW_READ_NS;
            return PZ_OK;
        }
        if (!reader->window && !(reader->window = pz_cache_alloc(payload->cache, reader->capacity)))
            return pz_fail_memory(err);
        reader->window_at = at;
        reader->filled = pz_min(reader->capacity, payload->length - at);
        PZ_TRY(
            pz_file_read(payload->file, reader->window, reader->filled, payload->offset + at, err));
        /* Memory gives more than a byte a nanosecond. */
        reader->is_slow = now_ns() - start > SLOW_READ_NS + (int64_t)reader->filled;
    }
    *out = reader->window + (at - reader->window_at);
    return PZ_OK;
}

enum pz_status pz_pzc_mans_walk(const struct pz_pzc_payload *payload,
                                const struct pz_mans_frame *frame, uint64_t first, size_t count,
                                uint64_t *positions, struct pz_error *err)
{
    struct header_reader reader = {.payload = payload,
                                   .capacity = pz_stored_piece_bytes(payload->cache)};
    PZ_TRY(pz_file_borrow(payload->file, &reader.fd, err));
    enum pz_status status = PZ_OK;
    for (size_t i = 0; status == PZ_OK && i < count; i++) {
        const uint8_t *header;
        struct pz_fse_block block;
        status = read_header(&reader, positions[i], &header, err);
        if (status == PZ_OK)
            status = pz_fse_block_parse(frame, first + i, positions[i], header, &block, err);
        if (status == PZ_OK)
            positions[i + 1] = block.body_at + block.body_bytes;
    }
    pz_count(PZ_BYTES_FETCHED, count * HEADER);
    pz_cache_release(payload->cache, reader.window, reader.capacity);
    /* What looks like damage may be a file that has changed. */
    enum pz_status change = pz_file_check(payload->file, err);
    pz_file_give_back(payload->file);
    return change != PZ_OK ? change : status;
}

enum pz_status pz_pzc_mans_check_end(const struct pz_pzc_payload *payload,
                                     const struct pz_mans_frame *frame, struct pz_error *err)
{
    uint8_t tail[HEADER + PZ_FSE_BODY_BYTES_MAX];
    size_t bytes = pz_min(sizeof tail, payload->length - PZ_FSE_BLOCKS_AT);
    PZ_TRY(
        pz_file_read(payload->file, tail, bytes, payload->offset + payload->length - bytes, err));
    uint32_t last_bytes = pz_mans_block_bytes(frame, frame->blocks - 1);
    for (size_t body = 1; HEADER + body <= bytes; body++) {
        const uint8_t *header = tail + bytes - body - HEADER;
        if (pz_load_le32(header + 5) == body && pz_load_le32(header + 1) == last_bytes)
            return PZ_OK;
    }
    return pz_fail(err, PZ_DAMAGED,
                   "MANS stream is cut short, or does not end with its last block");
}
