#include "codecs/mans/mans.h"
#include "codecs/mans/encode.h"
#include "pack/plugin/plugin.h"

/*
 * The caller gives the mode alone, or a full list as h5repack copies it. Only the mode is kept,
 * since the type and the chunks may have changed. Any type of 2 or 4 bytes comes back intact.
 */
static enum pz_status configure(struct pz_plugin_dataset *dataset, struct pz_error *err)
{
    struct pz_mans_geometry geometry;
    size_t count = dataset->value_count;
    uint32_t mode = count ? dataset->values[count == 1 ? 0 : PZ_MANS_VALUE_MODE] : PZ_MANS_P;

    if ((count > 1 && count <= PZ_MANS_VALUE_NZ) || mode > PZ_MANS_R)
        return pz_fail(err, PZ_USAGE, "give the mode, 0 for P or 1 for R, or all nine values");
    if (dataset->width != 2 && dataset->width != 4)
        return pz_fail(err, PZ_USAGE, "the dataset's elements must have 2 or 4 bytes");
    PZ_TRY(pz_mans_plan((unsigned)dataset->width, dataset->rank, dataset->chunk, &geometry, err));
    pz_mans_filter_values(&geometry, (enum pz_mans_mode)mode, dataset->values);
    dataset->value_count = PZ_MANS_VALUE_COUNT;
    return PZ_OK;
}

const struct pz_plugin pz_plugin = {&pz_codec_mans, "H5Z-MANS", configure};
