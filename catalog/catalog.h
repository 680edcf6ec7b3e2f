/*
 * The groups and datasets of source files, with their links followed. Results never change; they
 * are remembered within a fixed budget and made again once a file behind them has changed. Any
 * thread may call any function. Each object that is handed out comes with a reference.
 */
#ifndef PZ_CATALOG_CATALOG_H
#define PZ_CATALOG_CATALOG_H

#include "formats/format.h"
#include "sched/sched.h"

enum { PZ_LINK_DEPTH_MAX = 64, PZ_VIRTUAL_DEPTH_MAX = 16 };

struct pz_catalog {
    struct pz_source_settings settings;
    struct pz_sched *sched;
    struct pz_cache *cache;
    struct pz_store *store;
    struct pz_metadata_cache *metadata;
    struct pz_gpu_offload *offload;      /* NULL if no card will be used */
    struct pz_format_context contexts[]; /* one for each of pz_formats */
};

enum pz_status pz_catalog_new(const struct pz_source_settings *settings, struct pz_catalog **out,
                              struct pz_error *err);
/* Makes whatever waits for a worker fail, now and from now on. */
void pz_catalog_stop(struct pz_catalog *catalog);
void pz_catalog_free(struct pz_catalog *catalog);

/* PZ_UNSUPPORTED if the file is no source. */
enum pz_status pz_catalog_probe(struct pz_catalog *catalog, struct pz_file *file,
                                struct pz_error *err);

/* The record of the object at `path`. It points into `answer`, which is for pz_answer_clear(). */
enum pz_status pz_catalog_record(struct pz_catalog *catalog, struct pz_file *file, const char *path,
                                 unsigned wanted, struct pz_answer *answer, struct pz_record *out,
                                 struct pz_error *err);
void pz_answer_clear(struct pz_answer *answer);

struct pz_members {
    struct pz_record *items;
    size_t count;
    uint64_t object; /* of the group itself */
    struct pz_answer answer;
};

/* A group's members as the file stores them, sorted by name. */
struct pz_listing {
    struct pz_ref ref;
    struct pz_file *file;
    struct pz_members members;
};

enum pz_status pz_catalog_listing(struct pz_catalog *catalog, struct pz_file *file,
                                  const char *path, struct pz_listing **out, struct pz_error *err);
const struct pz_record *pz_listing_find(const struct pz_listing *listing, const char *name);

/* Where a group or a dataset really is. It owns a reference and the path. */
struct pz_place {
    struct pz_file *file;
    char *path;
};

void pz_place_clear(struct pz_place *place);

/*
 * Follows the links on `path`, one at a time, from the root of `file`. The other files that were
 * looked for join `dependencies`. `found` gets the member's facts, but its pointers are not to be
 * used. PZ_NOT_FOUND if a file or a name on the way is absent.
 */
enum pz_status pz_catalog_resolve(struct pz_catalog *catalog, struct pz_file *file,
                                  const char *path, struct pz_dependencies *dependencies,
                                  struct pz_place *out, struct pz_record *found,
                                  struct pz_error *err);

struct pz_dataset {
    struct pz_ref ref;
    struct pz_opened opened; /* its dependencies includes the dataset's own file */
    uint64_t stamp;          /* of that dependencies */
    struct pz_error *error;  /* why there is no volume, naming the file; otherwise NULL */
};

/* Succeeds for an unreadable dataset too, unless trying again might help. `depth` as for open(). */
enum pz_status pz_catalog_dataset(struct pz_catalog *catalog, const struct pz_place *place,
                                  unsigned depth, struct pz_dataset **out, struct pz_error *err);

/* The same for a series of a group. The dataset has no array if its members form no stack. */
struct pz_series;
enum pz_status pz_catalog_stack(struct pz_catalog *catalog, const struct pz_place *group,
                                const struct pz_series *series, struct pz_dataset **out,
                                struct pz_error *err);

#endif
