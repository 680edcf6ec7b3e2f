/* Selections as they are spelt in names. */
#ifndef PZ_FS_SELECTION_H
#define PZ_FS_SELECTION_H

#include "volume/transform/select.h"

/*
 * Parses what stands between a dataset's name and the extension, such as "@:,0:64@axes=1,0,2".
 * Each clause applies to the result of the one before. PZ_NOT_FOUND, with the reason, if it is bad.
 */
enum pz_status pz_selection_parse(const char *text, const struct pz_array *array,
                                  struct pz_selection *out, struct pz_error *err);

#endif
