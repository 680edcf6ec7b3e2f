#include "base/parallel.h"

unsigned pz_parallel_width(const struct pz_parallel *parallel)
{
    return parallel ? parallel->width(parallel) : 1;
}

enum pz_status pz_parallel_for(const struct pz_parallel *parallel, size_t count, pz_part_fn *part,
                               void *arg, struct pz_error *err)
{
    if (parallel && count > 1)
        return parallel->for_each(parallel, count, part, arg, err);
    for (size_t i = 0; i < count; i++)
        PZ_TRY(part(arg, i, err));
    return PZ_OK;
}
