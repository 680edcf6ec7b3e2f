#include "volume/gpu_balance.h"

enum {
    MARGIN = 2, /* turnarounds vary, and a late result is wasted */
    /* Enough to keep every batch full; more would let old gains pay for a long losing streak. */
    CREDIT_NS_MAX = 1000 * 1000 * 1000,
    /* A turnaround is forgotten over this many times as much decoding, so a card gets new tries. */
    FORGETTING = 16,
};

static void add_credit(struct pz_gpu_balance *balance, int64_t ns)
{
    balance->credit_ns += ns;
    if (balance->credit_ns > CREDIT_NS_MAX)
        balance->credit_ns = CREDIT_NS_MAX;
}

bool pz_gpu_balance_is_in_time(const struct pz_gpu_balance *balance, uint64_t backlog_ns)
{
    return backlog_ns > MARGIN * balance->turnaround_ns;
}

bool pz_gpu_balance_stake(struct pz_gpu_balance *balance, uint64_t cpu_ns)
{
    if (balance->credit_ns <= 0)
        return false;
    balance->credit_ns -= (int64_t)cpu_ns;
    return true;
}

int64_t pz_gpu_balance_settle(struct pz_gpu_balance *balance, uint64_t cpu_ns, uint64_t host_ns,
                              bool was_used)
{
    int64_t gain_ns = (was_used ? (int64_t)cpu_ns : 0) - (int64_t)host_ns;

    add_credit(balance, (int64_t)cpu_ns + gain_ns);
    return gain_ns;
}

void pz_gpu_balance_add_finishing(struct pz_gpu_balance *balance, uint64_t host_ns)
{
    balance->credit_ns -= (int64_t)host_ns;
}

void pz_gpu_balance_add_cpu_load(struct pz_gpu_balance *balance, uint64_t cpu_ns)
{
    add_credit(balance, (int64_t)(cpu_ns / PZ_GPU_TRIAL_SHARE));
    if (balance->turnaround_ns > cpu_ns / FORGETTING)
        balance->turnaround_ns -= cpu_ns / FORGETTING;
}

void pz_gpu_balance_add_turnaround(struct pz_gpu_balance *balance, uint64_t turnaround_ns)
{
    /* It rises quickly and falls slowly, since too low an estimate is the one that wastes work. */
    if (turnaround_ns > balance->turnaround_ns)
        balance->turnaround_ns += (turnaround_ns - balance->turnaround_ns) / 2;
    else
        balance->turnaround_ns -= (balance->turnaround_ns - turnaround_ns) / 8;
}
