/* LC and PFPL as rows of the codec table. A chunk is one whole stream. */
#include <inttypes.h>

#include "codecs/lc/samples.h"
#include "codecs/lc/stream.h"

enum { VALUE_MODE, VALUE_BOUND, VALUE_THRESHOLD };

static enum pz_status decode(enum pz_lc_kind kind, struct pz_coding *coding, struct pz_error *err)
{
    struct pz_lc_header header;

    PZ_TRY(pz_lc_parse_stream(kind, coding->in, coding->in_bytes, &header, err));
    if (header.bytes > coding->out_capacity)
        return pz_fail(err, PZ_DAMAGED, "the stream decodes to %" PRIu64 " bytes, more than %zu",
                       header.bytes, coding->out_capacity);

    size_t end = coding->wanted.end ? pz_min(coding->wanted.end, header.bytes) : header.bytes;
    size_t first = pz_min(coding->wanted.start, end) / PZ_LC_BLOCK_BYTES;
    struct pz_lc_run before = {0, first, coding->in + pz_lc_table_offset(kind)};
    struct pz_lc_run run = {first, pz_div_up(end, PZ_LC_BLOCK_BYTES) - first,
                            before.table + first * PZ_LC_ENTRY_BYTES};
    uint64_t passed;

    PZ_TRY(pz_lc_measure(&header, &before, &passed, err));
    coding->out_bytes = header.bytes;
    return pz_lc_decode_run(&header, &run, coding->in + pz_lc_blocks_offset(&header) + passed,
                            coding->out + first * PZ_LC_BLOCK_BYTES, coding->parallel, err);
}

static enum pz_status encode(const struct pz_lc_header *header, struct pz_coding *coding,
                             struct pz_error *err)
{
    uint8_t block[PZ_LC_BLOCK_BYTES], entry[PZ_LC_ENTRY_BYTES];
    size_t length = pz_lc_blocks_offset(header), table = pz_lc_table_offset(header->kind);

    for (size_t i = 0; i < pz_lc_block_count(header) && length <= coding->out_capacity; i++) {
        size_t stored = pz_lc_encode_run(header, coding->in + i * PZ_LC_BLOCK_BYTES,
                                         pz_lc_block_bytes(header, i), entry, block);

        memcpy(coding->out + table + i * sizeof entry, entry, sizeof entry);
        memcpy(coding->out + length, block, pz_min(stored, coding->out_capacity - length));
        length += stored;
    }
    if (length > coding->out_capacity)
        return pz_fail(err, PZ_TOO_LARGE, "the stream does not fit in %zu bytes",
                       coding->out_capacity);
    pz_lc_write_header(header, coding->out);
    coding->out_bytes = length;
    return PZ_OK;
}

static uint64_t declared_bytes(const struct pz_filter *filter, const uint8_t *in, size_t in_bytes)
{
    (void)filter;
    return in_bytes >= sizeof(uint64_t) ? pz_load_le64(in) : 0;
}

static size_t encode_bound(const struct pz_filter *filter, size_t in_bytes)
{
    (void)filter;
    return PZ_LC_HEADER_MAX + PZ_LC_ENTRY_BYTES * pz_div_up(in_bytes, PZ_LC_BLOCK_BYTES) + in_bytes;
}

static enum pz_status decode_lc(struct pz_coding *coding, struct pz_error *err)
{
    return decode(PZ_KIND_LC, coding, err);
}

static enum pz_status encode_lc(struct pz_coding *coding, struct pz_error *err)
{
    struct pz_lc_header header = {.kind = PZ_KIND_LC, .bytes = coding->in_bytes};

    return encode(&header, coding, err);
}

/* Only the encoder uses the error bound in the filter's values. Decoding takes the stream's own. */
static enum pz_status check_pfpl(const struct pz_filter *filter, struct pz_error *err)
{
    if (filter->value_count > VALUE_MODE && filter->values[VALUE_MODE] != 0)
        return pz_fail(err, PZ_UNSUPPORTED, "PFPL mode %" PRIu32 " is not 0 (relative error)",
                       filter->values[VALUE_MODE]);
    return PZ_OK;
}

static enum pz_status decode_pfpl(struct pz_coding *coding, struct pz_error *err)
{
    PZ_TRY(check_pfpl(coding->filter, err));
    return decode(PZ_KIND_PFPL, coding, err);
}

static float float_value(const struct pz_filter *filter, size_t index, float absent)
{
    return index < filter->value_count ? pz_bits_float(filter->values[index]) : absent;
}

static enum pz_status encode_pfpl(struct pz_coding *coding, struct pz_error *err)
{
    struct pz_lc_header header = {
        .kind = PZ_KIND_PFPL,
        .bytes = coding->in_bytes,
        .bound = float_value(coding->filter, VALUE_BOUND, 0),
        .threshold = float_value(coding->filter, VALUE_THRESHOLD, INFINITY),
    };

    PZ_TRY(check_pfpl(coding->filter, err));
    if (!(header.bound > 0 && isfinite(header.bound)))
        return pz_fail(err, PZ_USAGE, "PFPL needs a positive, finite error bound");
    if (!(header.threshold >= FLT_MIN))
        return pz_fail(err, PZ_USAGE, "PFPL needs a threshold of at least %g", FLT_MIN);
    if (header.bytes % sizeof(float) != 0)
        return pz_fail(err, PZ_USAGE, "%zu bytes are not whole floats", coding->in_bytes);
    return encode(&header, coding, err);
}

const struct pz_codec pz_codec_lc = {
    .id = PZ_FILTER_LC,
    .name = "lc",
    .decode = decode_lc,
    .has_blocks = true,
    .declared_bytes = declared_bytes,
    .encode = encode_lc,
    .encode_bound = encode_bound,
};

const struct pz_codec pz_codec_pfpl = {
    .id = PZ_FILTER_PFPL,
    .name = "pfpl",
    .decode = decode_pfpl,
    .has_blocks = true,
    .check = check_pfpl,
    .declared_bytes = declared_bytes,
    .encode = encode_pfpl,
    .encode_bound = encode_bound,
};
