/* Filter 5, libhdf5's nbit: only the bits that each number uses. */
#include "base/cpu.h"
#include "codecs/filters/filters.h"
#include "codecs/simd/kernels.h"

enum { LENGTH, IDLE, COUNT, CLASS, WIDTH, ORDER, BITS, OFFSET, VALUE_COUNT };
enum { NUMBER_CLASS = 1 };

static bool is_idle(const struct pz_filter *filter)
{
    return pz_filter_value(filter, IDLE, 0) != 0;
}

/* Compounds, arrays and numbers of odd sizes. */
static bool declines(const struct pz_filter *filter)
{
    uint32_t width = pz_filter_value(filter, WIDTH, 1);

    return !is_idle(filter) && (pz_filter_value(filter, CLASS, NUMBER_CLASS) != NUMBER_CLASS ||
                                width > 8 || width & (width - 1));
}

static enum pz_status check(const struct pz_filter *filter, struct pz_error *err)
{
    const uint32_t *values = filter->values;

    if (is_idle(filter))
        return PZ_OK;
    if (declines(filter))
        return pz_fail(err, PZ_UNSUPPORTED, "only plain numbers are built in");
    if (filter->value_count != VALUE_COUNT || values[ORDER] > 1 || values[BITS] == 0 ||
        values[BITS] >= 8 * values[WIDTH] || values[OFFSET] > 8 * values[WIDTH] - values[BITS])
        return pz_fail(err, PZ_DAMAGED, "its values describe no type");
    return PZ_OK;
}

PZ_INLINE void unpack(const uint32_t *values, const uint8_t *in, size_t count, uint8_t *out,
                      size_t width)
{
    const unsigned bits = values[BITS], offset = values[OFFSET];

    for (size_t i = 0; i < count; i++) {
        uint64_t value = pz_packed_code(in, i, bits, width) << offset;
        memcpy(out + i * width, &value, width);
    }
}

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    const uint32_t *values = coding->filter->values;

    PZ_TRY(check(coding->filter, err));
    if (is_idle(coding->filter))
        return pz_coding_copy(coding, err);
    size_t count = pz_whole_codes(values[COUNT], coding->in_bytes, values[BITS]);
    PZ_TRY(pz_coding_claim(coding, count * values[WIDTH], err));

    PZ_FOR_WIDTH(values[WIDTH], unpack, values, coding->in, count, coding->out);
    if (values[ORDER] == 1 && values[WIDTH] > 1)
        pz_byte_kernels()->swap(coding->out, coding->out, coding->out_bytes, values[WIDTH]);
    return PZ_OK;
}

const struct pz_codec pz_codec_nbit = {
    .id = PZ_FILTER_NBIT,
    .name = "nbit",
    .decode = decode,
    .declines = declines,
    .check = check,
};
