#include "formats/hdf5/client/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/counters.h"
#include "base/wait.h"
#include "formats/hdf5/client/program.h"

/* A killed worker is gone within milliseconds, unless dead storage holds it. */
enum { REAP_MS = 500, REAP_POLL_US = 200 };

void pz_program_open(struct pz_program *program)
{
    char path[PATH_MAX];

    program->fd = -1;
    if (pz_hdf5_program_find(path, &program->absence) != PZ_OK)
        return;
    /* Above the numbers that a new worker's descriptors are copied to. */
    int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0 || (program->fd = fcntl(fd, F_DUPFD_CLOEXEC, PZ_WORKER_DESCRIPTORS)) < 0)
        pz_error_set(&program->absence, PZ_IO, errno, "cannot open %s", path);
    if (fd >= 0)
        close(fd);
}

static void close_all(const int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
}

/* Returns an errno value. `given` become the worker's descriptors from PZ_WORKER_SOCKET on. */
static int plan_descriptors(posix_spawn_file_actions_t *actions, int *given)
{
    for (int i = 0; i < PZ_PROCESS_DESCRIPTORS; i++) {
        if (given[i] < PZ_WORKER_DESCRIPTORS) { /* dup2() of another could overwrite it */
            int moved = fcntl(given[i], F_DUPFD_CLOEXEC, PZ_WORKER_DESCRIPTORS);
            if (moved < 0)
                return errno;
            close(given[i]);
            given[i] = moved;
        }
        int failure = posix_spawn_file_actions_adddup2(actions, given[i], PZ_WORKER_SOCKET + i);
        if (failure)
            return failure;
    }
    return 0;
}

static int spawn(pid_t *pid, const struct pz_program *program, int *given)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    /* In a group of its own, the terminal's Ctrl-C and Ctrl-Z pass it by. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);

    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", program->fd);
    int failure = plan_descriptors(&actions, given);
    if (!failure)
        failure = posix_spawn(pid, path, &actions, &attributes, program->arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* Returns its wait status, or -1. A process that dead storage holds in the kernel keeps `pid`. */
static int reap(struct pz_process *process)
{
    uint64_t deadline = pz_now_ms() + REAP_MS;
    while (process->pid != 0 && pz_now_ms() < deadline) {
        int status = -1;
        if (waitpid(process->pid, &status, WNOHANG) != 0) {
            process->pid = 0;
            return status;
        }
        usleep(REAP_POLL_US);
    }
    return -1;
}

enum pz_status pz_process_start(struct pz_process *process, const struct pz_program *program,
                                struct pz_error *err)
{
    if (process->running)
        return PZ_OK;
    if (program->fd < 0)
        return pz_fail(err, PZ_IO, "%s", program->absence.text);
    reap(process);

    int sockets[2] = {-1, -1}, lifeline[2] = {-1, -1};
    int shared = memfd_create("pzfs-worker", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int its_shared = -1;
    bool ready = shared >= 0 && ftruncate(shared, PZ_SHARED_DATA) == 0 &&
                 fcntl(shared, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0 &&
                 (its_shared = fcntl(shared, F_DUPFD_CLOEXEC, PZ_WORKER_DESCRIPTORS)) >= 0 &&
                 socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0 &&
                 pipe2(lifeline, O_CLOEXEC) == 0;
    int given[PZ_PROCESS_DESCRIPTORS] = {sockets[1], its_shared, lifeline[0]};
    int kept[PZ_PROCESS_DESCRIPTORS] = {sockets[0], shared, lifeline[1]};
    pid_t pid = 0;
    int failure = ready ? spawn(&pid, program, given) : errno;
    close_all(given, PZ_COUNT(given));
    if (failure) {
        close_all(kept, PZ_COUNT(kept));
        bool is_shortage = pz_status_of_errno(failure) == PZ_NO_MEMORY;
        pz_error_set(err, is_shortage ? PZ_NO_MEMORY : PZ_IO, failure,
                     "cannot start an HDF5 worker");
        return pz_error_status(err);
    }
    *process = (struct pz_process){pid, true, kept[0], kept[1], kept[2], 0};
    pz_count(PZ_WORKER_STARTS, 1);
    return PZ_OK;
}

int pz_process_end(struct pz_process *process)
{
    if (process->running) {
        siginfo_t info;
        /* Where SIGCHLD is ignored, the number of a dead worker may be another process's now. */
        if (waitid(P_PID, (id_t)process->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0)
            kill(process->pid, SIGKILL);
        close_all((int[]){process->socket, process->shared, process->lifeline},
                  PZ_PROCESS_DESCRIPTORS);
        process->running = false;
    }
    return reap(process);
}
