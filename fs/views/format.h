/* What each file format provides to the table in views.c, and what the formats share. */
#ifndef PZ_FS_VIEWS_FORMAT_H
#define PZ_FS_VIEWS_FORMAT_H

#include <stdio.h>

#include "catalog/meaning.h"
#include "fs/views/views.h"

/* Values start at a multiple of this, so that the kernel's pages line up with chunks. */
enum { PZ_VIEW_ALIGNMENT = 4096 };

/* A type that a format holds, with the format's own word or number for it. */
struct pz_view_type {
    struct pz_dtype dtype;
    const char *name;
    int code;
};

struct pz_view_input {
    const struct pz_meaning *meaning; /* all lengths are in one unit */
    const struct pz_view_type *type;  /* NULL if the format lists none */
    const struct pz_view_context *context;
    struct pz_values values;
};

struct pz_view_format {
    const char *name; /* for messages */
    /*
     * Narrowest first, and ending with zeros. NULL if `suits` judges the type. A format with this
     * list holds no empty array, and has `rank_min` to `rank_max` axes.
     */
    const struct pz_view_type *types;
    unsigned rank_min, rank_max;
    bool widens; /* shows a missing type of up to 16 bits as the first that holds it exactly */
    /* The order of roles that the format needs (see stacking.h), or NULL for any. */
    const char *order;
    /* Any further limits; may be NULL. */
    enum pz_status (*suits)(const struct pz_array *array, struct pz_error *err);
    /* `out` starts zeroed, and the caller clears it after a failure. */
    enum pz_status (*wrap)(const struct pz_view_input *input, struct pz_wrapping *out,
                           struct pz_error *err);
};

extern const struct pz_view_format pz_view_nrrd, pz_view_metaimage, pz_view_npy, pz_view_tiff,
    pz_view_bigtiff, pz_view_tiff_frame, pz_view_mrc, pz_view_segy, pz_view_rsf, pz_view_csv;

/* Fails with the reason if an axis is longer than `most`. */
enum pz_status pz_view_limit_extents(const char *format, const struct pz_array *array,
                                     uint64_t most, struct pz_error *err);

/* A stream that writes the head, or NULL when out of memory. */
FILE *pz_head_open(struct pz_wrapping *wrapping);
enum pz_status pz_head_close(FILE *head, struct pz_error *err);

/* A name or a unit from a file, with `_` for each character that a header could take for syntax. */
enum { PZ_HEAD_WORD_MAX = 64 };
const char *pz_head_word(const char *text, char out[PZ_HEAD_WORD_MAX]);

/* The `destroy` of a struct pz_generated that starts a single allocation. */
void pz_generated_free(struct pz_ref *ref);

#endif
