/* Every variant of the byte kernels, plain C included, against the definitions. */
#include <stdio.h>

#include "base/arith.h"
#include "codecs/simd/crc32c.h"
#include "codecs/simd/kernels.h"
#include "tests/support/buffers.h"
#include "tests/support/shuffles.h"

static const size_t widths[] = {1, 2, 3, 4, 6, 8, 12, 16, 17, 40};
/* Around each vector width, and past a tile. */
static const size_t counts[] = {0, 1, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 200, 515};
static struct rng rng = {1};

struct buffers {
    uint8_t *plain, *coded, *out;
};

static struct buffers buffers_new(size_t bytes)
{
    struct buffers buffers = {guarded_new(bytes), guarded_new(bytes), guarded_new(bytes)};

    rng_fill(&rng, buffers.plain, bytes);
    return buffers;
}

static void buffers_free(struct buffers buffers)
{
    guarded_free(buffers.plain);
    guarded_free(buffers.coded);
    guarded_free(buffers.out);
}

static void check_unshuffle(const struct pz_byte_kernels *kernels, size_t count, size_t width)
{
    size_t bytes = count * width;
    struct buffers b = buffers_new(bytes);

    for (size_t word = 1; word <= 8 && width % word == 0; word *= 2) {
        reference_swap(b.out, b.plain, bytes, word);
        reference_shuffle(b.coded, b.out, bytes, width);
        rng_fill(&rng, b.out, bytes);
        kernels->unshuffle(b.out, &(struct pz_planes){b.coded, count, width, word - 1}, count);
        CHECK(memcmp(b.out, b.plain, bytes) == 0, "%zu x %zu, swapping %zu", count, width, word);
    }
    buffers_free(b);
}

static void check_unshuffle_bits(const struct pz_byte_kernels *kernels, size_t count, size_t width)
{
    struct buffers b = buffers_new(count * width);

    reference_shuffle_bits(b.coded, b.plain, count, width);
    pz_unshuffle_bits(kernels, b.out, b.coded, count, width);
    CHECK(memcmp(b.out, b.plain, count * width) == 0, "%zu x %zu", count, width);
    buffers_free(b);
}

static void check_swap(const struct pz_byte_kernels *kernels, size_t bytes, unsigned width)
{
    struct buffers b = buffers_new(bytes);

    reference_swap(b.coded, b.plain, bytes, width);
    kernels->swap(b.out, b.coded, bytes, width);
    kernels->swap(b.coded, b.coded, bytes, width);
    CHECK(memcmp(b.out, b.plain, bytes) == 0, "%zu bytes by %u", bytes, width);
    CHECK(memcmp(b.coded, b.plain, bytes) == 0, "%zu bytes by %u in place", bytes, width);
    buffers_free(b);
}

static void check_fletcher32(const struct pz_byte_kernels *kernels, size_t bytes)
{
    struct buffers b = buffers_new(bytes);

    /* All ones give the largest sums, and multiples of 65535 that must not become 0. */
    memset(b.coded, 0xFF, bytes);
    memset(b.out, 0, bytes);
    CHECK(pz_fletcher32(kernels, b.plain, bytes) == reference_fletcher32(b.plain, bytes),
          "%zu random bytes", bytes);
    CHECK(pz_fletcher32(kernels, b.coded, bytes) == reference_fletcher32(b.coded, bytes),
          "%zu bytes of ones", bytes);
    CHECK(pz_fletcher32(kernels, b.out, bytes) == 0, "%zu zeros", bytes);
    buffers_free(b);
}

/* Bit by bit, and held to the example in RFC 3720. */
static uint32_t reference_crc32c(const uint8_t *in, size_t bytes)
{
    uint32_t crc = UINT32_MAX;

    for (size_t bit = 0; bit < 8 * bytes; bit++)
        crc = crc >> 1 ^ ((crc ^ in[bit / 8] >> bit % 8) & 1 ? 0x82F63B78 : 0);
    return ~crc;
}

static void check_crc32c(enum pz_isa isa, size_t bytes)
{
    struct buffers b = buffers_new(bytes);

    CHECK(reference_crc32c((uint8_t[32]){0}, 32) == 0x8A9136AA, "the reference is wrong");
    CHECK(pz_crc32c(isa, b.plain, bytes) == reference_crc32c(b.plain, bytes), "%zu bytes", bytes);
    buffers_free(b);
}

int main(void)
{
    for (enum pz_isa isa = PZ_ISA_C; isa < PZ_ISA_COUNT; isa++) {
        if (!pz_cpu_has(isa))
            continue;
        const struct pz_byte_kernels *kernels = pz_byte_kernels_for(isa);

        printf("byte kernels: %s\n", pz_isa_name(isa));
        for (size_t c = 0; c < PZ_COUNT(counts); c++) {
            for (size_t w = 0; w < PZ_COUNT(widths); w++) {
                check_unshuffle(kernels, counts[c], widths[w]);
                check_unshuffle_bits(kernels, 8 * counts[c], widths[w]);
            }
            for (unsigned width = 2; width <= 8; width *= 2)
                check_swap(kernels, counts[c], width);
            check_fletcher32(kernels, counts[c]);
            check_crc32c(isa, counts[c]);
        }
        check_fletcher32(kernels, 2 * PZ_SUM_WORDS + 50001);
    }
    return 0;
}
