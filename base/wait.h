/* Waiting in a way that the reader behind a request can break off. */
#ifndef PZ_BASE_WAIT_H
#define PZ_BASE_WAIT_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* No wait for a worker or another thread goes longer than this without asking pz_interrupted(). */
enum { PZ_WAIT_SLICE_MS = 100 };

/* Sets, for the calling thread, how to learn that its request was abandoned. NULL for never. */
void pz_set_interrupt_check(bool (*check)(void *arg), void *arg);
bool pz_interrupted(void);

/* For lending the check to other threads, or for putting it back. */
struct pz_interrupt {
    bool (*check)(void *arg);
    void *arg;
};
struct pz_interrupt pz_get_interrupt_check(void);

/* pthread_cond_wait() for at most one slice. False if the thread was interrupted. */
bool pz_wait(pthread_cond_t *condition, pthread_mutex_t *mutex);

void pz_wait_ns(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t most_ns);

uint64_t pz_now_ns(void);        /* monotonic */
uint64_t pz_now_ms(void);        /* monotonic and coarse */
uint64_t pz_thread_cpu_ns(void); /* the calling thread's processor time; a system call */

/* pthread_create() for a thread that takes no signals. */
int pz_start_thread(pthread_t *thread, void *(*run)(void *), void *arg);

#endif
