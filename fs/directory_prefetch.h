/*
 * Lists ahead. `find` and `ls -l` ask for one name at a time, and each source file or NAME.json
 * keeps them waiting for a worker. A background task looks up the names that come next, several at
 * once, so that the answers are cached by then. Any thread may call any function.
 */
#ifndef PZ_FS_DIRECTORY_PREFETCH_H
#define PZ_FS_DIRECTORY_PREFETCH_H

#include "fs/tree.h"

struct pz_directory_prefetch;

/* NULL when out of memory. */
struct pz_directory_prefetch *pz_directory_prefetch_new(struct pz_tree *tree);
void pz_directory_prefetch_free(struct pz_directory_prefetch *prefetch);

/* Reports that a program has listed this group, or looked up this file. It never waits. */
void pz_directory_prefetch_notice(struct pz_directory_prefetch *prefetch, struct pz_node *node);

#endif
