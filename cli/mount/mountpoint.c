#include "cli/mount/mountpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/wait.h"
#include "cli/arguments/paths.h"

#define FUSE_DEVICE "/dev/fuse"

/* Well past the time that a daemon allows itself for ending. */
enum { EXIT_WAIT_MS = 10000, EXIT_POLL_US = 1000 };

enum occupant { VACANT, PZFS, OTHER_FUSE, ANOTHER_USERS, OTHER };

static enum occupant classify(const struct mntent *entry)
{
    const char *owner = hasmntopt(entry, "user_id");

    if (strncmp(entry->mnt_type, "fuse", 4) != 0 || !owner)
        return OTHER;
    if (getuid() != 0 && strtoul(owner + strlen("user_id="), NULL, 10) != getuid())
        return ANOTHER_USERS;
    return strcmp(entry->mnt_type, "fuse.pzfs") == 0 ? PZFS : OTHER_FUSE;
}

static enum occupant occupant_of(const char *path)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    enum occupant top = VACANT;

    if (!table)
        return VACANT;
    for (const struct mntent *entry; (entry = getmntent(table));)
        if (strcmp(entry->mnt_dir, path) == 0)
            top = classify(entry);
    endmntent(table);
    return top;
}

enum pz_status pz_mountpoint_refuse_inside(const char *path, const char *typed,
                                           struct pz_error *err)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    enum pz_status status = PZ_OK;

    if (!table)
        return PZ_OK;
    for (const struct mntent *entry; (entry = getmntent(table));) {
        if (!pz_path_holds(entry->mnt_dir, path))
            continue;
        status = strcmp(entry->mnt_type, "fuse.pzfs") != 0
                     ? PZ_OK
                     : pz_fail(err, PZ_UNSUPPORTED,
                               "%s is inside a mount; give a path in its source, %s", typed,
                               entry->mnt_fsname);
    }
    endmntent(table);
    return status;
}

/* Unlike stat(), statfs() is never answered from the kernel's cache. */
static bool is_stale(const char *path)
{
    struct statfs facts;

    return statfs(path, &facts) != 0 && (errno == ENOTCONN || errno == ECONNABORTED);
}

static enum pz_status check_device(struct pz_error *err)
{
    int fd = open(FUSE_DEVICE, O_RDWR | O_CLOEXEC);

    if (fd >= 0) {
        close(fd);
        return PZ_OK;
    }
    if (errno == EACCES || errno == EPERM)
        return pz_fail(err, PZ_DENIED,
                       "cannot mount: " FUSE_DEVICE " is closed to this user, and only an "
                       "administrator can open it. " PZ_WITHOUT_FUSE);
    if (errno == ENOENT || errno == ENODEV || errno == ENXIO)
        return pz_fail(err, PZ_UNSUPPORTED,
                       "cannot mount: there is no " FUSE_DEVICE ". Run 'modprobe fuse', or start "
                       "the container with that device. " PZ_WITHOUT_FUSE);
    return pz_fail_errno(err, errno, FUSE_DEVICE);
}

static enum pz_status check_folder(const char *mountpoint, const char *typed, const char *source,
                                   struct pz_error *err)
{
    if (occupant_of(mountpoint) == PZFS)
        return pz_fail(
            err, PZ_DENIED,
            "pzfs is already mounted at %s; run 'pzfs -u' on it, or choose another folder", typed);

    char *real_source = realpath(source, NULL);
    bool hidden = pz_path_holds(mountpoint, source) ||
                  (real_source && pz_path_holds(mountpoint, real_source));
    free(real_source);
    if (hidden)
        return pz_fail(err, PZ_USAGE, "a mount at %s would hide its own source, %s", typed, source);

    PZ_TRY(check_device(err));
    if (geteuid() != 0 && access(mountpoint, W_OK) != 0)
        return pz_fail_errno(err, errno, "a mount point must be writable: %s", typed);
    return PZ_OK;
}

enum pz_status pz_mountpoint_prepare(const char *typed, const char *source, char **out,
                                     struct pz_error *err)
{
    if (is_stale(typed))
        return pz_fail(err, PZ_STALE,
                       "%s is a stale mount, whose daemon has ended; run 'pzfs -u' on it first",
                       typed);
    if (access(typed, F_OK) != 0 && errno == ENOENT)
        return pz_fail(err, PZ_NOT_FOUND, "the mount point %s does not exist; create it with mkdir",
                       typed);
    PZ_TRY(pz_path_folder(typed, out, err));

    enum pz_status status = check_folder(*out, typed, source, err);
    if (status != PZ_OK) {
        free(*out);
        *out = NULL;
    }
    return status;
}

void pz_mountpoint_hold(const char *mountpoint)
{
    int fd = open(mountpoint, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0)
        close(fd);
}

static enum pz_status await_daemon(const char *path, const char *typed, struct pz_error *err)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    uint64_t deadline = pz_now_ms() + EXIT_WAIT_MS;
    bool is_held;

    if (fd < 0)
        return PZ_OK;
    while ((is_held = flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) &&
           pz_now_ms() < deadline)
        usleep(EXIT_POLL_US);
    close(fd);
    if (!is_held)
        return PZ_OK;
    return pz_fail(err, PZ_IO,
                   "%s is unmounted, but its daemon has not ended: it still serves a bind mount or "
                   "a container, or the kernel holds it in a call on stalled storage",
                   typed);
}

/* Only root may unmount directly. fusermount3 prints its own reason when it fails. */
static enum pz_status unmount(const char *path, bool lazy, struct pz_error *err)
{
    char *argv[] = {"fusermount3", lazy ? "-uz" : "-u", "--", (char *)path, NULL};
    pid_t helper;

    if (umount2(path, UMOUNT_NOFOLLOW | (lazy ? MNT_DETACH : 0)) == 0)
        return PZ_OK;
    if (errno == EPERM) {
        int number = posix_spawnp(&helper, argv[0], NULL, NULL, argv, environ);
        if (number != 0)
            return pz_fail_errno(err, number, "cannot run fusermount3, from the package fuse3");
        waitpid(helper, NULL, 0);
        if (occupant_of(path) == VACANT)
            return PZ_OK;
    } else if (errno != EBUSY) {
        return pz_fail_errno(err, errno, "cannot unmount %s", path);
    }
    return pz_fail(err, PZ_DENIED,
                   "cannot unmount %s while it is busy: a program has a file open in it, or is "
                   "working in one of its folders. 'fuser -vm' names them, and 'fusermount3 -uz' "
                   "detaches the mount regardless",
                   path);
}

static enum pz_status unmount_pzfs(const char *path, const char *typed, struct pz_error *err)
{
    enum occupant occupant = occupant_of(path);

    if (occupant == VACANT)
        return pz_fail(err, PZ_NOT_FOUND, "%s is not mounted", typed);
    if (occupant == ANOTHER_USERS)
        return pz_fail(err, PZ_DENIED, "%s was mounted by another user", typed);
    if (occupant == OTHER)
        return pz_fail(err, PZ_UNSUPPORTED, "what is mounted at %s is not pzfs", typed);

    enum pz_status status = unmount(path, false, err);
    if (status != PZ_OK && is_stale(path))
        status = unmount(path, true, err);
    return status == PZ_OK ? await_daemon(path, typed, err) : status;
}

enum pz_status pz_mountpoint_unmount(const char *typed, struct pz_error *err)
{
    /* realpath() may have to ask the filesystem, which a stale mount cannot answer. */
    char *path = realpath(typed, NULL);

    if (!path)
        PZ_TRY(pz_path_beside(typed, &path, err));
    enum pz_status status = unmount_pzfs(path, typed, err);
    free(path);
    return status;
}

void pz_mountpoint_detach(const char *mountpoint)
{
    struct pz_error ignored;

    if (occupant_of(mountpoint) != VACANT)
        (void)unmount(mountpoint, true, &ignored);
}
