/* What lies behind a pz_file, and the parts of the store that work on it. */
#ifndef PZ_STORE_FILE_STATE_H
#define PZ_STORE_FILE_STATE_H

#include <pthread.h>
#include <sys/types.h>

#include "base/list.h"
#include "base/table.h"
#include "store/file.h"
#include "store/filesystem.h"

struct pz_file_state {
    struct pz_file file;
    struct pz_table_link by_version;
    bool shared; /* it is in the table of shared files */

    /* descriptors.c. `fd` and `filesystem` are valid while the file is held open. */
    atomic_uint holders;
    atomic_bool used; /* since the last sweep */
    int fd;
    enum pz_filesystem filesystem;
    atomic_int_fast64_t born_ns; /* 0 until it has been opened, or if the filesystem cannot say */
    struct pz_list open_link;
    atomic_uint keepers;

    /* changes.c */
    atomic_bool prepared;
    atomic_int_fast64_t harmless_ctime_ns;
    atomic_uint_fast64_t mark_at; /* 0 unless it may grow */
    atomic_uchar mark_bits;
    pthread_mutex_t sample_lock;
    struct pz_reservoir {
        atomic_uint_fast64_t offers;
        struct pz_file_sample *samples;
        size_t count, capacity;
    } metadata, data;

    /* blocks.c, under its lock */
    struct pz_stream {
        int fd;               /* closed together with the file's own descriptor */
        bool busy;            /* a block is being fetched */
        uint64_t next, run;   /* the block that needs no seek, and how many came since the last */
        struct pz_list queue; /* of readers, the oldest first */
    } stream;

    atomic_bool lacks_nowait;
    char strings[];
};

/* descriptors.c */

/* Keeps `fd` open until pz_descriptor_release(). It takes no lock if the file is open already. */
enum pz_status pz_descriptor_hold(struct pz_file_state *self, struct pz_error *err);
void pz_descriptor_release(struct pz_file_state *self);
/* The same for a long time. False if that would take too many descriptors, or the file is gone. */
bool pz_descriptor_keep(struct pz_file_state *self);
void pz_descriptor_unkeep(struct pz_file_state *self);
/* A further descriptor for the file behind `fd`, or -1 with errno. */
int pz_descriptor_reopen(int fd, int flags);
/* Returns the bytes read, which are fewer only at the end of the file, or -errno. */
ssize_t pz_descriptor_read(int fd, void *out, size_t length, uint64_t offset);

static inline enum pz_status pz_fail_changed(struct pz_error *err)
{
    return pz_fail(err, PZ_STALE, "the file has changed since it was opened");
}

/* changes.c. The descriptor must be held. */

/* Returns once any further write would give the file another version. */
void pz_changes_wait_out_tick(const struct pz_file_state *self);
/* Comes before every read that is to be checked. */
enum pz_status pz_changes_prepare(struct pz_file_state *self, struct pz_error *err);
/* PZ_OK if all that was read so far belongs to the file's version. */
enum pz_status pz_changes_check(struct pz_file_state *self, struct pz_error *err);
/* These offer what has passed that check as a sample, and need no descriptor. */
void pz_changes_sample_data(struct pz_file_state *self, const struct pz_read *read);
void pz_changes_sample_metadata(struct pz_file_state *self, struct pz_file_sample sample);

/* blocks.c */

/*
 * Reads from a remote file whose descriptor is held, and checks its version. False if the caller
 * has to do that itself.
 */
bool pz_blocks_read(struct pz_file_state *self, const struct pz_read *read);
void pz_blocks_forget(const struct pz_file_state *self); /* Frees those that nobody is using. */

#endif
