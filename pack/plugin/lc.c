#include "codecs/lc/stream.h"
#include "pack/plugin/plugin.h"

/* As upstream: LC loses nothing of any type, so an optional filter runs whatever the type is. */
static enum pz_status configure(struct pz_plugin_dataset *dataset, struct pz_error *err)
{
    if (!dataset->filter_is_optional && !(dataset->is_unsigned && dataset->width == 2))
        return pz_fail(err, PZ_USAGE, "the dataset's type must be uint16");
    return PZ_OK;
}

const struct pz_plugin pz_plugin = {&pz_codec_lc, "H5Z-LC", configure};
