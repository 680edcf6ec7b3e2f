/* What the stand-in driver knows about the kernels' tasks. */
#ifndef PZ_TESTS_GPU_VARIANTS_H
#define PZ_TESTS_GPU_VARIANTS_H

#include "gpu/tasks.h"
#include "tests/gpu/emulator.h"

/* The path that a task takes through its kernel. */
struct variant {
    char name[40];
    uint8_t *output; /* a byte that it writes */
};

struct variant variant_of(enum pz_kernel kernel, const struct pz_launch *launch, size_t task);

/* Runs the LC kernel, but emulates only the blocks that it has not seen before. */
void launch_lc_from_memory(const struct pz_launch *launch, size_t tasks);

#endif
