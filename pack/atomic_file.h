/*
 * A file that gets its name only once it is whole and on disk. Until then it has none, or on
 * filesystems that cannot do that a hidden one, which any signal that can be caught removes.
 */
#ifndef PZ_PACK_ATOMIC_FILE_H
#define PZ_PACK_ATOMIC_FILE_H

#include "base/error.h"

/* One at a time. */
struct pz_atomic_file {
    int fd;           /* for reading and writing */
    const char *path; /* borrowed */
    char *folder, *hidden_path;
};

/* `out` needs pz_atomic_file_close() even after a failure. */
enum pz_status pz_atomic_file_open(const char *path, struct pz_atomic_file *out,
                                   struct pz_error *err);
/* Gives up the chance of a name, leaving scratch space. Another draft may be opened afterwards. */
void pz_atomic_file_abandon(struct pz_atomic_file *draft);
/* Without `replace`, fails if anything has taken the name meanwhile. */
enum pz_status pz_atomic_file_publish(struct pz_atomic_file *draft, bool replace,
                                      struct pz_error *err);
void pz_atomic_file_close(struct pz_atomic_file *draft);

#endif
