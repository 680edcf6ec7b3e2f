/* Opens files on demand and closes the idle ones, so there can be more files than descriptors. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/wait.h"
#include "store/file_state.h"

enum {
    IS_OPEN = 1 << 30, /* a bit of `holders`, which changes only under the pool's lock */
    IDLE_MAX = 1024,   /* each open file costs its server something too */
    SWEEP_SECONDS = 1,
};

/* Holds a reference to each open file, so that dropping one never waits for its close(). */
static struct {
    pthread_mutex_t lock;
    struct pz_list open; /* the next to be considered for closing comes last */
    size_t open_count;
    atomic_size_t kept_count, limit;
    bool sweeping;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .open = {&pool.open, &pool.open}};

typedef bool close_test(struct pz_file_state *candidate, const struct pz_file_state *opener);

/* Closes up to `wanted` files that nobody holds and that pass `test`. Returns how many. */
static size_t close_idle(size_t wanted, close_test *test, const struct pz_file_state *opener)
{
    size_t closed = 0;

    pthread_mutex_lock(&pool.lock);
    for (size_t turns = pool.open_count; turns > 0 && pool.open_count && closed < wanted; turns--) {
        struct pz_file_state *file =
            PZ_CONTAINER(pool.open.previous, struct pz_file_state, open_link);
        unsigned idle = IS_OPEN;
        pz_list_remove(&file->open_link);
        if ((test && !test(file, opener)) ||
            !atomic_compare_exchange_strong(&file->holders, &idle, 0)) {
            pz_list_push_front(&pool.open, &file->open_link);
            continue;
        }
        int fd = file->fd, stream_fd = file->stream.fd;
        bool is_remote = file->filesystem >= PZ_FILESYSTEM_REMOTE;
        file->stream.fd = -1;
        pool.open_count--;
        pthread_mutex_unlock(&pool.lock);
        if (is_remote)
            pz_blocks_forget(file);
        close(fd);
        if (stream_fd >= 0)
            close(stream_fd);
        pz_ref_drop(&file->file.ref);
        closed++;
        pthread_mutex_lock(&pool.lock);
    }
    pthread_mutex_unlock(&pool.lock);
    return closed;
}

static bool was_unused(struct pz_file_state *candidate, const struct pz_file_state *opener)
{
    (void)opener;
    return !atomic_exchange(&candidate->used, false);
}

/* close() can wait for a server, which must be no other than the opener's own. */
static bool is_safe_for(struct pz_file_state *candidate, const struct pz_file_state *opener)
{
    return candidate->filesystem < PZ_FILESYSTEM_REMOTE ||
           candidate->file.version.device == opener->file.version.device;
}

/* An idle mount must not keep deleted files on the disk, nor the disk itself busy. */
static void *sweep(void *unused)
{
    for (bool more = true; more;) {
        sleep(SWEEP_SECONDS);
        close_idle(SIZE_MAX, was_unused, NULL);
        pthread_mutex_lock(&pool.lock);
        more = pool.sweeping = pool.open_count > 0;
        pthread_mutex_unlock(&pool.lock);
    }
    return unused;
}

static int open_making_room(const char *path, int flags)
{
    for (;;) {
        int fd = open(path, flags | O_CLOEXEC), error = errno;
        if (fd >= 0 || (error != EINTR && error != EMFILE && error != ENFILE))
            return fd;
        if (error != EINTR && close_idle(1, NULL, NULL) == 0) {
            errno = error;
            return -1;
        }
    }
}

int pz_descriptor_reopen(int fd, int flags)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open_making_room(path, O_RDONLY | flags);
}

static bool is_same_file(struct pz_file_state *self, const struct statx *st)
{
    const struct pz_version *version = &self->file.version;
    int_fast64_t known = 0, born_ns = st->stx_mask & STATX_BTIME ? pz_statx_ns(st->stx_btime) : 0;

    /*
     * A new file often gets the inode number of the one that it replaces. Its version gives it
     * away, unless the old one was allowed to grow; then only the time of its birth does.
     */
    return S_ISREG(st->stx_mode) && st->stx_ino == version->inode &&
           makedev(st->stx_dev_major, st->stx_dev_minor) == version->device &&
           (atomic_compare_exchange_strong(&self->born_ns, &known, born_ns) || known == born_ns);
}

/* The path may lead elsewhere by now, even to a device, so look at it before really opening it. */
static enum pz_status open_same(struct pz_file_state *self, int *fd, struct pz_error *err)
{
    const unsigned wanted = STATX_TYPE | STATX_INO | STATX_BTIME;
    int place = open_making_room(self->file.real_path, O_PATH | O_NOFOLLOW);
    enum pz_status status = PZ_OK;
    struct statx st;

    if (place < 0 && pz_status_of_errno(errno) == PZ_NOT_FOUND)
        return pz_fail_changed(err);
    bool seen = place >= 0 && statx(place, "", AT_EMPTY_PATH, wanted, &st) == 0;
    if (seen && !is_same_file(self, &st))
        status = pz_fail_changed(err);
    else if (!seen || (*fd = pz_descriptor_reopen(place, 0)) < 0)
        status = pz_fail_errno(err, errno, "cannot open");
    if (place >= 0)
        close(place);
    return status;
}

/* Gives the file `fd`, unless another thread has opened it meanwhile. */
static void adopt(struct pz_file_state *self, int fd)
{
    enum pz_filesystem filesystem = pz_filesystem_of(self->file.version.device);
    struct rlimit limit;
    pthread_t sweeper;

    /* On sshfs each check reopens the file, which discards whatever the kernel has read ahead. */
    if (filesystem == PZ_FILESYSTEM_SSHFS)
        fcntl(fd, F_SETFL, O_DIRECT);
    pthread_mutex_lock(&pool.lock);
    bool needed = !(self->holders & IS_OPEN);
    if (needed) {
        self->fd = fd;
        self->filesystem = filesystem;
        self->holders |= IS_OPEN;
        pz_ref_take(&self->file.ref);
        pz_list_push_front(&pool.open, &self->open_link);
        pool.open_count++;
    }
    if (!pool.sweeping) {
        getrlimit(RLIMIT_NOFILE, &limit);
        pool.limit = limit.rlim_cur;
        pool.sweeping = pz_start_thread(&sweeper, sweep, NULL) == 0;
        if (pool.sweeping)
            pthread_detach(sweeper);
    }
    bool too_many = pool.open_count > pool.kept_count + pz_min(pool.limit / 4, IDLE_MAX);
    pthread_mutex_unlock(&pool.lock);
    if (!needed)
        close(fd);
    /* Closing two for each one opened brings the count back under the limit. */
    if (too_many)
        close_idle(2, is_safe_for, self);
}

enum pz_status pz_descriptor_hold(struct pz_file_state *self, struct pz_error *err)
{
    int fd = -1;

    if (atomic_fetch_add(&self->holders, 1) & IS_OPEN)
        return PZ_OK;
    enum pz_status status = open_same(self, &fd, err);
    if (status == PZ_OK)
        adopt(self, fd);
    else
        self->holders--;
    return status;
}

void pz_descriptor_release(struct pz_file_state *self)
{
    atomic_store_explicit(&self->used, true, memory_order_relaxed);
    self->holders--;
}

/* Kept files get half of the process's descriptors, idle ones a quarter, and all else the rest. */
bool pz_descriptor_keep(struct pz_file_state *self)
{
    struct pz_error ignored;

    if ((!self->keepers && pool.kept_count > pool.limit / 2) ||
        pz_descriptor_hold(self, &ignored) != PZ_OK)
        return false;
    if (self->keepers++ == 0)
        pool.kept_count++;
    return true;
}

void pz_descriptor_unkeep(struct pz_file_state *self)
{
    if (--self->keepers == 0)
        pool.kept_count--;
    pz_descriptor_release(self);
}

ssize_t pz_descriptor_read(int fd, void *out, size_t length, uint64_t offset)
{
    size_t done = 0;

    while (done < length) {
        ssize_t got = pread(fd, (uint8_t *)out + done, length - done, (off_t)(offset + done));
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return -errno;
        done += got > 0 ? (size_t)got : 0;
    }
    return (ssize_t)done;
}
