/* The table of formats, and telling sources from other files. */
#ifndef PZ_FORMATS_FORMATS_H
#define PZ_FORMATS_FORMATS_H

#include "formats/format.h"

/* In the order in which they are probed. It ends with NULL. */
extern const struct pz_format *const pz_formats[];

enum pz_guess { PZ_GUESS_UNKNOWN, PZ_GUESS_SOURCE, PZ_GUESS_OTHER };

/* For a regular file, by a well-known extension in any letter case. */
enum pz_guess pz_guess_by_name(const char *name);

/* By content: the format's place in the table. PZ_UNSUPPORTED if `file` is no source. */
enum pz_status pz_probe(const struct pz_store *store, struct pz_file *file, size_t *index,
                        struct pz_error *err);

#endif
