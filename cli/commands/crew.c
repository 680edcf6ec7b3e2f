#include "cli/commands/crew.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/arith.h"

enum { HELPERS_MAX = 63 };

struct crew {
    atomic_size_t next;
    size_t count;
    void (*work)(void *arg, size_t index);
    void *arg;
};

static void *take_turns(void *arg)
{
    struct crew *crew = arg;

    for (size_t index; (index = atomic_fetch_add(&crew->next, 1)) < crew->count;)
        crew->work(crew->arg, index);
    return NULL;
}

void pz_crew_for(unsigned threads, size_t count, void (*work)(void *arg, size_t index), void *arg)
{
    struct crew crew = {.count = count, .work = work, .arg = arg};
    pthread_t helpers[HELPERS_MAX];
    size_t started = 0;

    /* Whatever a thread that cannot be started would have done falls to the others. */
    while (started < HELPERS_MAX && started + 1 < pz_min(threads, count) &&
           pthread_create(&helpers[started], NULL, take_turns, &crew) == 0)
        started++;
    take_turns(&crew);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
}
