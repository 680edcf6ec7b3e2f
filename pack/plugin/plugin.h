/* An HDF5 filter plugin is plugin.c and one file that defines `pz_plugin`. */
#ifndef PZ_PACK_PLUGIN_PLUGIN_H
#define PZ_PACK_PLUGIN_PLUGIN_H

#include <hdf5.h>

#include "base/arith.h"
#include "codecs/codec.h"

enum { PZ_PLUGIN_MAX_VALUES = 16 };

/* A dataset that is being created with the filter. */
struct pz_plugin_dataset {
    size_t width; /* of an element */
    bool is_unsigned, is_float32_le;
    unsigned rank;
    uint64_t chunk[H5S_MAX_RANK];
    bool filter_is_first, filter_is_optional;
    size_t value_count;
    uint32_t values[PZ_PLUGIN_MAX_VALUES];
};

struct pz_plugin {
    const struct pz_codec *codec;
    const char *name; /* as upstream stores it in files */
    /* Refuses the dataset, or leaves in it the values that the file is to hold. */
    enum pz_status (*configure)(struct pz_plugin_dataset *dataset, struct pz_error *err);
};

extern const struct pz_plugin pz_plugin;

#endif
