/* Follows soft and external links, one at a time, so that libhdf5 never opens a file itself. */
#ifndef PZ_CATALOG_LINKS_H
#define PZ_CATALOG_LINKS_H

#include "catalog/records.h"

enum { PZ_LINK_DEPTH_MAX = 64 };

/*
 * The group or the dataset at `path` from the root of `file`. The other files that were looked for
 * join `dependencies`. PZ_NOT_FOUND if a file or a name on the way is absent. It lists no group.
 */
enum pz_status pz_catalog_resolve(struct pz_catalog *catalog, struct pz_file *file,
                                  const char *path, struct pz_dependencies *dependencies,
                                  struct pz_object *out, struct pz_error *err);

/* The same for where `link` leads. */
enum pz_status pz_catalog_follow(struct pz_catalog *catalog, const struct pz_object *link,
                                 struct pz_dependencies *dependencies, struct pz_object *out,
                                 struct pz_error *err);

#endif
