/*
 * The threads that take requests. libfuse's own loop ends when one of its threads gets no buffer,
 * and drops the requests that the others have just read, so it cannot outlast a shortage.
 */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/wait.h"
#include "fs/fuse/session.h"

/* A request holds its thread while it waits, so there are far more of them than processors. */
enum { THREADS_MAX = 256, IDLE_THREADS_MAX = 16 };

struct loop {
    struct fuse_session *session;
    pthread_mutex_t lock;
    struct pz_list servers;
    unsigned count, idle;
    bool ending; /* from then on the list is left alone */
    atomic_int error;
    sem_t ended;
};

struct server {
    struct pz_list link;
    struct loop *loop;
    pthread_t thread;
    struct fuse_buf buffer;
};

static void server_free(struct server *server)
{
    free(server->buffer.mem);
    free(server);
}

static void *serve(void *arg);

/* Called with the lock held. Returns an errno value. */
static int add_server(struct loop *loop)
{
    struct server *server = calloc(1, sizeof *server);

    if (!server)
        return ENOMEM;
    server->loop = loop;
    int error = pz_start_thread(&server->thread, serve, server);
    if (error) {
        free(server);
        return error;
    }
    pz_list_push_back(&loop->servers, &server->link);
    loop->count++;
    loop->idle++;
    return 0;
}

/* Above 0 for a request. Only here can the thread be cancelled. */
static int receive(struct server *server)
{
    for (;;) {
        pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
        int result = fuse_session_receive_buf(server->loop->session, &server->buffer);
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
        if (result != -EINTR && result != -ENOMEM)
            return result;
        if (fuse_session_exited(server->loop->session))
            return 0;
        usleep(PZ_WAIT_SLICE_MS * 1000); /* requests wait in the kernel meanwhile */
    }
}

static void *serve(void *arg)
{
    struct server *server = arg;
    struct loop *loop = server->loop;
    int result;

    while ((result = receive(server)) > 0) {
        pthread_mutex_lock(&loop->lock);
        if (--loop->idle == 0 && loop->count < THREADS_MAX && !loop->ending)
            add_server(loop);
        pthread_mutex_unlock(&loop->lock);

        fuse_session_process_buf(loop->session, &server->buffer);

        pthread_mutex_lock(&loop->lock);
        bool is_spare = loop->idle >= IDLE_THREADS_MAX && !loop->ending;
        if (is_spare) {
            pz_list_remove(&server->link);
            loop->count--;
        } else {
            loop->idle++;
        }
        pthread_mutex_unlock(&loop->lock);
        if (is_spare) {
            pthread_detach(pthread_self());
            server_free(server);
            return NULL;
        }
        if (fuse_session_exited(loop->session))
            break;
    }
    if (result < 0)
        loop->error = -result;
    fuse_session_exit(loop->session);
    sem_post(&loop->ended);
    return NULL;
}

int pz_loop_run(struct fuse_session *session)
{
    struct loop loop = {.session = session, .lock = PTHREAD_MUTEX_INITIALIZER};

    pz_list_init(&loop.servers);
    sem_init(&loop.ended, 0, 0);
    pthread_mutex_lock(&loop.lock);
    loop.error = add_server(&loop);
    pthread_mutex_unlock(&loop.lock);
    while (!loop.error && !fuse_session_exited(session))
        sem_wait(&loop.ended);

    pthread_mutex_lock(&loop.lock);
    loop.ending = true;
    pthread_mutex_unlock(&loop.lock);
    for (struct pz_list *at = loop.servers.next, *next; at != &loop.servers; at = next) {
        struct server *server = PZ_CONTAINER(at, struct server, link);
        next = at->next;
        pthread_cancel(server->thread);
        pthread_join(server->thread, NULL);
        server_free(server);
    }
    sem_destroy(&loop.ended);
    return loop.error;
}
