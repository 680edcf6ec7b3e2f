#include "formats/pzc/mans_index.h"

#include <stdlib.h>

#include "base/arith.h"

enum {
    HEADER = PZ_FSE_BLOCK_HEADER_BYTES,
    PARTS_MAX = 16,        /* a segment has no work for more */
    PART_BLOCKS_MIN = 128, /* to repay the search for a first header */
};

/*
 * Headers in the page cache are cheapest to fetch singly. Where a read has to wait for storage,
 * one large read is cheaper than a wait for each header in it.
 */
struct header_reader {
    const struct pz_pzc_payload *payload;
    uint8_t single[HEADER];
    uint8_t *window;
    size_t capacity, filled;
    uint64_t window_at;
};

static enum pz_status read_header(struct header_reader *reader, uint64_t at, const uint8_t **out,
                                  struct pz_error *err)
{
    const struct pz_pzc_payload *payload = reader->payload;
    *out = reader->single;
    if (at + HEADER > payload->length)
        return PZ_OK; /* The parser reports this. */
    if (at + HEADER > reader->window_at + reader->filled) {
        if (pz_file_peek_cached(payload->file, reader->single, HEADER, payload->offset + at))
            return PZ_OK;
        if (!reader->window && !(reader->window = pz_cache_alloc(payload->cache, reader->capacity)))
            return pz_fail_memory(err);
        reader->window_at = at;
        reader->filled = pz_min(reader->capacity, payload->length - at);
        PZ_TRY(
            pz_file_read(payload->file, reader->window, reader->filled, payload->offset + at, err));
    }
    *out = reader->window + (at - reader->window_at);
    return PZ_OK;
}

struct guess {
    uint64_t at;
    uint8_t header[HEADER];
};

/*
 * The chain of headers is serial, so threads share out the stretch that it should cover. Each
 * starts from whatever looks like a header in its part, and records the chain from there. A wrong
 * start costs only time: a guess is used only for a position that the true chain arrives at.
 */
struct search {
    const struct pz_pzc_payload *payload;
    uint64_t start, stretch; /* the second is for each part */
    size_t parts, guesses_each;
    struct guess *guesses;
    size_t guessed[PARTS_MAX];
};

static struct header_reader reader_for(const struct search *search)
{
    return (struct header_reader){.payload = search->payload,
                                  .capacity = pz_stored_piece_bytes(search->payload->cache)};
}

static bool could_be_header(const uint8_t *bytes)
{
    return pz_load_le32(bytes + 1) == PZ_FSE_BLOCK && bytes[0] <= PZ_FSE_RUN &&
           pz_load_le32(bytes + 5) - 1 < PZ_FSE_BODY_BYTES_MAX;
}

/* The stream's length if there is none within the length of a block. */
static uint64_t guess_header(const struct pz_pzc_payload *payload, uint64_t from,
                             struct pz_error *err)
{
    uint8_t bytes[PZ_FSE_BLOCK + 2 * HEADER];
    size_t length = pz_min(sizeof bytes, payload->length - from);
    if (pz_file_read(payload->file, bytes, length, payload->offset + from, err) == PZ_OK)
        for (size_t i = 0; i + HEADER <= length; i++)
            if (could_be_header(bytes + i))
                return from + i;
    return payload->length;
}

/* Never fails: the walk meets any fault again, if it matters. */
static enum pz_status guess_part(void *arg, size_t index, struct pz_error *err)
{
    struct search *search = arg;
    struct header_reader reader = reader_for(search);
    struct guess *guesses = search->guesses + index * search->guesses_each;
    uint64_t at = search->start + index * search->stretch;
    uint64_t end = pz_min(at + search->stretch, search->payload->length - HEADER);
    if (index > 0)
        at = guess_header(search->payload, at, err);
    const uint8_t *header;
    size_t count = 0;
    while (at < end && count < search->guesses_each &&
           read_header(&reader, at, &header, err) == PZ_OK && could_be_header(header)) {
        guesses[count].at = at;
        memcpy(guesses[count++].header, header, HEADER);
        at += HEADER + pz_load_le32(header + 5);
    }
    search->guessed[index] = count;
    pz_cache_release(search->payload->cache, reader.window, reader.capacity);
    return PZ_OK;
}

/* Yields the number of guesses, which are then in order. */
static size_t guess_chain(struct search *search, const struct pz_parallel *parallel,
                          struct pz_error *err)
{
    size_t count = 0;
    if (pz_parallel_for(parallel, search->parts, guess_part, search, err) != PZ_OK)
        return 0;
    for (size_t i = 0; i < search->parts; count += search->guessed[i++])
        memmove(search->guesses + count, search->guesses + i * search->guesses_each,
                search->guessed[i] * sizeof *search->guesses);
    return count;
}

static enum pz_status follow(const struct search *search, size_t guesses,
                             const struct pz_mans_frame *frame, uint64_t first, size_t count,
                             uint64_t *positions, struct pz_error *err)
{
    struct header_reader reader = reader_for(search);
    enum pz_status status = PZ_OK;
    for (size_t i = 0, next = 0; status == PZ_OK && i < count; i++) {
        while (next < guesses && search->guesses[next].at < positions[i])
            next++;
        const uint8_t *header = NULL;
        if (next < guesses && search->guesses[next].at == positions[i])
            header = search->guesses[next].header;
        else
            status = read_header(&reader, positions[i], &header, err);
        struct pz_fse_block block;
        if (status == PZ_OK)
            status = pz_fse_block_parse(frame, first + i, positions[i], header, &block, err);
        if (status == PZ_OK)
            positions[i + 1] = block.body_at + block.body_bytes;
    }
    pz_cache_release(search->payload->cache, reader.window, reader.capacity);
    return status;
}

enum pz_status pz_pzc_mans_walk(const struct pz_pzc_payload *payload,
                                const struct pz_mans_frame *frame, uint64_t first, size_t count,
                                uint64_t *positions, const struct pz_parallel *parallel,
                                struct pz_error *err)
{
    struct search search = {.payload = payload, .start = positions[0]};
    search.parts =
        pz_min(pz_min(pz_cache_threads(payload->cache), PARTS_MAX), count / PART_BLOCKS_MIN);
    size_t guesses = 0;
    if (search.parts > 1) {
        uint64_t block_bytes = (payload->length - search.start) / (frame->blocks - first);
        search.stretch = block_bytes * (count / search.parts);
        search.guesses_each = 2 * count / search.parts;
        search.guesses = malloc(2 * count * sizeof *search.guesses);
        if (search.guesses)
            guesses = guess_chain(&search, parallel, err);
    }
    enum pz_status status = follow(&search, guesses, frame, first, count, positions, err);
    free(search.guesses);
    /* What looks like damage may be a file that has changed. */
    enum pz_status change = pz_file_check(payload->file, err);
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
