/* Absolute paths: resolving them without entering the mount, and comparing them. */
#ifndef PZ_STORE_PATHS_H
#define PZ_STORE_PATHS_H

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

/*
 * realpath() and stat() in one, returning errno. `real` names the very file that `st` describes,
 * whatever is renamed meanwhile. The folder `forbidden` counts as absent; it may be NULL.
 */
int pz_path_resolve(const char *path, const char *forbidden, char real[PATH_MAX], struct stat *st);

/* Removes ".", ".." and repeated slashes in place, without looking at the disk. */
void pz_path_tidy(char *path);

/* For tidy paths: the part of `path` below `folder`, "" for the folder itself, otherwise NULL. */
const char *pz_path_below(const char *folder, const char *path);

/* These are for free(), and NULL when out of memory. They suit paths inside HDF5 files too. */
char *pz_path_join(const char *folder, const char *name);
char *pz_path_parent(const char *path);

#endif
