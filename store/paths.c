#include "store/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

enum { LINKS_MAX = 40, RESTART = -1 };

/* A path being resolved: `real` has been walked, and `rest` points into `pending`. */
struct walk {
    char *real;
    size_t real_length;
    char pending[PATH_MAX];
    const char *rest;
    int links;
};

/* Replaces the last component of `real` with `target`, and has the walk start again. */
static int redirect(struct walk *walk, size_t parent_length, const char *target)
{
    char next[PATH_MAX];
    int length = snprintf(next, sizeof next, "%.*s/%s%s", target[0] == '/' ? 0 : (int)parent_length,
                          walk->real, target, walk->rest);

    if (length >= PATH_MAX)
        return ENAMETOOLONG;
    memcpy(walk->pending, next, (size_t)length + 1);
    return RESTART;
}

static int follow(struct walk *walk, int folder, size_t parent_length)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(folder, walk->real + parent_length + 1, target, sizeof target - 1);

    if (length < 0)
        return errno == EINVAL ? ENOTDIR : errno;
    target[length] = '\0';
    return ++walk->links > LINKS_MAX ? ELOOP : redirect(walk, parent_length, target);
}

/* A mount also appears wherever a folder above it is bound. This look asks no filesystem. */
static bool is_alias(int folder, const char *name, const char *forbidden)
{
    const int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
    struct statx here, there;

    return strcmp(name, strrchr(forbidden, '/') + 1) == 0 &&
           statx(folder, name, flags, STATX_INO, &here) == 0 &&
           statx(AT_FDCWD, forbidden, flags, STATX_INO, &there) == 0 &&
           here.stx_ino == there.stx_ino && here.stx_dev_major == there.stx_dev_major &&
           here.stx_dev_minor == there.stx_dev_minor;
}

/* Takes one component. `folder` moves into it, or `st` is filled if it is the last. */
static int step(struct walk *walk, int *folder, const char *forbidden, struct stat *st)
{
    const char *name = walk->rest;
    size_t length = strcspn(name, "/"), parent_length = walk->real_length;

    walk->rest += length;
    if (length == 1 && name[0] == '.')
        return 0;
    if (length == 2 && name[0] == '.' && name[1] == '.') {
        const char *slash = strrchr(walk->real, '/');
        return redirect(walk, slash ? (size_t)(slash - walk->real) : 0, "");
    }

    walk->real[walk->real_length++] = '/';
    *(char *)mempcpy(walk->real + walk->real_length, name, length) = '\0';
    name = walk->real + walk->real_length;
    walk->real_length += length;
    /* Looking at it would ask this very process, which may be holding the kernel's lock. */
    if (forbidden && (strcmp(walk->real, forbidden) == 0 || is_alias(*folder, name, forbidden)))
        return ENOENT;

    if (*walk->rest == '\0') {
        if (fstatat(*folder, name, st, AT_SYMLINK_NOFOLLOW) != 0)
            return errno;
        return S_ISLNK(st->st_mode) ? follow(walk, *folder, parent_length) : 0;
    }
    int inner = openat(*folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (inner < 0)
        return errno == ENOTDIR ? follow(walk, *folder, parent_length) : errno;
    close(*folder);
    *folder = inner;
    return 0;
}

static int walk_from_root(struct walk *walk, const char *forbidden, struct stat *st)
{
    int folder = open("/", O_PATH | O_CLOEXEC), error = 0;

    if (folder < 0)
        return errno;
    walk->real[walk->real_length = 0] = '\0';
    walk->rest = walk->pending;
    st->st_mode = 0;
    while (!error && *(walk->rest += strspn(walk->rest, "/")))
        error = step(walk, &folder, forbidden, st);
    if (!error && st->st_mode == 0 && fstat(folder, st) != 0)
        error = errno;
    close(folder);
    return error;
}

/*
 * Most paths have no symbolic link in them, which Linux 5.6 and later can confirm in one call.
 * Returns 0, ENOENT, or RESTART if the path has to be walked.
 */
static int resolve_at_once(const char *path, const char *forbidden, char *real, struct stat *st)
{
    /* From <linux/openat2.h>, which older systems lack. x86-64 and AArch64 share the number. */
    enum { OPENAT2 = 437, NO_SYMLINKS = 4 };
    struct {
        uint64_t flags, mode, resolve;
    } how = {.flags = O_PATH | O_CLOEXEC, .resolve = NO_SYMLINKS};

    pz_path_tidy(real);
    if (strcmp(real, path) != 0 || (forbidden && strstr(real, strrchr(forbidden, '/'))))
        return RESTART;
    int fd = (int)syscall(OPENAT2, AT_FDCWD, real, &how, sizeof how);
    if (fd < 0)
        return errno == ENOENT ? ENOENT : RESTART;
    bool seen = fstat(fd, st) == 0;
    close(fd);
    return seen ? 0 : RESTART;
}

int pz_path_resolve(const char *path, const char *forbidden, char real[PATH_MAX], struct stat *st)
{
    struct walk walk;
    int error;

    walk.real = real;
    walk.links = 0;
    if (snprintf(walk.pending, sizeof walk.pending, "/%s", path) >= PATH_MAX)
        return ENAMETOOLONG;
    stpcpy(real, walk.pending);
    if ((error = resolve_at_once(path, forbidden, real, st)) != RESTART)
        return error;
    while ((error = walk_from_root(&walk, forbidden, st)) == RESTART)
        continue;
    if (!error && !*real)
        memcpy(real, "/", 2);
    return error;
}

void pz_path_tidy(char *path)
{
    char *out = path;

    for (const char *at = path; *(at += strspn(at, "/"));) {
        size_t length = strcspn(at, "/");
        if (length == 2 && at[0] == '.' && at[1] == '.') {
            while (out > path && *--out != '/')
                continue;
        } else if (length > 1 || at[0] != '.') {
            *out++ = '/';
            memmove(out, at, length);
            out += length;
        }
        at += length;
    }
    if (out == path)
        *out++ = '/';
    *out = '\0';
}

const char *pz_path_below(const char *folder, const char *path)
{
    size_t length = folder[1] ? strlen(folder) : 0;

    if (strncmp(folder, path, length) != 0 || (path[length] != '/' && path[length] != '\0'))
        return NULL;
    return path + length + (path[length] == '/');
}

char *pz_path_join(const char *folder, const char *name)
{
    return pz_text_format("%s/%s", folder[1] ? folder : "", name);
}

char *pz_path_parent(const char *path)
{
    size_t length = (size_t)(strrchr(path, '/') - path);

    return strndup(path, length ? length : 1);
}
