/* Lets code that owns no threads split its work over those of its caller. */
#ifndef PZ_BASE_PARALLEL_H
#define PZ_BASE_PARALLEL_H

#include <stddef.h>

#include "base/error.h"

typedef enum pz_status pz_part_fn(void *arg, size_t index, struct pz_error *err);

struct pz_parallel {
    /* The threads that could join in now, counting the caller. At 1, splitting gains nothing. */
    unsigned (*width)(const struct pz_parallel *self);
    enum pz_status (*for_each)(const struct pz_parallel *self, size_t count, pz_part_fn *part,
                               void *arg, struct pz_error *err);
};

/* In both, a NULL `parallel` stands for the calling thread alone. */
unsigned pz_parallel_width(const struct pz_parallel *parallel);

/*
 * Runs parts 0 to `count` - 1, started in order, and returns when all have ended. After a failure
 * the remaining parts may be skipped. A part should be worth 20 microseconds or more.
 */
enum pz_status pz_parallel_for(const struct pz_parallel *parallel, size_t count, pz_part_fn *part,
                               void *arg, struct pz_error *err);

#endif
