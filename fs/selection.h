/* Selections as they are spelt in names. */
#ifndef PZ_FS_SELECTION_H
#define PZ_FS_SELECTION_H

#include "volume/transform/select.h"

/*
 * Parses a subscript such as "1:3,::2" or "[1:3_::2]", or with `permutes` a list of axes, and moves
 * `*at` past it. It ends before an `@` or a `[`. PZ_NOT_FOUND, with the reason, if it is bad.
 */
enum pz_status pz_selection_parse(const char **at, bool permutes, const struct pz_array *array,
                                  struct pz_selection *out, struct pz_error *err);

/* Makes `first` select what `second` selects from its result. */
void pz_selection_compose(struct pz_selection *first, const struct pz_selection *second);

#endif
