/*
 * An open that finds its node out of date answers ESTALE. The kernel then looks the name up and
 * opens it again, but only once, and by then the source may have changed again. So the version that
 * the first open found is kept for the sender's second try.
 */
#include <stdlib.h>

#include "base/wait.h"
#include "fs/fuse/session.h"

enum { KEPT_MS = 1000 }; /* the second try follows at once, unless the sender has been killed */

struct pz_retry {
    struct pz_retry *next;
    pid_t sender;
    uint64_t until_ms;
    struct pz_node *node;
    struct pz_handle *handle;
};

static void free_all(struct pz_retry *retry)
{
    for (struct pz_retry *next; retry; retry = next) {
        next = retry->next;
        pz_handle_close(retry->handle);
        PZ_DROP(retry->node);
        free(retry);
    }
}

void pz_retries_keep(struct pz_retries *retries, pid_t sender, struct pz_node *node,
                     struct pz_handle *handle)
{
    struct pz_retry *retry = malloc(sizeof *retry);

    if (!retry) {
        pz_handle_close(handle);
        PZ_DROP(node);
        return;
    }
    pthread_mutex_lock(&retries->lock);
    *retry = (struct pz_retry){retries->first, sender, pz_now_ms() + KEPT_MS, node, handle};
    retries->first = retry;
    pthread_mutex_unlock(&retries->lock);
}

/* Takes the lock. Returns where the list points at the match, or at nothing. */
static struct pz_retry **find(struct pz_retries *retries, pid_t sender,
                              const struct pz_node *directory, const char *name,
                              struct pz_retry **expired)
{
    struct pz_retry **at = &retries->first;

    pthread_mutex_lock(&retries->lock);
    for (; *at; at = &(*at)->next) {
        const struct pz_node *node = (*at)->node;
        if ((*at)->until_ms < pz_now_ms()) { /* and so have all that follow */
            *expired = *at;
            *at = NULL;
            break;
        }
        if ((*at)->sender == sender && node->parent == directory && strcmp(node->name, name) == 0)
            break;
    }
    return at;
}

struct pz_node *pz_retries_node(struct pz_retries *retries, pid_t sender,
                                const struct pz_node *directory, const char *name)
{
    struct pz_retry *expired = NULL, *retry = *find(retries, sender, directory, name, &expired);
    struct pz_node *node = retry ? PZ_HOLD(retry->node) : NULL;

    pthread_mutex_unlock(&retries->lock);
    free_all(expired);
    return node;
}

struct pz_handle *pz_retries_take(struct pz_retries *retries, pid_t sender,
                                  const struct pz_node *node)
{
    struct pz_retry *expired = NULL,
                    **at = find(retries, sender, node->parent, node->name, &expired);
    struct pz_retry *retry = *at;
    struct pz_handle *handle = NULL;

    if (retry) {
        *at = retry->next;
        retry->next = expired;
        expired = retry;
    }
    if (retry && retry->node->stamp == node->stamp && retry->node->kind == node->kind) {
        handle = retry->handle;
        retry->handle = NULL;
    }
    pthread_mutex_unlock(&retries->lock);
    free_all(expired);
    return handle;
}

void pz_retries_clear(struct pz_retries *retries)
{
    free_all(retries->first);
}
