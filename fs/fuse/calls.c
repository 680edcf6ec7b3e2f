/*
 * Frees readers that want to stop waiting. Once a request has been taken, the kernel holds its
 * sender until the reply, even against SIGKILL, and a stat() on stalled storage may never return.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/wait.h"
#include "fs/fuse/session.h"

#define BIT(number) (UINT64_C(1) << ((number)-1))

/*
 * The kernel reports every signal, even a timer's or a resized window's, and never restarts the
 * call. Programs expect no EINTR from a file, so only a request to end counts. Most signals that
 * will kill the sender show as SIGKILL.
 */
static bool is_told_to_end(pid_t sender)
{
    const uint64_t ending = BIT(SIGKILL) | BIT(SIGINT) | BIT(SIGTERM) | BIT(SIGQUIT) | BIT(SIGABRT);
    uint64_t pending = 0;
    char line[128];

    snprintf(line, sizeof line, "/proc/%d/status", sender);
    FILE *status = fopen(line, "re");
    if (!status)
        return true;
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "SigPnd:", 7) == 0 || strncmp(line, "ShdPnd:", 7) == 0)
            pending |= strtoull(line + 7, NULL, 16);
    fclose(status);
    return pending & ending;
}

bool pz_call_is_unwanted(void *req)
{
    const struct pz_mount *mount = fuse_req_userdata(req);

    return mount->stopping || (fuse_req_interrupted(req) && is_told_to_end(fuse_req_ctx(req)->pid));
}

static bool is_answered(void *call)
{
    return ((const struct pz_call *)call)->answered;
}

void pz_call_begin(struct pz_call *call, fuse_req_t req, fuse_ino_t id)
{
    struct pz_mount *mount = fuse_req_userdata(req);
    struct pz_calls *calls = &mount->calls;
    struct pz_node *node = pz_inodes_node(&mount->inodes, id);

    *call = (struct pz_call){.req = req, .mount = mount, .node = PZ_HOLD(node)};
    pz_set_interrupt_check(is_answered, call);
    pthread_mutex_lock(&calls->lock);
    pz_list_push_back(&calls->open, &call->link);
    if (calls->watcher_idle)
        pthread_cond_signal(&calls->woken);
    pthread_mutex_unlock(&calls->lock);
}

bool pz_call_end(struct pz_call *call)
{
    struct pz_calls *calls = &call->mount->calls;

    pthread_mutex_lock(&calls->lock);
    pz_list_remove(&call->link);
    pthread_mutex_unlock(&calls->lock);
    pz_set_interrupt_check(NULL, NULL);
    PZ_DROP(call->node);
    return !call->answered;
}

static void answer_unwanted(struct pz_calls *calls)
{
    for (struct pz_list *at = calls->open.next; at != &calls->open; at = at->next) {
        struct pz_call *call = PZ_CONTAINER(at, struct pz_call, link);
        if (!call->answered && pz_call_is_unwanted(call->req)) {
            call->answered = true;
            fuse_reply_err(call->req, EINTR);
        }
    }
}

static void *watch(void *arg)
{
    struct pz_calls *calls = arg;

    pthread_mutex_lock(&calls->lock);
    while (!calls->closing) {
        calls->watcher_idle = pz_list_is_empty(&calls->open);
        if (calls->watcher_idle) {
            pthread_cond_wait(&calls->woken, &calls->lock);
            calls->watcher_idle = false;
        }
        /* Even if the call has ended, so that a run of quick ones wakes this thread only once. */
        if (!calls->closing)
            pz_wait(&calls->woken, &calls->lock);
        answer_unwanted(calls);
    }
    pthread_mutex_unlock(&calls->lock);
    return NULL;
}

int pz_calls_start(struct pz_calls *calls)
{
    *calls =
        (struct pz_calls){.lock = PTHREAD_MUTEX_INITIALIZER, .woken = PTHREAD_COND_INITIALIZER};
    pz_list_init(&calls->open);
    return pz_start_thread(&calls->watcher, watch, calls);
}

void pz_calls_stop(struct pz_calls *calls)
{
    pthread_mutex_lock(&calls->lock);
    calls->closing = true;
    pthread_cond_signal(&calls->woken);
    pthread_mutex_unlock(&calls->lock);
    pthread_join(calls->watcher, NULL);
}
