/* What the text headers that describe a raw file beside them have in common. */
#ifndef PZ_FS_VIEWS_DETACHED_H
#define PZ_FS_VIEWS_DETACHED_H

#include "fs/views/format.h"

struct pz_detached_format {
    const char *name;
    /* For 1, 2, 4 and 8 bytes; NULL where the format has no such type. */
    const char *unsigned_types[4], *signed_types[4], *float_types[4];
    unsigned rank_max;
    uint64_t extent_max;
    size_t file_name_max;
    /* The header's text, for free(). `sizes` lists the extents, fastest axis first. */
    char *(*print)(const char *type, unsigned rank, const char *sizes, const char *file_name);
};

enum pz_status pz_detached_suits(const struct pz_detached_format *format,
                                 const struct pz_array *array, struct pz_error *err);
enum pz_status pz_detached_wrap(const struct pz_detached_format *format,
                                const struct pz_array *array, const char *raw_name,
                                struct pz_wrapping *out, struct pz_error *err);

#endif
