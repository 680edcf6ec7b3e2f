/* The life of a mount: from libfuse's options to the signal that ends it. */
#include "fs/mount.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/log.h"
#include "base/text.h"
#include "base/wait.h"
#include "fs/fuse/session.h"

/* Buffers that are kept for replies: eight of the largest that the kernel asks for. */
#define REPLY_POOL_BYTES (8 * PZ_MIB)

/* Time for the requests in progress to be answered before the device is closed under them. */
enum { LAST_REPLIES_MS = 1000 };

/* libfuse's logger and signal handlers take no argument, and a process has one mount. */
static struct pz_error *mount_messages;
static struct pz_mount *serving;

/* Before 3.7, libfuse writes its messages to standard error itself. */
#if PZ_FUSE_MINOR >= 7
PZ_PRINTF(2, 0) static void on_log(enum fuse_log_level level, const char *format, va_list args)
{
    struct pz_error line = {.status = PZ_IO};

    if (level > FUSE_LOG_WARNING) {
        vfprintf(stderr, format, args); /* -o debug */
        return;
    }
    vsnprintf(line.text, sizeof line.text, format, args);
    line.text[strcspn(line.text, "\n")] = '\0';
    if (mount_messages) {
        /* libfuse writes some messages in several pieces. */
        size_t used = strlen(mount_messages->text);
        snprintf(mount_messages->text + used, sizeof mount_messages->text - used, "%s", line.text);
    } else {
        pz_log(&line);
    }
}
#endif

static bool build_arguments(const struct pz_mount_settings *settings, struct fuse_args *args)
{
    char *options = NULL, *name = pz_text_format("fsname=%s", settings->source);
    bool built = name && fuse_opt_add_opt_escaped(&options, name) == 0 &&
                 fuse_opt_add_opt(&options, "subtype=pzfs") == 0;

    if (built && settings->fuse_options && *settings->fuse_options)
        built = fuse_opt_add_opt(&options, settings->fuse_options) == 0;
    if (built && settings->allow_other)
        built = fuse_opt_add_opt(&options, "allow_other,default_permissions") == 0;
    built = built && fuse_opt_add_opt(&options, "ro") == 0 && fuse_opt_add_arg(args, "pzfs") == 0 &&
            fuse_opt_add_arg(args, "-o") == 0 && fuse_opt_add_arg(args, options) == 0;
    free(options);
    free(name);
    return built;
}

static enum pz_status start_session(struct pz_mount *mount,
                                    const struct pz_mount_settings *settings, struct pz_error *err)
{
    static const struct fuse_opt also_ours[] = {
        {"max_read=%u", offsetof(struct pz_mount, max_read), 0},
        FUSE_OPT_KEY("max_read=", FUSE_OPT_KEY_KEEP),
        FUSE_OPT_END,
    };
    struct fuse_args args = FUSE_ARGS_INIT(0, NULL);
    struct pz_error messages = {0};
    enum pz_status status = PZ_OK;

    mount_messages = &messages;
#if PZ_FUSE_MINOR >= 7
    fuse_set_log_func(on_log);
#endif
    if (!mount->replies || !mount->prefetch || !build_arguments(settings, &args))
        status = pz_fail_memory(err);
    else if (fuse_opt_parse(&args, mount, also_ours, NULL) != 0 ||
             !(mount->session =
                   fuse_session_new(&args, &pz_fuse_operations, sizeof pz_fuse_operations, mount)))
        status = pz_fail(err, PZ_USAGE, "%s",
                         *messages.text ? messages.text : "libfuse refuses an option");
    else if (fuse_session_mount(mount->session, settings->mountpoint) != 0)
        status = pz_fail(err, PZ_IO, "cannot mount on %s%s%s", settings->mountpoint,
                         *messages.text ? ": " : "", messages.text);
    mount_messages = NULL;
    mount->mounted = status == PZ_OK;
    fuse_opt_free_args(&args);
    return status;
}

static void on_signal(int number)
{
    int saved = errno;

    (void)number;
    serving->stopping = true;
    sem_post(&serving->wakeup);
    errno = saved;
}

static void handle_signals(void (*handler)(int))
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};

    for (size_t i = 0; i < PZ_COUNT(numbers); i++) {
        struct sigaction before;
        /* nohup ignores SIGHUP so that the mount outlives the terminal. */
        sigaction(numbers[i], NULL, &before);
        if (numbers[i] != SIGHUP || before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &(struct sigaction){.sa_handler = handler}, NULL);
    }
    signal(SIGPIPE, SIG_IGN);
}

enum pz_status pz_mount_new(struct pz_tree *tree, const struct pz_mount_settings *settings,
                            struct pz_mount **out, struct pz_error *err)
{
    struct pz_mount *mount = calloc(1, sizeof *mount);

    if (!mount)
        return pz_fail_memory(err);
    mount->tree = tree;
    mount->direct_io = settings->direct_io;
    mount->uid = getuid();
    mount->gid = settings->gid;
    mount->umask = settings->umask;
    mount->replies = pz_pool_new(REPLY_POOL_BYTES);
    mount->prefetch = pz_directory_prefetch_new(tree);
    pz_inodes_init(&mount->inodes, pz_tree_root(tree));
    sem_init(&mount->wakeup, 0, 0);
    /* From here on a signal must lead to an unmount. */
    serving = mount;
    handle_signals(on_signal);

    enum pz_status status = start_session(mount, settings, err);
    if (status == PZ_OK)
        *out = mount;
    else
        pz_mount_free(mount);
    return status;
}

static void unmount(struct pz_mount *mount)
{
    if (mount->mounted)
        fuse_session_unmount(mount->session);
    mount->mounted = false;
}

enum pz_status pz_mount_serve(struct pz_mount *mount, void (*ready)(void *arg), void *arg,
                              struct pz_error *err)
{
    int error = pz_calls_start(&mount->calls);

    if (!error && (error = pz_loop_start(&mount->loop, mount->session, &mount->wakeup)))
        pz_calls_stop(&mount->calls);
    if (error)
        return pz_fail_errno(err, error, "cannot start a thread");

    while (!mount->stopping && !mount->loop.ended) {
        sem_wait(&mount->wakeup);
        if (mount->contacted && ready) {
            ready(arg);
            ready = NULL;
        }
        pz_inodes_prune(mount);
    }
    mount->stopping = true;
    error = pz_loop_stop(&mount->loop);
    pz_loop_wait(&mount->loop, pz_now_ms() + LAST_REPLIES_MS);
    pz_calls_stop(&mount->calls);
    unmount(mount);
    return error ? pz_fail_errno(err, error, "serving the mount failed") : PZ_OK;
}

void pz_mount_free(struct pz_mount *mount)
{
    if (!mount)
        return;
    unmount(mount);
    pz_catalog_stop(pz_tree_catalog(mount->tree));
    pz_loop_wait(&mount->loop, UINT64_MAX);
    handle_signals(SIG_DFL);
    if (mount->session)
        fuse_session_destroy(mount->session);
    pz_directory_prefetch_free(mount->prefetch);
    pz_retries_clear(&mount->retries);
    pz_inodes_clear(&mount->inodes);
    pz_pool_free(mount->replies);
    sem_destroy(&mount->wakeup);
    free(mount);
}
