/* numcodecs' delta filter: each element is stored as its difference from the one before. */
#include "codecs/simd/kernels.h"
#include "codecs/zarr/zarr.h"

enum { SUMS, DIFFERENCES };

static size_t size_of(const struct pz_filter *filter, size_t which)
{
    return pz_filter_value(filter, which, 0) & PZ_SUM_SIZE;
}

static enum pz_status check(const struct pz_filter *filter, struct pz_error *err)
{
    for (size_t which = SUMS; which <= DIFFERENCES; which++) {
        size_t size = size_of(filter, which);
        if (size == 0 || size & (size - 1) || (filter->values[which] & PZ_SUM_FLOAT && size < 4))
            return pz_fail(err, PZ_UNSUPPORTED, "it needs integers, float32 or float64");
    }
    if (filter->values[DIFFERENCES] & PZ_SUM_FLOAT & ~filter->values[SUMS])
        return pz_fail(err, PZ_UNSUPPORTED, "differences of integers are stored as floats");
    return PZ_OK;
}

/* The bits of a stored number, extended to 64 as its sign demands. */
static uint64_t load_bits(const uint8_t *at, uint32_t type)
{
    unsigned unused = 64 - 8 * (type & PZ_SUM_SIZE);
    uint64_t high = type & PZ_SUM_BIG_ENDIAN ? pz_load_be64(at) : pz_load_le64(at) << unused;

    return type & PZ_SUM_SIGNED ? (uint64_t)((int64_t)high >> unused) : high >> unused;
}

static double load_real(const uint8_t *at, uint32_t type)
{
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } number = {load_bits(at, type)};

    if (type & PZ_SUM_FLOAT)
        return (type & PZ_SUM_SIZE) == sizeof(float) ? number.narrow : number.wide;
    return type & PZ_SUM_SIGNED ? (double)(int64_t)number.bits : (double)number.bits;
}

static inline void sum_integers(const struct pz_coding *coding, size_t count, size_t size)
{
    const uint8_t *in = coding->in;
    uint8_t *out = coding->out;
    uint32_t stored = coding->filter->values[DIFFERENCES];
    uint64_t sum = 0;

    if ((stored & ~(uint32_t)PZ_SUM_SIGNED) == size) {
        /* The usual case. Whatever is loaded above an element never reaches the bits stored. */
        for (size_t i = 0; i < count; i++) {
            sum += pz_load_le64(in + i * size);
            memcpy(out + i * size, &sum, size);
        }
        return;
    }
    for (size_t i = 0; i < count; i++) {
        sum += load_bits(in + i * (stored & PZ_SUM_SIZE), stored);
        memcpy(out + i * size, &sum, size);
    }
}

/* One by one and in the type of the result, so that they round as NumPy's cumsum does. */
static void sum_floats(const struct pz_coding *coding, size_t count, size_t size)
{
    uint32_t stored = coding->filter->values[DIFFERENCES];
    float narrow = -0.0F; /* the one zero that leaves the sign of any first element alone */
    double wide = -0.0;

    for (size_t i = 0; i < count; i++) {
        double difference = load_real(coding->in + i * (stored & PZ_SUM_SIZE), stored);
        narrow += (float)difference;
        wide += difference;
        if (size == sizeof narrow)
            memcpy(coding->out + i * size, &narrow, sizeof narrow);
        else
            memcpy(coding->out + i * size, &wide, sizeof wide);
    }
}

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    PZ_TRY(check(coding->filter, err));

    uint32_t type = coding->filter->values[SUMS];
    size_t size = type & PZ_SUM_SIZE,
           count = coding->in_bytes / size_of(coding->filter, DIFFERENCES);

    if (coding->in_bytes % size_of(coding->filter, DIFFERENCES))
        return pz_fail_truncated(err);
    PZ_TRY(pz_coding_claim(coding, count * size, err));
    if (type & PZ_SUM_FLOAT)
        sum_floats(coding, count, size);
    else
        PZ_FOR_WIDTH(size, sum_integers, coding, count);
    if (type & PZ_SUM_BIG_ENDIAN && size > 1)
        pz_byte_kernels()->swap(coding->out, coding->out, coding->out_bytes, (unsigned)size);
    return PZ_OK;
}

static size_t overhead(const struct pz_filter *filter, size_t bytes)
{
    size_t size = pz_max(size_of(filter, SUMS), 1);

    return bytes / size * (pz_max(size_of(filter, DIFFERENCES), size) - size);
}

const struct pz_codec pz_codec_running_sum = {
    .id = PZ_FILTER_RUNNING_SUM,
    .name = "delta",
    .decode = decode,
    .check = check,
    .overhead = overhead,
};
