/* A loop whose parts are taken in turn by however many threads come free. */
#include "base/arith.h"
#include "base/wait.h"
#include "sched/sched.h"

struct loop {
    struct pz_task task;
    struct pz_sched *sched;
    struct pz_interrupt interrupt; /* the caller's */
    pz_part_fn *part;
    void *arg;
    size_t count;
    atomic_size_t next;

    pthread_mutex_t lock;
    pthread_cond_t ended;
    unsigned width, members;
    size_t failed; /* the lowest part that did, so that the message does not depend on timing */
    struct pz_error *err;
};

static void recruit(struct loop *loop)
{
    if (loop->next + 1 < loop->count && loop->members < loop->width)
        pz_sched_submit(loop->sched, &loop->task);
}

static void take_parts(struct pz_task *task)
{
    struct loop *loop = PZ_CONTAINER(task, struct loop, task);
    struct pz_interrupt own = pz_get_interrupt_check();
    enum pz_status status = PZ_OK;
    struct pz_error err;
    size_t index;

    pthread_mutex_lock(&loop->lock);
    bool joins = loop->members < loop->width;
    loop->members += joins;
    recruit(loop);
    pthread_mutex_unlock(&loop->lock);
    if (!joins)
        return;

    pz_set_interrupt_check(loop->interrupt.check, loop->interrupt.arg);
    while ((index = loop->next++) < loop->count &&
           (status = loop->part(loop->arg, index, &err)) == PZ_OK &&
           !pz_sched_should_yield(loop->sched, task))
        continue;
    pz_set_interrupt_check(own.check, own.arg);

    pthread_mutex_lock(&loop->lock);
    loop->members--;
    if (status != PZ_OK && index < loop->failed) {
        loop->next = loop->count;
        loop->failed = index;
        *loop->err = err;
    }
    if (loop->next < loop->count)
        pz_sched_submit(loop->sched, task);
    else if (loop->members == 0)
        pthread_cond_signal(&loop->ended);
    pthread_mutex_unlock(&loop->lock);
}

static bool has_ended(const struct loop *loop)
{
    return loop->next >= loop->count && loop->members == 0;
}

enum pz_status pz_sched_for(struct pz_sched *sched, size_t count, unsigned width, pz_part_fn *part,
                            void *arg, struct pz_error *err)
{
    struct loop loop = {.task = {.run = take_parts, .priority = PZ_PRIORITY_PART},
                        .sched = sched,
                        .interrupt = pz_get_interrupt_check(),
                        .part = part,
                        .arg = arg,
                        .count = count,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .ended = PTHREAD_COND_INITIALIZER,
                        .width = width ? width : 1,
                        .failed = count,
                        .err = err};

    if (count <= 1)
        return count ? part(arg, 0, err) : PZ_OK;
    if (pz_sched_is_computing(sched))
        take_parts(&loop.task);
    else
        pz_sched_submit(sched, &loop.task);

    pthread_mutex_lock(&loop.lock);
    while (!has_ended(&loop))
        pz_sched_wait(&loop.ended, &loop.lock);
    pthread_mutex_unlock(&loop.lock);
    pz_sched_finish(sched, &loop.task);
    pthread_cond_destroy(&loop.ended);
    return loop.failed < count ? pz_error_status(err) : PZ_OK;
}
