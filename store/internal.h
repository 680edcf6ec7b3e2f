/* What store.c, confinement.c, references.c and keys.c share. */
#ifndef PZ_STORE_INTERNAL_H
#define PZ_STORE_INTERNAL_H

#include <limits.h>

#include "store/store.h"

struct pz_store {
    char *root, *only_name, *mountpoint;
    char *working_folder; /* as it was at the start; NULL if there was none */
    pz_source_test *is_source;
    size_t allowed_count;
    char *allowed[]; /* real paths */
};

/* Where a path leads just now. */
struct pz_resolved {
    struct pz_version version; /* zero after a failure */
    struct stat st;
    char real[PATH_MAX];
};

enum pz_status pz_store_resolve(const struct pz_store *store, const char *path,
                                struct pz_resolved *out, struct pz_error *err);
/* The file or folder that was found, under the name `path`. */
enum pz_status pz_store_resolved_file(const struct pz_store *store, const char *path,
                                      const struct pz_resolved *found, struct pz_file **out,
                                      struct pz_error *err);

/* Whether a real path lies under SOURCE or under an allowed folder. */
bool pz_store_allows(const struct pz_store *store, const char *real);
enum pz_status pz_fail_out_of_bounds(const char *real, struct pz_error *err);

/* The regular file that `path` led to, if `from` may refer to it. Tidies `path`. */
enum pz_status pz_store_confine(const struct pz_store *store, const struct pz_file *from,
                                char *path, const struct pz_resolved *found, struct pz_file **out,
                                struct pz_error *err);

#endif
