/*
 * Storage as bad as a test wants it: a read-only view of a folder that delays every read and
 * refuses every lock.
 *
 *     slowfs FOLDER MOUNTPOINT MILLISECONDS
 *
 * Files of these names in the folder switch further faults on:
 *
 *     .fail            reads give EIO
 *     .stall           reads wait
 *     .stall_all       while there is a .stall too, so do open and stat
 *     .whole_seconds   times are rounded down
 *     .renumber        inode numbers are different
 *     .log             gets a line for each open, read and stat
 */

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { STALL_POLL_US = 10000 };

static int folder;
static useconds_t delay_us;

static const char *relative(const char *path)
{
    return path[1] ? path + 1 : ".";
}

static bool switched_on(const char *name)
{
    return faccessat(folder, name, F_OK, 0) == 0;
}

static void arrive(const char *call, bool stalls)
{
    int log = openat(folder, ".log", O_WRONLY | O_APPEND);
    if (log >= 0) {
        dprintf(log, "%s\n", call);
        close(log);
    }
    while (stalls && switched_on(".stall"))
        usleep(STALL_POLL_US);
}

static void *slow_init(struct fuse_conn_info *connection, struct fuse_config *config)
{
    (void)connection;
    config->direct_io = 1; /* so that neither the page cache nor readahead hides the delay */
    config->use_ino = 1;
    return NULL;
}

static int slow_getattr(const char *path, struct stat *st, struct fuse_file_info *info)
{
    arrive("stat", switched_on(".stall_all"));
    if ((info ? fstat((int)info->fh, st) : fstatat(folder, relative(path), st, 0)) != 0)
        return -errno;
    if (switched_on(".whole_seconds"))
        st->st_mtim.tv_nsec = st->st_ctim.tv_nsec = 0;
    st->st_ino += switched_on(".renumber");
    return 0;
}

static int slow_readdir(const char *path, void *buffer, fuse_fill_dir_t fill, off_t offset,
                        struct fuse_file_info *info, enum fuse_readdir_flags flags)
{
    (void)offset, (void)info, (void)flags;
    struct dirent **entries;
    int count = scandirat(folder, relative(path), &entries, NULL, NULL);
    if (count < 0)
        return -errno;
    for (int i = 0; i < count; i++) {
        fill(buffer, entries[i]->d_name, NULL, 0, 0);
        free(entries[i]);
    }
    free(entries);
    return 0;
}

static int slow_open(const char *path, struct fuse_file_info *info)
{
    arrive("open", switched_on(".stall_all"));
    int fd = openat(folder, relative(path), O_RDONLY);
    info->fh = (uint64_t)fd;
    return fd < 0 ? -errno : 0;
}

static int slow_read(const char *path, char *out, size_t length, off_t offset,
                     struct fuse_file_info *info)
{
    (void)path;
    usleep(delay_us);
    arrive("read", true);
    if (switched_on(".fail"))
        return -EIO;
    ssize_t count = pread((int)info->fh, out, length, offset);
    return count < 0 ? -errno : (int)count;
}

static int slow_release(const char *path, struct fuse_file_info *info)
{
    (void)path;
    return close((int)info->fh);
}

static int slow_lock(const char *path, struct fuse_file_info *info, int command, struct flock *lock)
{
    (void)path, (void)info, (void)command;
    return lock->l_type == F_UNLCK ? 0 : -ENOLCK; /* close() unlocks */
}

static int slow_flock(const char *path, struct fuse_file_info *info, int operation)
{
    (void)path, (void)info, (void)operation;
    return -ENOLCK;
}

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = {
        .init = slow_init,
        .getattr = slow_getattr,
        .readdir = slow_readdir,
        .open = slow_open,
        .read = slow_read,
        .release = slow_release,
        .lock = slow_lock,
        .flock = slow_flock,
    };
    if (argc != 4) {
        fputs("usage: slowfs FOLDER MOUNTPOINT MILLISECONDS\n", stderr);
        return 2;
    }
    folder = open(argv[1], O_RDONLY | O_DIRECTORY);
    if (folder < 0) {
        perror(argv[1]);
        return 1;
    }
    delay_us = (useconds_t)strtoul(argv[3], NULL, 10) * 1000;
    char *arguments[] = {argv[0], argv[2], "-oro,max_threads=128"};
    return fuse_main(3, arguments, &operations, NULL);
}
