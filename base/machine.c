#include "base/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"

enum { MASKS = 8 }; /* of 1024 processors each */
static cpu_set_t first_affinity[MASKS];

static void remember_affinity(void)
{
    sched_getaffinity(0, sizeof first_affinity, first_affinity);
}

/* Only this section runs before the OpenMP runtime's own constructor. */
__attribute__((used,
               section(".preinit_array"))) static void (*const early)(void) = remember_affinity;

void pz_machine_unpin(void)
{
    sched_setaffinity(0, sizeof first_affinity, first_affinity);
}

/* Number `field` of a cgroup's file; 0 for "max", a negative value or no such file. */
static uint64_t read_number(const char *folder, const char *name, int field)
{
    char path[PATH_MAX + 64], line[64] = "", *at = line;
    long long value = 0;

    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    if (fgets(line, sizeof line, file))
        for (int i = 0; i <= field; i++)
            value = strtoll(at, &at, 10);
    fclose(file);
    return value > 0 ? (uint64_t)value : 0;
}

static uint64_t memory_limit(const char *folder, bool unified)
{
    return read_number(folder, unified ? "memory.max" : "memory.limit_in_bytes", 0);
}

static uint64_t processor_limit(const char *folder, bool unified)
{
    uint64_t quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    uint64_t period =
        quota ? read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified) : 0;

    return period ? pz_div_up(quota, period) : 0;
}

/*
 * A batch system sets its limit on a group above the process's own, so all of them count. Version 1
 * of cgroups has a hierarchy for each controller; version 2 has a unified one, which names none.
 */
static uint64_t least_limit(const char *controller, uint64_t (*limit_of)(const char *, bool),
                            uint64_t least)
{
    static const char root[] = "/sys/fs/cgroup";
    char line[PATH_MAX / 2], folder[PATH_MAX];
    FILE *groups = fopen("/proc/self/cgroup", "re");

    while (groups && fgets(line, sizeof line, groups)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (!rest || (*controllers && !strstr(controllers, controller)))
            continue;
        snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, strsep(&rest, "\n"));
        for (; strlen(folder) >= strlen(root); *strrchr(folder, '/') = '\0') {
            uint64_t limit = limit_of(folder, !*controllers);
            least = limit ? pz_min(least, limit) : least;
        }
    }
    if (groups)
        fclose(groups);
    return least;
}

unsigned pz_machine_processors(void)
{
    int count = CPU_COUNT_S(sizeof first_affinity, first_affinity);

    return (unsigned)least_limit("cpu", processor_limit, pz_max((uint64_t)count, 1));
}

/* 0 unless the variable holds a plain number. */
static uint64_t number_in(const char *variable)
{
    const char *text = getenv(variable);

    return text && !text[strspn(text, "0123456789")] ? strtoull(text, NULL, 10) : 0;
}

/* Slurm counts each node's tasks in a list such as "2(x3),1": three nodes of two, then one of one.
 */
static uint64_t slurm_tasks_here(void)
{
    char *at = getenv("SLURM_STEP_TASKS_PER_NODE");
    uint64_t node = number_in("SLURM_NODEID"), tasks = 1;

    for (at = at ? at : getenv("SLURM_TASKS_PER_NODE"); at; at = strchr(at, ',')) {
        tasks = strtoull(at + (*at == ','), &at, 10);
        uint64_t nodes = strncmp(at, "(x", 2) == 0 ? strtoull(at + 2, &at, 10) : 1;
        if (node < nodes)
            break;
        node -= nodes;
    }
    return pz_max(tasks, 1);
}

/* One task's share of what its job asked for on this node. Without cgroups, only these say it. */
static uint64_t slurm_share(uint64_t installed)
{
    uint64_t mib = number_in("SLURM_MEM_PER_NODE"); /* 0 asks for all that the node has */

    if (!mib)
        mib = pz_mul_capped(number_in("SLURM_MEM_PER_CPU"),
                            pz_max(number_in("SLURM_CPUS_ON_NODE"), 1));
    return (mib ? pz_min(pz_mul_capped(mib, PZ_MIB), installed) : installed) / slurm_tasks_here();
}

uint64_t pz_machine_memory(void)
{
    uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);

    return least_limit("memory", memory_limit, slurm_share(installed));
}
