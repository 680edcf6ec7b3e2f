/*
 * What a source format provides. The catalog calls it from any thread and caches the results, so a
 * format caches no metadata, and never calls the catalog. To add one, write its pz_format and name
 * it in formats/formats.c.
 */
#ifndef PZ_FORMATS_FORMAT_H
#define PZ_FORMATS_FORMAT_H

#include <jansson.h>

#include "cache/cache.h"
#include "formats/record.h"
#include "store/store.h"
#include "volume/gpu_offload.h"
#include "volume/volume.h"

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

/* What one format works with. It outlives every volume. */
struct pz_format_context {
    struct pz_source_settings settings;
    struct pz_cache *cache;
    struct pz_store *store;
    void *state; /* the format's own, from start() */
};

/* A name in a group. */
struct pz_member {
    const char *name;
    uint64_t hint; /* its `object` if that is known, to find it more quickly; or else 0 */
};

/* A question about a group. Its path is absolute, and passes through no link. */
struct pz_query {
    struct pz_file *file;
    const char *group;
    /* For describe(). The name "" stands for the group itself. */
    const struct pz_member *members;
    size_t count;
    unsigned wanted; /* PZ_WANT_STORAGE and its kin */
};

/* Starts zeroed. */
struct pz_answer {
    struct pz_wire_writer body;
    /* Paths other than the source's own that were looked at, such as the files in its folder. */
    struct pz_dependencies dependencies;
};

/* A dataset whose elements lie in others. Both pointers lead into the record's storage. */
struct pz_virtual {
    unsigned rank;                  /* any further axes are an array type's, and are not mapped */
    struct pz_wire_reader mappings; /* for pz_mapping_take(), until none is left */
    const uint8_t *fill; /* one value of the stored type, little-endian; NULL for zeros */
    size_t fill_bytes;
};

/*
 * An opened dataset. It starts with the record's array, signature and `lossy`, which open() may
 * correct, and the catalog clears it whatever happens.
 */
struct pz_opened {
    struct pz_volume *volume; /* NULL for a virtual dataset, which the catalog puts together */
    struct pz_virtual virtual;
    bool has_array;
    struct pz_array array;
    uint64_t type_signature;
    bool lossy;
    bool narrowed; /* it is virtual, and converts a source to a type that cannot hold every value */
    struct pz_dependencies dependencies; /* the other files that it rests on */
    json_t *json_keys;                   /* keys for NAME.json that only opening reveals, or NULL */
};

/* The layout of a group that is a folder, in which files of other formats may lie too. */
#define PZ_LAYOUT_FOLDER "folder"

/* Messages leave out the file and the path, which the catalog adds. */
struct pz_format {
    const char *name;
    const char *extensions; /* of files that a listing need not probe, as in " h5 nxs " */
    bool is_folder;         /* whether a source is a folder; otherwise it is a regular file */
    /* Of a folder: the files in a group's folder that are not worth a mention, as in " a b ". */
    const char *own_files;

    /* Looks at the content. It must be quick, and must accept a source that is being written. */
    enum pz_status (*probe)(const struct pz_store *store, struct pz_file *file, bool *is_mine,
                            struct pz_error *err);

    /* Optional, for a format with state. stop() makes all waiting fail, now and from now on. */
    enum pz_status (*start)(struct pz_format_context *context, struct pz_error *err);
    void (*stop)(void *state);
    void (*free)(void *state);

    /* Puts each member's name as a text and its hint as a number, in any order. */
    enum pz_status (*list)(const struct pz_format_context *context, const struct pz_query *query,
                           struct pz_answer *out, struct pz_error *err);
    /*
     * Puts a record for each member in order, and may stop after any of them. What is wrong with
     * one member, its absence included, goes into its record. It must not list the group.
     */
    enum pz_status (*describe)(const struct pz_format_context *context,
                               const struct pz_query *query, struct pz_answer *out,
                               struct pz_error *err);
    /* The record has its storage and no fault. Fails for whatever is known to stop a read. */
    enum pz_status (*open)(const struct pz_format_context *context, struct pz_file *file,
                           const char *path, const struct pz_record *record, struct pz_opened *out,
                           struct pz_error *err);
};

extern const struct pz_format pz_format_hdf5, pz_format_pzc, pz_format_zarr;

#endif
