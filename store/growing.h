/*
 * A file that is being appended to may have a new version at every look, and then no name in it
 * would last from its lookup to its open. So it keeps each version for a moment. Any thread may
 * call either function.
 */
#ifndef PZ_STORE_GROWING_H
#define PZ_STORE_GROWING_H

#include "store/file.h"

/* `file` may grow, and its version is to last. */
void pz_growing_keep_version(struct pz_file *file);

/* pz_version_of(), or a version from a moment ago if the file has only grown since. */
struct pz_version pz_growing_version(const struct stat *st);

#endif
