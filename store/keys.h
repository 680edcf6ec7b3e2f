/* Files that a source folder names by relative paths, as Zarr does its chunks. For any thread. */
#ifndef PZ_STORE_KEYS_H
#define PZ_STORE_KEYS_H

#include "store/store.h"

/* A folder in a source. */
struct pz_key_folder {
    const struct pz_store *store;
    struct pz_file *source; /* keys may reach what a reference in a file inside it may */
    const char *path;       /* absolute */
};

/*
 * The regular file at `key`, or NULL if nothing is there. A symbolic link in the key that dangles
 * or leads out of bounds is a failure. So is anything else in the file's place.
 * `dependencies` may be NULL.
 */
enum pz_status pz_store_key(const struct pz_key_folder *folder, const char *key,
                            struct pz_dependencies *dependencies, struct pz_file **out,
                            struct pz_error *err);

#endif
