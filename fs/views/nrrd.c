/* NAME.nhdr: a detached NRRD header, for teem, ITK, VTK and the programs built on them. */
#include "base/text.h"
#include "fs/views/detached.h"

static char *print(const char *type, unsigned rank, const char *sizes, const char *file_name)
{
    return pz_text_format("NRRD0004\n"
                          "type: %s\n"
                          "dimension: %u\n"
                          "sizes: %s\n"
                          "endian: little\n"
                          "encoding: raw\n"
                          "data file: %s\n",
                          type, rank, sizes, file_name);
}

static const struct pz_detached_format nrrd = {
    .name = "NRRD",
    .unsigned_types = {"uint8", "uint16", "uint32", "uint64"},
    .signed_types = {"int8", "int16", "int32", "int64"},
    .float_types = {NULL, NULL, "float", "double"},
    .rank_max = 16,
    .extent_max = UINT64_MAX,
    .file_name_max = 1024, /* the longest name that the kernel passes to FUSE */
    .print = print,
};

static enum pz_status suits(const struct pz_array *array, struct pz_error *err)
{
    return pz_detached_suits(&nrrd, array, err);
}

static enum pz_status wrap(const struct pz_array *array, const char *raw_name,
                           struct pz_wrapping *out, struct pz_error *err)
{
    return pz_detached_wrap(&nrrd, array, raw_name, out, err);
}

const struct pz_view_format pz_view_nrrd = {.extension = "nhdr", .suits = suits, .wrap = wrap};
