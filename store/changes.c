/* Tells whether what was read from a descriptor still belongs to the file's version. */
#include <errno.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/grow.h"
#include "sched/sched.h"
#include "store/file_state.h"

#define SECOND_NS INT64_C(1000000000)

enum {
    DATA_SAMPLE_BYTES = 2048, /* hashing this costs about as much as a system call */
    SAMPLES_MAX = 40,   /* of each kind: comparing all takes under a second, even at 10 ms a read */
    CLOCK_LAG_MS = 100, /* how far a server's clock may be behind ours */
    CLOCK_LEAD_S = 60,  /* a time that is further in the future comes from no running clock */
};

/*
 * A write in the same tick of the filesystem's clock as the one before leaves the version as it
 * was. Git calls such a file racy. Once that tick is over, every further write shows, so reading
 * starts only then. The times themselves tell whether the clock counts whole seconds; if not, it
 * is the kernel's coarse clock, whose tick is a few milliseconds.
 */
void pz_changes_wait_out_tick(const struct pz_file_state *self)
{
    const struct pz_version *version = &self->file.version;
    bool is_fat = self->filesystem == PZ_FILESYSTEM_FAT;
    int64_t stamp_ns = version->changed_ns;
    struct timespec now, tick;

    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    clock_getres(CLOCK_REALTIME_COARSE, &tick);
    int64_t tick_ns = pz_timespec_ns(tick), now_ns = pz_timespec_ns(now);
    if (is_fat || (stamp_ns % SECOND_NS == 0 && version->modified_ns % SECOND_NS == 0))
        tick_ns = (1 + is_fat) * SECOND_NS + CLOCK_LAG_MS * (SECOND_NS / 1000);
    if (stamp_ns <= now_ns - tick_ns || stamp_ns > now_ns + CLOCK_LEAD_S * SECOND_NS)
        return;

    int64_t wait_ns = tick_ns - (stamp_ns < now_ns ? now_ns - stamp_ns : 0);
    struct timespec left = {wait_ns / SECOND_NS, wait_ns % SECOND_NS};
    pz_sched_pause();
    while (nanosleep(&left, &left) != 0)
        continue;
    pz_sched_resume();
}

/* Asks the server, where the kernel would answer from what it was last told. */
static enum pz_status current_version(const struct pz_file_state *self, struct pz_version *out,
                                      struct pz_error *err)
{
    int again = self->filesystem == PZ_FILESYSTEM_SSHFS ? pz_descriptor_reopen(self->fd, 0) : -1;
    struct statx st;

    if (again >= 0)
        close(again);
    if (statx(self->fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC,
              STATX_SIZE | STATX_MTIME | STATX_CTIME, &st) != 0)
        return errno == ENOENT ? pz_fail_changed(err) : pz_fail_errno(err, errno, "cannot read");
    /* An open descriptor stays with its file, whatever number or path that has by now. */
    *out = self->file.version;
    out->size = st.stx_size;
    out->modified_ns = pz_statx_ns(st.stx_mtime);
    out->changed_ns = pz_statx_ns(st.stx_ctime);
    return PZ_OK;
}

/* A chmod, a link or a rename does this. So does a rewrite that puts mtime back. */
static bool differs_only_in_ctime(const struct pz_version *a, const struct pz_version *b)
{
    return a->size == b->size && a->modified_ns == b->modified_ns && a->changed_ns != b->changed_ns;
}

static enum pz_status hash_range(int fd, struct pz_range range, uint64_t *hash,
                                 struct pz_error *err)
{
    uint8_t bytes[PZ_FILE_SAMPLE_MAX];
    ssize_t got = pz_descriptor_read(fd, bytes, pz_range_length(range), range.start);

    if (got < 0)
        return pz_fail_errno(err, (int)-got, "cannot read");
    *hash = pz_hash(0, bytes, (size_t)got);
    return PZ_OK;
}

/* `slot` counts only once there are SAMPLES_MAX samples. False when out of memory. */
static bool keep_sample(struct pz_file_state *self, struct pz_reservoir *reservoir,
                        struct pz_file_sample sample, size_t slot)
{
    bool kept = true;

    pthread_mutex_lock(&self->sample_lock);
    if (reservoir->count == SAMPLES_MAX)
        reservoir->samples[slot] = sample;
    else if ((kept = PZ_GROW(reservoir->samples, reservoir->capacity, reservoir->count + 1)))
        reservoir->samples[reservoir->count++] = sample;
    pthread_mutex_unlock(&self->sample_lock);
    return kept;
}

enum pz_status pz_changes_prepare(struct pz_file_state *self, struct pz_error *err)
{
    /* HDF5 and .pzc files both begin with metadata. */
    struct pz_file_sample head = {
        .range = {0, pz_min(self->file.version.size, PZ_FILE_SAMPLE_MAX)}};
    struct pz_version now;

    if (self->prepared)
        return PZ_OK;
    /* Only a file that was found by its path can be found again with the same version. */
    if (self->shared)
        pz_changes_wait_out_tick(self);
    PZ_TRY(hash_range(self->fd, head.range, &head.hash, err));
    PZ_TRY(current_version(self, &now, err));
    /* There is no earlier sample to compare. Any other change is for the next check to judge. */
    if (differs_only_in_ctime(&now, &self->file.version))
        return pz_fail_changed(err);
    if (!keep_sample(self, &self->metadata, head, 0))
        return pz_fail_memory(err);
    self->prepared = true;
    return PZ_OK;
}

/* Reservoir sampling: each offer so far is as likely to be kept. The first keeps slot 0. */
static uint64_t draw_slot(struct pz_reservoir *reservoir)
{
    uint64_t number = atomic_fetch_add_explicit(&reservoir->offers, 1, memory_order_relaxed) + 1;

    return 1 + pz_hash(0, &number, sizeof number) % number;
}

void pz_changes_sample_data(struct pz_file_state *self, const struct pz_read *read)
{
    uint64_t slot = draw_slot(&self->data);
    uint64_t length = pz_min(pz_range_length(read->range), DATA_SAMPLE_BYTES);
    /* From the middle, since the edges of an image are often blank. */
    uint64_t skipped = (pz_range_length(read->range) - length) / 2;
    const uint8_t *bytes = (const uint8_t *)read->out + skipped;

    if (slot < SAMPLES_MAX)
        keep_sample(self, &self->data,
                    pz_file_sample_of(bytes, length, read->range.start + skipped), slot);
}

void pz_changes_sample_metadata(struct pz_file_state *self, struct pz_file_sample sample)
{
    /* It comes from a worker, which is not trusted. */
    if (sample.range.start >= sample.range.end || sample.range.end > self->file.version.size ||
        pz_range_length(sample.range) > PZ_FILE_SAMPLE_MAX)
        return;
    uint64_t slot = draw_slot(&self->metadata);
    if (slot < SAMPLES_MAX)
        keep_sample(self, &self->metadata, sample, slot);
}

static enum pz_status compare_samples(struct pz_file_state *self,
                                      const struct pz_reservoir *reservoir, struct pz_error *err)
{
    struct pz_file_sample samples[SAMPLES_MAX];

    pthread_mutex_lock(&self->sample_lock);
    size_t count = reservoir->count;
    for (size_t i = 0; i < count; i++)
        samples[i] = reservoir->samples[i];
    pthread_mutex_unlock(&self->sample_lock);
    for (size_t i = 0; i < count; i++) {
        uint64_t hash = 0;
        PZ_TRY(hash_range(self->fd, samples[i].range, &hash, err));
        if (hash != samples[i].hash)
            return pz_fail_changed(err);
    }
    return PZ_OK;
}

static bool is_marked_growing(const struct pz_file_state *self)
{
    uint8_t mark;

    return self->mark_at && pz_descriptor_read(self->fd, &mark, 1, self->mark_at) == 1 &&
           (mark & self->mark_bits) == self->mark_bits;
}

enum pz_status pz_changes_check(struct pz_file_state *self, struct pz_error *err)
{
    const struct pz_version *version = &self->file.version;
    struct pz_version now = {0};

    PZ_TRY(current_version(self, &now, err));
    if (pz_version_equal(&now, version) || (now.size >= version->size && is_marked_growing(self)))
        return PZ_OK;
    if (!differs_only_in_ctime(&now, version))
        return pz_fail_changed(err);
    if (now.changed_ns != self->harmless_ctime_ns) {
        PZ_TRY(compare_samples(self, &self->metadata, err));
        PZ_TRY(compare_samples(self, &self->data, err));
        self->harmless_ctime_ns = now.changed_ns;
    }
    return PZ_OK;
}
