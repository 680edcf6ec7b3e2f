#include "base/cpu.h"

#include <stdlib.h>
#include <strings.h>

const char *pz_isa_name(enum pz_isa isa)
{
    static const char *const names[PZ_ISA_COUNT] = {"c", "neon", "avx2", "avx512"};
    return names[isa];
}

static bool hardware_has(enum pz_isa isa)
{
#if defined(__x86_64__)
    __builtin_cpu_init();
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
    if (isa == PZ_ISA_AVX2)
        return avx2;
    if (isa == PZ_ISA_AVX512)
        return avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
               __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2") &&
               __builtin_cpu_supports("avx512vpopcntdq") &&
               __builtin_cpu_supports("avx512bitalg") && __builtin_cpu_supports("gfni");
#elif defined(__aarch64__)
    if (isa == PZ_ISA_NEON)
        return true;
#endif
    return isa == PZ_ISA_C;
}

bool pz_cpu_has(enum pz_isa isa)
{
    const char *limit = getenv("PZFS_SIMD");

    for (enum pz_isa lower = PZ_ISA_C; limit && lower < isa; lower++)
        if (strcasecmp(limit, pz_isa_name(lower)) == 0)
            return false;
    return hardware_has(isa);
}

enum pz_isa pz_cpu_best(void)
{
    enum pz_isa isa = PZ_ISA_COUNT - 1;

    while (!pz_cpu_has(isa))
        isa--;
    return isa;
}
