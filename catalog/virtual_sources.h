/* The sources of one virtual dataset, each found, opened and converted once. */
#ifndef PZ_CATALOG_VIRTUAL_SOURCES_H
#define PZ_CATALOG_VIRTUAL_SOURCES_H

#include "catalog/parts.h"

/* Each is either absent or described; only one that is described can have a volume. */
struct pz_virtual_source {
    const struct pz_part *part;
    bool absent;
    bool reported; /* as missing */
    struct pz_array array;
    struct pz_volume *volume; /* of the virtual dataset's type */
    struct pz_error *error;   /* why there is none */
};

/* In both, the patterns are those of a mapping. This one only adds a part to the whole. */
enum pz_status pz_virtual_source_expect(const struct pz_parts_job *job, const char *file_pattern,
                                        const char *path_pattern, uint64_t block,
                                        struct pz_error *err);
/* The whole takes on what the source rests on. Fails if not even its shape can be had. */
enum pz_status pz_virtual_source_get(const struct pz_parts_job *job, const char *file_pattern,
                                     const char *path_pattern, uint64_t block,
                                     struct pz_virtual_source **out, struct pz_error *err);
void pz_virtual_sources_clear(const struct pz_parts_job *job);

/* Names `source` before the failure in `err`. */
enum pz_status pz_virtual_source_blame(const struct pz_virtual_source *source,
                                       struct pz_error *err);

#endif
