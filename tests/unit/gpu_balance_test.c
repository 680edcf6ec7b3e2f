/* What backend=auto may gain and lose, against a model of one processor and a card. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "volume/gpu_balance.h"

enum { CHUNKS = 20000, CPU_NS = 1000 * 1000, BACKLOG_NS = 50 * CPU_NS };

struct card {
    uint64_t host_ns, turnaround_ns; /* for one chunk; a stuck card has no turnaround */
};

/* The processor's time for a pass, in thousandths of what it takes without a card. */
static uint64_t cost_of_pass(struct pz_gpu_balance *balance, struct card card)
{
    uint64_t spent_ns = 0;

    for (unsigned chunk = 0; chunk < CHUNKS; chunk++) {
        bool is_done = false;
        if (pz_gpu_balance_is_in_time(balance, BACKLOG_NS) &&
            pz_gpu_balance_stake(balance, CPU_NS)) {
            is_done = card.turnaround_ns && card.turnaround_ns < BACKLOG_NS;
            spent_ns += card.host_ns;
            if (card.turnaround_ns) {
                pz_gpu_balance_add_turnaround(balance, card.turnaround_ns);
                pz_gpu_balance_settle(balance, CPU_NS, card.host_ns, is_done);
            }
        }
        if (!is_done) {
            spent_ns += CPU_NS;
            pz_gpu_balance_add_cpu_load(balance, CPU_NS);
        }
    }
    return spent_ns / CHUNKS / (CPU_NS / 1000);
}

static void no_card_costs_more_than_the_trial_share(void **state)
{
    static const uint64_t turnarounds[] = {0, 1, BACKLOG_NS - 1, BACKLOG_NS, 1000L * BACKLOG_NS};

    (void)state;
    for (size_t i = 0; i < sizeof turnarounds / sizeof *turnarounds; i++)
        for (uint64_t host_ns = 1; host_ns <= (turnarounds[i] ? 20L * CPU_NS : CPU_NS);
             host_ns *= 3)
            assert_in_range(
                cost_of_pass(&(struct pz_gpu_balance){0}, (struct card){host_ns, turnarounds[i]}),
                0, 1033);
}

static void a_quick_card_gets_nearly_everything_even_after_a_slow_spell(void **state)
{
    struct pz_gpu_balance balance = {0};
    struct card quick = {CPU_NS / 10, CPU_NS};

    (void)state;
    assert_in_range(cost_of_pass(&balance, quick), 100, 102);
    assert_in_range(cost_of_pass(&balance, (struct card){CPU_NS / 10, 2L * BACKLOG_NS}), 995, 1002);
    assert_in_range(cost_of_pass(&balance, quick), 100, 200);
}

static void old_gains_pay_for_only_a_short_losing_streak(void **state)
{
    struct pz_gpu_balance balance = {0};

    (void)state;
    cost_of_pass(&balance, (struct card){1, 1});
    assert_in_range(cost_of_pass(&balance, (struct card){2L * CPU_NS, 1}), 1000, 1085);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_card_costs_more_than_the_trial_share),
        cmocka_unit_test(a_quick_card_gets_nearly_everything_even_after_a_slow_spell),
        cmocka_unit_test(old_gains_pay_for_only_a_short_losing_streak),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
