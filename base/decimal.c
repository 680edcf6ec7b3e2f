#include "base/decimal.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"

typedef unsigned __int128 uint128;

/* Writes the last `count` digits of `value`, two at a time. Returns the digits before them. */
static uint64_t write_digits(char *out, int count, uint64_t value)
{
    for (; count >= 2; count -= 2, value /= 100) {
        unsigned pair = (unsigned)(value % 100);
        out[count - 2] = (char)('0' + pair / 10);
        out[count - 1] = (char)('0' + pair % 10);
    }
    if (count == 0)
        return value;
    *out = (char)('0' + value % 10);
    return value / 10;
}

static int count_digits(uint64_t value)
{
    int count = 1;

    for (uint64_t power = 10; count < 20 && value >= power; power *= 10)
        count++;
    return count;
}

char *pz_decimal_unsigned(char *out, uint64_t value)
{
    int count = count_digits(value);

    write_digits(out, count, value);
    return out + count;
}

char *pz_decimal_signed(char *out, int64_t value)
{
    *out = '-';
    return pz_decimal_unsigned(out + (value < 0), value < 0 ? -(uint64_t)value : (uint64_t)value);
}

static char *print_by_trial(char *out, double value, bool single)
{
    for (int digits = single ? FLT_DIG : DBL_DIG;; digits++) {
        int length = snprintf(out, PZ_DECIMAL_MAX, "%.*g", digits, value);
        if ((single ? strtof(out, NULL) : strtod(out, NULL)) == value)
            return out + length;
    }
}

/* Writes `digits` / 10^`places`, with a digit on each side of the point. */
static char *place_point(char *out, uint64_t digits, int places)
{
    enum { ZEROS_MAX = 3 }; /* after the point; smaller numbers take an exponent, as in Python */
    int length = count_digits(digits), whole = length - places;

    if (whole < -ZEROS_MAX) {
        out = stpcpy(place_point(out, digits, length - 1), "e");
        return pz_decimal_signed(out, whole - 1);
    }
    for (; places < 1; places++)
        digits *= 10;
    whole = whole < 1 ? 1 : whole;
    write_digits(out, whole, write_digits(out + whole + 1, places, digits));
    out[whole] = '.';
    return out + whole + 1 + places;
}

/* Up to 5^39. */
static uint128 power_of_five(int exponent)
{
#define EIGHTH ((uint128)390625)
    static const uint32_t low[] = {1, 5, 25, 125, 625, 3125, 15625, 78125};
    static const uint128 high[] = {1, EIGHTH, EIGHTH * EIGHTH, EIGHTH * EIGHTH * EIGHTH,
                                   EIGHTH * EIGHTH * EIGHTH * EIGHTH};

    return high[exponent / 8] * low[exponent % 8];
}

/*
 * Every number between the midpoints to the value's two neighbours reads back as the value. Scaled
 * by a power of ten, that interval holds at least one integer, and for the magnitudes of ordinary
 * data its ends are exact in 128 bits. Digits are then dropped for as long as it still holds one.
 */
char *pz_decimal_real(char *out, double value, bool single)
{
    if (isnan(value))
        return stpcpy(out, "nan");
    if (signbit(value))
        *out++ = '-';
    value = fabs(value);
    if (value == 0)
        return stpcpy(out, "0.0");
    if (value >= 1e16 || value < (single ? 1e-30 : 1e-14))
        return print_by_trial(out, value, single);

    uint64_t bits = pz_load_le64(&value);
    int precision = single ? FLT_MANT_DIG : DBL_MANT_DIG, exponent = (int)(bits >> 52) - 1023;
    uint64_t fraction = bits & (((uint64_t)1 << 52) - 1);
    uint64_t mantissa = (fraction | (uint64_t)1 << 52) >> (DBL_MANT_DIG - precision);
    int magnitude = (exponent * 1233) >> 12; /* 1233 / 4096 is log10(2) */
    int places = (single ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG) - 1 - magnitude;
    places = places < 0 ? 0 : places;

    /* `quarter` is a quarter of the gap to the next value, with `shift` bits after the point. */
    int shift = precision + 1 - exponent - places;
    uint128 quarter = power_of_five(places) << (shift < 0 ? -shift : 0);
    shift = shift < 0 ? 0 : shift;
    uint128 middle = quarter * 4 * mantissa;
    uint64_t lowest = (uint64_t)((middle - (fraction ? 2 : 1) * quarter) >> shift) + 1;
    uint64_t highest = (uint64_t)((middle + 2 * quarter - 1) >> shift);
    uint64_t doubled = (uint64_t)(2 * middle >> shift); /* its last bit decides the rounding */

    for (; (lowest + 9) / 10 <= highest / 10; places--) {
        lowest = (lowest + 9) / 10;
        highest /= 10;
        doubled /= 10;
    }
    return place_point(out, pz_min(pz_max((doubled + 1) / 2, lowest), highest), places);
}
