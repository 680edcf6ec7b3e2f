/*
 * The groups and datasets of source files, with their links followed. Results never change; they
 * are remembered within a fixed budget and made again once a file behind them has changed. Any
 * thread may call any function. Each object that is handed out comes with a reference.
 */
#ifndef PZ_CATALOG_CATALOG_H
#define PZ_CATALOG_CATALOG_H

#include "formats/format.h"

enum { PZ_LINK_DEPTH_MAX = 64, PZ_VIRTUAL_DEPTH_MAX = 16 };

enum pz_status pz_sources_new(const struct pz_source_settings *settings, struct pz_sources **out,
                              struct pz_error *err);
/* Makes whatever waits for a worker fail, now and from now on. */
void pz_sources_stop(struct pz_sources *sources);
void pz_sources_free(struct pz_sources *sources);

/* PZ_UNSUPPORTED if the file is no source. */
enum pz_status pz_catalog_format(struct pz_sources *sources, struct pz_file *file,
                                 const struct pz_format **out, struct pz_error *err);

/* A group's members as the file stores them, sorted by name. */
struct pz_listing {
    struct pz_ref ref;
    struct pz_file *file;
    struct pz_members members;
};

enum pz_status pz_catalog_listing(struct pz_sources *sources, struct pz_file *file,
                                  const char *path, struct pz_listing **out, struct pz_error *err);
const struct pz_member *pz_listing_find(const struct pz_listing *listing, const char *name);

/* Where a group or a dataset really is. It owns a reference and the path. */
struct pz_place {
    struct pz_file *file;
    char *path;
};

void pz_place_clear(struct pz_place *place);

/*
 * Follows the links on `path`, one at a time, from the root of `file`. The other files that were
 * looked for join `dependencies`. `found` gets the member's facts, with all its pointers NULL.
 * PZ_NOT_FOUND if a file or a name on the way is absent.
 */
enum pz_status pz_catalog_resolve(struct pz_sources *sources, struct pz_file *file,
                                  const char *path, struct pz_dependencies *dependencies,
                                  struct pz_place *out, struct pz_member *found,
                                  struct pz_error *err);

struct pz_dataset {
    struct pz_ref ref;
    struct pz_opened opened; /* its dependencies includes the dataset's own file */
    uint64_t stamp;          /* of that dependencies */
    struct pz_error *error;  /* why there is no volume, naming the file; otherwise NULL */
};

/* Succeeds for an unreadable dataset too, unless trying again might help. `depth` as for open(). */
enum pz_status pz_catalog_dataset(struct pz_sources *sources, const struct pz_place *place,
                                  unsigned depth, struct pz_dataset **out, struct pz_error *err);

/* The same for a series of a group. The dataset has no array if its members form no stack. */
struct pz_series;
enum pz_status pz_catalog_stack(struct pz_sources *sources, const struct pz_place *group,
                                const struct pz_series *series, struct pz_dataset **out,
                                struct pz_error *err);

#endif
