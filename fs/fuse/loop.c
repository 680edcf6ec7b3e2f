/*
 * The threads that take requests. libfuse's own loop ends when one of its threads gets no buffer,
 * and drops the requests that the others have just read, so it cannot outlast a shortage.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/wait.h"
#include "fs/fuse/session.h"

enum {
    /* A request holds its thread while it waits, so there are far more of them than processors. */
    THREADS_MAX = 512,
    /* Each keeps a buffer of 1 MiB, so those left over from a burst end. */
    IDLE_THREADS_MAX = 16,
    /* Ignored by default, so catching it takes nothing away from the user. */
    WAKE_SIGNAL = SIGURG,
};

struct listed_thread {
    struct pz_list link;
    pthread_t id;
};

static void *serve(void *arg);

/* Called with the lock held. Returns an errno value. */
static int add_thread(struct pz_loop *loop)
{
    pthread_t thread;
    int error = pz_start_thread(&thread, serve, loop);

    if (error)
        return error;
    pthread_detach(thread);
    loop->count++;
    loop->idle++;
    return 0;
}

/* Above 0 for a request, 0 when the loop is over, and otherwise minus an errno value. */
static int receive(struct pz_loop *loop, struct fuse_buf *buffer)
{
    while (!loop->stopping && !fuse_session_exited(loop->session)) {
        int result = fuse_session_receive_buf(loop->session, buffer);
        if (result == -ENOMEM)
            usleep(PZ_WAIT_SLICE_MS * 1000); /* requests wait in the kernel meanwhile */
        else if (result != -EINTR && result != -EAGAIN)
            return result;
    }
    return 0;
}

/* Serves one request. Called with the lock held; false if the thread should end. */
static bool take_turn(struct pz_loop *loop, struct fuse_buf *buffer)
{
    pthread_mutex_unlock(&loop->lock);
    int result = receive(loop, buffer);
    pthread_mutex_lock(&loop->lock);
    if (result <= 0) {
        if (result < 0)
            loop->error = -result;
        loop->ended = true;
        sem_post(loop->on_end);
        return false;
    }
    if (--loop->idle == 0 && loop->count < THREADS_MAX)
        add_thread(loop);
    pthread_mutex_unlock(&loop->lock);
    fuse_session_process_buf(loop->session, buffer);
    pthread_mutex_lock(&loop->lock);
    return ++loop->idle <= IDLE_THREADS_MAX;
}

static void *serve(void *arg)
{
    struct pz_loop *loop = arg;
    struct listed_thread self = {.id = pthread_self()};
    struct fuse_buf buffer = {0};
    sigset_t wake;

    sigemptyset(&wake);
    sigaddset(&wake, WAKE_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &wake, NULL);
    pthread_mutex_lock(&loop->lock);
    pz_list_push_back(&loop->threads, &self.link);
    while (take_turn(loop, &buffer))
        continue;
    free(buffer.mem);
    pz_list_remove(&self.link);
    loop->idle--;
    if (--loop->count == 0)
        pthread_cond_signal(&loop->emptied);
    pthread_mutex_unlock(&loop->lock);
    return NULL;
}

static void on_wake(int number)
{
    (void)number;
}

int pz_loop_start(struct pz_loop *loop, struct fuse_session *session, sem_t *on_end)
{
    loop->session = session;
    loop->on_end = on_end;
    pz_list_init(&loop->threads);
    sigaction(WAKE_SIGNAL, &(struct sigaction){.sa_handler = on_wake}, NULL);
    pthread_mutex_lock(&loop->lock);
    int error = add_thread(loop);
    pthread_mutex_unlock(&loop->lock);
    return error;
}

int pz_loop_stop(struct pz_loop *loop)
{
    int device = fuse_session_fd(loop->session);

    /* The signal ends a read() that is asleep, and O_NONBLOCK one that has yet to begin. */
    loop->stopping = true;
    fcntl(device, F_SETFL, fcntl(device, F_GETFL) | O_NONBLOCK);
    pthread_mutex_lock(&loop->lock);
    for (struct pz_list *at = loop->threads.next; at != &loop->threads; at = at->next)
        pthread_kill(PZ_CONTAINER(at, struct listed_thread, link)->id, WAKE_SIGNAL);
    int error = loop->error;
    pthread_mutex_unlock(&loop->lock);
    return error;
}

void pz_loop_wait(struct pz_loop *loop, uint64_t until_ms)
{
    pthread_mutex_lock(&loop->lock);
    while (loop->count > 0 && pz_now_ms() < until_ms)
        pz_wait(&loop->emptied, &loop->lock);
    pthread_mutex_unlock(&loop->lock);
}
