/* What each file format provides to the table in views.c. */
#ifndef PZ_FS_VIEWS_FORMAT_H
#define PZ_FS_VIEWS_FORMAT_H

#include "fs/views/views.h"

/* Values start at a multiple of this, so that the kernel's pages line up with chunks. */
enum { PZ_VIEW_ALIGNMENT = 4096 };

struct pz_view_format {
    const char *extension;
    /* NULL if any array will do. */
    enum pz_status (*suits)(const struct pz_array *array, struct pz_error *err);
    /* `out` starts zeroed. NULL for a view that is no wrapping. */
    enum pz_status (*wrap)(const struct pz_array *array, const char *raw_name,
                           struct pz_wrapping *out, struct pz_error *err);
    /* NULL if the format holds every type as it is. */
    struct pz_dtype (*widen)(struct pz_dtype dtype);
};

extern const struct pz_view_format pz_view_nrrd, pz_view_metaimage, pz_view_npy, pz_view_tif,
    pz_view_tiff, pz_view_bigtiff, pz_view_tiff_frames;

/* Refuses all but images whose values take 1, 2, 4 or 8 bytes. `format` is for the message. */
enum pz_status pz_view_require_image(const char *format, const struct pz_array *array,
                                     struct pz_error *err);
enum pz_status pz_view_refuse_type(const char *format, struct pz_dtype dtype, struct pz_error *err);

#endif
