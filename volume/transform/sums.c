#include "volume/transform/sums.h"

#include <float.h>

#include "base/arith.h"
#include "base/cpu.h"
#include "volume/transform/convert.h"

#ifdef __clang__ /* Under a sanitizer the loops stay scalar, which is no fault. */
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

#define INLINE static inline __attribute__((always_inline))

#define TYPE_KEY(kind, size) ((kind)*16 + (size))

#define ADD(kind, Type)                                                                            \
    case TYPE_KEY(kind, sizeof(Type)):                                                             \
        _Pragma("omp simd") for (size_t i = 0; i < count; i++)                                     \
        {                                                                                          \
            typedef __typeof__(Type) __attribute__((aligned(1), may_alias)) loose;                 \
            sums[i] += ((const loose *)values)[i];                                                 \
        }                                                                                          \
        break;

#define ADD_SMALL_INTEGERS                                                                         \
    ADD(PZ_UINT, uint8_t)                                                                          \
    ADD(PZ_INT, int8_t)                                                                            \
    ADD(PZ_UINT, uint16_t)                                                                         \
    ADD(PZ_INT, int16_t)                                                                           \
    ADD(PZ_UINT, uint32_t)                                                                         \
    ADD(PZ_INT, int32_t)

/* Defines fold_cells_Sum(), which adds the cells of a row from `first` on. */
#define DEFINE_FOLD_CELLS(Sum)                                                                     \
    INLINE void fold_cells_##Sum(const struct pz_row *row, size_t first, const Sum sums[],         \
                                 Sum blocks[])                                                     \
    {                                                                                              \
        for (size_t cell = first, phase = row->phase; cell < row->cells; phase = 0) {              \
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

/* Sums as doubles. The compiler vectorises these loops for each instruction set. */

DEFINE_FOLD_CELLS(double)

INLINE void add_any(struct pz_dtype dtype, const uint8_t *values, double *sums, size_t count)
{
    switch (TYPE_KEY(dtype.kind, dtype.size)) {
        ADD_SMALL_INTEGERS
        ADD(PZ_FLOAT, float)
        ADD(PZ_FLOAT, double)
    default:
        break;
    }
}

/* Adds up `count` runs of `factor` sums. The factor must be a constant for this to vectorise. */
INLINE void fold_runs(size_t factor, const double *sums, double *blocks, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        const double *run = sums + i * factor;
        blocks[i] += factor == 1   ? run[0]
                     : factor == 2 ? run[0] + run[1]
                                   : (run[0] + run[1]) + (run[2] + run[3]);
    }
}

INLINE void fold_any(const struct pz_row *row, const double *sums, double *blocks)
{
    size_t done = 0; /* blocks */

    if (row->factor == 1) {
        fold_runs(1, sums, blocks, row->cells * row->width);
        return;
    }
    if (row->width == 1 && row->phase == 0 && row->factor == 2)
        fold_runs(2, sums, blocks, done = row->cells / 2);
    if (row->width == 1 && row->phase == 0 && row->factor == 4)
        fold_runs(4, sums, blocks, done = row->cells / 4);
    fold_cells_double(row, done * row->factor, sums, blocks + done);
}

INLINE void average_any(double *sums, uint64_t terms, struct pz_dtype dtype, uint8_t *out,
                        size_t count)
{
    const struct pz_conversion how = {.from = {PZ_FLOAT, 8}, .to = dtype, .rounds = true};
    const double divisor = (double)terms;

#pragma omp simd
    for (size_t i = 0; i < count; i++)
        sums[i] /= divisor;
    pz_convert(&how, sums, out, count);
}

#define DEFINE_KERNELS(isa, TARGET)                                                                \
    TARGET static void add_##isa(struct pz_dtype dtype, const uint8_t *values, void *sums,         \
                                 size_t count)                                                     \
    {                                                                                              \
        add_any(dtype, values, sums, count);                                                       \
    }                                                                                              \
    TARGET static void fold_##isa(const struct pz_row *row, const void *sums, void *blocks)        \
    {                                                                                              \
        fold_any(row, sums, blocks);                                                               \
    }                                                                                              \
    TARGET static void average_##isa(void *sums, uint64_t terms, struct pz_dtype dtype,            \
                                     uint8_t *out, size_t count)                                   \
    {                                                                                              \
        average_any(sums, terms, dtype, out, count);                                               \
    }                                                                                              \
    static const struct pz_sum_kernels kernels_##isa = {sizeof(double), add_##isa, fold_##isa,     \
                                                        average_##isa};

DEFINE_KERNELS(c, )
#ifdef __x86_64__
DEFINE_KERNELS(avx2, PZ_TARGET_AVX2)
#endif

/* Sums as integers of 128 bits, for those that a double would not hold exactly. */

typedef __int128 wide;

DEFINE_FOLD_CELLS(wide)

static void add_wide(struct pz_dtype dtype, const uint8_t *values, void *opaque, size_t count)
{
    wide *sums = opaque;

    switch (TYPE_KEY(dtype.kind, dtype.size)) {
        ADD_SMALL_INTEGERS
        ADD(PZ_UINT, uint64_t)
        ADD(PZ_INT, int64_t)
    default:
        break;
    }
}

static void fold_wide(const struct pz_row *row, const void *sums, void *blocks)
{
    fold_cells_wide(row, 0, sums, blocks);
}

static void average_wide(void *sums, uint64_t terms, struct pz_dtype dtype, uint8_t *out,
                         size_t count)
{
    for (size_t i = 0; i < count; i++, out += dtype.size) {
        wide sum = ((const wide *)sums)[i];
        unsigned __int128 magnitude = (unsigned __int128)(sum < 0 ? -sum : sum);
        uint64_t mean = (uint64_t)(magnitude / terms), rest = (uint64_t)magnitude - mean * terms;

        mean += 2 * rest + mean % 2 > terms;
        mean = sum < 0 ? -mean : mean;
        memcpy(out, &mean, dtype.size);
    }
}

const struct pz_sum_kernels *pz_sum_kernels(struct pz_dtype dtype, uint64_t terms)
{
    static const struct pz_sum_kernels kernels_wide = {sizeof(wide), add_wide, fold_wide,
                                                       average_wide};

    /* With a bit to spare, a double's quotient cannot be mistaken for a tie either. */
    if (dtype.kind != PZ_FLOAT &&
        (dtype.size == 8 || terms >> (DBL_MANT_DIG - 1 - 8 * dtype.size) != 0))
        return &kernels_wide;
#ifdef __x86_64__
    if (pz_cpu_has(PZ_ISA_AVX2))
        return &kernels_avx2;
#endif
    return &kernels_c;
}
