/* What becomes of a virtual dataset or a stack when part of it is absent. */
#ifndef PZ_CATALOG_MISSING_H
#define PZ_CATALOG_MISSING_H

#include "catalog/catalog.h"

/*
 * `err` says what is absent. Under `missing=fill` that goes into `opened->json_keys`, and the
 * result is PZ_OK. Otherwise it is the failure, with a word on that option.
 */
enum pz_status pz_missing_report(const struct pz_catalog *catalog, struct pz_opened *opened,
                                 struct pz_error *err);

/* Notes in `opened` that part of `source` was filled in, if it was. */
enum pz_status pz_missing_inherit(struct pz_opened *opened, const struct pz_opened *source,
                                  struct pz_error *err);

/* Sets one of those keys, using up `value`, which is NULL if making it failed. */
enum pz_status pz_opened_note(struct pz_opened *opened, const char *key, json_t *value,
                              struct pz_error *err);

#endif
