/* NAME.mhd: a MetaImage header, for ITK, VTK and the programs built on them. */
#include "base/text.h"
#include "fs/views/detached.h"

static char *print(const char *type, unsigned rank, const char *sizes, const char *file_name)
{
    return pz_text_format("ObjectType = Image\n"
                          "NDims = %u\n"
                          "DimSize = %s\n"
                          "ElementType = MET_%s\n"
                          "ElementByteOrderMSB = False\n"
                          "ElementDataFile = %s\n",
                          rank, sizes, type, file_name);
}

/* The limits are those of the MetaIO library's fixed arrays. */
static const struct pz_detached_format metaimage = {
    .name = "MetaImage",
    .unsigned_types = {"UCHAR", "USHORT", "UINT", "ULONG_LONG"},
    .signed_types = {"CHAR", "SHORT", "INT", "LONG_LONG"},
    .float_types = {NULL, NULL, "FLOAT", "DOUBLE"},
    .rank_max = 10,
    .extent_max = INT32_MAX,
    .file_name_max = 254,
    .print = print,
};

static enum pz_status suits(const struct pz_array *array, struct pz_error *err)
{
    return pz_detached_suits(&metaimage, array, err);
}

static enum pz_status wrap(const struct pz_array *array, const char *raw_name,
                           struct pz_wrapping *out, struct pz_error *err)
{
    return pz_detached_wrap(&metaimage, array, raw_name, out, err);
}

const struct pz_view_format pz_view_metaimage = {.extension = "mhd", .suits = suits, .wrap = wrap};
