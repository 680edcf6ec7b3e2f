#include "tests/support/mans_samples.h"

#include "base/arith.h"
#include "codecs/mans/encode.h"
#include "codecs/mans/mans.h"

uint8_t *mans_sample(const struct pz_mans_geometry *geometry, struct rng *rng)
{
    static const uint32_t spreads[] = {1, 40, 40, 300, 300, 1500, 3000};
    uint32_t top = geometry->width == 2 ? UINT16_MAX : UINT32_MAX;
    uint32_t floors[] = {0, top - 3000, (uint32_t)rng_below(rng, top - 3000)};
    uint32_t floor = floors[rng_below(rng, PZ_COUNT(floors))];
    uint64_t noise_from = rng_below(rng, 2 * geometry->nx);
    uint64_t kinds = rng_next(rng);
    uint8_t *values = guarded_new(geometry->elements * geometry->width);
    for (uint64_t i = 0; i < geometry->elements; i++) {
        uint64_t x = i % geometry->nx;
        uint64_t region =
            x / pz_mans_tile_width(geometry) / 2 + i / geometry->nx % geometry->ny / 16;
        uint32_t spread = spreads[(kinds >> region % 56) % PZ_COUNT(spreads)];
        uint32_t value = x - noise_from < 20 && region % 3 == 0
                             ? (uint32_t)rng_next(rng)
                             : floor + 1 + (uint32_t)rng_below(rng, spread) - (floor == 0);
        memcpy(values + i * geometry->width, &value, geometry->width);
    }
    return values;
}

struct written mans_write(const struct pz_mans_geometry *geometry, enum pz_mans_mode mode,
                          const uint8_t *values, const struct pz_parallel *parallel)
{
    struct pz_error err;
    struct written stream;
    size_t bound = pz_mans_encode_bound(geometry, mode);
    uint8_t *out = guarded_new(bound);
    CHECK(pz_mans_encode(geometry, mode, values, out, bound, &stream.length, parallel, &err) ==
              PZ_OK,
          "%s", err.text);
    stream.bytes = guarded_input(out, stream.length);
    guarded_free(out);
    return stream;
}

struct written mans_store(const struct pz_mans_geometry *geometry, const uint8_t *payload,
                          size_t bytes)
{
    size_t blocks = pz_div_up(bytes, 32768);
    size_t length = 60 + 9 * blocks + bytes;
    uint8_t *out = guarded_new(length + PZ_SLACK);
    memset(out, 0, length);
    out[0] = out[1] = 1;
    out[2] = (uint8_t)geometry->dims;
    pz_store_le64(out + 3, geometry->elements * geometry->width);
    pz_store_le64(out + 16, geometry->nx);
    pz_store_le64(out + 24, geometry->ny);
    pz_store_le64(out + 32, geometry->nz);
    pz_store_le64(out + 40, pz_load_le64("MFSE\0\x80\0\0"));
    pz_store_le64(out + 48, bytes);
    pz_store_le32(out + 56, (uint32_t)blocks);
    for (size_t i = 0; i < blocks; i++) {
        uint8_t *block = out + 60 + (9 + 32768) * i;
        uint32_t size = (uint32_t)pz_min(32768, bytes - 32768 * i);
        block[0] = PZ_FSE_STORED;
        pz_store_le32(block + 1, size);
        pz_store_le32(block + 5, size);
        memcpy(block + 9, payload + 32768 * i, size);
    }
    return (struct written){out, length};
}

enum pz_status mans_read(struct written stream, uint8_t *out, size_t capacity,
                         const struct pz_parallel *parallel, struct pz_error *err)
{
    struct pz_coding coding = {.in = stream.bytes,
                               .in_bytes = stream.length,
                               .out_capacity = capacity,
                               .parallel = parallel};
    coding.out = out;
    PZ_TRY(pz_codec_mans.decode(&coding, err));
    CHECK(coding.out_bytes == pz_codec_mans.declared_bytes(NULL, stream.bytes, stream.length),
          "decoded %zu bytes", coding.out_bytes);
    return PZ_OK;
}
