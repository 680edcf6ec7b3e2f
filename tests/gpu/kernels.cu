/* The shipped kernels, compiled for the CPU, and a table to find them by name. */
#include "tests/gpu/intrinsics.cuh"

#include "gpu/kernels/kernels.cu"

#define DESCRIBE_KERNEL(constant, name, task, threads)                                             \
    {"pz_" #name, [](const void *argument) { pz_##name(*(const pz_launch *)argument); }, threads},

extern "C" const emu_kernel emu_kernels[] = {PZ_GPU_KERNELS(DESCRIBE_KERNEL){}};
