/* The sources of one virtual dataset, each found, opened and converted once. */
#ifndef PZ_CATALOG_VIRTUAL_SOURCES_H
#define PZ_CATALOG_VIRTUAL_SOURCES_H

#include "catalog/virtual.h"

/* Each is either absent or described; only one that is described can have a volume. */
struct pz_virtual_source {
    char *file, *path; /* as the mapping names them */
    bool absent;
    bool reported; /* for the caller's use */
    struct pz_array array;
    struct pz_volume *volume; /* of the virtual dataset's type */
    struct pz_error *error;   /* why there is none */
};

struct pz_virtual_sources {
    struct pz_catalog *catalog;
    struct pz_file *file;
    unsigned depth;
    struct pz_opened *opened; /* takes on what the sources rest on, and their traits */
    void *known;              /* starts NULL */
};

/* The patterns are those of a mapping. Fails if not even the source's shape can be had. */
enum pz_status pz_virtual_source_get(struct pz_virtual_sources *all, const char *file_pattern,
                                     const char *path_pattern, uint64_t block,
                                     struct pz_virtual_source **out, struct pz_error *err);
void pz_virtual_sources_clear(struct pz_virtual_sources *all);

/* Names `source` before the failure in `err`. */
enum pz_status pz_virtual_source_blame(const struct pz_virtual_source *source,
                                       struct pz_error *err);

#endif
