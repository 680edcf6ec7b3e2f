#include "codecs/codec.h"

#include "codecs/filters/filters.h"
#include "codecs/lc/stream.h"
#include "codecs/mans/mans.h"
#include "codecs/zarr/zarr.h"

static const struct pz_codec *const codecs[] = {
    /* Those that libhdf5 has too. */
    &pz_codec_gzip,
    &pz_codec_shuffle,
    &pz_codec_fletcher32,
    &pz_codec_szip,
    &pz_codec_nbit,
    &pz_codec_scaleoffset,
    /* Those for which it needs a plugin. */
    &pz_codec_bitshuffle,
    &pz_codec_blosc,
    &pz_codec_blosc2,
    &pz_codec_bzip2,
    &pz_codec_lc,
    &pz_codec_lz4,
    &pz_codec_lzf,
#ifdef PZ_WITH_LZO
    &pz_codec_lzo,
#endif
    &pz_codec_mans,
    &pz_codec_pfpl,
    &pz_codec_zfp,
    &pz_codec_zstd,
};

static const struct pz_codec *const zarr_codecs[] = {
    &pz_codec_crc32c,
    &pz_codec_gzip_file,
    &pz_codec_lz4_sized,
    &pz_codec_running_sum,
};

/* Filters that a plugin decodes, with their ids from The HDF Group's register. */
static const struct foreign_filter {
    const char *name;
    uint32_t id;
    bool lossy;
} foreign_filters[] = {
    {"lzo", PZ_FILTER_LZO, false}, {"mafisc", 32002, false},     {"snappy", 32003, false},
    {"cbf", 32006, false},         {"jpeg-xr", 32007, true},     {"spdp", 32009, false},
    {"jpeg-ls", 32012, false},     {"fpzip", 32014, false},      {"b3d", 32016, true},
    {"sz", 32017, true},           {"fcidecomp", 32018, false},  {"jpeg", 32019, true},
    {"vbz", 32020, false},         {"bitgroom", 32022, true},    {"granular-bitround", 32023, true},
    {"sz3", 32024, true},          {"delta-rice", 32025, false}, {"flac", 32027, false},
    {"sperr", 32028, true},        {"ffmpeg", 32030, true},
};

const struct pz_codec *pz_codec_at(size_t index)
{
    return index < PZ_COUNT(codecs) ? codecs[index] : NULL;
}

const struct pz_codec *pz_codec_find(uint32_t id)
{
    for (size_t i = 0; i < PZ_COUNT(codecs); i++)
        if (codecs[i]->id == id)
            return codecs[i];
    for (size_t i = 0; i < PZ_COUNT(zarr_codecs); i++)
        if (zarr_codecs[i]->id == id)
            return zarr_codecs[i];
    return NULL;
}

bool pz_filter_is_built_in(const struct pz_filter *filter)
{
    const struct pz_codec *codec = pz_codec_find(filter->id);

    return codec && !(codec->declines && codec->declines(filter));
}

static struct foreign_filter find_foreign(uint32_t id)
{
    for (size_t i = 0; i < PZ_COUNT(foreign_filters); i++)
        if (foreign_filters[i].id == id)
            return foreign_filters[i];
    return (struct foreign_filter){0};
}

const char *pz_filter_name(uint32_t id)
{
    const struct pz_codec *codec = pz_codec_find(id);

    return codec ? codec->name : find_foreign(id).name;
}

/* Floats are rounded to decimals. Integers lose bits only if the writer fixed too few. */
static bool scaleoffset_is_lossy(const struct pz_filter *filter)
{
    enum { SCALING, BITS, WIDTH = 4 };
    enum { INTEGER_SCALING = 2 };
    uint32_t bits = pz_filter_value(filter, BITS, 0);

    return pz_filter_value(filter, SCALING, 0) != INTEGER_SCALING ||
           (bits != 0 && bits / 8 < pz_filter_value(filter, WIDTH, UINT32_MAX));
}

bool pz_filter_is_lossy(const struct pz_filter *filter)
{
    enum { BLOSC2_PREFILTER = 5, BLOSC2_TRUNCATE = 4 };

    switch (filter->id) {
    case PZ_FILTER_PFPL:
        return true;
    case PZ_FILTER_ZFP:
        return !pz_zfp_is_reversible(filter);
    case PZ_FILTER_SCALEOFFSET:
        return scaleoffset_is_lossy(filter);
    case PZ_FILTER_BLOSC2:
        return pz_filter_value(filter, BLOSC2_PREFILTER, 0) == BLOSC2_TRUNCATE;
    default:
        return find_foreign(filter->id).lossy;
    }
}
