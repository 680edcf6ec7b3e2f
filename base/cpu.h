/* Which instruction sets the SIMD kernels may use. */
#ifndef PZ_BASE_CPU_H
#define PZ_BASE_CPU_H

#include <stdbool.h>

enum pz_isa { PZ_ISA_C, PZ_ISA_NEON, PZ_ISA_AVX2, PZ_ISA_AVX512, PZ_ISA_COUNT };

#define PZ_TARGET_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt,lzcnt")))
/* Ice Lake, Zen 4 and later. Older AVX-512 processors take the AVX2 kernels. */
#define PZ_TARGET_AVX512                                                                           \
    __attribute__((target("avx2,bmi,bmi2,popcnt,lzcnt,avx512f,avx512bw,avx512dq,avx512vl,"         \
                          "avx512cd,avx512vbmi,avx512vbmi2,avx512vpopcntdq,avx512bitalg,gfni")))

/* For a loop that is written once, and compiled for the instruction set of each caller. */
#define PZ_INLINE static inline __attribute__((always_inline))

/* PZFS_SIMD=c or PZFS_SIMD=avx2 in the environment masks the faster sets off. */
bool pz_cpu_has(enum pz_isa isa);
enum pz_isa pz_cpu_best(void);
const char *pz_isa_name(enum pz_isa isa);

#endif
