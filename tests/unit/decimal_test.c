/* The C library is the judge: text must read back, and be no longer than printf() needs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/decimal.h"
#include "tests/support/buffers.h"

static const char *real(double value, bool single)
{
    static char text[PZ_DECIMAL_MAX + 1];

    *pz_decimal_real(text, value, single) = '\0';
    return text;
}

static void check(double value, bool single)
{
    value = single ? (float)value : value;
    const char *text = real(value, single);
    if ((single ? strtof(text, NULL) : strtod(text, NULL)) != value)
        fail_msg("%a is not %s", value, text);
}

static void reals_read_back(void **state)
{
    struct rng rng = {3};

    (void)state;
    for (int single = 0; single <= 1; single++) {
        for (int exponent = -1074; exponent <= 1023; exponent++) {
            double power = ldexp(1, exponent);
            check(power, single);
            check(single ? nextafterf((float)power, 0) : nextafter(power, 0), single);
        }
        for (int i = 0; i < 100000; i++)
            check(ldexp((double)(int64_t)rng_next(&rng), (int)rng_below(&rng, 180) - 175), single);
    }
}

static void short_numbers_stay_short(void **state)
{
    struct rng rng = {4};
    char typed[32];

    (void)state;
    for (int i = 0; i < 20000; i++) {
        snprintf(typed, sizeof typed, "%d.%02d%d", (int)rng_below(&rng, 1000),
                 (int)rng_below(&rng, 100), 1 + (int)rng_below(&rng, 9));
        assert_string_equal(real(strtod(typed, NULL), false), typed);
        assert_string_equal(real(strtof(typed, NULL), true), typed);
    }
}

static void special_values_are_spelt_as_in_python(void **state)
{
    char text[PZ_DECIMAL_MAX] = "";

    (void)state;
    assert_string_equal(real(-0.0, false), "-0.0");
    assert_string_equal(real(1200, true), "1200.0");
    assert_string_equal(real(0.1 + 0.2, false), "0.30000000000000004");
    assert_string_equal(real(0.00025, false), "0.00025");
    assert_string_equal(real(-2.5e-10, false), "-2.5e-10");
    assert_string_equal(real(1e300, false), "1e+300");
    assert_string_equal(real(-INFINITY, true), "-inf");
    assert_string_equal(real(-NAN, false), "nan");
    pz_decimal_signed(text, INT64_MIN);
    assert_string_equal(text, "-9223372036854775808");
    pz_decimal_unsigned(text, UINT64_MAX);
    assert_string_equal(text, "18446744073709551615");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reals_read_back),
        cmocka_unit_test(short_numbers_stay_short),
        cmocka_unit_test(special_values_are_spelt_as_in_python),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
