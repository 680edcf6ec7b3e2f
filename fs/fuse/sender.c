/* Whether the program that sent a request still wants the answer. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/wait.h"
#include "fs/fuse/session.h"

#define BIT(number) (UINT64_C(1) << ((number)-1))

enum {
    /* Reading /proc takes tens of microseconds, which quick requests must not pay. */
    LOOK_EVERY_MS = 5,
    /* Longer than a healthy call lasts, and yet a killed reader must be let go in the end. */
    UNSEEN_PATIENCE_MS = 30000,
};

enum sender_state { UNSEEN, WAITING, TOLD_TO_END, GONE };

/* Most signals that will kill a process show as SIGKILL. These others may have handlers. */
static const uint64_t ENDING_SIGNALS =
    BIT(SIGKILL) | BIT(SIGINT) | BIT(SIGTERM) | BIT(SIGQUIT) | BIT(SIGABRT);

/* After `unshare --pid`, /proc may still number processes as the outer namespace does. */
static bool proc_is_ours(void)
{
    char self[16] = "";

    return readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid();
}

static bool is_reaped(pid_t pid)
{
    return pid != 0 && kill(pid, 0) != 0 && errno == ESRCH;
}

/* The kernel gives 0 for a sender outside our PID namespace, and `hidepid` hides other users. */
static enum sender_state look_at(pid_t pid)
{
    enum sender_state state = WAITING;
    char line[128];

    if (pid == 0)
        return UNSEEN;
    if (is_reaped(pid))
        return GONE;
    snprintf(line, sizeof line, "/proc/%d/status", pid);
    FILE *status = proc_is_ours() ? fopen(line, "re") : NULL;
    if (!status)
        return UNSEEN;
    while (state == WAITING && fgets(line, sizeof line, status)) {
        if (strncmp(line, "State:\tZ", 8) == 0)
            state = GONE;
        else if ((strncmp(line, "SigPnd:", 7) == 0 || strncmp(line, "ShdPnd:", 7) == 0) &&
                 (strtoull(line + 7, NULL, 16) & ENDING_SIGNALS))
            state = TOLD_TO_END;
    }
    fclose(status);
    return state;
}

struct pz_sender pz_sender_of(fuse_req_t req, bool is_retried)
{
    return (struct pz_sender){.req = req, .is_retried = is_retried, .looked_ms = pz_now_ms()};
}

/*
 * The kernel reports every signal, even a timer's or a resized window's, and never restarts the
 * call. Programs expect no EINTR from a file, so only a signal that asks them to end counts.
 */
static bool has_given_up(struct pz_sender *sender)
{
    bool is_signalled = fuse_req_interrupted(sender->req);

    if (!is_signalled && !sender->is_retried)
        return false;
    enum sender_state state = look_at(fuse_req_ctx(sender->req)->pid);
    if (!is_signalled)
        return state == GONE;
    if (!sender->signalled_ms)
        sender->signalled_ms = sender->looked_ms;
    return state == UNSEEN ? sender->looked_ms - sender->signalled_ms >= UNSEEN_PATIENCE_MS
                           : state != WAITING;
}

bool pz_sender_gave_up(void *arg)
{
    struct pz_sender *sender = arg;
    const struct pz_mount *mount = fuse_req_userdata(sender->req);
    uint64_t now = pz_now_ms();

    /* This much is cheap enough to ask every time. */
    sender->gave_up |= sender->is_retried && is_reaped(fuse_req_ctx(sender->req)->pid);
    if (!sender->gave_up && now - sender->looked_ms >= LOOK_EVERY_MS) {
        sender->looked_ms = now;
        sender->gave_up = has_given_up(sender);
    }
    return sender->gave_up || mount->stopping;
}
