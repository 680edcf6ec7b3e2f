#include "fs/views/decimal.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"

typedef unsigned __int128 uint128;

char *pz_decimal_unsigned(char *out, uint64_t value)
{
    char digits[20], *end = digits + sizeof digits, *at = end;

    do
        *--at = (char)('0' + value % 10);
    while (value /= 10);
    return mempcpy(out, at, (size_t)(end - at));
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
    char text[PZ_DECIMAL_MAX];
    int length = (int)(pz_decimal_unsigned(text, digits) - text), whole = length - places;

    if (places <= 0) {
        out = mempcpy(out, text, (size_t)length);
        memset(out, '0', (size_t)-places);
        return stpcpy(out - places, ".0");
    }
    if (whole > 0) {
        out = mempcpy(out, text, (size_t)whole);
        *out++ = '.';
        return mempcpy(out, text + whole, (size_t)places);
    }
    if (whole > -4) {
        out = mempcpy(out, "0.000", (size_t)(2 - whole));
        return mempcpy(out, text, (size_t)length);
    }
    out = stpcpy(place_point(out, digits, length - 1), "e");
    return pz_decimal_signed(out, whole - 1);
}

static uint128 power_of_five(int exponent)
{
    uint128 power = 1;

    for (uint128 square = 5; exponent > 0; exponent /= 2, square *= square)
        power *= exponent % 2 ? square : 1;
    return power;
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
