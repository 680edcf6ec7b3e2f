/*
 * Decides, for backend=auto, which chunks the card gets. It is arithmetic on measured times, with
 * no lock and no clock. A chunk goes to the card only if both of these hold:
 *
 * - The card will be done with it well before the processors have worked through to it.
 * - There is *credit*: processor time that the card has saved, less what feeding it has cost.
 *   A small share of the processors' own decoding is added, to pay for trying. That share bounds
 *   what a useless card can cost.
 */
#ifndef PZ_VOLUME_GPU_BALANCE_H
#define PZ_VOLUME_GPU_BALANCE_H

#include <stdbool.h>
#include <stdint.h>

enum { PZ_GPU_TRIAL_SHARE = 32 }; /* 3%, which is less than runs differ by */

struct pz_gpu_balance {
    int64_t credit_ns;
    uint64_t turnaround_ns; /* from offering a chunk to having its result */
};

/* Whether the card would be in time, behind a backlog that takes the processors this long. */
bool pz_gpu_balance_is_in_time(const struct pz_gpu_balance *balance, uint64_t backlog_ns);

/* Stakes a chunk's whole cost on the processors, `cpu_ns`. False if there is no credit. */
bool pz_gpu_balance_stake(struct pz_gpu_balance *balance, uint64_t cpu_ns);
/* Ends that. Returns the gain: `cpu_ns` if the result was used, less the `host_ns` spent on it. */
int64_t pz_gpu_balance_settle(struct pz_gpu_balance *balance, uint64_t cpu_ns, uint64_t host_ns,
                              bool was_used);

/* The steps that follow decoding are part of `cpu_ns`, but the card does not save them. */
void pz_gpu_balance_add_finishing(struct pz_gpu_balance *balance, uint64_t host_ns);
void pz_gpu_balance_add_cpu_load(struct pz_gpu_balance *balance, uint64_t cpu_ns);
void pz_gpu_balance_add_turnaround(struct pz_gpu_balance *balance, uint64_t turnaround_ns);

#endif
