/* Filter 6, libhdf5's scaleoffset: each element's distance from the least, in just enough bits. */
#include <math.h>

#include "base/cpu.h"
#include "codecs/filters/filters.h"
#include "codecs/simd/kernels.h"

enum { SCALING, FACTOR, COUNT, CLASS, WIDTH, SIGNEDNESS, ORDER, HAS_FILL, FILL, VALUE_COUNT = 20 };
enum { DECIMAL_SCALING = 0, INTEGER_SCALING = 2 };
enum { INTEGER_CLASS, FLOAT_CLASS };
enum { LEAST_BYTES_AT = 4, LEAST_AT = 5, HEADER_BYTES = 21 };

struct stream {
    const uint8_t *codes;
    size_t count;
    unsigned bits;        /* below 64 */
    uint64_t least, fill; /* as the element's bits */
    uint64_t fill_code;   /* all ones, or one that cannot occur */
    int exponent;
};

static enum pz_status check(const struct pz_filter *filter, struct pz_error *err)
{
    if (filter->value_count != VALUE_COUNT)
        return pz_fail(err, PZ_DAMAGED, "%zu values, where there must be %d", filter->value_count,
                       VALUE_COUNT);
    const uint32_t *values = filter->values;
    uint32_t width = values[WIDTH];
    bool integers = values[CLASS] == INTEGER_CLASS && values[SCALING] == INTEGER_SCALING &&
                    (width == 1 || width == 2 || width == 4 || width == 8) &&
                    (int32_t)values[FACTOR] <= (int32_t)(8 * width);
    bool floats = values[CLASS] == FLOAT_CLASS && values[SCALING] == DECIMAL_SCALING &&
                  (width == 4 || width == 8);
    return integers || floats ? PZ_OK : pz_fail(err, PZ_DAMAGED, "its values describe no type");
}

/* `stream` is passed by value: through a pointer, each write to `out` would reload its members. */
PZ_INLINE void unpack_integers(struct stream stream, uint8_t *out, size_t width)
{
    for (size_t i = 0; i < stream.count; i++) {
        uint64_t code = pz_packed_code(stream.codes, i, stream.bits, width);
        uint64_t value = code == stream.fill_code ? stream.fill : code + stream.least;
        memcpy(out + i * width, &value, width);
    }
}

/* Every step is in the element's own precision, as in libhdf5. */
#define DEFINE_UNPACK(type, power)                                                                 \
    static void unpack_##type##s(struct stream stream, uint8_t *out)                               \
    {                                                                                              \
        type least, scale = power(10, (type)stream.exponent);                                      \
        memcpy(&least, &stream.least, sizeof least);                                               \
        for (size_t i = 0; i < stream.count; i++) {                                                \
            uint64_t code = pz_packed_code(stream.codes, i, stream.bits, sizeof(type)), bits = 0;  \
            type value = (type)(int64_t)code / scale + least;                                      \
            memcpy(&bits, &value, sizeof value);                                                   \
            bits = code == stream.fill_code ? stream.fill : bits;                                  \
            memcpy(out + i * sizeof value, &bits, sizeof value);                                   \
        }                                                                                          \
    }

DEFINE_UNPACK(float, powf)
DEFINE_UNPACK(double, pow)

static void unpack(const uint32_t *values, const uint8_t *in, unsigned bits, size_t count,
                   uint8_t *out)
{
    struct stream stream = {
        .codes = in + HEADER_BYTES,
        .count = count,
        .bits = bits,
        .fill = (uint64_t)values[FILL + 1] << 32 | values[FILL],
        .fill_code = values[HAS_FILL] == 1 ? ((uint64_t)1 << bits) - 1 : UINT64_MAX,
        .exponent = (int32_t)values[FACTOR],
    };
    memcpy(&stream.least, in + LEAST_AT, pz_min(in[LEAST_BYTES_AT], sizeof stream.least));

    if (values[CLASS] == FLOAT_CLASS)
        (values[WIDTH] == 4 ? unpack_floats : unpack_doubles)(stream, out);
    else
        PZ_FOR_WIDTH(values[WIDTH], unpack_integers, stream, out);
}

static enum pz_status decode(struct pz_coding *coding, struct pz_error *err)
{
    PZ_TRY(check(coding->filter, err));
    const uint32_t *values = coding->filter->values;
    uint32_t width = values[WIDTH];
    if (values[CLASS] == INTEGER_CLASS && values[FACTOR] == 8 * width)
        return pz_coding_copy(coding, err);

    if (coding->in_bytes < HEADER_BYTES)
        return pz_fail_truncated(err);
    uint32_t bits = pz_load_le32(coding->in);
    if (bits > 8 * width)
        return pz_fail(err, PZ_DAMAGED, "codes of %u bits are wider than the elements", bits);
    size_t stored = coding->in_bytes - HEADER_BYTES,
           count = pz_whole_codes(values[COUNT], stored, bits);
    /* Plain bytes may end within an element, unless the writer swapped that before cutting it. */
    bool any_length = bits == 8 * width && values[ORDER] != 1 && count < values[COUNT];
    PZ_TRY(pz_coding_claim(coding, any_length ? stored : count * width, err));

    if (bits == 8 * width)
        memcpy(coding->out, coding->in + HEADER_BYTES, coding->out_bytes);
    else
        unpack(values, coding->in, bits, count, coding->out);
    if (values[ORDER] == 1 && width > 1)
        pz_byte_kernels()->swap(coding->out, coding->out, coding->out_bytes, width);
    return PZ_OK;
}

const struct pz_codec pz_codec_scaleoffset = {
    .id = PZ_FILTER_SCALEOFFSET,
    .name = "scaleoffset",
    .decode = decode,
    .check = check,
};
