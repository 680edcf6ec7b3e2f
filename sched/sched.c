/*
 * The team is one OpenMP region that lasts as long as the scheduler. Its first thread is the
 * monitor, which takes processors back from calls that drag on, and adds a plain thread whenever
 * all the others are paused.
 */
#include "sched/sched.h"

#include <omp.h>
#include <sched.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/machine.h"
#include "base/wait.h"

enum {
    /* Room for some thirty devices that have all stopped answering. */
    ADDED_THREADS_MAX = 1024,
    /* A read from the page cache is quicker than this, and one over a network is not. */
    SLOW_NS = 250 * 1000,
    /* While it finds nothing slow, the monitor looks ever less often, down to this. */
    LOOK_NS_MAX = 8 * 1000 * 1000,
};

#define TAKEN UINT64_MAX

struct thread {
    struct pz_sched *sched;
    struct pz_list in_all, in_line; /* the second while it sleeps, or waits to resume */
    pthread_cond_t woken;           /* when it is out of that line */
    struct pz_task *task;
    unsigned pauses;
    /* 0 while it computes, TAKEN once it has no processor, and else when a slow pause began. */
    _Atomic uint64_t paused_ns;
};

struct pz_sched {
    struct pz_parallel parallel;
    unsigned threads;
    pthread_mutex_t lock; /* no other lock is taken under it */
    struct pz_list queues[PZ_PRIORITY_COUNT];
    struct pz_list all, sleepers, resumers;
    /* These change under the lock, and are also read without it. */
    atomic_uint computing, resuming, queued[PZ_PRIORITY_COUNT];
    pthread_cond_t changed; /* the team has started, or a task has stopped running */
    pthread_cond_t monitor_woken;
    bool started, monitor_idle, stopping;
    int starting; /* threads that have yet to arrive */
    unsigned added_count;
    pthread_t leader, added[ADDED_THREADS_MAX];
};

static _Thread_local struct thread *self; /* while it runs a task */

static unsigned queued_up_to(const struct pz_sched *sched, enum pz_priority priority)
{
    unsigned count = 0;
    for (enum pz_priority at = 0; at <= priority; at++)
        count += sched->queued[at];
    return count;
}

static bool is_backed_up(const struct pz_sched *sched)
{
    return sched->resuming || queued_up_to(sched, PZ_PRIORITY_AHEAD);
}

static void dequeue(struct pz_sched *sched, struct pz_task *task)
{
    pz_list_remove(&task->link);
    sched->queued[task->priority]--;
    task->queued = false;
}

static struct pz_task *first_task(struct pz_sched *sched)
{
    enum pz_priority at = 0;

    while (at + 1 < PZ_PRIORITY_COUNT && !sched->queued[at])
        at++;
    return PZ_CONTAINER(sched->queues[at].next, struct pz_task, link);
}

static struct thread *wake_first(struct pz_list *line)
{
    struct thread *thread = PZ_CONTAINER(line->next, struct thread, in_line);
    pz_list_remove(&thread->in_line);
    pthread_cond_signal(&thread->woken);
    return thread;
}

/* Hands out the free processors. Work that has begun goes first, since it holds memory. */
static void dispatch(struct pz_sched *sched)
{
    for (; sched->computing < sched->threads && is_backed_up(sched); sched->computing++) {
        if (sched->resuming) {
            sched->resuming--;
            wake_first(&sched->resumers);
        } else if (pz_list_is_empty(&sched->sleepers)) {
            pthread_cond_signal(&sched->monitor_woken);
            return;
        } else {
            struct pz_task *task = wake_first(&sched->sleepers)->task = first_task(sched);
            dequeue(sched, task);
            task->running++;
        }
    }
    if (sched->monitor_idle && is_backed_up(sched))
        pthread_cond_signal(&sched->monitor_woken);
}

static void wait_in_line(struct thread *thread)
{
    dispatch(thread->sched);
    while (!pz_list_is_empty(&thread->in_line))
        pthread_cond_wait(&thread->woken, &thread->sched->lock);
}

/*
 * A thread that wakes to decode must not push aside the reader or the thread that answers it, since
 * those take turns and each delay adds up. Its share of the processor stays the same.
 */
static void wake_without_preempting(void)
{
    if (sched_getscheduler(0) == SCHED_OTHER)
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
}

static void *work(void *arg)
{
    struct pz_sched *sched = arg;
    struct thread thread = {.sched = sched, .woken = PTHREAD_COND_INITIALIZER};

    pz_machine_unpin();
    wake_without_preempting();
    pthread_setname_np(pthread_self(), "pzfs-decode");
    pthread_mutex_lock(&sched->lock);
    pz_list_push_back(&sched->all, &thread.in_all);
    sched->starting--;
    while (!sched->stopping) {
        /* The thread that slept last has the warmest stack and decoder state. */
        pz_list_push_front(&sched->sleepers, &thread.in_line);
        wait_in_line(&thread);
        if (!thread.task)
            continue;
        pthread_mutex_unlock(&sched->lock);
        self = &thread;
        thread.task->run(thread.task);
        self = NULL;
        pthread_mutex_lock(&sched->lock);
        if (--thread.task->running == 0)
            pthread_cond_broadcast(&sched->changed);
        thread.task = NULL;
        sched->computing--;
    }
    pz_list_remove(&thread.in_all);
    pthread_mutex_unlock(&sched->lock);
    pthread_cond_destroy(&thread.woken);
    return NULL;
}

static bool take_from_slow_calls(struct pz_sched *sched)
{
    uint64_t slow_if_before = pz_now_ns() - SLOW_NS;
    unsigned before = sched->computing;

    for (struct pz_list *at = sched->all.next; at != &sched->all; at = at->next) {
        struct thread *thread = PZ_CONTAINER(at, struct thread, in_all);
        uint64_t since = thread->paused_ns;
        if (since && since < slow_if_before &&
            atomic_compare_exchange_strong(&thread->paused_ns, &since, TAKEN))
            sched->computing--;
    }
    return sched->computing < before;
}

/* If that fails, the next look tries again. */
static void add_thread(struct pz_sched *sched)
{
    sched->starting++;
    pthread_mutex_unlock(&sched->lock);
    int error = pz_start_thread(&sched->added[sched->added_count], work, sched);
    pthread_mutex_lock(&sched->lock);
    sched->starting -= error != 0;
    sched->added_count += error == 0;
}

static void monitor(struct pz_sched *sched)
{
    pz_machine_unpin();
    pthread_mutex_lock(&sched->lock);
    sched->started = true;
    pthread_cond_broadcast(&sched->changed);
    for (uint64_t look_ns = SLOW_NS;;) {
        look_ns = take_from_slow_calls(sched) ? SLOW_NS : pz_min(2 * look_ns, LOOK_NS_MAX);
        dispatch(sched);
        if (is_backed_up(sched) && (int)sched->computing + sched->starting < (int)sched->threads &&
            sched->added_count < ADDED_THREADS_MAX)
            add_thread(sched);
        if (sched->stopping)
            break;
        sched->monitor_idle = !is_backed_up(sched);
        if (sched->monitor_idle)
            pthread_cond_wait(&sched->monitor_woken, &sched->lock);
        sched->monitor_idle = false;
        if (!sched->stopping)
            pz_wait_ns(&sched->monitor_woken, &sched->lock,
                       sched->computing < sched->threads ? SLOW_NS : look_ns);
    }
    pthread_mutex_unlock(&sched->lock);
}

static void *lead(void *arg)
{
    struct pz_sched *sched = arg;

    omp_set_dynamic(0);
    /* The monitor, a thread for each processor, and one for the first task that pauses. */
#pragma omp parallel num_threads(sched->threads + 2)
    if (omp_get_thread_num() == 0) {
        pthread_mutex_lock(&sched->lock);
        sched->starting += omp_get_num_threads() - 1;
        pthread_mutex_unlock(&sched->lock);
        monitor(sched);
    } else {
        work(sched);
    }
    return NULL;
}

static unsigned parallel_width(const struct pz_parallel *parallel)
{
    return 1 + pz_sched_idle(PZ_CONTAINER(parallel, struct pz_sched, parallel));
}

static enum pz_status parallel_for(const struct pz_parallel *parallel, size_t count,
                                   pz_part_fn *part, void *arg, struct pz_error *err)
{
    struct pz_sched *sched = PZ_CONTAINER(parallel, struct pz_sched, parallel);
    return pz_sched_for(sched, count, sched->threads + PZ_SCHED_WAITING, part, arg, err);
}

enum pz_status pz_sched_new(unsigned threads, struct pz_sched **out, struct pz_error *err)
{
    struct pz_sched *sched = malloc(sizeof *sched);

    if (!sched)
        return pz_fail_memory(err);
    *sched = (struct pz_sched){.parallel = {.width = parallel_width, .for_each = parallel_for},
                               .threads = threads ? threads : 1,
                               .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                               .changed = PTHREAD_COND_INITIALIZER,
                               .monitor_woken = PTHREAD_COND_INITIALIZER};
    for (enum pz_priority at = 0; at < PZ_PRIORITY_COUNT; at++)
        pz_list_init(&sched->queues[at]);
    pz_list_init(&sched->all);
    pz_list_init(&sched->sleepers);
    pz_list_init(&sched->resumers);

    int error = pz_start_thread(&sched->leader, lead, sched);
    if (error) {
        free(sched);
        return pz_fail_errno(err, error, "cannot start the decode threads");
    }
    /* OpenMP ends the process if it cannot have its threads. That must come before any mount. */
    pthread_mutex_lock(&sched->lock);
    while (!sched->started)
        pthread_cond_wait(&sched->changed, &sched->lock);
    pthread_mutex_unlock(&sched->lock);
    *out = sched;
    return PZ_OK;
}

void pz_sched_free(struct pz_sched *sched)
{
    if (!sched)
        return;
    pthread_mutex_lock(&sched->lock);
    sched->stopping = true;
    while (!pz_list_is_empty(&sched->sleepers))
        wake_first(&sched->sleepers);
    pthread_cond_signal(&sched->monitor_woken);
    pthread_mutex_unlock(&sched->lock);
    pthread_join(sched->leader, NULL);
    for (unsigned i = 0; i < sched->added_count; i++)
        pthread_join(sched->added[i], NULL);
    free(sched);
}

unsigned pz_sched_threads(const struct pz_sched *sched)
{
    return sched->threads;
}

const struct pz_parallel *pz_sched_parallel(const struct pz_sched *sched)
{
    return &sched->parallel;
}

void pz_sched_submit(struct pz_sched *sched, struct pz_task *task)
{
    if (task->queued)
        return;
    pthread_mutex_lock(&sched->lock);
    if (!task->queued) {
        task->queued = true;
        sched->queued[task->priority]++;
        pz_list_push_back(&sched->queues[task->priority], &task->link);
        dispatch(sched);
    }
    pthread_mutex_unlock(&sched->lock);
}

void pz_sched_finish(struct pz_sched *sched, struct pz_task *task)
{
    pthread_mutex_lock(&sched->lock);
    bool waits = task->running > 0;
    if (waits) {
        pthread_mutex_unlock(&sched->lock);
        pz_sched_pause_if_slow();
        pthread_mutex_lock(&sched->lock);
    }
    for (;; pthread_cond_wait(&sched->changed, &sched->lock)) {
        if (task->queued)
            dequeue(sched, task);
        if (!task->running)
            break;
    }
    pthread_mutex_unlock(&sched->lock);
    if (waits)
        pz_sched_resume();
}

bool pz_sched_should_yield(const struct pz_sched *sched, const struct pz_task *task)
{
    return sched->resuming || queued_up_to(sched, task->priority) > task->queued;
}

unsigned pz_sched_idle(const struct pz_sched *sched)
{
    return is_backed_up(sched) ? 0 : sched->threads - sched->computing;
}

void pz_sched_pause_if_slow(void)
{
    if (self && self->pauses++ == 0)
        self->paused_ns = pz_now_ns();
}

void pz_sched_pause(void)
{
    if (!self)
        return;
    self->pauses++;
    if (atomic_exchange(&self->paused_ns, TAKEN) == TAKEN)
        return;
    pthread_mutex_lock(&self->sched->lock);
    self->sched->computing--;
    dispatch(self->sched);
    pthread_mutex_unlock(&self->sched->lock);
}

void pz_sched_resume(void)
{
    if (!self || --self->pauses > 0 || atomic_exchange(&self->paused_ns, 0) != TAKEN)
        return;
    struct pz_sched *sched = self->sched;
    pthread_mutex_lock(&sched->lock);
    pz_list_push_back(&sched->resumers, &self->in_line);
    sched->resuming++;
    wait_in_line(self);
    pthread_mutex_unlock(&sched->lock);
}

bool pz_sched_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    pz_sched_pause();
    bool patient = pz_wait(condition, mutex);
    if (self) {
        pthread_mutex_unlock(mutex);
        pz_sched_resume();
        pthread_mutex_lock(mutex);
    }
    return patient;
}

bool pz_sched_is_computing(const struct pz_sched *sched)
{
    return self && self->sched == sched && self->pauses == 0;
}
