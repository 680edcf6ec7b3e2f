#include "fs/views/views.h"

#include <inttypes.h>

#include "fs/axes.h"
#include "fs/views/format.h"
#include "fs/views/stacking.h"
#include "volume/transform/convert.h"

static enum pz_status wrap_raw(const struct pz_view_input *input, struct pz_wrapping *out,
                               struct pz_error *err)
{
    (void)err;
    out->value_bytes = pz_array_bytes(&input->meaning->array);
    return PZ_OK;
}

static const struct pz_view_format raw = {.name = "raw", .wrap = wrap_raw};

static const struct {
    const char *extension;
    const struct pz_view_format *format;
    bool is_text;
} views[PZ_VIEW_COUNT] = {
    [PZ_VIEW_RAW] = {"raw", &raw, false},
    [PZ_VIEW_JSON] = {"json", &raw, true}, /* it describes the raw file */
    [PZ_VIEW_NHDR] = {"nhdr", &pz_view_nrrd, true},
    [PZ_VIEW_MHD] = {"mhd", &pz_view_metaimage, true},
    [PZ_VIEW_NPY] = {"npy", &pz_view_npy, false},
    [PZ_VIEW_TIF] = {"tif", &pz_view_tiff, false},
    [PZ_VIEW_TIFF] = {"tiff", &pz_view_tiff, false},
    [PZ_VIEW_BTF] = {"btf", &pz_view_bigtiff, false},
    [PZ_VIEW_FRAMES] = {"frames", &pz_view_tiff_frame, false},
    [PZ_VIEW_MRC] = {"mrc", &pz_view_mrc, false},
    [PZ_VIEW_SGY] = {"sgy", &pz_view_segy, false},
    [PZ_VIEW_RSF] = {"rsf", &pz_view_rsf, false},
    [PZ_VIEW_CSV] = {"csv", &pz_view_csv, true},
};

const char *pz_view_extension(enum pz_view view)
{
    return views[view].extension;
}

bool pz_view_is_text(enum pz_view view)
{
    return views[view].is_text;
}

/* The type in which the format shows `dtype`. Failing that, NULL, and `dtype` is what would do. */
static const struct pz_view_type *find_type(const struct pz_view_format *format,
                                            struct pz_dtype *dtype)
{
    const struct pz_view_type *exact = NULL;

    if (dtype->kind == PZ_BOOL) /* it is stored as 0 and 1 */
        dtype->kind = PZ_UINT;
    for (const struct pz_view_type *type = format->types; type->dtype.size; type++) {
        if (pz_dtype_equal(type->dtype, *dtype))
            return type;
        if (!exact && dtype->kind <= PZ_FLOAT &&
            pz_conversion_is_exact(&(struct pz_conversion){.from = *dtype, .to = type->dtype}))
            exact = type;
    }
    if (exact && format->widens && dtype->size <= 2)
        return exact;
    *dtype = exact                       ? exact->dtype
             : dtype->kind == PZ_COMPLEX ? (struct pz_dtype){PZ_COMPLEX, 8}
                                         : (struct pz_dtype){PZ_FLOAT, 4};
    return NULL;
}

static enum pz_status refuse_type(const struct pz_view_format *format, struct pz_dtype dtype,
                                  struct pz_dtype instead, struct pz_error *err)
{
    const struct pz_conversion how = {.from = dtype, .to = instead, .rounds = true};
    char name[PZ_DTYPE_NAME_MAX], other[PZ_DTYPE_NAME_MAX], advice[64] = "";

    if (pz_conversion_check(&how, err) == PZ_OK && find_type(format, &instead))
        snprintf(advice, sizeof advice, "; add @dtype=%s", pz_dtype_name(instead, other));
    else if (dtype.kind == PZ_COMPLEX || dtype.kind == PZ_RECORD)
        snprintf(advice, sizeof advice, "; add @field=%s",
                 dtype.kind == PZ_COMPLEX ? "real or @field=imag" : "NAME");
    return pz_fail(err, PZ_UNSUPPORTED, "%s cannot hold %s values%s", format->name,
                   pz_dtype_name(dtype, name), advice);
}

enum pz_status pz_view_suits(enum pz_view view, const struct pz_array *array, struct pz_error *err)
{
    const struct pz_view_format *format = views[view].format;
    struct pz_dtype dtype = array->dtype;

    if (format->types) {
        if (array->rank < format->rank_min || array->rank > format->rank_max)
            return pz_fail(err, PZ_UNSUPPORTED, "%s holds %u to %u axes, not %u", format->name,
                           format->rank_min, format->rank_max, array->rank);
        if (pz_array_bytes(array) == 0)
            return pz_fail(err, PZ_UNSUPPORTED, "%s cannot hold an empty array", format->name);
        if (!find_type(format, &dtype))
            return refuse_type(format, array->dtype, dtype, err);
    }
    return format->suits ? format->suits(array, err) : PZ_OK;
}

enum pz_status pz_view_wrap(enum pz_view view, struct pz_operand *operand,
                            const struct pz_view_context *context, struct pz_wrapping *out,
                            struct pz_error *err)
{
    const struct pz_view_format *format = views[view].format;
    struct pz_view_input input = {.meaning = &operand->meaning, .context = context};
    struct pz_dtype dtype = operand->meaning.array.dtype;

    *out = (struct pz_wrapping){0};
    PZ_TRY(pz_view_suits(view, &operand->meaning.array, err));
    input.type = format->types ? find_type(format, &dtype) : NULL;
    if (input.type && input.type->dtype.size > dtype.size)
        PZ_TRY(pz_operand_convert(operand, input.type->dtype, err));
    if (format->order)
        pz_stacking_arrange(operand, format->order);
    pz_axes_unify_lengths(&operand->meaning);
    PZ_TRY(pz_operand_settle(operand, err));

    if (operand->volume)
        input.values = (struct pz_values){context->catalog->cache, {.volume = operand->volume}};
    enum pz_status status = format->wrap(&input, out, err);
    if (status != PZ_OK)
        pz_wrapping_clear(out);
    return status;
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
