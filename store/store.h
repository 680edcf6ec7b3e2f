/*
 * Turns paths into files, and decides which a reference inside a file may reach. Nothing here
 * opens a FIFO or a device, or enters the mount point. Any thread may call any function.
 */
#ifndef PZ_STORE_STORE_H
#define PZ_STORE_STORE_H

#include "store/dependencies.h"
#include "store/file.h"

struct pz_reach;

/* `allowed` ends with NULL. It and `mountpoint` may be NULL. */
enum pz_status pz_reach_new(const char *source, const char *const *allowed, const char *mountpoint,
                            struct pz_reach **out, struct pz_error *err);
void pz_reach_free(struct pz_reach *reach);

/* The absolute folder that the tree mirrors, and the one name it shows there, or NULL for all. */
const char *pz_reach_root(const struct pz_reach *reach);
const char *pz_reach_only_name(const struct pz_reach *reach);
/* The part of `path` below the root, or NULL if the tree cannot show `path`. */
const char *pz_reach_below_root(const struct pz_reach *reach, const char *path);

/* stat() for an absolute path. `real_path` may be NULL; otherwise it is for free(). */
enum pz_status pz_reach_stat(const struct pz_reach *reach, const char *path, struct stat *st,
                             char **real_path, struct pz_error *err);

/* The regular file at an absolute path that the tree shows. */
enum pz_status pz_reach_file(const struct pz_reach *reach, const char *path, struct pz_file **out,
                             struct pz_error *err);

/*
 * The file that `from` calls `name`: beside `from` for a relative name, and for an absolute one
 * that is absent, its last component beside `from`, as libhdf5 does. Every path tried joins
 * `basis`. PZ_NOT_FOUND if it is absent, PZ_DENIED if it is out of bounds.
 */
enum pz_status pz_reach_reference(const struct pz_reach *reach, const struct pz_file *from,
                                  const char *name, struct pz_basis *basis, struct pz_file **out,
                                  struct pz_error *err);

/* Whether every path of `basis` still holds what it did. */
bool pz_reach_confirms(const struct pz_reach *reach, const struct pz_basis *basis);

#endif
