/*
 * Frees readers that want to stop waiting. Once a request has been taken, the kernel holds its
 * sender until the reply, even against SIGKILL, and a stat() on stalled storage may never return.
 */
#include <errno.h>

#include "base/arith.h"
#include "base/wait.h"
#include "fs/fuse/session.h"

static bool is_unwanted(void *arg)
{
    const struct pz_call *call = arg;

    return call->answered || call->mount->stopping;
}

void pz_call_begin(struct pz_call *call, fuse_req_t req, fuse_ino_t id)
{
    struct pz_mount *mount = fuse_req_userdata(req);
    struct pz_calls *calls = &mount->calls;
    struct pz_node *node = pz_inodes_node(&mount->inodes, id);

    *call =
        (struct pz_call){.sender = pz_sender_of(req, false), .mount = mount, .node = PZ_HOLD(node)};
    pz_set_interrupt_check(is_unwanted, call);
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
        if (!call->answered && pz_sender_gave_up(&call->sender)) {
            call->answered = true;
            fuse_reply_err(call->sender.req, EINTR);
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
        /* Sleep a slice even if the call is over, so that quick calls do not each wake us. */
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
