#include "base/wait.h"

#include <signal.h>
#include <time.h>

enum { NS_PER_MS = 1000000, NS_PER_SECOND = 1000000000 };

static _Thread_local bool (*interrupt_check)(void *);
static _Thread_local void *interrupt_arg;

void pz_set_interrupt_check(bool (*check)(void *arg), void *arg)
{
    interrupt_check = check;
    interrupt_arg = arg;
}

bool pz_interrupted(void)
{
    return interrupt_check && interrupt_check(interrupt_arg);
}

bool pz_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    struct timespec until;

    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += (long)PZ_WAIT_SLICE_MS * NS_PER_MS;
    until.tv_sec += until.tv_nsec / NS_PER_SECOND;
    until.tv_nsec %= NS_PER_SECOND;
    pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until);
    return !pz_interrupted();
}

uint64_t pz_now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / NS_PER_MS;
}

int pz_start_thread(pthread_t *thread, void *(*run)(void *), void *arg)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}
