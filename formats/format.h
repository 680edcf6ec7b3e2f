/* What a file format provides. The catalog calls it, from any thread, and remembers the results. */
#ifndef PZ_FORMATS_FORMAT_H
#define PZ_FORMATS_FORMAT_H

#include <jansson.h>

#include "cache/cache.h"
#include "store/store.h"
#include "volume/volume.h"

enum pz_backend { PZ_BACKEND_AUTO, PZ_BACKEND_CPU, PZ_BACKEND_CUDA };

/* The strings are borrowed for as long as the settings are in use. */
struct pz_source_settings {
    const char *source;
    const char *mountpoint;          /* NULL without a mount */
    const char *const *allow_paths;  /* ends with NULL; may be NULL */
    const char *const *plugin_paths; /* likewise */
    bool fill_missing;
    enum pz_backend backend;
    uint64_t cache_bytes;
    unsigned threads;
};

/* What all formats share. It outlives every listing and volume. */
struct pz_sources {
    struct pz_source_settings settings;
    struct pz_sched *sched;
    struct pz_cache *cache;
    struct pz_store *store;
    struct pz_metadata_cache *metadata;
    struct pz_gpu_offload *offload; /* NULL if no card will be used */
    struct pz_workers *workers;     /* for HDF5 */
};

enum pz_member_kind { PZ_MEMBER_GROUP, PZ_MEMBER_DATASET, PZ_MEMBER_LINK };

/* A name in a group. Every pointer is NULL or owned. */
struct pz_member {
    char *name;
    enum pz_member_kind kind;
    uint64_t object; /* the same for all hard links to one group or dataset */

    /* Datasets. An object that cannot be opened at all is a dataset with no array. */
    bool has_array; /* not for variable-length data, a null dataspace and the like */
    bool indirect;  /* only open() knows its array, as when its bytes lie in other datasets */
    struct pz_dtype dtype;
    unsigned rank;
    uint64_t *shape; /* passes pz_array_check() */

    /* Links */
    char *target_file; /* NULL within the same file */
    char *target_path;
};

struct pz_members {
    struct pz_member *items; /* in any order; from malloc() */
    size_t count;
    uint64_t object; /* of the group itself */
};

void pz_members_clear(struct pz_members *members);

/* The result of opening a dataset. It starts zeroed, and its owner clears it whatever happens. */
struct pz_opened {
    struct pz_volume *volume;
    bool has_array; /* set, with `array`, as soon as they are known, even if opening then fails */
    struct pz_array array;
    struct pz_dependencies dependencies; /* the other files that it rests on */
    json_t *notes; /* keys for NAME.json that only opening reveals; may be NULL */
    bool lossy;    /* it, or one of its sources, passed through a lossy filter */
    /* Tells apart types that share a dtype, such as two compounds or enums. 0 for plain numbers. */
    uint64_t type_print;
    bool narrowed; /* it is virtual, and converts a source to a type that cannot hold every value */
};

/* The lowest bits of a type print. */
enum {
    PZ_PRINT_FOREIGN = 1,    /* big-endian numbers; prints that differ only here mean one type */
    PZ_PRINT_RESTRICTED = 2, /* numbers of reduced precision, and enums */
    PZ_PRINT_NO_NUMBER = 4,
    PZ_PRINT_FLAGS = 7,
};

static inline bool pz_prints_match(uint64_t a, uint64_t b)
{
    return (a | PZ_PRINT_FOREIGN) == (b | PZ_PRINT_FOREIGN);
}

/*
 * An object's `path` is absolute and passes only through groups, never through links. Messages
 * leave out the file and the path, which the catalog adds.
 */
struct pz_format {
    const char *name;
    enum pz_status (*list)(struct pz_sources *sources, struct pz_file *file, const char *path,
                           struct pz_members *out, struct pz_error *err);
    /* Fails for whatever is known to stop a read. `depth` counts the virtual datasets above. */
    enum pz_status (*open)(struct pz_sources *sources, struct pz_file *file, const char *path,
                           unsigned depth, struct pz_opened *out, struct pz_error *err);
    /*
     * Adds keys for NAME.json to `json`, after "dtype", "shape" and "bytes": at least "layout",
     * "chunks" (or null), "filters" (each with a "name"), "stored_bytes" and "lossy".
     */
    enum pz_status (*describe)(struct pz_sources *sources, struct pz_file *file, const char *path,
                               json_t *json, struct pz_error *err);
};

extern const struct pz_format pz_format_hdf5, pz_format_pzc;

#endif
