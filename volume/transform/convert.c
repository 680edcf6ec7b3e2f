#include "volume/transform/convert.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/cpu.h"
#include "volume/transform/derived.h"

#ifdef __clang__ /* Under a sanitizer the loops stay scalar, which is no fault. */
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

/* Type, kind, lowest and highest value. */
#define INTEGERS(X, ...)                                                                           \
    X(uint8_t, PZ_UINT, 0, UINT8_MAX, __VA_ARGS__)                                                 \
    X(uint16_t, PZ_UINT, 0, UINT16_MAX, __VA_ARGS__)                                               \
    X(uint32_t, PZ_UINT, 0, UINT32_MAX, __VA_ARGS__)                                               \
    X(uint64_t, PZ_UINT, 0, UINT64_MAX, __VA_ARGS__)                                               \
    X(int8_t, PZ_INT, INT8_MIN, INT8_MAX, __VA_ARGS__)                                             \
    X(int16_t, PZ_INT, INT16_MIN, INT16_MAX, __VA_ARGS__)                                          \
    X(int32_t, PZ_INT, INT32_MIN, INT32_MAX, __VA_ARGS__)                                          \
    X(int64_t, PZ_INT, INT64_MIN, INT64_MAX, __VA_ARGS__)

#define TYPE_KEY(kind, size) ((kind)*16 + (size))

/* The arguments of the functions that the macros below expand in. */
#define JOB const struct pz_conversion *how, const uint8_t *in, uint8_t *out, size_t count

/* Stores `result`, an expression in the element `x`, for every element. */
#define EACH(From, To, result)                                                                     \
    _Pragma("omp simd") for (size_t i = 0; i < count; i++)                                         \
    {                                                                                              \
        typedef __typeof__(From) __attribute__((aligned(1), may_alias)) loose_from;                \
        typedef __typeof__(To) __attribute__((aligned(1), may_alias)) loose_to;                    \
        From x = ((const loose_from *)in)[i];                                                      \
        ((loose_to *)out)[i] = (To)(result);                                                       \
    }

#define INTEGER_TO_INTEGER(To, kind, lowest, highest, From, from_lowest, from_highest)             \
    case TYPE_KEY(kind, sizeof(To)): {                                                             \
        const From low = (From)higher(lowest, from_lowest);                                        \
        const From high = (From)pz_min(highest, from_highest);                                     \
        EACH(From, To, x <= low ? low : x >= high ? high : x)                                      \
        break;                                                                                     \
    }

PZ_INLINE int64_t higher(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

#define DEFINE_FROM_INTEGER(From, lowest, highest)                                                 \
    PZ_INLINE void from_##From(JOB)                                                                \
    {                                                                                              \
        switch (TYPE_KEY(how->to.kind, how->to.size)) {                                            \
            INTEGERS(INTEGER_TO_INTEGER, From, lowest, highest)                                    \
        case TYPE_KEY(PZ_FLOAT, 4):                                                                \
            EACH(From, float, x) break;                                                            \
        default:                                                                                   \
            EACH(From, double, x)                                                                  \
        }                                                                                          \
    }

DEFINE_FROM_INTEGER(uint8_t, 0, UINT8_MAX)
DEFINE_FROM_INTEGER(uint16_t, 0, UINT16_MAX)
DEFINE_FROM_INTEGER(uint32_t, 0, UINT32_MAX)
DEFINE_FROM_INTEGER(uint64_t, 0, UINT64_MAX)
DEFINE_FROM_INTEGER(int8_t, INT8_MIN, INT8_MAX)
DEFINE_FROM_INTEGER(int16_t, INT16_MIN, INT16_MAX)
DEFINE_FROM_INTEGER(int32_t, INT32_MIN, INT32_MAX)
DEFINE_FROM_INTEGER(int64_t, INT64_MIN, INT64_MAX)

/*
 * libhdf5 clamps what lies above the highest value as a float, which may have been rounded up,
 * and leaves that float and NaN to the cast. `edge` and `nan` are what x86-64 makes of them.
 */
#define FLOAT_TO_INTEGER(To, kind, lowest, highest, From, digits)                                  \
    case TYPE_KEY(kind, sizeof(To)): {                                                             \
        const From low = (From)(lowest), high = (From)(highest);                                   \
        const To edge = 8 * sizeof(To) > (digits) && !exact_ends ? (lowest) : (highest);           \
        const To nan = exact_ends || sizeof(To) < 4 ? 0                                            \
                       : sizeof(To) == 8            ? (To)INT64_MIN                                \
                                                    : (lowest);                                               \
        EACH(From, To,                                                                             \
             (To)(((x > low) & (x < high)) ? x : 0) | (x <= low ? (To)(lowest) : 0) |              \
                 (x > high ? (To)(highest) : 0) | (x == high ? edge : 0) | (x != x ? nan : 0))     \
        break;                                                                                     \
    }

/* The bit-by-bit conversion gives every NaN a fraction of all ones. */
PZ_INLINE double widen_foreign(float x)
{
    union {
        double value;
        uint64_t bits;
    } y = {x};
    y.bits |= isnan(x) ? INT64_MAX : 0;
    return y.value;
}

/* It also rounds ties away from zero, unless that would reach infinity. */
PZ_INLINE float narrow_foreign(double x)
{
    union {
        double value;
        uint64_t bits;
    } y = {x};
    y.bits |= isnan(x) ? INT64_MAX : isfinite(x);
    bool near_end = fabs(x) > FLT_MAX && fabs(x) < 0x1p128;
    return (float)(near_end ? copysign(FLT_MAX, x) : y.value);
}

PZ_INLINE void from_float(JOB)
{
    const bool exact_ends = how->foreign || how->rounds;

    switch (TYPE_KEY(how->to.kind, how->to.size)) {
        INTEGERS(FLOAT_TO_INTEGER, float, FLT_MANT_DIG)
    default:
        if (how->foreign) {
            EACH(float, double, widen_foreign(x))
            break;
        }
        EACH(float, double, x)
    }
}

PZ_INLINE void from_double(JOB)
{
    const bool exact_ends = how->foreign || how->rounds;

    switch (TYPE_KEY(how->to.kind, how->to.size)) {
        INTEGERS(FLOAT_TO_INTEGER, double, DBL_MANT_DIG)
    default:
        if (how->foreign) {
            EACH(double, float, narrow_foreign(x))
            break;
        }
        if (how->rounds) {
            EACH(double, float, x)
            break;
        }
        /* libhdf5 makes infinity even of what would round down to the largest float. */
        EACH(double, float, x *(fabs(x) > FLT_MAX ? 0x1p128 : 1))
    }
}

PZ_INLINE float half_to_float(uint16_t half)
{
    union {
        uint32_t bits;
        float value;
    } y = {(uint32_t)(half & 0x7FFF) << 13};
    y.value *= 0x1p112F; /* moves the exponent's bias, and makes subnormals normal */
    y.bits |= (half & 0x7C00) == 0x7C00 ? 0x7F800000 : 0;
    y.bits |= (uint32_t)(half & 0x8000) << 16;
    return y.value;
}

/* To the nearest, and ties to even. All beyond `largest` is infinite. */
PZ_INLINE uint16_t double_to_half(double x, double largest)
{
    enum { LEAST_EXPONENT = 1023 - 14, DROPPED_BITS = 52 - 10 };
    union {
        double value;
        int64_t bits;
    } y = {x}, sum;
    int64_t sign = y.bits < 0 ? 0x8000 : 0;
    int64_t exponent = higher(y.bits >> 52 & 0x7FF, LEAST_EXPONENT);
    /* Added to this power of two, it keeps just the bits that a float16 has room for. */
    sum.bits = (int64_t)((uint64_t)(exponent + DROPPED_BITS) << 52);
    sum.value += fabs(x);
    int64_t finite = ((exponent - LEAST_EXPONENT) << 10) + (sum.bits & 0xFFF);
    int64_t nan = isnan(x) ? 0x200 | (y.bits >> DROPPED_BITS & 0x3FF) : 0;
    int64_t fits = -(int64_t)(fabs(x) <= largest);
    return (uint16_t)(sign | (finite & fits) | (0x7C00 & ~fits) | nan);
}

/* From 1 / epsilon up all floats are whole, so adding that much rounds the fraction away. */
#define DEFINE_ROUND(Real, suffix, whole)                                                          \
    PZ_INLINE Real round_##Real(Real x)                                                            \
    {                                                                                              \
        Real shift = copysign##suffix(fabs##suffix(x) < (whole) ? (whole) : 0, x);                 \
        return x + shift - shift;                                                                  \
    }

DEFINE_ROUND(float, f, 1 / FLT_EPSILON)
DEFINE_ROUND(double, , 1 / DBL_EPSILON)

#define FROM_INTEGER(From, kind, ...)                                                              \
    case TYPE_KEY(kind, sizeof(From)):                                                             \
        from_##From(how, in, out, count);                                                          \
        break;

/* Between the types that C has. Floats are cut toward zero. */
PZ_INLINE void cast(JOB)
{
    switch (TYPE_KEY(how->from.kind, how->from.size)) {
        INTEGERS(FROM_INTEGER, )
    case TYPE_KEY(PZ_FLOAT, 4):
        from_float(how, in, out, count);
        break;
    default:
        from_double(how, in, out, count);
    }
}

static const struct pz_dtype float16 = {PZ_FLOAT, 2};

/* Before the cast: widens float16, or rounds. */
PZ_INLINE void prepare(JOB)
{
    bool only_widens = how->to.kind == PZ_FLOAT || !how->rounds;

    // NOLINTBEGIN(bugprone-branch-clone): it does not look inside OpenMP's loops
    if (how->from.size == 2 && only_widens) {
        EACH(uint16_t, float, half_to_float(x))
    } else if (how->from.size == 2) {
        EACH(uint16_t, float, round_float(half_to_float(x)))
    } else if (how->from.size == 4) {
        EACH(float, float, round_float(x))
    } else {
        EACH(double, double, round_double(x))
    }
    // NOLINTEND(bugprone-branch-clone)
}

/* After a cast to double: the types that a cast cannot reach. */
PZ_INLINE void finish(JOB)
{
    /* libhdf5 makes infinity even of what would round down to the largest float16. */
    const double largest = how->rounds ? 65520 : 65504;

    if (how->to.kind == PZ_BOOL) {
        EACH(double, uint8_t, x != 0)
    } else {
        EACH(double, uint16_t, double_to_half(x, largest))
    }
}

/* The compiler vectorises these loops once for each instruction set that they are inlined into. */
PZ_INLINE void convert_any(JOB)
{
    enum { BATCH = 1024 }; /* so that the steps pass their results on in the L1 cache */
    double prepared[BATCH], wide[BATCH];
    struct pz_conversion middle = *how;
    bool finishes = how->to.kind == PZ_BOOL || pz_dtype_equal(how->to, float16);

    if (finishes)
        middle.to = (struct pz_dtype){PZ_FLOAT, 8};
    const struct pz_conversion first = middle;
    bool prepares = how->from.kind == PZ_FLOAT &&
                    (how->from.size == 2 || (how->rounds && middle.to.kind != PZ_FLOAT));
    if (pz_dtype_equal(how->from, float16))
        middle.from.size = 4;

    for (size_t done = 0; done < count; done += BATCH) {
        size_t length = pz_min(count - done, BATCH);
        const uint8_t *from = in + done * how->from.size;
        uint8_t *to = out + done * how->to.size, *cast_to = finishes ? (uint8_t *)wide : to;

        if (prepares) {
            prepare(&first, from, (uint8_t *)prepared, length);
            from = (const uint8_t *)prepared;
        }
        if (pz_dtype_equal(middle.from, middle.to))
            memcpy(cast_to, from, length * middle.to.size);
        else
            cast(&middle, from, cast_to, length);
        if (finishes)
            finish(how, cast_to, to, length);
    }
}

static void convert_c(JOB)
{
    convert_any(how, in, out, count);
}

#ifdef __x86_64__
PZ_TARGET_AVX2 static void convert_avx2(JOB)
{
    convert_any(how, in, out, count);
}
#endif

void pz_convert(const struct pz_conversion *conversion, const void *in, void *out, size_t count)
{
    struct pz_conversion how = *conversion;

    if (how.from.kind == PZ_COMPLEX) {
        how.from = (struct pz_dtype){PZ_FLOAT, how.from.size / 2};
        how.to = (struct pz_dtype){PZ_FLOAT, how.to.size / 2};
        count *= 2;
    }
    if (how.from.kind == PZ_BOOL)
        how.from.kind = PZ_INT;
    if (how.to.kind == PZ_BOOL && !how.rounds)
        how.to.kind = PZ_INT;
    if (pz_dtype_equal(how.from, float16) && !how.rounds)
        how.foreign = true;
    if (how.swapped && how.from.size == how.to.size && how.from.kind != PZ_FLOAT &&
        how.to.kind != PZ_FLOAT)
        how.from = how.to;
#ifdef __x86_64__
    if (pz_cpu_has(PZ_ISA_AVX2)) {
        convert_avx2(&how, in, out, count);
        return;
    }
#endif
    convert_c(&how, in, out, count);
}

static void convert_run(const void *how, const uint8_t *in, uint8_t *out, size_t count)
{
    pz_convert(how, in, out, count);
}

/* The bits of magnitude that a type holds exactly; 0 for one that has no conversions. */
static unsigned digits_of(struct pz_dtype dtype)
{
    if (dtype.size > 8 || __builtin_popcount(dtype.size) != 1)
        return 0;
    switch (dtype.kind) {
    case PZ_UINT:
        return 8 * dtype.size;
    case PZ_INT:
    case PZ_BOOL:
        return 8 * dtype.size - 1;
    case PZ_FLOAT:
        return dtype.size == 8   ? DBL_MANT_DIG
               : dtype.size == 4 ? FLT_MANT_DIG
               : dtype.size == 2 ? 11
                                 : 0;
    default:
        return 0;
    }
}

bool pz_conversion_is_exact(const struct pz_conversion *conversion)
{
    struct pz_dtype from = conversion->from, to = conversion->to;
    if ((from.kind == PZ_FLOAT && to.kind != PZ_FLOAT) ||
        (from.kind == PZ_INT && to.kind == PZ_UINT))
        return false;
    return digits_of(from) <= digits_of(to);
}

static bool is_plain_complex(struct pz_dtype dtype)
{
    return dtype.kind == PZ_COMPLEX && (dtype.size == 8 || dtype.size == 16);
}

enum pz_status pz_conversion_check(const struct pz_conversion *how, struct pz_error *err)
{
    /* Bit by bit, libhdf5 makes 32768 of 65520. It makes no bool of a float at all. */
    bool foreign_half = pz_dtype_equal(how->to, float16) && how->foreign && how->from.size > 1;
    bool float_to_bool = how->to.kind == PZ_BOOL && how->from.kind == PZ_FLOAT && !how->rounds;
    char from[PZ_DTYPE_NAME_MAX], to[PZ_DTYPE_NAME_MAX];

    if ((digits_of(how->from) && digits_of(how->to) && !foreign_half && !float_to_bool) ||
        (how->rounds && is_plain_complex(how->from) && is_plain_complex(how->to)))
        return PZ_OK;
    return pz_fail(err, PZ_UNSUPPORTED, "pzfs does not convert %s to %s%s",
                   pz_dtype_name(how->from, from), pz_dtype_name(how->to, to),
                   foreign_half ? " if either is big-endian" : "");
}

enum pz_status pz_convert_new(struct pz_volume *source, const struct pz_conversion *conversion,
                              struct pz_volume **out, struct pz_error *err)
{
    PZ_TRY(pz_conversion_check(conversion, err));
    /* Without the padding at its end, since the bytes are hashed. */
    return pz_elementwise_new(source, conversion->to, convert_run, conversion,
                              offsetof(struct pz_conversion, rounds) + sizeof(bool), out, err);
}
