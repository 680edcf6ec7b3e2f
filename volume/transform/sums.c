#include "volume/transform/sums.h"

#include <float.h>

#include "base/arith.h"
#include "base/cpu.h"
#include "volume/transform/convert.h"

#ifdef __clang__ /* Under a sanitizer the loops stay scalar, which is no fault. */
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

#define TYPE_KEY(kind, size) ((kind)*16 + (size))

#define ADD(kind, Type)                                                                            \
    case TYPE_KEY(kind, sizeof(Type)):                                                             \
        _Pragma("omp simd") for (size_t i = 0; i < count; i++)                                     \
        {                                                                                          \
            typedef __typeof__(Type) __attribute__((aligned(1), may_alias)) loose;                 \
            sums[i] += ((const loose *)values)[i];                                                 \
        }                                                                                          \
        break;

#define ADD_SHORT_INTEGERS                                                                         \
    ADD(PZ_UINT, uint8_t) ADD(PZ_INT, int8_t) ADD(PZ_UINT, uint16_t) ADD(PZ_INT, int16_t)

/*
 * Defines fold_Sum(). Whole blocks of one, two or four numbers, which vectorise, go through
 * fold_runs_Sum() with a constant factor.
 */
#define DEFINE_FOLD(Sum)                                                                           \
    PZ_INLINE void fold_runs_##Sum(size_t factor, const Sum sums[], Sum blocks[], size_t count)    \
    {                                                                                              \
        _Pragma("omp simd") for (size_t i = 0; i < count; i++)                                     \
        {                                                                                          \
            const __typeof__(Sum) *run = sums + i * factor;                                        \
            blocks[i] += factor == 1   ? run[0]                                                    \
                         : factor == 2 ? run[0] + run[1]                                           \
                                       : (run[0] + run[1]) + (run[2] + run[3]);                    \
        }                                                                                          \
    }                                                                                              \
    PZ_INLINE void fold_##Sum(const struct pz_row *row, const Sum sums[], Sum blocks[])            \
    {                                                                                              \
        bool plain = row->width == 1 && row->phase == 0;                                           \
        size_t done = 0;                                                                           \
        if (row->factor == 1)                                                                      \
            fold_runs_##Sum(1, sums, blocks, (done = row->cells) * row->width);                    \
        else if (plain && row->factor == 2)                                                        \
            fold_runs_##Sum(2, sums, blocks, done = row->cells / 2);                               \
        else if (plain && row->factor == 4)                                                        \
            fold_runs_##Sum(4, sums, blocks, done = row->cells / 4);                               \
        blocks += done * row->width;                                                               \
        for (size_t cell = done * row->factor, phase = row->phase; cell < row->cells; phase = 0) { \
            size_t end = pz_min(cell + row->factor - phase, row->cells);                           \
            for (size_t i = 0; i < row->width; i++) {                                              \
                Sum sum = 0;                                                                       \
                for (size_t each = cell; each < end; each++)                                       \
                    sum += sums[each * row->width + i];                                            \
                *blocks++ += sum;                                                                  \
            }                                                                                      \
            cell = end;                                                                            \
        }                                                                                          \
    }

// NOLINTBEGIN(bugprone-branch-clone): it does not look inside OpenMP's loops

/* Sums as int32, for small blocks of short integers. */

DEFINE_FOLD(int32_t)

PZ_INLINE void add_int32_t(struct pz_dtype dtype, const uint8_t *values, int32_t *sums,
                           size_t count)
{
    switch (TYPE_KEY(dtype.kind, dtype.size)) {
        ADD_SHORT_INTEGERS
    default:
        break;
    }
}

PZ_INLINE void average_int32_t(int32_t *sums, uint64_t terms, struct pz_dtype dtype, uint8_t *out,
                               size_t count)
{
    const struct pz_conversion how = {.from = {PZ_INT, 4}, .to = dtype};
    const double divisor = (double)terms, rounder = 0x1.8p52; /* adding it drops the fraction */

#pragma omp simd
    for (size_t i = 0; i < count; i++)
        sums[i] = (int32_t)(sums[i] / divisor + rounder - rounder);
    pz_convert(&how, sums, out, count);
}

/* Sums as doubles. */

DEFINE_FOLD(double)

PZ_INLINE void add_double(struct pz_dtype dtype, const uint8_t *values, double *sums, size_t count)
{
    switch (TYPE_KEY(dtype.kind, dtype.size)) {
        ADD_SHORT_INTEGERS
        ADD(PZ_UINT, uint32_t)
        ADD(PZ_INT, int32_t)
        ADD(PZ_FLOAT, float)
        ADD(PZ_FLOAT, double)
    default:
        break;
    }
}

PZ_INLINE void average_double(double *sums, uint64_t terms, struct pz_dtype dtype, uint8_t *out,
                              size_t count)
{
    const struct pz_conversion how = {.from = {PZ_FLOAT, 8}, .to = dtype, .rounds = true};
    const double divisor = (double)terms;

#pragma omp simd
    for (size_t i = 0; i < count; i++)
        sums[i] /= divisor;
    pz_convert(&how, sums, out, count);
}

/* Sums as integers of 128 bits, for those that a double would not hold exactly. */

typedef __int128 wide;

DEFINE_FOLD(wide)

PZ_INLINE void add_wide(struct pz_dtype dtype, const uint8_t *values, wide *sums, size_t count)
{
    switch (TYPE_KEY(dtype.kind, dtype.size)) {
        ADD_SHORT_INTEGERS
        ADD(PZ_UINT, uint32_t)
        ADD(PZ_INT, int32_t)
        ADD(PZ_UINT, uint64_t)
        ADD(PZ_INT, int64_t)
    default:
        break;
    }
}

PZ_INLINE void average_wide(const wide *sums, uint64_t terms, struct pz_dtype dtype, uint8_t *out,
                            size_t count)
{
    for (size_t i = 0; i < count; i++, out += dtype.size) {
        wide sum = sums[i];
        unsigned __int128 magnitude = (unsigned __int128)(sum < 0 ? -sum : sum);
        uint64_t mean = (uint64_t)(magnitude / terms), rest = (uint64_t)magnitude - mean * terms;

        mean += 2 * rest + mean % 2 > terms;
        mean = sum < 0 ? -mean : mean;
        memcpy(out, &mean, dtype.size);
    }
}

// NOLINTEND(bugprone-branch-clone)

#define TARGET_c
#define TARGET_avx2 PZ_TARGET_AVX2

/* The compiler vectorises the loops above once for each instruction set that they are inlined into.
 */
#define DEFINE_KERNELS(Sum, isa)                                                                   \
    TARGET_##isa static void add_##Sum##_##isa(struct pz_dtype dtype, const uint8_t *values,       \
                                               void *sums, size_t count)                           \
    {                                                                                              \
        add_##Sum(dtype, values, sums, count);                                                     \
    }                                                                                              \
    TARGET_##isa static void fold_##Sum##_##isa(const struct pz_row *row, const void *sums,        \
                                                void *blocks)                                      \
    {                                                                                              \
        fold_##Sum(row, sums, blocks);                                                             \
    }                                                                                              \
    TARGET_##isa static void average_##Sum##_##isa(                                                \
        void *sums, uint64_t terms, struct pz_dtype dtype, uint8_t *out, size_t count)             \
    {                                                                                              \
        average_##Sum(sums, terms, dtype, out, count);                                             \
    }                                                                                              \
    static const struct pz_sum_kernels Sum##_##isa = {sizeof(Sum), add_##Sum##_##isa,              \
                                                      fold_##Sum##_##isa, average_##Sum##_##isa};

DEFINE_KERNELS(int32_t, c)
DEFINE_KERNELS(double, c)
DEFINE_KERNELS(wide, c)
#ifdef __x86_64__
DEFINE_KERNELS(int32_t, avx2)
DEFINE_KERNELS(double, avx2)
#endif

const struct pz_sum_kernels *pz_sum_kernels(struct pz_dtype dtype, uint64_t terms)
{
    bool is_short = dtype.size <= 2 && terms <= INT32_MAX / UINT16_MAX;

    /* With a bit to spare, a double's quotient cannot be mistaken for a tie either. */
    if (dtype.kind != PZ_FLOAT &&
        (dtype.size == 8 || terms >> (DBL_MANT_DIG - 1 - 8 * dtype.size) != 0))
        return &wide_c;
#ifdef __x86_64__
    if (pz_cpu_has(PZ_ISA_AVX2))
        return is_short ? &int32_t_avx2 : &double_avx2;
#endif
    return is_short ? &int32_t_c : &double_c;
}
