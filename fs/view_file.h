/* Makes one view of one dataset: what it means, then the operations in its name, then the format.
 */
#ifndef PZ_FS_VIEW_FILE_H
#define PZ_FS_VIEW_FILE_H

#include "catalog/item.h"
#include "fs/find.h"

/* A name taken apart. */
struct pz_view_name {
    const struct pz_search *search;
    struct pz_names *names;
    const struct pz_shown *shown;
    enum pz_view view;
    const char *chain; /* the selections and operations as they are spelt, or NULL */
};

/* Whether making it needs the dataset to be open. */
bool pz_view_file_opens(const struct pz_view_name *name);

/* Whether looking it up may wait for a worker, for a dataset of this array. */
bool pz_view_file_is_slow(enum pz_view view, const struct pz_array *array);

/*
 * Fills in a file's bytes and its stamp, and the volume if `dataset` is not NULL. `facts` has an
 * array, unless this is a plain NAME.json or the .csv of strings.
 */
enum pz_status pz_view_file_make(const struct pz_view_name *name, const struct pz_facts *facts,
                                 const struct pz_dataset *dataset, struct pz_found *found,
                                 struct pz_error *err);

#endif
