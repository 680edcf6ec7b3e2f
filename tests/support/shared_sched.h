/* Schedulers that last as long as the test program. For one thread to call; aborts on failure. */
#ifndef PZ_TESTS_SUPPORT_SHARED_SCHED_H
#define PZ_TESTS_SUPPORT_SHARED_SCHED_H

#include "sched/sched.h"

struct pz_sched *shared_sched(unsigned threads);

#endif
