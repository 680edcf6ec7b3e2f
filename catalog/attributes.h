/* Groups and datasets with their attributes parsed and cached, since many datasets consult one. */
#ifndef PZ_CATALOG_ATTRIBUTES_H
#define PZ_CATALOG_ATTRIBUTES_H

#include "catalog/records.h"

struct pz_attributed {
    struct pz_ref ref;
    struct pz_dependencies dependencies;
    struct pz_object object; /* its record's kind is PZ_RECORD_ABSENT if it cannot be reached */
    json_t *attributes;      /* an object; shared, so never changed */
};

/* Both give a reference. The second follows links from the root of `file`. */
enum pz_status pz_group_attributes(struct pz_catalog *catalog, const struct pz_place *group,
                                   struct pz_attributed **out, struct pz_error *err);
enum pz_status pz_path_attributes(struct pz_catalog *catalog, struct pz_file *file,
                                  const char *path, struct pz_attributed **out,
                                  struct pz_error *err);

#endif
