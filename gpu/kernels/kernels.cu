/* The one module that pzfs loads on the card: pz_lc(), pz_pfpl() and so on. */
#include "gpu/kernels/adm.cuh"
#include "gpu/kernels/bitshuffle.cuh"
#include "gpu/kernels/delta.cuh"
#include "gpu/kernels/fse.cuh"
#include "gpu/kernels/lc.cuh"
#include "gpu/kernels/rans.cuh"

/* Asks for less than full occupancy, at which the assembler would spill registers. */
#define BLOCKS_RESIDENT(threads) ((threads) == LANES ? 16 : 768 / (threads))

#define DEFINE_KERNEL(constant, name, task, threads)                                               \
    extern "C" __global__ void __launch_bounds__(threads, BLOCKS_RESIDENT(threads))                \
        pz_##name(const pz_launch launch)                                                          \
    {                                                                                              \
        const task own = ((const task *)launch.tasks)[blockIdx.x];                                 \
        run_##name(launch, own);                                                                   \
    }

PZ_GPU_KERNELS(DEFINE_KERNEL)
