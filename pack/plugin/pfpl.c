#include "codecs/lc/stream.h"
#include "pack/plugin/plugin.h"

/* Stricter than upstream, which rounds the bytes of other types as if they were floats. */
static enum pz_status configure(struct pz_plugin_dataset *dataset, struct pz_error *err)
{
    uint8_t sample[sizeof(float)] = {0}, stream[64];
    struct pz_filter filter = {PZ_FILTER_PFPL, dataset->value_count, dataset->values};
    struct pz_coding trial = {.filter = &filter,
                              .in = sample,
                              .in_bytes = sizeof sample,
                              .out = stream,
                              .out_capacity = sizeof stream};

    if (!dataset->is_float32_le)
        return pz_fail(err, PZ_USAGE, "the dataset's type must be little-endian float32");
    if (!dataset->filter_is_first)
        return pz_fail(err, PZ_USAGE, "no other filter, not even shuffle, may come before it");
    /* With bad values, an optional filter would quietly leave every chunk uncompressed. */
    return pz_codec_pfpl.encode(&trial, err);
}

const struct pz_plugin pz_plugin = {&pz_codec_pfpl, "H5Z-PFPL", configure};
