/*
 * Decides who runs what next. Any thread may call any function.
 *
 * At most `threads` tasks compute at once: each holds a *processor* while it does. A task is plain
 * blocking code. Around anything that may block it *pauses*, and its processor goes to another
 * thread. So many reads can be in flight, and storage that never answers holds up nobody else.
 */
#ifndef PZ_SCHED_SCHED_H
#define PZ_SCHED_SCHED_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/list.h"
#include "base/parallel.h"

/* How many reads are worth having in flight on one device, beyond one for each processor. */
enum { PZ_SCHED_WAITING = 32 };

struct pz_sched;

enum pz_status pz_sched_new(unsigned threads, struct pz_sched **out, struct pz_error *err);
void pz_sched_free(struct pz_sched *sched); /* Every task must be finished. Accepts NULL. */
unsigned pz_sched_threads(const struct pz_sched *sched);

/* The most urgent first. */
enum pz_priority {
    PZ_PRIORITY_AWAITED, /* someone is waiting for it */
    PZ_PRIORITY_PART,    /* help for work that has begun */
    PZ_PRIORITY_AHEAD,   /* someone may want it soon */
    PZ_PRIORITY_COUNT,
};

/* Embedded in its owner, which sets the first two fields and zeroes the rest. */
struct pz_task {
    void (*run)(struct pz_task *task);
    enum pz_priority priority;

    struct pz_list link;
    atomic_bool queued;
    unsigned running;
};

/*
 * Has `run` called once more, unless the task is queued already. It may be running meanwhile, so a
 * task that submits itself spreads over the idle processors. Any lock may be held.
 */
void pz_sched_submit(struct pz_sched *sched, struct pz_task *task);
/* Waits until the task is neither queued nor running. A run that has not begun is dropped. */
void pz_sched_finish(struct pz_sched *sched, struct pz_task *task);
/* Whether equally urgent work lacks a processor. A long task then resubmits and returns. */
bool pz_sched_should_yield(const struct pz_sched *sched, const struct pz_task *task);
/* The processors that nobody has a use for just now. */
unsigned pz_sched_idle(const struct pz_sched *sched);
/* Whether the calling thread holds a processor. */
bool pz_sched_is_computing(const struct pz_sched *sched);

/*
 * pz_parallel_for() on the scheduler's threads, with at most `width` parts begun and not ended.
 * Parts may pause, and see the caller's pz_interrupted().
 */
enum pz_status pz_sched_for(struct pz_sched *sched, size_t count, unsigned width, pz_part_fn *part,
                            void *arg, struct pz_error *err);
/* The same, for code that knows no scheduler. Its width is `threads` + PZ_SCHED_WAITING. */
const struct pz_parallel *pz_sched_parallel(const struct pz_sched *sched);

/*
 * Pauses nest, and do nothing outside a task. pz_sched_resume() ends either kind. It waits for a
 * processor, so no lock may be held.
 */
void pz_sched_pause(void);
/* For a call that is usually quick. It costs no lock, and takes effect only if that drags on. */
void pz_sched_pause_if_slow(void);
void pz_sched_resume(void);
/* pz_wait(), paused. `mutex` must be the only lock that is held. */
bool pz_sched_wait(pthread_cond_t *condition, pthread_mutex_t *mutex);

#endif
