#include "cli/mount/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/inherited.h"
#include "base/log.h"
#include "cli/commands/command.h"
#include "cli/mount/mountpoint.h"

/* Where a new daemon keeps the pipe to its parent. Every descriptor above it is closed. */
enum { REPORT_FD = STDERR_FILENO + 1 };

/* Tidying up is usually over in milliseconds, but it waits for every call on storage. */
enum { TIDY_UP_SECONDS = 3 };

static volatile sig_atomic_t exit_status = PZ_EXIT_OK; /* if serving itself did not fail */

/* The pipe carries one struct pz_error, which is smaller than PIPE_BUF and so arrives whole. */
static void report(int *fd, const struct pz_error *outcome)
{
    if (*fd < 0)
        return;
    (void)!write(*fd, outcome, sizeof *outcome);
    close(*fd);
    *fd = -1;
}

static void report_ready(void *fd)
{
    report(fd, &(struct pz_error){.status = PZ_OK});
}

static void exit_untidily(int number)
{
    static const char message[] = "pzfs: ending without waiting any longer for storage\n";

    (void)number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(exit_status);
}

/* libfuse looks in one folder first, and then along the PATH. */
static bool has_fusermount(void)
{
    char path[PATH_MAX];

    for (const char *list = getenv("PATH"); list && *list; list += *list == ':') {
        int length = (int)strcspn(list, ":");
        snprintf(path, sizeof path, "%.*s/fusermount3", length, list);
        if (access(path, X_OK) == 0)
            return true;
        list += length;
    }
    return access("/usr/bin/fusermount3", X_OK) == 0;
}

static enum pz_status explain_refusal(const struct pz_daemon *daemon, struct pz_error *err)
{
    /* With those words libfuse reports any failure but a want of privilege. */
    if (!strstr(err->text, "mount failed") && !has_fusermount())
        return pz_fail(
            err, PZ_DENIED, "cannot mount: there is no fusermount3 that you may run%s",
            daemon->temporary ? "" : ". It is in the package fuse3; 'pzfs run' can do without");
    return err->status = PZ_DENIED;
}

static enum pz_status serve_tree(const struct pz_daemon *daemon, struct pz_tree *tree,
                                 int *report_fd, struct pz_error *err)
{
    struct pz_mount_settings settings = daemon->options->mount;
    struct pz_mount *mount;

    settings.source = daemon->source;
    settings.mountpoint = daemon->mountpoint;
    pz_mountpoint_hold(daemon->mountpoint);
    if (pz_mount_new(tree, &settings, &mount, err) != PZ_OK)
        return err->status == PZ_IO ? explain_refusal(daemon, err) : pz_error_status(err);
    if (*report_fd >= 0)
        dup2(STDOUT_FILENO, STDERR_FILENO);

    enum pz_status status = pz_mount_serve(mount, report_ready, report_fd, err);
    if (daemon->temporary)
        rmdir(daemon->mountpoint); /* now, since we may not get to the end */
    if (daemon->temporary && pz_command_gpu_misled(pz_tree_catalog(tree)->cache))
        exit_status = PZ_DAEMON_GPU_MISLED;
    signal(SIGALRM, exit_untidily);
    alarm(TIDY_UP_SECONDS);
    pz_mount_free(mount);
    return status;
}

static enum pz_status serve(const struct pz_daemon *daemon, int *report_fd, struct pz_error *err)
{
    struct pz_tree_settings settings = daemon->options->tree;
    struct pz_tree *tree;

    settings.sources.source = daemon->source;
    settings.sources.mountpoint = daemon->mountpoint;
    pz_command_raise_file_limit();
    /*
     * Each of malloc's arenas holds on to the most that it ever used, so have few of them, and keep
     * large blocks out of them. With under three, threads that describe datasets queue for one.
     */
    mallopt(M_ARENA_MAX, 3 + (int)settings.sources.threads / 4);
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    pz_command_ignore_warnings();
    PZ_TRY(pz_tree_new(&settings, &tree, err));

    /* A working directory would keep its filesystem busy. The tree has noted where it was. */
    enum pz_status status = chdir("/") == 0 ? serve_tree(daemon, tree, report_fd, err)
                                            : pz_fail_errno(err, errno, "cannot change to /");
    pz_tree_free(tree);
    alarm(0);
    return status;
}

enum pz_status pz_daemon_serve(const struct pz_daemon *daemon, struct pz_error *err)
{
    int nobody = -1;

    pz_log_set_echo(PZ_LOG_STDERR);
    return serve(daemon, &nobody, err);
}

/* Lets go of all that was inherited, so that no terminal, pipeline or `$(...)` waits for us. */
static bool detach(int report_fd, int messages_fd)
{
    int null = open("/dev/null", O_RDWR);
    sigset_t none;

    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        dup2(messages_fd, STDERR_FILENO) < 0 || dup2(report_fd, REPORT_FD) < 0 ||
        !pz_close_from(REPORT_FD + 1))
        return false;
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&none);
    return sigprocmask(SIG_SETMASK, &none, NULL) == 0 && setsid() >= 0 &&
           fcntl(REPORT_FD, F_SETFD, FD_CLOEXEC) == 0;
}

static int be_daemon(const struct pz_daemon *daemon, pid_t parent)
{
    int report_fd = REPORT_FD;
    struct pz_error err;
    enum pz_status status = PZ_OK;

    pz_log_set_echo(PZ_LOG_SYSLOG);
    if (!daemon->temporary || (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == parent))
        status = serve(daemon, &report_fd, &err);
    if (daemon->temporary)
        rmdir(daemon->mountpoint);
    if (status == PZ_OK)
        return exit_status;
    if (report_fd < 0)
        pz_log(&err);
    report(&report_fd, &err);
    return PZ_EXIT_FAILURE;
}

/* After a refusal they become part of `err`, for a caller that has another way to try. */
static void relay_messages(int fd, enum pz_status status, struct pz_error *err)
{
    char text[4096] = "";

    if (pread(fd, text, sizeof text - 1, 0) <= 0)
        return;
    if (status != PZ_DENIED) {
        fputs(text, stderr);
        return;
    }
    size_t used = strlen(err->text);
    if (has_fusermount())
        snprintf(err->text + used, sizeof err->text - used, " (%.*s)", (int)strcspn(text, "\n"),
                 text);
}

static enum pz_status await_report(pid_t child, int fd, struct pz_error *err)
{
    if (TEMP_FAILURE_RETRY(read(fd, err, sizeof *err)) != sizeof *err)
        pz_error_set(err, PZ_IO, 0, "the daemon ended before the mount was ready");
    if (err->status != PZ_OK)
        waitpid(child, NULL, 0);
    return err->status;
}

enum pz_status pz_daemon_start(const struct pz_daemon *daemon, pid_t *out, struct pz_error *err)
{
    /* What fusermount3 prints goes to a file, since it may live on and would hold a pipe open. */
    int messages = memfd_create("pzfs-messages", MFD_CLOEXEC);
    int ends[2] = {-1, -1};
    pid_t parent = getpid();
    enum pz_status status = PZ_OK;

    if (messages < 0 || pipe2(ends, O_CLOEXEC) != 0 || (*out = fork()) < 0)
        status = pz_fail_errno(err, errno, "cannot start the daemon");
    else if (*out == 0)
        exit(detach(ends[1], messages) ? be_daemon(daemon, parent) : PZ_EXIT_FAILURE);
    close(ends[1]);
    if (status == PZ_OK)
        status = await_report(*out, ends[0], err);
    relay_messages(messages, status, err);
    close(ends[0]);
    close(messages);
    return status;
}
