/* Every conversion against libhdf5's own. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <float.h>
#include <hdf5.h>
#include <math.h>

#include "base/arith.h"
#include "tests/support/buffers.h"
#include "tests/support/memory_volume.h"
#include "tests/support/shared_sched.h"
#include "volume/transform/convert.h"

enum { COUNT = 3001 };
static struct pz_cache *cache;

struct type {
    struct pz_dtype dtype;
    hid_t little, big;
};

static double random_real(struct rng *rng)
{
    static const double special[] = {0.0,       -0.0,    0.5,          -0.5,    -1.5,     INFINITY,
                                     -INFINITY, FLT_MAX, 3.4028235e38, 0x1p128, -DBL_MAX, NAN};
    double sign = rng_below(rng, 2) ? 1 : -1, power = ldexp(sign, (int)rng_below(rng, 67));
    switch (rng_below(rng, 4)) {
    case 0:
        return special[rng_below(rng, PZ_COUNT(special))];
    case 1:
        return power + (double)rng_below(rng, 5) / 2 - 1;
    default: /* 26 bits, so that many are ties for a float */
        return ldexp((double)rng_below(rng, 1 << 26), -30) * power;
    }
}

static void random_values(struct rng *rng, struct pz_dtype dtype, uint8_t *out)
{
    for (size_t i = 0; i < COUNT; i++, out += dtype.size) {
        uint64_t bits = rng_below(rng, 2) ? rng_next(rng) >> rng_below(rng, 64)
                                          : ((uint64_t)1 << rng_below(rng, 64)) - rng_below(rng, 2);
        bits = rng_below(rng, 2) ? -bits : bits;
        double real = random_real(rng);
#ifndef __x86_64__ /* What libhdf5 leaves to a cast depends on the processor. */
        int exponent;
        real = isnan(real) || frexp((float)real, &exponent) == 0.5 ? 3 : real;
#endif
        float single = (float)real;
        memcpy(out,
               dtype.kind != PZ_FLOAT ? &bits
               : dtype.size == 4      ? (void *)&single
                                      : &real,
               dtype.size);
    }
}

static void convert(const struct pz_conversion *how, const void *values, size_t count, void *out)
{
    struct pz_array array = {how->from, 1, {count}};
    struct pz_volume *source = memory_volume_new(cache, &array, values, PZ_MIB), *volume = NULL;
    struct pz_error err;
    assert_int_equal(pz_convert_new(source, how, &volume, &err), PZ_OK);
    memory_volume_read(cache, volume, 0, count * how->to.size, out);
    PZ_DROP(volume);
    PZ_DROP(source);
}

static void check_pair(const struct type *from, const struct type *to, bool from_big, bool to_big)
{
    bool foreign = from_big || to_big;
    static uint64_t values[COUNT], expected[COUNT], actual[COUNT];
    struct rng rng = {7};
#if H5_VERSION_GE(2, 0, 0) /* It turns a big-endian -0.2 into the lowest integer. */
    if (foreign && from->dtype.kind == PZ_FLOAT && to->dtype.kind == PZ_INT)
        return;
#endif
    random_values(&rng, from->dtype, (uint8_t *)values);
    memcpy(expected, values, sizeof values);
    hid_t stored = from_big ? from->big : from->little, read = to_big ? to->big : to->little;
    assert_true(H5Tconvert(from->little, stored, COUNT, expected, NULL, H5P_DEFAULT) >= 0);
    assert_true(H5Tconvert(stored, read, COUNT, expected, NULL, H5P_DEFAULT) >= 0);
    assert_true(H5Tconvert(read, to->little, COUNT, expected, NULL, H5P_DEFAULT) >= 0);
    convert(&(struct pz_conversion){from->dtype, to->dtype, foreign, from_big != to_big, false},
            values, COUNT, actual);
    for (size_t i = 0; i < COUNT; i++) {
        unsigned long in = 0, got = 0, want = 0;
        memcpy(&in, (uint8_t *)values + i * from->dtype.size, from->dtype.size);
        memcpy(&got, (uint8_t *)actual + i * to->dtype.size, to->dtype.size);
        memcpy(&want, (uint8_t *)expected + i * to->dtype.size, to->dtype.size);
        char a[PZ_DTYPE_NAME_MAX], b[PZ_DTYPE_NAME_MAX];
        if (got != want)
            fail_msg("%s%s %lx as %s%s is %lx, not %lx", from_big ? "big-endian " : "",
                     pz_dtype_name(from->dtype, a), in, to_big ? "big-endian " : "",
                     pz_dtype_name(to->dtype, b), want, got);
    }
}

static void all_pairs_match_libhdf5(void **state)
{
#define TYPE(kind, name, bits)                                                                     \
    {                                                                                              \
        {kind, (bits) / 8}, H5T_##name##bits##LE, H5T_##name##bits##BE                             \
    }
    const struct type types[] = {
        TYPE(PZ_UINT, STD_U, 8),    TYPE(PZ_UINT, STD_U, 16), TYPE(PZ_UINT, STD_U, 32),
        TYPE(PZ_UINT, STD_U, 64),   TYPE(PZ_INT, STD_I, 8),   TYPE(PZ_INT, STD_I, 16),
        TYPE(PZ_INT, STD_I, 32),    TYPE(PZ_INT, STD_I, 64),  TYPE(PZ_FLOAT, IEEE_F, 32),
        TYPE(PZ_FLOAT, IEEE_F, 64),
    };
    (void)state;
    for (size_t from = 0; from < PZ_COUNT(types); from++)
        for (size_t to = 0; to < PZ_COUNT(types); to++)
            for (int orders = 0; orders < 4 && from != to; orders++)
                check_pair(&types[from], &types[to], orders & 1, orders & 2);
}

static void every_float16_widens_exactly(void **state)
{
    static uint16_t halves[1 << 16];
    static double actual[1 << 16];
    (void)state;
    for (size_t i = 0; i < PZ_COUNT(halves); i++)
        halves[i] = (uint16_t)i;
    convert(&(struct pz_conversion){.from = {PZ_FLOAT, 2}, .to = {PZ_FLOAT, 8}}, halves, 1 << 16,
            actual);
    for (int i = 0; i < 1 << 16; i++) {
        int exponent = i >> 10 & 31, fraction = i & 1023;
        double size = exponent == 31 ? INFINITY
                      : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                     : ldexp(fraction, -24);
        assert_true(exponent == 31 && fraction ? isnan(actual[i])
                                               : actual[i] == (i >> 15 ? -size : size));
    }
}

static double half_value(int bits)
{
    int exponent = bits >> 10, fraction = bits & 1023;
    return exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
}

static void float16_is_the_nearest_and_ties_go_to_even(void **state)
{
    enum { LARGEST = 0x7BFF, STEPS = 4, SIGN = 0x8000 };
    static float values[LARGEST * STEPS];
    static uint16_t actual[LARGEST * STEPS];
    (void)state;
    for (int i = 0; i < LARGEST * STEPS; i++) {
        double low = half_value(i / STEPS), gap = half_value(i / STEPS + 1) - low;
        values[i] = (float)-(low + gap * (i % STEPS) / STEPS);
    }
    convert(&(struct pz_conversion){.from = {PZ_FLOAT, 4}, .to = {PZ_FLOAT, 2}}, values,
            PZ_COUNT(values), actual);
    for (int i = 0; i < LARGEST * STEPS; i++)
        assert_int_equal(actual[i], SIGN | (i + 1 + i / STEPS % 2) / STEPS);

    /* As h5py gives them with HDF5 1.14.6. */
    const double ends[] = {65504, 65505, -1e9, INFINITY, NAN, 1e-9};
    const uint16_t expected[] = {LARGEST, 0x7C00, 0xFC00, 0x7C00, 0x7E00, 0};
    convert(&(struct pz_conversion){.from = {PZ_FLOAT, 8}, .to = {PZ_FLOAT, 2}}, ends,
            PZ_COUNT(ends), actual);
    assert_memory_equal(actual, expected, sizeof expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_pairs_match_libhdf5),
        cmocka_unit_test(every_float16_widens_exactly),
        cmocka_unit_test(float16_is_the_nearest_and_ties_go_to_even),
    };
    struct pz_error err;
    CHECK(pz_cache_new(64 * PZ_MIB, shared_sched(1), &cache, &err) == PZ_OK, "%s", err.text);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    pz_cache_free(cache);
    return failed;
}
