/*
 * Any filters with any values on any stored chunk. The input is:
 *
 *   1 byte   bits 0-1: the number of filters less one; bits 2-3: log2 of the swap width
 *   1 byte   the filter mask
 *   4 bytes  the chunk's size less one, in the low 18 bits
 *   for each filter: 2 bytes of id, 1 byte that counts its values, 4 bytes for each of them
 *   the stored chunk
 */
#include "base/arith.h"
#include "codecs/pipeline.h"
#include "tests/support/buffers.h"
#include "tests/support/filter_writer.h"

enum { HEADER = 6, FILTER_HEADER = 3, MOST_FILTERS = 4, MOST_VALUES = 31 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* NULL on failure. Whatever a decoder leaves unwritten keeps the value `junk`. */
static uint8_t *decode(const struct pz_pipeline *pipeline, const struct pz_stored_chunk *stored,
                       const struct pz_parallel *parallel, int junk)
{
    size_t scratch_bytes = pz_pipeline_scratch_bytes(pipeline);
    uint8_t *out = memset(guarded_new(pipeline->chunk_bytes), junk, pipeline->chunk_bytes);
    uint8_t *scratch = memset(guarded_new(scratch_bytes), junk, scratch_bytes);
    struct pz_error err;
    enum pz_status status = pz_pipeline_decode(pipeline, stored, out, scratch, parallel, &err);

    guarded_free(scratch);
    if (status == PZ_OK)
        return out;
    guarded_free(out);
    return NULL;
}

static void decode_every_way(const struct pz_pipeline *pipeline,
                             const struct pz_stored_chunk *stored)
{
    uint8_t *alone = decode(pipeline, stored, NULL, 0);
    uint8_t *shared = decode(pipeline, stored, &backwards, 0xFF);

    CHECK(!alone == !shared, "sharing the work changes the verdict");
    CHECK(!alone || memcmp(alone, shared, pipeline->chunk_bytes) == 0, "the bytes are not certain");

    struct pz_stored_chunk middle = *stored;
    size_t start = pipeline->chunk_bytes / 2, length = pipeline->chunk_bytes / 4 + 1;
    middle.wanted = (struct pz_range){start, start + length};
    uint8_t *part = decode(pipeline, &middle, NULL, 0xFF);
    CHECK(!alone || (part && memcmp(alone + start, part + start, length) == 0), "a window differs");
    guarded_free(part);
    guarded_free(alone);
    guarded_free(shared);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct pz_filter filters[MOST_FILTERS];
    uint32_t values[MOST_FILTERS][MOST_VALUES];
    struct pz_error err;
    size_t at = HEADER;

    if (size < HEADER)
        return 0;
    struct pz_pipeline pipeline = {filters, data[0] % MOST_FILTERS + 1,
                                   pz_load_le32(data + 2) % (1 << 18) + 1,
                                   1U << (data[0] >> 2 & 3) & ~1U};

    for (size_t i = 0; i < pipeline.filter_count; i++) {
        if (size - at < FILTER_HEADER)
            return 0;
        size_t count = data[at + 2] & MOST_VALUES;
        if (size - at < FILTER_HEADER + 4 * count)
            return 0;
        /* At the end of their row, where a read past the last is most likely to be seen. */
        uint32_t *first = values[MOST_FILTERS - 1 - i] + MOST_VALUES - count;

        memcpy(first, data + at + FILTER_HEADER, 4 * count);
        filters[i] = (struct pz_filter){pz_load_le16(data + at), count, first};
        pz_filter_is_lossy(&filters[i]);
        at += FILTER_HEADER + 4 * count;
    }
    pz_pipeline_check(&pipeline, &err);
    if (pz_pipeline_scratch_bytes(&pipeline) > 4 * PZ_MIB)
        return 0;

    struct pz_stored_chunk stored = {
        .bytes = guarded_input(data + at, size - at), .length = size - at, .skipped = data[1]};
    decode_every_way(&pipeline, &stored);
    guarded_free(stored.bytes);
    return 0;
}
