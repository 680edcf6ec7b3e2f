#include "store/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/counters.h"
#include "base/list.h"
#include "base/wait.h"
#include "sched/sched.h"

enum { OPEN_MAX_IDLE = 1024, IDLE_SECONDS = 2 };

struct pooled_file {
    struct pz_file file;
    atomic_uint_fast64_t mark_at; /* 0 unless it may grow */
    atomic_uchar mark_bits;
    atomic_int_fast64_t born_ns; /* 0 until it has been opened, or if the filesystem cannot say */
    atomic_bool lacks_nowait, was_quick;
    /* Under the pool's lock */
    int fd;
    unsigned borrowers;
    uint64_t idle_since_ms;
    struct pz_list idle;
    char strings[];
};

static struct {
    pthread_mutex_t lock;
    struct pz_list idle; /* open but not lent, the most recent first */
    size_t idle_count, idle_max;
    bool sweeping;
} pool = {.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, .idle = {&pool.idle, &pool.idle}};

static struct pooled_file *pooled(const struct pz_file *file)
{
    return PZ_CONTAINER(file, struct pooled_file, file);
}

/* Called with the lock held. Returns the descriptor, for closing without it. */
static int detach(struct pooled_file *file)
{
    int fd = file->fd;

    pool.idle_count -= !pz_list_is_empty(&file->idle);
    pz_list_remove(&file->idle);
    file->fd = -1;
    return fd;
}

/* Closes the descriptor that has been idle longest, if that is at least `age_ms`. */
static bool close_oldest(uint64_t age_ms)
{
    int fd = -1;

    pthread_mutex_lock(&pool.lock);
    if (pool.idle_count > 0) {
        struct pooled_file *oldest = PZ_CONTAINER(pool.idle.previous, struct pooled_file, idle);
        if (pz_now_ms() - oldest->idle_since_ms >= age_ms)
            fd = detach(oldest);
    }
    pthread_mutex_unlock(&pool.lock);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

/* An idle mount must not keep deleted files on the disk, nor the disk itself busy. */
static void *sweep(void *unused)
{
    for (bool more = true; more;) {
        sleep(IDLE_SECONDS);
        while (close_oldest(IDLE_SECONDS * 1000 / 2))
            continue;
        pthread_mutex_lock(&pool.lock);
        more = pool.sweeping = pool.idle_count > 0;
        pthread_mutex_unlock(&pool.lock);
    }
    return unused;
}

static void destroy(struct pz_ref *ref)
{
    struct pooled_file *file = PZ_CONTAINER(ref, struct pooled_file, file.ref);

    pthread_mutex_lock(&pool.lock);
    int fd = detach(file);
    pthread_mutex_unlock(&pool.lock);
    if (fd >= 0)
        close(fd);
    free(file);
}

struct pz_file *pz_file_new(const char *path, const char *real_path, const char *label,
                            const struct pz_version *version)
{
    struct pooled_file *self =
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
    self->fd = -1;
    pz_list_init(&self->idle);
    return &self->file;
}

static enum pz_status fail_changed(struct pz_error *err)
{
    return pz_fail(err, PZ_STALE, "the file has changed since it was opened");
}

static int open_making_room(const char *path, int flags)
{
    int fd;

    do
        fd = open(path, flags | O_CLOEXEC);
    while (fd < 0 && (errno == EINTR || ((errno == EMFILE || errno == ENFILE) && close_oldest(0))));
    return fd;
}

/*
 * A new file often gets the inode number of the one that it replaces. Its version gives it away,
 * unless the old one was allowed to grow.
 */
static bool is_reborn(struct pooled_file *self, int fd)
{
    struct statx st;
    int_fast64_t known = 0;

    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BTIME, &st) != 0 ||
        !(st.stx_mask & STATX_BTIME))
        return false;
    int64_t born_ns = pz_timespec_ns((struct timespec){st.stx_btime.tv_sec, st.stx_btime.tv_nsec});
    return !atomic_compare_exchange_strong(&self->born_ns, &known, born_ns) && known != born_ns;
}

/* The path may lead elsewhere by now, even to a device, so look at it before really opening it. */
static enum pz_status open_same(const struct pz_file *file, int *fd, struct pz_error *err)
{
    int place = open_making_room(file->real_path, O_PATH | O_NOFOLLOW);
    enum pz_status status = PZ_OK;
    struct stat st;

    if (place < 0 && pz_status_of_errno(errno) == PZ_NOT_FOUND)
        return fail_changed(err);
    if (place < 0 || fstat(place, &st) != 0) {
        status = pz_fail_errno(err, errno, "cannot open");
    } else if (!S_ISREG(st.st_mode) || st.st_dev != file->version.device ||
               st.st_ino != file->version.inode || is_reborn(pooled(file), place)) {
        status = fail_changed(err);
    } else {
        char again[32];
        snprintf(again, sizeof again, "/proc/self/fd/%d", place);
        if ((*fd = open_making_room(again, O_RDONLY)) < 0)
            status = pz_fail_errno(err, errno, "cannot open");
    }
    if (place >= 0)
        close(place);
    return status;
}

/* Lends the file's descriptor, which becomes `opened` if it had none. Negative if it has none. */
static int lend(struct pooled_file *file, int opened)
{
    pthread_mutex_lock(&pool.lock);
    int fd = detach(file);
    file->fd = fd = fd >= 0 ? fd : opened;
    file->borrowers += fd >= 0;
    pthread_mutex_unlock(&pool.lock);
    return fd;
}

enum pz_status pz_file_borrow(struct pz_file *file, int *fd, struct pz_error *err)
{
    int opened = -1;

    if ((*fd = lend(pooled(file), -1)) >= 0)
        return PZ_OK;
    PZ_TRY(open_same(file, &opened, err));
    if ((*fd = lend(pooled(file), opened)) != opened)
        close(opened);
    return PZ_OK;
}

void pz_file_give_back(struct pz_file *file)
{
    struct pooled_file *self = pooled(file);
    struct rlimit limit;
    pthread_t sweeper;

    pthread_mutex_lock(&pool.lock);
    if (--self->borrowers == 0) {
        pz_list_push_front(&pool.idle, &self->idle);
        pool.idle_count++;
        self->idle_since_ms = pz_now_ms();
    }
    if (!pool.sweeping) {
        getrlimit(RLIMIT_NOFILE, &limit);
        pool.idle_max = pz_min(limit.rlim_cur / 4, OPEN_MAX_IDLE);
        pool.sweeping = pz_start_thread(&sweeper, sweep, NULL) == 0;
        if (pool.sweeping)
            pthread_detach(sweeper);
    }
    bool too_many = pool.idle_count > pool.idle_max;
    pthread_mutex_unlock(&pool.lock);
    if (too_many)
        close_oldest(0);
}

static bool is_marked(const struct pooled_file *self, int fd)
{
    uint8_t mark;

    return self->mark_at && pread(fd, &mark, 1, (off_t)self->mark_at) == 1 &&
           (mark & self->mark_bits) == self->mark_bits;
}

static enum pz_status check(const struct pooled_file *self, int fd, struct pz_error *err)
{
    struct stat st;

    if (fstat(fd, &st) != 0)
        return pz_fail_errno(err, errno, "cannot read");
    struct pz_version now = pz_version_of(&st);
    now.place = self->file.version.place;
    if (pz_version_equal(&now, &self->file.version) ||
        (now.size >= self->file.version.size && is_marked(self, fd)))
        return PZ_OK;
    return fail_changed(err);
}

enum pz_status pz_file_check(struct pz_file *file, struct pz_error *err)
{
    int fd;

    PZ_TRY(pz_file_borrow(file, &fd, err));
    enum pz_status status = check(pooled(file), fd, err);
    pz_file_give_back(file);
    return status;
}

/* Reads as much as the page cache holds, on filesystems that can tell. */
static size_t read_cached(struct pooled_file *self, int fd, void *out, size_t length,
                          uint64_t offset)
{
    if (self->lacks_nowait)
        return 0;

    ssize_t got = preadv2(fd, &(struct iovec){out, length}, 1, (off_t)offset, RWF_NOWAIT);
    if (got < 0 && errno != EAGAIN)
        self->lacks_nowait = true;
    return got < 0 ? 0 : (size_t)got;
}

static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)pz_timespec_ns(now);
}

/* Returns errno, or 0 with `length` reduced to what lay past the end of the file. */
static int read_waiting(struct pooled_file *self, int fd, uint8_t *out, size_t *length,
                        uint64_t offset)
{
    /* Where the kernel cannot say whether a read will wait, the previous read is the guide. */
    bool pause = !self->lacks_nowait || !self->was_quick;
    uint64_t quick_until = now_ns() + 100000 + *length;
    ssize_t got = 1;

    if (pause)
        pz_sched_pause();
    while (*length > 0 && (got > 0 || (got < 0 && errno == EINTR))) {
        if ((got = pread(fd, out, *length, (off_t)offset)) > 0) {
            out += got;
            offset += (size_t)got;
            *length -= (size_t)got;
        }
    }
    int error = got < 0 ? errno : 0;
    self->was_quick = now_ns() < quick_until;
    if (pause)
        pz_sched_resume();
    return error;
}

enum pz_status pz_file_read(struct pz_file *file, void *out, size_t length, uint64_t offset,
                            struct pz_error *err)
{
    struct pooled_file *self = pooled(file);
    size_t missing = length;
    uint64_t end;
    int fd, error = 0;

    PZ_TRY(pz_file_borrow(file, &fd, err));
    if (pz_add(offset, length, &end) && end <= (self->mark_at ? INT64_MAX : file->version.size)) {
        size_t done = read_cached(self, fd, out, length, offset);
        if ((missing -= done) > 0)
            error = read_waiting(self, fd, (uint8_t *)out + done, &missing, offset + done);
    }
    enum pz_status status = check(self, fd, err);
    pz_file_give_back(file);
    pz_count(PZ_BYTES_FETCHED, length - missing);

    if (status == PZ_OK && error)
        return pz_fail_errno(err, error, "cannot read");
    if (status == PZ_OK && missing)
        return pz_fail(err, PZ_DAMAGED,
                       "the file is cut short: %zu bytes at offset %" PRIu64 " pass its end",
                       length, offset);
    return status;
}

enum pz_status pz_file_peek(struct pz_file *file, void *out, size_t length, uint64_t offset,
                            struct pz_error *err)
{
    int fd;

    PZ_TRY(pz_file_borrow(file, &fd, err));
    memset(out, 0, length);
    int error = read_waiting(pooled(file), fd, out, &length, offset);
    pz_file_give_back(file);
    return error ? pz_fail_errno(err, error, "cannot read") : PZ_OK;
}

void pz_file_allow_growth(struct pz_file *file, uint64_t mark_at, uint8_t bits)
{
    pooled(file)->mark_bits = bits;
    pooled(file)->mark_at = mark_at;
}
