#include "tests/support/shared_sched.h"

#include "tests/support/buffers.h"

struct pz_sched *shared_sched(unsigned threads)
{
    static struct pz_sched *made[129];
    struct pz_error err;

    CHECK(threads < sizeof made / sizeof made[0], "too many threads");
    CHECK(made[threads] || pz_sched_new(threads, &made[threads], &err) == PZ_OK, "%s", err.text);
    return made[threads];
}
