/*
 * A file that gets its name only once it is whole and on disk. Until then it has none, or on
 * filesystems that cannot do that a hidden one, which any signal that can be caught removes.
 */
#ifndef PZ_PACK_ATOMIC_FILE_H
#define PZ_PACK_ATOMIC_FILE_H

#include "base/error.h"

/* A process has one open at a time, since the signal handler knows one name. */
struct pz_atomic_file {
    int fd;           /* for reading and writing */
    const char *path; /* borrowed */
    char *folder, *hidden_path;
};

/* `out` needs pz_atomic_file_close() even after a failure. */
enum pz_status pz_atomic_file_open(const char *path, struct pz_atomic_file *out,
                                   struct pz_error *err);
/* Turns it into a scratch file that never gets a name. Another may be opened afterwards. */
void pz_atomic_file_abandon(struct pz_atomic_file *file);
/* Without `replace`, fails if anything has taken the name meanwhile. */
enum pz_status pz_atomic_file_publish(struct pz_atomic_file *file, bool replace,
                                      struct pz_error *err);
void pz_atomic_file_close(struct pz_atomic_file *file);

#endif
