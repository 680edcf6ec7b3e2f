#include "pack/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/text.h"

static _Atomic(const char *) path_to_remove;

static void remove_and_die(int number)
{
    const char *path = path_to_remove;
    if (path)
        unlink(path);
    raise(number);
}

static void catch_signals(void)
{
    static const int fatal[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGPIPE,
                                SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU, SIGABRT};
    struct sigaction action = {.sa_handler = remove_and_die, .sa_flags = SA_RESETHAND}, before;
    for (size_t i = 0; i < PZ_COUNT(fatal); i++)
        if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(fatal[i], &action, NULL);
    signal(SIGXFSZ, SIG_IGN); /* The write then fails, with a message. */
}

static enum pz_status cannot_write(const struct pz_atomic_file *file, struct pz_error *err)
{
    return pz_fail_errno(err, errno, "cannot write %s", file->path);
}

enum pz_status pz_atomic_file_open(const char *path, struct pz_atomic_file *out,
                                   struct pz_error *err)
{
    *out = (struct pz_atomic_file){.fd = -1, .path = path};
    uint64_t token;
    if (getrandom(&token, sizeof token, 0) != sizeof token)
        return cannot_write(out, err);
    char *copy = strdup(path);
    out->folder = copy ? strdup(dirname(copy)) : NULL;
    free(copy);
    if (!out->folder)
        return pz_fail_memory(err);
    out->hidden_path = pz_text_format("%s/.pzfs-%016" PRIx64 ".tmp", out->folder, token);
    if (!out->hidden_path)
        return pz_fail_memory(err);
    path_to_remove = out->hidden_path;
    catch_signals();
    out->fd = open(out->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (out->fd < 0 && errno == EOPNOTSUPP)
        out->fd = open(out->hidden_path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
    return out->fd < 0 ? cannot_write(out, err) : PZ_OK;
}

void pz_atomic_file_abandon(struct pz_atomic_file *file)
{
    if (file->hidden_path)
        unlink(file->hidden_path);
    path_to_remove = NULL;
}

/* Returns 0, or -1 with errno set. linkat() cannot replace, so that goes by the hidden name. */
static int take_name(const struct pz_atomic_file *file, bool replace)
{
    if (access(file->hidden_path, F_OK) != 0) {
        char self[32];
        snprintf(self, sizeof self, "/proc/self/fd/%d", file->fd);
        const char *path = replace ? file->hidden_path : file->path;
        int result = linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
        if (result != 0 || !replace)
            return result;
    }
    if (replace)
        return rename(file->hidden_path, file->path);
    int result = renameat2(AT_FDCWD, file->hidden_path, AT_FDCWD, file->path, RENAME_NOREPLACE);
    /* NFS lacks that flag, but has links. */
    return result != 0 && errno == EINVAL ? link(file->hidden_path, file->path) : result;
}

enum pz_status pz_atomic_file_publish(struct pz_atomic_file *file, bool replace,
                                      struct pz_error *err)
{
    if (fsync(file->fd) != 0 || take_name(file, replace) != 0)
        return cannot_write(file, err);
    /* The file is in place whether or not its folder can be read and synced. */
    int folder = open(file->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    return PZ_OK;
}

void pz_atomic_file_close(struct pz_atomic_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    pz_atomic_file_abandon(file);
    free(file->hidden_path);
    free(file->folder);
}
