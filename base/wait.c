#include "base/wait.h"

#include <signal.h>
#include <time.h>

enum { NS_PER_MS = 1000000, NS_PER_SECOND = 1000000000 };

static _Thread_local struct pz_interrupt interrupt;

void pz_set_interrupt_check(bool (*check)(void *arg), void *arg)
{
    interrupt = (struct pz_interrupt){check, arg};
}

struct pz_interrupt pz_get_interrupt_check(void)
{
    return interrupt;
}

bool pz_interrupted(void)
{
    return interrupt.check && interrupt.check(interrupt.arg);
}

void pz_wait_ns(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t most_ns)
{
    struct timespec until;

    /* Before glibc 2.30 only the wall clock will do, and setting it back lengthens one wait. */
    clock_gettime(__GLIBC_PREREQ(2, 30) ? CLOCK_MONOTONIC : CLOCK_REALTIME, &until);
    most_ns += (uint64_t)until.tv_nsec;
    until = (struct timespec){until.tv_sec + (time_t)(most_ns / NS_PER_SECOND),
                              most_ns % NS_PER_SECOND};
#if __GLIBC_PREREQ(2, 30)
    pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until);
#else
    pthread_cond_timedwait(condition, mutex, &until);
#endif
}

bool pz_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    pz_wait_ns(condition, mutex, (uint64_t)PZ_WAIT_SLICE_MS * NS_PER_MS);
    return !pz_interrupted();
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t pz_now_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t pz_thread_cpu_ns(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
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
