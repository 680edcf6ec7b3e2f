#include "volume/transform/convert.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/cpu.h"
#include "volume/read/gather.h"

#ifdef __clang__ /* Under a sanitizer the loops stay scalar, which is no fault. */
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

#define INLINE static inline __attribute__((always_inline))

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

INLINE int64_t higher(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

#define DEFINE_FROM_INTEGER(From, lowest, highest)                                                 \
    INLINE void from_##From(JOB)                                                                   \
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
        const To edge = 8 * sizeof(To) > (digits) && !how->foreign ? (lowest) : (highest);         \
        const To nan = how->foreign || sizeof(To) < 4 ? 0                                          \
                       : sizeof(To) == 8              ? (To)INT64_MIN                              \
                                                      : (lowest);                                               \
        EACH(From, To,                                                                             \
             (To)(((x > low) & (x < high)) ? x : 0) | (x <= low ? (To)(lowest) : 0) |              \
                 (x > high ? (To)(highest) : 0) | (x == high ? edge : 0) | (x != x ? nan : 0))     \
        break;                                                                                     \
    }

/* The bit-by-bit conversion gives every NaN a fraction of all ones. */
INLINE double widen_foreign(float x)
{
    union {
        double value;
        uint64_t bits;
    } y = {x};
    y.bits |= isnan(x) ? INT64_MAX : 0;
    return y.value;
}

/* It also rounds ties away from zero, unless that would reach infinity. */
INLINE float narrow_foreign(double x)
{
    union {
        double value;
        uint64_t bits;
    } y = {x};
    y.bits |= isnan(x) ? INT64_MAX : isfinite(x);
    bool near_end = fabs(x) > FLT_MAX && fabs(x) < 0x1p128;
    return (float)(near_end ? copysign(FLT_MAX, x) : y.value);
}

INLINE void from_float(JOB)
{
    switch (TYPE_KEY(how->to.kind, how->to.size)) {
        INTEGERS(FLOAT_TO_INTEGER, float, FLT_MANT_DIG)
    case TYPE_KEY(PZ_FLOAT, 4):
        memcpy(out, in, count * sizeof(float));
        break;
    default:
        if (how->foreign) {
            EACH(float, double, widen_foreign(x))
            break;
        }
        EACH(float, double, x)
    }
}

INLINE void from_double(JOB)
{
    switch (TYPE_KEY(how->to.kind, how->to.size)) {
        INTEGERS(FLOAT_TO_INTEGER, double, DBL_MANT_DIG)
    default:
        if (how->foreign) {
            EACH(double, float, narrow_foreign(x))
            break;
        }
        EACH(double, float, x *(fabs(x) > FLT_MAX ? 0x1p128 : 1))
    }
}

INLINE float half_to_float(uint16_t half)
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

INLINE void widen_halves(const uint8_t *in, uint8_t *out,
                         size_t count){EACH(uint16_t, float, half_to_float(x))}

INLINE void from_half(JOB)
{
    float floats[1024];
    for (size_t done = 0; done < count; done += PZ_COUNT(floats)) {
        size_t length = pz_min(count - done, PZ_COUNT(floats));
        widen_halves(in + 2 * done, (uint8_t *)floats, length);
        from_float(how, (const uint8_t *)floats, out + done * how->to.size, length);
    }
}

#define FROM_INTEGER(From, kind, ...)                                                              \
    case TYPE_KEY(kind, sizeof(From)):                                                             \
        from_##From(how, in, out, count);                                                          \
        break;

/* The compiler vectorises these loops once for each instruction set that they are inlined into. */
INLINE void convert_any(JOB)
{
    switch (TYPE_KEY(how->from.kind, how->from.size)) {
        INTEGERS(FROM_INTEGER, )
    case TYPE_KEY(PZ_FLOAT, 2):
        from_half(how, in, out, count);
        break;
    case TYPE_KEY(PZ_FLOAT, 4):
        from_float(how, in, out, count);
        break;
    default:
        from_double(how, in, out, count);
    }
}

static void convert_c(const void *how, const uint8_t *in, uint8_t *out, size_t count)
{
    convert_any(how, in, out, count);
}

#ifdef __x86_64__
PZ_TARGET_AVX2 static void convert_avx2(const void *how, const uint8_t *in, uint8_t *out,
                                        size_t count)
{
    convert_any(how, in, out, count);
}
#endif

/* To the nearest, and ties to even, except that all beyond the largest float16 is infinite. */
static uint16_t double_to_half(double x)
{
    enum { LEAST_EXPONENT = 1023 - 14, DROPPED_BITS = 52 - 10 };
    union {
        double value;
        uint64_t bits;
    } y = {fabs(x)}, sum;
    uint64_t sign = signbit(x) ? 0x8000 : 0, exponent = pz_max(y.bits >> 52, LEAST_EXPONENT);
    if (isnan(x))
        return (uint16_t)(sign | 0x7E00 | (y.bits >> DROPPED_BITS & 0x3FF));
    if (y.value > 65504)
        return (uint16_t)(sign | 0x7C00);
    /* Added to this power of two, it keeps just the bits that a float16 has room for. */
    sum.bits = (exponent + DROPPED_BITS) << 52;
    sum.value += y.value;
    return (uint16_t)(sign | (((exponent - LEAST_EXPONENT) << 10) + (sum.bits & 0xFFF)));
}

static void convert_to_half(const void *how, const uint8_t *in, uint8_t *out, size_t count)
{
    const struct pz_conversion widen = {.from = ((const struct pz_conversion *)how)->from,
                                        .to = {PZ_FLOAT, 8}};
    double wide[512];
    for (size_t done = 0; done < count; done += PZ_COUNT(wide)) {
        size_t length = pz_min(count - done, PZ_COUNT(wide));
        if (pz_dtype_equal(widen.from, widen.to))
            memcpy(wide, in + done * sizeof *wide, length * sizeof *wide);
        else
            convert_c(&widen, in + done * widen.from.size, (uint8_t *)wide, length);
        for (size_t i = 0; i < length; i++) {
            uint16_t half = double_to_half(wide[i]);
            memcpy(out + (done + i) * sizeof half, &half, sizeof half);
        }
    }
}

static pz_convert_fn *best_kernel(void)
{
#ifdef __x86_64__
    if (pz_cpu_has(PZ_ISA_AVX2))
        return convert_avx2;
#endif
    return convert_c;
}

struct converted {
    struct pz_volume volume;
    struct pz_volume *source;
    struct pz_conversion how;
    pz_convert_fn *kernel;
};

static enum pz_status visit(struct pz_volume *volume, const struct pz_box *box,
                            struct pz_gather *gather, struct pz_error *err)
{
    const struct converted *self = PZ_CONTAINER(volume, struct converted, volume);
    return pz_gather_converted(gather, self->source, box, self->kernel, &self->how,
                               self->how.to.size, err);
}

static void destroy(struct pz_ref *ref)
{
    struct converted *self = PZ_CONTAINER(ref, struct converted, volume.ref);
    PZ_DROP(self->source);
    free(self);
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

enum pz_status pz_convert_new(struct pz_volume *source, const struct pz_conversion *conversion,
                              struct pz_volume **out, struct pz_error *err)
{
    struct pz_conversion how = *conversion;
    bool to_half = pz_dtype_equal(how.to, (struct pz_dtype){PZ_FLOAT, 2});
    /* Bit by bit, libhdf5 makes 32768 of 65520. It makes no bool of a float at all. */
    if (!digits_of(how.from) || !digits_of(how.to) ||
        (to_half && how.foreign && how.from.size > 1) ||
        (how.to.kind == PZ_BOOL && how.from.kind == PZ_FLOAT)) {
        char from[PZ_DTYPE_NAME_MAX], to[PZ_DTYPE_NAME_MAX];
        return pz_fail(err, PZ_UNSUPPORTED, "pzfs does not convert %s to %s%s",
                       pz_dtype_name(how.from, from), pz_dtype_name(how.to, to),
                       to_half && how.foreign ? " if either is big-endian" : "");
    }
    if (how.from.kind == PZ_BOOL)
        how.from.kind = PZ_INT;
    if (how.to.kind == PZ_BOOL)
        how.to.kind = PZ_INT;
    if (pz_dtype_equal(how.from, (struct pz_dtype){PZ_FLOAT, 2}))
        how.foreign = true;
    if (how.swapped && how.from.size == how.to.size && how.from.kind != PZ_FLOAT &&
        how.to.kind != PZ_FLOAT)
        how.from = how.to;

    struct converted *self = malloc(sizeof *self);
    if (!self)
        return pz_fail_memory(err);
    *self = (struct converted){
        .volume = {.array = source->array,
                   .grain_bytes = source->grain_bytes,
                   .overdraw = source->overdraw,
                   .visit = visit},
        .source = PZ_HOLD(source),
        .how = how,
        .kernel = to_half ? convert_to_half : best_kernel(),
    };
    pz_ref_init(&self->volume.ref, destroy);
    memcpy(self->volume.grain, source->grain, sizeof source->grain);
    self->volume.array.dtype = conversion->to;
    enum pz_status status = pz_array_check(&self->volume.array, err);
    if (status == PZ_OK)
        *out = &self->volume;
    else
        destroy(&self->volume.ref);
    return status;
}
