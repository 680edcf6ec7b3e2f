/* The processors and memory that this process may use. */
#ifndef PZ_BASE_MACHINE_H
#define PZ_BASE_MACHINE_H

#include <stdint.h>

/*
 * Gives the calling thread the processors that the process was started with. With OMP_PROC_BIND
 * set, the OpenMP runtime narrows them before main() and again for each thread of a team.
 */
void pz_machine_unpin(void);

/* Within the affinity mask and the limit of the process's cgroup. */
unsigned pz_machine_processors(void);
/* Bytes, within the limit of the cgroup and a task's share of its Slurm job. */
uint64_t pz_machine_memory(void);

#endif
