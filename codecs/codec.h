/* The table of built-in codecs: buffer in, buffer out. Any thread may call any function. */
#ifndef PZ_CODECS_CODEC_H
#define PZ_CODECS_CODEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/parallel.h"
#include "base/range.h"
#include "base/watermark.h"

enum pz_filter_id {
    PZ_FILTER_GZIP = 1,
    PZ_FILTER_SHUFFLE = 2,
    PZ_FILTER_FLETCHER32 = 3,
    PZ_FILTER_SZIP = 4,
    PZ_FILTER_NBIT = 5,
    PZ_FILTER_SCALEOFFSET = 6,
    PZ_FILTER_LZO = 305,
    PZ_FILTER_BZIP2 = 307,
    PZ_FILTER_LZF = 32000,
    PZ_FILTER_BLOSC = 32001,
    PZ_FILTER_LZ4 = 32004,
    PZ_FILTER_BITSHUFFLE = 32008,
    PZ_FILTER_ZFP = 32013,
    PZ_FILTER_ZSTD = 32015,
    PZ_FILTER_BLOSC2 = 32026,
    PZ_FILTER_MANS = 32032,
    PZ_FILTER_LC = 32771,
    PZ_FILTER_PFPL = 32772,
    /* Only Zarr and N5 have these. HDF5's ids end before them. */
    PZ_FILTER_CRC32C = 1 << 16,
    PZ_FILTER_GZIP_FILE,
    PZ_FILTER_LZ4_SIZED,
    PZ_FILTER_RUNNING_SUM,
};

/* An HDF5 filter as a dataset stores it. `values` are its cd_values, and are borrowed. */
struct pz_filter {
    uint32_t id;
    size_t value_count;
    const uint32_t *values;
};

/* One call of a codec, in either direction. The buffers do not overlap and need no alignment. */
struct pz_coding {
    const struct pz_filter *filter;
    const uint8_t *in; /* when decoding, followed by PZ_SLACK readable bytes */
    size_t in_bytes;
    uint8_t *out; /* nothing past `out_capacity` is touched; needing more is PZ_TOO_LARGE */
    size_t out_capacity;
    size_t out_bytes;                   /* set on success */
    const struct pz_parallel *parallel; /* may be NULL */
    struct pz_range wanted;         /* of the output; a decoder may pass over blocks outside it */
    struct pz_watermark *watermark; /* of the output; may be NULL */
};

struct pz_codec {
    uint32_t id;
    const char *name;
    /* Safe on any input and any values. The caller checks that `out_bytes` is what it expects. */
    enum pz_status (*decode)(struct pz_coding *coding, struct pz_error *err);

    /* The rest may be left out. */

    /* Some chunks fail with PZ_UNSUPPORTED that the filter's own plugin can decode. */
    bool is_partial;
    /*
     * For a checksum of four bytes at the end of `in`: checks it, and takes it off `*bytes`. The
     * pipeline calls this in place of `decode`, which saves a copy.
     */
    enum pz_status (*verify)(const uint8_t *in, size_t *bytes, struct pz_error *err);
    bool has_blocks; /* as a rule many to a chunk, and it passes over those that are not wanted */
    /* Whether the values call for a form of the filter that is left to libhdf5. */
    bool (*declines)(const struct pz_filter *filter);
    /* Refuses values with which no chunk could be decoded, so that open() can fail. */
    enum pz_status (*check)(const struct pz_filter *filter, struct pz_error *err);
    /* The decoded size that the stream or the values declare, unverified; 0 if they do not. */
    uint64_t (*declared_bytes)(const struct pz_filter *filter, const uint8_t *in, size_t in_bytes);
    /* What any writer may add to `bytes`, where that can pass a quarter of them plus 4 KiB. */
    size_t (*overhead)(const struct pz_filter *filter, size_t bytes);
    enum pz_status (*encode)(struct pz_coding *coding, struct pz_error *err);
    size_t (*encode_bound)(const struct pz_filter *filter, size_t in_bytes);
};

/* NULL for a filter that is not built in. */
const struct pz_codec *pz_codec_find(uint32_t id);
/* Whether there is a codec, and it does not decline these values. */
bool pz_filter_is_built_in(const struct pz_filter *filter);
/* For walking the table of HDF5's filters: NULL past its end. */
const struct pz_codec *pz_codec_at(size_t index);

/* These also know the common filters that are not built in. The name is NULL for others. */
const char *pz_filter_name(uint32_t id);
bool pz_filter_is_lossy(const struct pz_filter *filter);

#endif
