/*
 * A file at one version. Any thread may call any function. Those that touch storage may wait for
 * ever, so call them with no lock held; a load gives up its processor meanwhile.
 */
#ifndef PZ_STORE_FILE_H
#define PZ_STORE_FILE_H

#include <stdint.h>

#include "base/error.h"
#include "base/range.h"
#include "base/ref.h"
#include "base/version.h"
#include "store/dependencies.h"
#include "store/sample.h"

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
/* Consumes a new file. Returns the one that all users of its path and version share. */
struct pz_file *pz_file_share(struct pz_file *file);

/* Reads exactly `length` bytes: PZ_STALE if the file has changed, PZ_DAMAGED past its end. */
enum pz_status pz_file_read(struct pz_file *file, void *out, size_t length, uint64_t offset,
                            struct pz_error *err);

struct pz_read {
    struct pz_range range;
    void *out;
};

/*
 * The same for many ranges, with one check of the version. Those that follow each other both here
 * and in the file are read together. After a failure, no range's bytes may be used.
 */
enum pz_status pz_file_read_many(struct pz_file *file, const struct pz_read *reads, size_t count,
                                 struct pz_error *err);

/* When a read of any file last had to go to storage, by pz_now_ms(). 0 if none has. */
uint64_t pz_files_waited_ms(void);

/*
 * For telling formats apart: reads whatever the file holds by now, even while it is being written.
 * What lies past its end is zeros.
 */
enum pz_status pz_file_peek(struct pz_file *file, void *out, size_t length, uint64_t offset,
                            struct pz_error *err);

/* The same, but only if the bytes are in memory already. Check the version afterwards. */
bool pz_file_peek_cached(struct pz_file *file, void *out, size_t length, uint64_t offset);

/* Lends a read-only descriptor, to pass to a worker, until pz_file_give_back(). */
enum pz_status pz_file_borrow(struct pz_file *file, int *fd, struct pz_error *err);
void pz_file_give_back(struct pz_file *file);
/* PZ_STALE if the file has changed. Call it after reads that made no check of their own. */
enum pz_status pz_file_check(struct pz_file *file, struct pz_error *err);
/* After that check: a sample of the metadata that a worker has read. An empty one is ignored. */
void pz_file_add_sample(struct pz_file *file, struct pz_file_sample sample);
/* Says that the workers will read nothing more for a while. */
void pz_file_stop_read_ahead(struct pz_file *file);

/*
 * Declares that the file's writer only appends, for as long as the byte at `mark_at` (above 0) has
 * all of `bits` set. Until then only shrinking is a change.
 */
void pz_file_allow_growth(struct pz_file *file, uint64_t mark_at, uint8_t bits);

/* Files that stay open for a handle, so that a rename or a new inode number cannot lose them. */
struct pz_kept_files {
    struct pz_file **items;
    size_t count, capacity;
};

/* Adds as many of the files in `dependencies` as descriptors allow. `kept` starts zeroed. */
void pz_files_keep(struct pz_kept_files *kept, const struct pz_dependencies *dependencies);
void pz_files_release(struct pz_kept_files *kept);

#endif
