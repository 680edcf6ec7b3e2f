/* The scheduler: how many tasks compute, in which order, and what becomes of those that block. */
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/arith.h"
#include "base/wait.h"
#include "tests/support/buffers.h"
#include "tests/support/shared_sched.h"

static struct fixture {
    atomic_uint computing, most_computing, blocked, done, visits[1000];
    atomic_bool released;
    unsigned gate; /* blocked parts go on once this many are blocked */
    void (*pause)(void);
} the;

static int reset(void **state)
{
    (void)state;
    memset(&the, 0, sizeof the);
    return 0;
}

static void wait_for(atomic_uint *counter, unsigned value)
{
    for (int turn = 0; *counter < value; turn++) {
        CHECK(turn < 20000, "still %u, not %u", *counter, value);
        usleep(1000);
    }
}

static void compute(void)
{
    unsigned now = ++the.computing, most = the.most_computing;

    while (now > most && !atomic_compare_exchange_weak(&the.most_computing, &most, now))
        continue;
    usleep(50);
    the.computing--;
}

static enum pz_status block_then_compute(void *arg, size_t index, struct pz_error *err)
{
    (void)arg, (void)err;
    the.pause();
    the.blocked++;
    wait_for(&the.blocked, the.gate);
    pz_sched_resume();
    compute();
    the.visits[index]++;
    return PZ_OK;
}

static void blocked_parts_give_up_their_processors(void **state)
{
    void (*pauses[])(void) = {pz_sched_pause, pz_sched_pause_if_slow};
    struct pz_error err;

    for (size_t i = 0; i < PZ_COUNT(pauses); i++) {
        reset(state);
        the.pause = pauses[i];
        the.gate = 100;
        assert_int_equal(pz_sched_for(shared_sched(2), 300, 100, block_then_compute, NULL, &err),
                         PZ_OK);
        assert_in_range(the.most_computing, 1, 2);
        for (size_t part = 0; part < 300; part++)
            assert_int_equal(the.visits[part], 1);
    }
}

static enum pz_status compute_paused(void *arg, size_t index, struct pz_error *err)
{
    (void)arg, (void)index, (void)err;
    pz_sched_pause();
    compute();
    pz_sched_resume();
    return PZ_OK;
}

static void a_loop_keeps_to_its_width(void **state)
{
    struct pz_error err;

    (void)state;
    assert_int_equal(pz_sched_for(shared_sched(8), 500, 3, compute_paused, NULL, &err), PZ_OK);
    assert_in_range(the.most_computing, 1, 3);
}

static enum pz_status fail_from_40(void *arg, size_t index, struct pz_error *err)
{
    (void)arg;
    return index < 40 ? PZ_OK : pz_fail(err, PZ_DAMAGED, "part %zu", index);
}

static void the_lowest_failure_is_reported(void **state)
{
    struct pz_error err;

    (void)state;
    for (int turn = 0; turn < 50; turn++) {
        assert_int_equal(pz_sched_for(shared_sched(8), 1000, 8, fail_from_40, NULL, &err),
                         PZ_DAMAGED);
        assert_string_equal(err.text, "part 40");
    }
}

static enum pz_status count_interrupted(void *arg, size_t index, struct pz_error *err)
{
    (void)index;
    if (arg)
        return pz_sched_for(arg, 10, 10, count_interrupted, NULL, err);
    the.done += pz_interrupted();
    return PZ_OK;
}

static bool always(void *unused)
{
    return !unused;
}

static void loops_nest_on_one_processor_and_see_the_callers_interruption(void **state)
{
    struct pz_sched *sched = shared_sched(1);
    struct pz_error err;

    (void)state;
    pz_set_interrupt_check(always, NULL);
    assert_int_equal(pz_sched_for(sched, 10, 10, count_interrupted, sched, &err), PZ_OK);
    pz_set_interrupt_check(NULL, NULL);
    assert_int_equal(the.done, 100);
}

static void hold(struct pz_task *task)
{
    (void)task;
    the.blocked++;
    while (!the.released)
        usleep(100);
}

static void note_turn(struct pz_task *task)
{
    the.visits[task->priority] = the.done + 1;
    the.done++;
}

static void urgent_tasks_go_first_and_finished_ones_never_run(void **state)
{
    struct pz_sched *sched = shared_sched(1);
    struct pz_task holder = {.run = hold}, tasks[PZ_PRIORITY_COUNT];

    (void)state;
    pz_sched_submit(sched, &holder);
    wait_for(&the.blocked, 1);
    for (unsigned priority = PZ_PRIORITY_COUNT; priority-- > 0;) {
        tasks[priority] = (struct pz_task){.run = note_turn, .priority = priority};
        pz_sched_submit(sched, &tasks[priority]);
    }
    pz_sched_finish(sched, &tasks[PZ_PRIORITY_PART]);
    the.released = true;
    wait_for(&the.done, 2);
    pz_sched_finish(sched, &holder);
    for (unsigned priority = 0; priority < PZ_PRIORITY_COUNT; priority++)
        pz_sched_finish(sched, &tasks[priority]);
    assert_int_equal(the.visits[PZ_PRIORITY_AWAITED], 1);
    assert_int_equal(the.visits[PZ_PRIORITY_PART], 0);
    assert_int_equal(the.visits[PZ_PRIORITY_AHEAD], 2);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup(name, reset)
    const struct CMUnitTest tests[] = {
        TEST(blocked_parts_give_up_their_processors),
        TEST(a_loop_keeps_to_its_width),
        TEST(the_lowest_failure_is_reported),
        TEST(loops_nest_on_one_processor_and_see_the_callers_interruption),
        TEST(urgent_tasks_go_first_and_finished_ones_never_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
