/*
 * A regular file at one version. Descriptors are opened on demand and pooled, so there can be
 * far more files than the process may hold open. Any thread may call any function.
 */
#ifndef PZ_STORE_FILE_H
#define PZ_STORE_FILE_H

#include <stdint.h>

#include "base/error.h"
#include "base/ref.h"
#include "base/version.h"

struct pz_file {
    struct pz_ref ref;
    struct pz_version version;
    const char *path;      /* absolute, as it was reached: symbolic links are still in it */
    const char *real_path; /* without them */
    const char *label;     /* for messages: relative to SOURCE where it lies below it */
    bool is_folder;        /* then it cannot be read */
};

/* Files come from store/store.h. This copies the strings. NULL when out of memory. */
struct pz_file *pz_file_new(const char *path, const char *real_path, const char *label,
                            const struct pz_version *version);

/*
 * Reads exactly `length` bytes of this version: PZ_STALE if the file has changed, PZ_DAMAGED if
 * the range passes its end. A load gives up its processor while this waits for storage.
 */
enum pz_status pz_file_read(struct pz_file *file, void *out, size_t length, uint64_t offset,
                            struct pz_error *err);

/*
 * For telling formats apart: reads whatever the file holds by now, even while it is being written.
 * What lies past its end is zeros.
 */
enum pz_status pz_file_peek(struct pz_file *file, void *out, size_t length, uint64_t offset,
                            struct pz_error *err);

/* PZ_STALE if the file has changed. Call it after anything else has read from the descriptor. */
enum pz_status pz_file_check(struct pz_file *file, struct pz_error *err);

/* Lends a read-only descriptor until pz_file_give_back(). */
enum pz_status pz_file_borrow(struct pz_file *file, int *fd, struct pz_error *err);
void pz_file_give_back(struct pz_file *file);

/*
 * Declares that the file's writer only appends, for as long as the byte at `mark_at` (above 0) has
 * all of `bits` set. Until then only shrinking is a change.
 */
void pz_file_allow_growth(struct pz_file *file, uint64_t mark_at, uint8_t bits);

#endif
