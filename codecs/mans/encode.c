#include "codecs/mans/encode.h"

#include <stdlib.h>

#include "base/arith.h"
#include "codecs/mans/fse.h"
#include "codecs/mans/map.h"
#include "codecs/mans/rans_encode.h"

enum {
    UPSTREAM_ELEMENTS_MAX = 1 << 29, /* upstream cannot decode more */
    /* One thread's task: whole blocks of either mode, within the L2 cache. */
    PART_BYTES = 256 << 10,
    ROUND_PARTS_MAX = 512, /* 8 parts for each of 64 threads */
};

/*
 * A block's place depends on the sizes of all before it. So parts are encoded a round at a time
 * into buffers of their own, and then moved.
 */
struct packing {
    enum pz_mans_mode mode;
    const uint8_t *payload;
    size_t payload_bytes, blocks;
    uint8_t *out;
    size_t out_capacity;
    size_t directory_at, data_at;
    uint32_t counts[256];
    struct pz_rans_encoder rans;

    size_t first_part; /* of this round */
    uint8_t *buffers;
    size_t buffer_bytes;
    struct {
        size_t bytes, at;
    } parts[ROUND_PARTS_MAX];
};

enum pz_status pz_mans_plan(unsigned width, unsigned rank, const uint64_t *shape,
                            struct pz_mans_geometry *out, struct pz_error *err)
{
    if (width != 2 && width != 4)
        return pz_fail(err, PZ_UNSUPPORTED, "MANS takes only 16-bit and 32-bit integers");
    uint64_t size[3] = {1, 1, 1};
    for (unsigned axis = 0; axis < rank; axis++)
        size[pz_min(axis, 2)] = pz_mul_capped(size[pz_min(axis, 2)], shape[rank - 1 - axis]);
    uint64_t elements = pz_mul_capped(pz_mul_capped(size[0], size[1]), size[2]);
    if (rank == 0 || elements == 0)
        return pz_fail(err, PZ_UNSUPPORTED, "MANS takes neither scalars nor empty arrays");
    if (elements <= UPSTREAM_ELEMENTS_MAX) {
        *out = pz_mans_geometry_of((uint32_t)pz_min(rank, 3), width, size[0], size[1], size[2]);
        if (out->tiles * PZ_MANS_LANES * pz_mans_full_lane_elements(out) <= UPSTREAM_ELEMENTS_MAX)
            return PZ_OK;
    }
    return pz_fail(err, PZ_TOO_LARGE,
                   "PhotonZip handles at most %d elements in a MANS stream, counting the tiles at "
                   "its edges as full",
                   UPSTREAM_ELEMENTS_MAX);
}

static size_t block_size(enum pz_mans_mode mode)
{
    return mode == PZ_MANS_P ? PZ_RANS_BLOCK : PZ_FSE_BLOCK;
}

/* Where the blocks' words or bodies start. */
static size_t data_start(enum pz_mans_mode mode, size_t blocks)
{
    if (mode == PZ_MANS_R)
        return PZ_FSE_BLOCKS_AT;
    return PZ_RANS_STATES_AT + PZ_RANS_STATES_BYTES * blocks +
           PZ_RANS_ENTRY_BYTES * pz_round_up(blocks, 2);
}

static size_t data_bound(enum pz_mans_mode mode, size_t payload_bytes)
{
    size_t blocks = pz_div_up(payload_bytes, block_size(mode));
    if (mode == PZ_MANS_R)
        return payload_bytes + PZ_FSE_BLOCK_HEADER_BYTES * blocks + PZ_FSE_ENCODE_MARGIN;
    return blocks * 2 * PZ_RANS_WORDS_MAX;
}

size_t pz_mans_encode_bound(const struct pz_mans_geometry *geometry, enum pz_mans_mode mode)
{
    size_t payload_bytes = pz_mans_layout_of(geometry).signals + pz_mans_signal_bound(geometry);
    return data_start(mode, pz_div_up(payload_bytes, block_size(mode))) +
           data_bound(mode, payload_bytes);
}

static size_t part_end(const struct packing *packing, size_t part)
{
    return pz_min((part + 1) * PART_BYTES, packing->payload_bytes);
}

static enum pz_status count_part(void *arg, size_t part, struct pz_error *err)
{
    (void)err;
    struct packing *packing = arg;
    uint32_t counts[256] = {0};
    size_t at = part * PART_BYTES;
    pz_mans_count_bytes(packing->payload + at, part_end(packing, part) - at, counts);
    for (size_t value = 0; value < 256; value++)
        if (counts[value])
            __atomic_fetch_add(&packing->counts[value], counts[value], __ATOMIC_RELAXED);
    return PZ_OK;
}

static uint8_t *directory_entry(const struct packing *packing, size_t at)
{
    return packing->out + packing->directory_at + at / PZ_RANS_BLOCK * PZ_RANS_ENTRY_BYTES;
}

static size_t padded_bytes(size_t words)
{
    return 2 * pz_round_up(words, PZ_RANS_PADDING_WORDS);
}

static enum pz_status encode_part(void *arg, size_t index, struct pz_error *err)
{
    (void)err;
    struct packing *packing = arg;
    size_t part = packing->first_part + index;
    uint8_t *buffer = packing->buffers + index * packing->buffer_bytes;
    size_t used = 0;
    size_t end = part_end(packing, part);
    for (size_t at = part * PART_BYTES; at < end; at += block_size(packing->mode)) {
        size_t bytes = pz_min(block_size(packing->mode), end - at);
        if (packing->mode == PZ_MANS_R) {
            used += pz_fse_encode(packing->payload + at, bytes, buffer + used);
            continue;
        }
        uint8_t *states =
            packing->out + PZ_RANS_STATES_AT + at / PZ_RANS_BLOCK * PZ_RANS_STATES_BYTES;
        size_t words =
            pz_rans_encode(&packing->rans, packing->payload + at, bytes, states, buffer + used);
        pz_store_le32(directory_entry(packing, at), (uint32_t)(words | bytes << 16));
        used += padded_bytes(words);
    }
    packing->parts[index].bytes = used;
    return PZ_OK;
}

static enum pz_status place_part(void *arg, size_t index, struct pz_error *err)
{
    (void)err;
    const struct packing *packing = arg;
    size_t position = packing->parts[index].at;
    memcpy(packing->out + position, packing->buffers + index * packing->buffer_bytes,
           packing->parts[index].bytes);
    if (packing->mode == PZ_MANS_R)
        return PZ_OK;
    size_t part = packing->first_part + index;
    for (size_t at = part * PART_BYTES; at < part_end(packing, part); at += PZ_RANS_BLOCK) {
        uint8_t *entry = directory_entry(packing, at);
        pz_store_le32(entry + 4, (uint32_t)((position - packing->data_at) / 2));
        position += padded_bytes(pz_load_le16(entry));
    }
    return PZ_OK;
}

static enum pz_status check_size(const struct packing *packing, size_t stream_bytes,
                                 struct pz_error *err)
{
    if (packing->mode == PZ_MANS_P && pz_max(packing->payload_bytes, stream_bytes) > INT32_MAX)
        return pz_fail(err, PZ_TOO_LARGE, "PhotonZip cannot decode 2 GiB of MANS in P-mode");
    if (stream_bytes > packing->out_capacity)
        return pz_fail(err, PZ_TOO_LARGE, "MANS stream needs more than %zu bytes",
                       packing->out_capacity);
    return PZ_OK;
}

static enum pz_status write_blocks(struct packing *packing, size_t *stream_bytes,
                                   const struct pz_parallel *parallel, struct pz_error *err)
{
    size_t at = packing->data_at;
    PZ_TRY(check_size(packing, at, err));
    size_t parts = pz_div_up(packing->payload_bytes, PART_BYTES);
    if (packing->mode == PZ_MANS_P) {
        PZ_TRY(pz_parallel_for(parallel, parts, count_part, packing, err));
        pz_rans_encoder_init(&packing->rans, packing->counts, packing->payload_bytes);
        memset(packing->out + at - PZ_RANS_ENTRY_BYTES, 0, PZ_RANS_ENTRY_BYTES);
    }
    size_t round = pz_min(pz_min(parts, ROUND_PARTS_MAX), 8 * (size_t)pz_parallel_width(parallel));
    packing->buffer_bytes = data_bound(packing->mode, part_end(packing, 0));
    packing->buffers = malloc(round * packing->buffer_bytes);
    if (!packing->buffers)
        return pz_fail_memory(err);
    for (; packing->first_part < parts; packing->first_part += round) {
        size_t count = pz_min(round, parts - packing->first_part);
        PZ_TRY(pz_parallel_for(parallel, count, encode_part, packing, err));
        for (size_t i = 0; i < count; at += packing->parts[i++].bytes)
            packing->parts[i].at = at;
        PZ_TRY(check_size(packing, at, err));
        PZ_TRY(pz_parallel_for(parallel, count, place_part, packing, err));
    }
    *stream_bytes = at;
    return PZ_OK;
}

static void write_frame(const struct packing *packing, const struct pz_mans_geometry *geometry,
                        size_t stream_bytes)
{
    uint8_t *out = packing->out;
    memset(out, 0, packing->mode == PZ_MANS_P ? PZ_RANS_FREQUENCIES_AT : PZ_FSE_BLOCKS_AT);
    out[0] = PZ_MANS_MAPPED;
    out[1] = (uint8_t)packing->mode;
    out[2] = (uint8_t)geometry->dims;
    pz_store_le64(out + 3, geometry->elements * geometry->width);
    uint64_t size[3] = {geometry->nx, geometry->ny, geometry->nz};
    memcpy(out + 16, size, geometry->dims * sizeof *size);

    uint8_t *fields = out + PZ_MANS_HEADER_BYTES;
    if (packing->mode == PZ_MANS_R) {
        pz_store_le32(fields, pz_load_le32("MFSE"));
        pz_store_le32(fields + 4, PZ_FSE_BLOCK);
        pz_store_le64(fields + 8, packing->payload_bytes);
        pz_store_le32(fields + 16, (uint32_t)packing->blocks);
        return;
    }
    pz_store_le32(fields, 0xD00D0001);
    pz_store_le32(fields + 4, (uint32_t)packing->blocks);
    pz_store_le32(fields + 8, (uint32_t)packing->payload_bytes);
    pz_store_le32(fields + 12, (uint32_t)((stream_bytes - packing->data_at) / 2));
    pz_store_le32(fields + 16, PZ_RANS_PRECISION);
    memcpy(out + PZ_RANS_FREQUENCIES_AT, packing->rans.frequencies,
           sizeof packing->rans.frequencies);
}

enum pz_status pz_mans_encode(const struct pz_mans_geometry *geometry, enum pz_mans_mode mode,
                              const uint8_t *in, uint8_t *out, size_t out_capacity,
                              size_t *out_bytes, const struct pz_parallel *parallel,
                              struct pz_error *err)
{
    struct packing packing = {.mode = mode, .out_capacity = out_capacity};
    packing.out = out;
    uint8_t *payload;
    enum pz_status status =
        pz_mans_map(geometry, in, &payload, &packing.payload_bytes, parallel, err);
    if (status == PZ_OK) {
        packing.payload = payload;
        packing.blocks = pz_div_up(packing.payload_bytes, block_size(mode));
        packing.directory_at = PZ_RANS_STATES_AT + PZ_RANS_STATES_BYTES * packing.blocks;
        packing.data_at = data_start(mode, packing.blocks);
        status = write_blocks(&packing, out_bytes, parallel, err);
    }
    if (status == PZ_OK)
        write_frame(&packing, geometry, *out_bytes);
    free(packing.buffers);
    free(payload);
    return status;
}
