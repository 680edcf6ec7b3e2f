/* What the two kinds of NAME.csv share, and the kind that has no volume. */
#ifndef PZ_FS_VIEWS_CSV_H
#define PZ_FS_VIEWS_CSV_H

#include <stdio.h>

#include "catalog/records.h"
#include "fs/views/views.h"

/* csv.c */

/* Writes a string in quotes, and returns its end. It needs twice the length and 3 bytes. */
char *pz_csv_quote(char *out, const char *text, size_t length);
/* Adds a name and a comma to the header line, in quotes only if it needs them. */
enum pz_status pz_csv_add_name(const char *name, FILE *names, struct pz_error *err);

/* csv_strings.c: for a dataset whose record `is_table`. `stamp` changes with its values. */

enum pz_status pz_csv_wrap_strings(struct pz_catalog *catalog, const struct pz_object *object,
                                   uint64_t stamp, struct pz_wrapping *out, struct pz_error *err);

#endif
