/* The paths that something was derived from, and the version, or absence, of the file at each. */
#ifndef PZ_STORE_DEPENDENCIES_H
#define PZ_STORE_DEPENDENCIES_H

#include <stddef.h>

#include "base/error.h"
#include "base/version.h"

/* Starts zeroed. One thread builds it; after that any thread may read it. */
struct pz_dependencies {
    struct pz_dependency *items;
    size_t count, capacity;
    bool unsure; /* a passing failure or change had a part in the result, so it must not be kept */
    bool torn;   /* sealing found one path at two versions */
};

struct pz_dependency {
    char *path;
    struct pz_version version;
    /*
     * NULL for a file. Otherwise it stands for more files than could be listed, such as the chunks
     * of a Zarr array, and this tells whether `version` still holds. It may wait for storage.
     */
    bool (*holds)(const struct pz_version *version);
};

/* Whether a failure will recur until a file changes. A change of permissions is such a change. */
static inline bool pz_status_rests_on_files(enum pz_status status)
{
    return pz_status_is_lasting(status) || status == PZ_DENIED;
}

/* When memory runs out, these three set `unsure`. */
void pz_dependencies_put(struct pz_dependencies *dependencies, const struct pz_dependency *item);
void pz_dependencies_add(struct pz_dependencies *dependencies, const char *path,
                         const struct pz_version *version);
void pz_dependencies_merge(struct pz_dependencies *dependencies,
                           const struct pz_dependencies *other);
void pz_dependencies_clear(struct pz_dependencies *dependencies);

/* Drops repeats. Returns a number that changes whenever any of the versions does. */
uint64_t pz_dependencies_seal(struct pz_dependencies *dependencies);

#endif
