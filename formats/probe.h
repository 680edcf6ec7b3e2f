/* Tells source files from other files. */
#ifndef PZ_FORMATS_PROBE_H
#define PZ_FORMATS_PROBE_H

#include "store/file.h"

struct pz_format;

enum pz_guess { PZ_GUESS_UNKNOWN, PZ_GUESS_SOURCE, PZ_GUESS_OTHER };

/* By a well-known extension, in any letter case. */
enum pz_guess pz_recognise_name(const char *name);

/* By content. PZ_UNSUPPORTED, with what the file seems to be, if it is no source. */
enum pz_status pz_recognise(struct pz_file *file, const struct pz_format **out,
                            struct pz_error *err);

#endif
