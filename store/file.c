#include "store/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/counters.h"
#include "base/grow.h"
#include "base/wait.h"
#include "sched/sched.h"
#include "store/file_state.h"

enum { MERGED_MAX = 256 }; /* ranges in one system call: 1 MiB of the smallest usual chunks */

static pthread_mutex_t shared_lock = PTHREAD_MUTEX_INITIALIZER;
static struct pz_table shared_files;
static _Atomic uint64_t waited_ms;

static struct pz_file_state *state_of(const struct pz_file *file)
{
    return PZ_CONTAINER(file, struct pz_file_state, file);
}

static void destroy(struct pz_ref *ref)
{
    struct pz_file_state *self = PZ_CONTAINER(ref, struct pz_file_state, file.ref);

    if (self->shared) {
        pthread_mutex_lock(&shared_lock);
        pz_table_remove(&shared_files, &self->by_version);
        pthread_mutex_unlock(&shared_lock);
    }
    pthread_mutex_destroy(&self->sample_lock);
    free(self->metadata.samples);
    free(self->data.samples);
    free(self);
}

struct pz_file *pz_file_new(const char *path, const char *real_path, const char *label,
                            const struct pz_version *version)
{
    struct pz_file_state *self =
        calloc(1, sizeof *self + strlen(path) + strlen(real_path) + strlen(label) + 3);

    if (!self)
        return NULL;
    char *next = self->strings;
    self->file.path = next;
    next = stpcpy(next, path) + 1;
    self->file.real_path = next;
    next = stpcpy(next, real_path) + 1;
    self->file.label = next;
    stpcpy(next, label);

    pz_ref_init(&self->file.ref, destroy);
    self->file.version = *version;
    self->stream.fd = -1;
    pz_list_init(&self->stream.queue);
    pthread_mutex_init(&self->sample_lock, NULL);
    return &self->file;
}

/* Takes the file at `link`, if it has this version and is not being destroyed. */
static struct pz_file *take_shared(struct pz_table_link *link, const struct pz_version *version)
{
    struct pz_file *file = &PZ_CONTAINER(link, struct pz_file_state, by_version)->file;
    size_t count = pz_version_equal(&file->version, version) ? file->ref.count : 0;

    while (count && !atomic_compare_exchange_weak(&file->ref.count, &count, count + 1))
        continue;
    return count ? file : NULL;
}

struct pz_file *pz_file_share(struct pz_file *file)
{
    uint64_t hash = pz_hash(0, &file->version, sizeof file->version);
    struct pz_file *found = NULL;

    pthread_mutex_lock(&shared_lock);
    PZ_TABLE_EACH (link, &shared_files, hash) {
        const struct pz_file *other = &PZ_CONTAINER(link, struct pz_file_state, by_version)->file;
        if (!found && strcmp(other->path, file->path) == 0 &&
            strcmp(other->label, file->label) == 0)
            found = take_shared(link, &file->version);
    }
    if (!found) {
        state_of(file)->shared = true;
        pz_table_add(&shared_files, &state_of(file)->by_version, hash);
    }
    pthread_mutex_unlock(&shared_lock);
    if (found)
        PZ_DROP(file);
    return found ? found : file;
}

static enum pz_status hold_prepared(struct pz_file_state *self, struct pz_error *err)
{
    PZ_TRY(pz_descriptor_hold(self, err));
    enum pz_status status = pz_changes_prepare(self, err);
    if (status != PZ_OK)
        pz_descriptor_release(self);
    return status;
}

enum pz_status pz_file_borrow(struct pz_file *file, int *fd, struct pz_error *err)
{
    pz_sched_pause_if_slow();
    enum pz_status status = hold_prepared(state_of(file), err);
    pz_sched_resume();
    if (status == PZ_OK)
        *fd = state_of(file)->fd;
    return status;
}

void pz_file_give_back(struct pz_file *file)
{
    pz_descriptor_release(state_of(file));
}

/* Reads as much as the page cache of a local filesystem holds. */
static size_t read_cached(struct pz_file_state *self, const struct pz_read *reads, size_t count)
{
    struct iovec pieces[MERGED_MAX];
    /* Those that cannot tell, such as tmpfs, get an ordinary read. */
    int flags = self->lacks_nowait ? 0 : RWF_NOWAIT;

    if (self->filesystem >= PZ_FILESYSTEM_REMOTE)
        return 0;
    for (size_t i = 0; i < count; i++)
        pieces[i] = (struct iovec){reads[i].out, pz_range_length(reads[i].range)};
    ssize_t got = preadv2(self->fd, pieces, (int)count, (off_t)reads->range.start, flags);
    if (got < 0 && errno == EOPNOTSUPP)
        self->lacks_nowait = true;
    return got < 0 ? 0 : (size_t)got;
}

static enum pz_status fail_cut_short(struct pz_range range, struct pz_error *err)
{
    return pz_fail(err, PZ_DAMAGED,
                   "the file is cut short: %" PRIu64 " bytes at offset %" PRIu64 " pass its end",
                   pz_range_length(range), range.start);
}

/* The ranges follow each other. */
static enum pz_status read_neighbours(struct pz_file_state *self, const struct pz_read *reads,
                                      size_t count, struct pz_error *err)
{
    uint64_t at = reads->range.start + read_cached(self, reads, count);

    for (const struct pz_read *read = reads; read < reads + count; read++) {
        if (at >= read->range.end)
            continue;
        uint8_t *out = (uint8_t *)read->out + (at - read->range.start);
        waited_ms = pz_now_ms();
        pz_sched_pause();
        ssize_t got = pz_descriptor_read(self->fd, out, read->range.end - at, at);
        pz_sched_resume();
        if (got < 0)
            return pz_fail_errno(err, (int)-got, "cannot read");
        if ((at += (size_t)got) < read->range.end)
            return fail_cut_short(read->range, err);
    }
    pz_count(PZ_BYTES_FETCHED, at - reads->range.start);
    return PZ_OK;
}

static enum pz_status read_held(struct pz_file_state *self, const struct pz_read *reads,
                                size_t count, struct pz_error *err)
{
    uint64_t size = self->mark_at ? INT64_MAX : self->file.version.size;
    bool by_blocks = self->filesystem >= PZ_FILESYSTEM_REMOTE && !self->mark_at;
    bool unchecked = count == 0;
    enum pz_status status = PZ_OK;

    if (by_blocks)
        waited_ms = pz_now_ms();
    for (size_t i = 0; status == PZ_OK && i < count; i++)
        if (reads[i].range.end < reads[i].range.start || reads[i].range.end > size)
            status = fail_cut_short(reads[i].range, err);
    for (size_t i = 0, run; status == PZ_OK && i < count; i += run) {
        run = 1;
        if (by_blocks && pz_blocks_read(self, &reads[i]))
            continue;
        while (!by_blocks && i + run < count && run < MERGED_MAX &&
               reads[i + run].range.start == reads[i + run - 1].range.end)
            run++;
        status = read_neighbours(self, &reads[i], run, err);
        unchecked = true;
    }
    /* What looks like damage may be a file that has changed. */
    if (unchecked || status != PZ_OK)
        PZ_TRY(pz_changes_check(self, err));
    for (size_t i = 0; status == PZ_OK && i < count; i++)
        pz_changes_sample_data(self, &reads[i]);
    return status;
}

enum pz_status pz_file_read_many(struct pz_file *file, const struct pz_read *reads, size_t count,
                                 struct pz_error *err)
{
    pz_sched_pause_if_slow();
    enum pz_status status = hold_prepared(state_of(file), err);
    if (status == PZ_OK) {
        status = read_held(state_of(file), reads, count, err);
        pz_descriptor_release(state_of(file));
    }
    pz_sched_resume();
    return status;
}

enum pz_status pz_file_read(struct pz_file *file, void *out, size_t length, uint64_t offset,
                            struct pz_error *err)
{
    return pz_file_read_many(file, &(struct pz_read){{offset, offset + length}, out}, 1, err);
}

uint64_t pz_files_waited_ms(void)
{
    return waited_ms;
}

enum pz_status pz_file_check(struct pz_file *file, struct pz_error *err)
{
    return pz_file_read_many(file, NULL, 0, err);
}

enum pz_status pz_file_peek(struct pz_file *file, void *out, size_t length, uint64_t offset,
                            struct pz_error *err)
{
    struct pz_file_state *self = state_of(file);

    memset(out, 0, length);
    pz_sched_pause_if_slow();
    enum pz_status status = pz_descriptor_hold(self, err);
    if (status == PZ_OK) {
        ssize_t got = pz_descriptor_read(self->fd, out, length, offset);
        /* A copy that sets the size first may fill in the signature under the same version. */
        if (offset == 0 && got > 0 && *(const uint8_t *)out == 0) {
            pz_changes_wait_out_tick(self);
            got = pz_descriptor_read(self->fd, out, length, offset);
        }
        pz_descriptor_release(self);
        if (got < 0)
            status = pz_fail_errno(err, (int)-got, "cannot read");
    }
    pz_sched_resume();
    return status;
}

bool pz_file_peek_cached(struct pz_file *file, void *out, size_t length, uint64_t offset)
{
    struct pz_read read = {{offset, offset + length}, out};
    struct pz_error ignored;
    int fd;

    if (pz_file_borrow(file, &fd, &ignored) != PZ_OK)
        return false;
    size_t got = read_cached(state_of(file), &read, 1);
    pz_file_give_back(file);
    pz_count(PZ_BYTES_FETCHED, got);
    return got == length;
}

void pz_file_add_sample(struct pz_file *file, struct pz_file_sample sample)
{
    pz_changes_sample_metadata(state_of(file), sample);
}

/*
 * rclone downloads 16 MiB beyond each descriptor's last read, which after a look at a chunk index
 * is all waste. The workers keep theirs open, but a read of the last byte leaves nothing to fetch.
 */
void pz_file_stop_read_ahead(struct pz_file *file)
{
    struct pz_file_state *self = state_of(file);
    uint64_t last = file->version.size - 1;
    struct pz_error ignored;
    uint8_t byte;

    /* The rest of a small file costs less than a further request. */
    if (file->version.size < 16 * PZ_MIB)
        return;
    pz_sched_pause_if_slow();
    if (pz_descriptor_hold(self, &ignored) == PZ_OK) {
        if (self->filesystem == PZ_FILESYSTEM_STREAMED) {
            posix_fadvise(self->fd, (off_t)(last - last % (uint64_t)getpagesize()), 0,
                          POSIX_FADV_DONTNEED);
            pz_descriptor_read(self->fd, &byte, 1, last);
        }
        pz_descriptor_release(self);
    }
    pz_sched_resume();
}

void pz_file_allow_growth(struct pz_file *file, uint64_t mark_at, uint8_t bits)
{
    state_of(file)->mark_bits = bits;
    state_of(file)->mark_at = mark_at;
}

void pz_files_keep(struct pz_kept_files *kept, const struct pz_dependencies *dependencies)
{
    size_t found = kept->count;
    struct pz_error ignored;

    /* A file that is not shared has no user, so nothing will be read from it. */
    pthread_mutex_lock(&shared_lock);
    for (size_t i = 0; i < dependencies->count; i++) {
        const struct pz_version *version = &dependencies->items[i].version;
        uint64_t hash = pz_hash(0, version, sizeof *version);
        PZ_TABLE_EACH (link, &shared_files, hash)
            if (PZ_GROW(kept->items, kept->capacity, found + 1) &&
                (kept->items[found] = take_shared(link, version)))
                found++;
    }
    pthread_mutex_unlock(&shared_lock);

    pz_sched_pause_if_slow();
    for (size_t i = kept->count; i < found; i++) {
        struct pz_file *file = kept->items[i];
        if (!file->is_folder && pz_descriptor_keep(state_of(file))) {
            pz_changes_prepare(state_of(file), &ignored); /* a read meets any fault again */
            kept->items[kept->count++] = file;
        } else {
            PZ_DROP(file);
        }
    }
    pz_sched_resume();
}

void pz_files_release(struct pz_kept_files *kept)
{
    for (size_t i = 0; i < kept->count; i++) {
        pz_descriptor_unkeep(state_of(kept->items[i]));
        PZ_DROP(kept->items[i]);
    }
    free(kept->items);
    *kept = (struct pz_kept_files){0};
}
