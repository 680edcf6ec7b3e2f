/* pzfs run SOURCE -- COMMAND...: a mount that lasts as long as one command. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/text.h"
#include "base/wait.h"
#include "cli/arguments/arguments.h"
#include "cli/arguments/paths.h"
#include "cli/commands/command.h"
#include "cli/mount/daemon.h"
#include "cli/mount/mountpoint.h"
#include "cli/mount/namespace.h"

/* The exit statuses that shells use. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };
enum { DAEMON_GRACE_MS = 10000, DAEMON_POLL_US = 1000 };

/* Batch schedulers warn of a time limit with any of these. */
static const int passed_on[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU};

struct job {
    char **command;
    sigset_t awaited, inherited_mask;
    int wait_status;
    bool mount_refused, gpu_misled;
};

static int become_command(const struct job *job, const char *mountpoint, pid_t parent)
{
    struct pz_error err;

    /* SIGKILL cannot be caught and passed on, so the kernel sends it when pzfs dies. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        return EXIT_CANNOT_RUN;
    if (sigprocmask(SIG_SETMASK, &job->inherited_mask, NULL) == 0 &&
        setenv("PZFS_MOUNT", mountpoint, 1) == 0)
        execvp(job->command[0], job->command);

    int number = errno;
    pz_error_set(&err, PZ_IO, number, "cannot run %s", job->command[0]);
    pz_command_report(&err);
    return number == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static enum pz_status run_command(struct job *job, const char *mountpoint, struct pz_error *err)
{
    pid_t parent = getpid();
    pid_t child = fork();

    if (child < 0)
        return pz_fail_errno(err, errno, "cannot run %s", job->command[0]);
    if (child == 0)
        _exit(become_command(job, mountpoint, parent));

    while (waitpid(child, &job->wait_status, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigwaitinfo(&job->awaited, &info);
        /* A key that was typed at the terminal has reached the command already. */
        bool typed = (number == SIGINT || number == SIGQUIT) && info.si_code == SI_KERNEL;

        if (number > 0 && number != SIGCHLD && !typed)
            kill(child, number);
    }
    return PZ_OK;
}

/* Returns its wait status. */
static int stop_daemon(pid_t pid, const char *mountpoint)
{
    uint64_t deadline = pz_now_ms() + DAEMON_GRACE_MS;
    int wait_status = 0;

    kill(pid, SIGTERM);
    while (waitpid(pid, &wait_status, WNOHANG) == 0) {
        if (pz_now_ms() > deadline)
            kill(pid, SIGKILL);
        usleep(DAEMON_POLL_US);
    }
    pz_mountpoint_detach(mountpoint); /* in case the daemon was killed */
    return wait_status;
}

static enum pz_status run_in_folder(const struct pz_arguments *arguments, const char *source,
                                    const char *folder, struct job *job, struct pz_error *err)
{
    char *mountpoint;
    pid_t pid;

    PZ_TRY(pz_mountpoint_prepare(folder, source, &mountpoint, err));
    /* The command may ask for all of the card's memory at any moment, so `auto` leaves it alone. */
    struct pz_options options = arguments->options;
    if (options.tree.sources.backend == PZ_BACKEND_AUTO)
        options.tree.sources.backend = PZ_BACKEND_CPU;
    struct pz_daemon daemon = {&options, source, mountpoint, .temporary = true};
    enum pz_status status = pz_daemon_start(&daemon, &pid, err);
    job->mount_refused = status == PZ_DENIED;
    if (status == PZ_OK) {
        status = run_command(job, mountpoint, err);
        int ending = stop_daemon(pid, mountpoint);
        job->gpu_misled = WIFEXITED(ending) && WEXITSTATUS(ending) == PZ_DAEMON_GPU_MISLED;
    }
    free(mountpoint);
    return status;
}

static enum pz_status run_on_source(const struct pz_arguments *arguments, const char *source,
                                    struct job *job, struct pz_error *err)
{
    const char *temporary = getenv("TMPDIR");
    if (!temporary || !*temporary)
        temporary = "/tmp";

    char *folder = pz_text_format("%s/pzfs-XXXXXX", temporary);
    enum pz_status status;

    if (!folder)
        return pz_fail_memory(err);
    if (mkdtemp(folder)) {
        status = run_in_folder(arguments, source, folder, job, err);
        rmdir(folder);
    } else {
        status = pz_fail_errno(err, errno, "cannot make a mount point in %s", temporary);
    }
    free(folder);
    return status;
}

/* Many clusters have no fusermount3, or do not let it gain root. `err` says how that went. */
static enum pz_status run_in_namespace(const struct pz_arguments *arguments, const char *source,
                                       struct job *job, struct pz_error *err)
{
    struct pz_error first = *err, second;

    if (pz_namespace_enter(&second) == PZ_OK) {
        if (run_on_source(arguments, source, job, err) == PZ_OK)
            return PZ_OK;
        if (!job->mount_refused)
            return pz_error_status(err);
        pz_error_set(&second, PZ_DENIED, 0, "mounting in a user namespace is refused too");
    }
    return pz_fail(err, PZ_DENIED, "%s, and %s. " PZ_WITHOUT_FUSE, first.text, second.text);
}

/* From here on a signal waits for the command, so that none can leave the mount behind. */
static void hold_signals(struct job *job)
{
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&job->awaited);
    sigaddset(&job->awaited, SIGCHLD);
    for (size_t i = 0; i < PZ_COUNT(passed_on); i++)
        sigaddset(&job->awaited, passed_on[i]);
    sigprocmask(SIG_BLOCK, &job->awaited, &job->inherited_mask);
}

/* A shell breaks out of a loop only if its child died of the signal. */
static int end_like(int wait_status)
{
    if (WIFEXITED(wait_status))
        return WEXITSTATUS(wait_status);

    int number = WTERMSIG(wait_status);
    sigset_t only;

    prctl(PR_SET_DUMPABLE, 0); /* so that our core does not replace the command's */
    signal(number, SIG_DFL);
    sigemptyset(&only);
    sigaddset(&only, number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    return EXIT_SIGNAL_BASE + number;
}

static enum pz_status run(const struct pz_arguments *arguments, int *exit_status,
                          struct pz_error *err)
{
    struct job job = {.command = arguments->command};
    char *source;

    if (!job.command || !job.command[0])
        return pz_fail(err, PZ_USAGE, "expected SOURCE -- COMMAND...");
    PZ_TRY(pz_arguments_expect(arguments, 1, "a SOURCE before --", err));
    PZ_TRY(pz_path_source(arguments->operands[0], &source, err));

    hold_signals(&job);
    enum pz_status status = run_on_source(arguments, source, &job, err);
    /* No other user could see a mount in the namespace. */
    if (job.mount_refused && !arguments->options.mount.allow_other)
        status = run_in_namespace(arguments, source, &job, err);
    free(source);
    PZ_TRY(status);
    if (job.gpu_misled) {
        pz_error_set(err, PZ_IO, 0, "the card gave wrong bytes, so what %s read " PZ_RETRY_ON_CPU,
                     job.command[0]);
        *exit_status = pz_command_report(err);
    }
    if (job.wait_status != 0 || !job.gpu_misled)
        *exit_status = end_like(job.wait_status);
    return PZ_OK;
}

int pz_command_run(int argc, char **argv)
{
    return pz_arguments_run(argc, argv, PZ_SYNTAX_RUN, run);
}
