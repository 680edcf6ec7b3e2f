/* An opened dataset, and the other datasets of which a stack or a virtual dataset is made. */
#ifndef PZ_CATALOG_PARTS_H
#define PZ_CATALOG_PARTS_H

#include "base/table.h"
#include "catalog/records.h"

/* It is either a dataset, or a group, or has a failure. */
struct pz_part {
    struct pz_table_link by_name;
    struct pz_dataset *dataset;
    enum pz_status failure;
    char *message;
    struct pz_dependencies dependencies; /* of reaching it; the dataset has its own */
    void *user;                          /* starts NULL */
    const char *path;
    char file[]; /* as the whole names it, or "." */
};

/* Starts zeroed. */
struct pz_parts {
    struct pz_table table;
    struct pz_part **items;
    size_t count, capacity, opened;
};

struct pz_dataset {
    struct pz_ref ref;
    struct pz_opened opened; /* its dependencies include the dataset's own file */
    uint64_t stamp;          /* of those */
    int64_t modified_ns;     /* of the latest of them */
    struct pz_error *error;  /* why there is no volume, naming the file; otherwise NULL */
    struct pz_parts parts;   /* kept so that its next version need open only those that changed */
};

/* How the parts of one whole are opened. */
struct pz_parts_job {
    struct pz_catalog *catalog;
    struct pz_file *file; /* of the whole */
    enum pz_reference kind;
    unsigned depth; /* how many virtual datasets lie above the parts */
    enum pz_status (*open)(struct pz_catalog *catalog, const struct pz_object *object,
                           unsigned depth, struct pz_dataset **out, struct pz_error *err);
    struct pz_dataset *whole;
    struct pz_dataset *outdated; /* its previous version, or NULL */
};

/* Finds or adds a part of the whole, without opening it. NULL when out of memory. */
struct pz_part *pz_parts_add(const struct pz_parts_job *job, const char *file, const char *path);
/* Opens in parallel all that have been added since the last call. Each keeps its own failure. */
enum pz_status pz_parts_open(const struct pz_parts_job *job, struct pz_error *err);
/* Makes the whole rest on all that `part` does. */
void pz_parts_depend(const struct pz_parts_job *job, const struct pz_part *part);

struct pz_dataset *pz_dataset_new(void); /* NULL when out of memory */
/*
 * Completes a dataset of `file` that has been opened with this `status`, and fails only if trying
 * again might help. Then it drops the dataset.
 */
enum pz_status pz_dataset_finish(struct pz_dataset *dataset, const struct pz_file *file,
                                 enum pz_status status, struct pz_error *err);
/* About its memory, without that of its own dependencies. */
size_t pz_dataset_bytes(const struct pz_dataset *dataset);

#endif
