/* FSE blocks that no encoder here writes: any table log, any counts, and the longest codes. */
#include "base/arith.h"
#include "codecs/mans/fse.h"
#include "tests/gpu/check.h"

enum { BODY_AT = PZ_FSE_BLOCKS_AT + PZ_FSE_BLOCK_HEADER_BYTES, BODY_MAX = 2 * PZ_FSE_BLOCK };

struct field {
    uint32_t value, bits;
};

static void put(uint8_t *body, size_t *position, struct field field)
{
    uint8_t *at = body + *position / 8;
    pz_store_le32(at, pz_load_le32(at) | field.value << *position % 8);
    *position += field.bits;
}

static uint32_t top_bit(uint32_t number)
{
    return 31 - __builtin_clz(number);
}

/* No count is 0, so the table needs no runs. */
static void write_table(struct rng *rng, struct pz_fse_counts *counts, uint8_t *body,
                        size_t *position)
{
    put(body, position, (struct field){counts->log - PZ_FSE_LOG_MIN, 4});
    for (uint32_t left = 1U << counts->log; left > 0; counts->symbols++) {
        int count = counts->symbols == 255 ? (int)left
                    : rng_below(rng, 2)    ? -1
                                           : 1 + (int)rng_below(rng, 1 + left / 16);
        uint32_t bits = top_bit(left + 1), short_codes = (2U << bits) - left - 2, value = count + 1;
        put(body, position,
            (struct field){value + (value >> bits ? short_codes : 0),
                           bits + (value >= short_codes)});
        counts->count[counts->symbols] = (int16_t)count;
        left -= count < 0 ? 1 : count;
    }
    *position = pz_round_up(*position, 8);
}

/* Follows the states as a decoder would, making up the bits. All ones keep to the rarest symbol. */
static void write_moves(struct rng *rng, const struct pz_fse_counts *counts, size_t bytes,
                        uint8_t *body, size_t *position)
{
    static struct field fields[PZ_FSE_BLOCK];
    uint8_t symbols[1 << PZ_FSE_LOG_MAX];
    uint32_t size = 1U << counts->log, seen[256] = {0}, ranks[1 << PZ_FSE_LOG_MAX], states[2];
    uint64_t ones = rng_below(rng, 2) ? UINT64_MAX : 0;
    pz_fse_spread(counts, symbols);
    for (uint32_t cell = 0; cell < size; cell++) {
        int count = counts->count[symbols[cell]];
        ranks[cell] = (count < 0 ? 1 : count) + seen[symbols[cell]]++;
    }
    for (size_t i = 0; i < bytes; i++) {
        uint32_t rank = i < 2 ? 1 : ranks[states[i % 2]], bits = counts->log - top_bit(rank);
        fields[i] = (struct field){(rng_next(rng) | ones) & ((1U << bits) - 1), bits};
        states[i % 2] = (rank << bits) - size + fields[i].value;
    }
    for (size_t i = bytes; i-- > 0;)
        put(body, position, fields[i]);
    put(body, position, (struct field){1, 1});
}

void check_fse(struct checker *checker, unsigned log)
{
    struct rng *rng = &checker->rng;
    struct pz_fse_counts counts = {.log = log};
    size_t bytes = 2 + 2 * rng_below(rng, 64 << rng_below(rng, 9)), position = 0;
    uint8_t *stream = guarded_new(BODY_AT + BODY_MAX);
    memset(stream, 0, BODY_AT + BODY_MAX);
    write_table(rng, &counts, stream + BODY_AT, &position);
    write_moves(rng, &counts, bytes, stream + BODY_AT, &position);

    stream[0] = 2; /* no mapping */
    stream[2] = 1;
    pz_store_le64(stream + 3, bytes);
    pz_store_le64(stream + 16, bytes / 2);
    check_fse_frame(stream, bytes);
    check_fse_block(stream + PZ_FSE_BLOCKS_AT, PZ_FSE_CODED, bytes, pz_div_up(position, 8));
    struct pz_sample sample = {.filter_id = PZ_FILTER_MANS,
                               .bytes = bytes,
                               .stream_bytes = BODY_AT + pz_div_up(position, 8),
                               .stream = stream};
    CHECK(check_sample(checker, &sample, "a made-up FSE block"), "refused with log %u", log);
    guarded_free(stream);
}

void check_fse_frame(uint8_t *stream, uint64_t payload_bytes)
{
    stream[1] = PZ_MANS_R;
    pz_store_be32(stream + 40, 0x4D465345); /* MFSE */
    pz_store_le32(stream + 44, PZ_FSE_BLOCK);
    pz_store_le64(stream + 48, payload_bytes);
    pz_store_le32(stream + 56, pz_div_up(payload_bytes, PZ_FSE_BLOCK));
}

void check_fse_block(uint8_t *header, unsigned kind, uint32_t bytes, uint32_t body_bytes)
{
    header[0] = kind;
    pz_store_le32(header + 1, bytes);
    pz_store_le32(header + 5, body_bytes);
}
