#include "fs/views/views.h"

#include <inttypes.h>
#include <stdio.h>

#include "fs/views/format.h"

static enum pz_status wrap_raw(const struct pz_array *array, const char *raw_name,
                               struct pz_wrapping *out, struct pz_error *err)
{
    (void)array, (void)raw_name, (void)err;
    out->has_volume = true;
    return PZ_OK;
}

static const struct pz_view_format raw = {.extension = "raw", .wrap = wrap_raw};
static const struct pz_view_format json = {.extension = "json"};

static const struct pz_view_format *const formats[PZ_VIEW_COUNT] = {
    [PZ_VIEW_RAW] = &raw,
    [PZ_VIEW_JSON] = &json,
    [PZ_VIEW_NHDR] = &pz_view_nrrd,
    [PZ_VIEW_MHD] = &pz_view_metaimage,
    [PZ_VIEW_NPY] = &pz_view_npy,
    [PZ_VIEW_TIF] = &pz_view_tif,
    [PZ_VIEW_TIFF] = &pz_view_tiff,
    [PZ_VIEW_BTF] = &pz_view_bigtiff,
    [PZ_VIEW_FRAMES] = &pz_view_tiff_frames,
};

const char *pz_view_extension(enum pz_view view)
{
    return formats[view]->extension;
}

bool pz_view_is_text(enum pz_view view)
{
    return view == PZ_VIEW_JSON || view == PZ_VIEW_NHDR || view == PZ_VIEW_MHD;
}

enum pz_status pz_view_suits(enum pz_view view, const struct pz_array *array, struct pz_error *err)
{
    return formats[view]->suits ? formats[view]->suits(array, err) : PZ_OK;
}

struct pz_dtype pz_view_dtype(enum pz_view view, struct pz_dtype dtype)
{
    return formats[view]->widen ? formats[view]->widen(dtype) : dtype;
}

enum pz_status pz_view_wrap(enum pz_view view, const struct pz_array *array, const char *raw_name,
                            struct pz_wrapping *out, struct pz_error *err)
{
    *out = (struct pz_wrapping){0};
    PZ_TRY(pz_view_suits(view, array, err));
    if (!formats[view]->wrap)
        return pz_fail(err, PZ_UNSUPPORTED, "a .%s holds no volume", pz_view_extension(view));
    return formats[view]->wrap(array, raw_name, out, err);
}

/*
 * ImageJ takes the first three runs of digits after the last underscore, so the count is there
 * even for one frame. The ending "le.raw" ticks its box for little-endian.
 */
void pz_view_imagej_suffix(const struct pz_array *array, char out[PZ_IMAGEJ_SUFFIX_MAX])
{
    enum pz_kind kind = array->dtype.kind;
    const char *letter = kind == PZ_FLOAT ? "f" : kind == PZ_INT ? "i" : "u";

    snprintf(out, PZ_IMAGEJ_SUFFIX_MAX, "_%" PRIu64 "x%" PRIu64 "x%" PRIu64 ".%s%" PRIu32 "le.raw",
             array->shape[array->rank - 1], array->shape[array->rank - 2],
             pz_array_frame_count(array), letter, array->dtype.size * 8);
}

enum pz_status pz_view_refuse_type(const char *format, struct pz_dtype dtype, struct pz_error *err)
{
    char name[PZ_DTYPE_NAME_MAX];

    return pz_fail(err, PZ_UNSUPPORTED, "%s cannot hold %s values", format,
                   pz_dtype_name(dtype, name));
}

enum pz_status pz_view_require_image(const char *format, const struct pz_array *array,
                                     struct pz_error *err)
{
    uint32_t size = array->dtype.size;

    if (array->rank < 2)
        return pz_fail(err, PZ_UNSUPPORTED, "%s needs two axes or more, not %u", format,
                       array->rank);
    if (pz_array_bytes(array) == 0)
        return pz_fail(err, PZ_UNSUPPORTED, "%s cannot hold an empty array", format);
    if (!pz_array_is_image(array) || size > 8 || (size & (size - 1)))
        return pz_view_refuse_type(format, array->dtype, err);
    return PZ_OK;
}
