/* The cache and its scheduler, through a loader whose entries can be held back or made to fail. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/arith.h"
#include "base/wait.h"
#include "cache/batch.h"
#include "cache/offload.h"
#include "tests/support/buffers.h"
#include "tests/support/shared_sched.h"

enum { ENTRY_BYTES = 64 * 1024, INDEXES = 256, READERS = 8 };

enum trick {
    PLAIN,
    HOLD,
    HOLD_PAUSED,
    FAIL_LASTING,
    FAIL_ONCE,
    NEED_PREVIOUS,
    SPLIT,
    HALF_THEN_FAIL,
    UNTIL_CANCELLED
};

static struct fixture {
    struct pz_cache *cache;
    struct pz_loader loader, remote; /* the second is on another device */
    enum trick tricks[INDEXES];
    atomic_uint loads[INDEXES], order[INDEXES], started, computing, most_computing, held, cancelled,
        served, groups;
    atomic_bool released;
} the;

static uint8_t value_of(uint64_t index)
{
    return (uint8_t)(index * 7 + 1);
}

static struct pz_want want_of(uint64_t index)
{
    return (struct pz_want){.loader = &the.loader, .index = index, .bytes = ENTRY_BYTES};
}

static void wait_for(atomic_uint *counter, unsigned value)
{
    for (int turn = 0; *counter < value; turn++) {
        CHECK(turn < 200000, "still %u, not %u", *counter, value);
        usleep(100);
    }
}

static void hold(bool paused)
{
    if (paused) {
        the.computing--;
        pz_sched_pause();
    }
    the.held++;
    while (!the.released)
        usleep(100);
    if (paused) {
        pz_sched_resume();
        the.computing++;
    }
}

static enum pz_status fill_part(void *arg, size_t index, struct pz_error *err)
{
    const struct pz_load *load = arg;

    (void)err;
    /* Neither of the first two parts ends until both have begun, so two threads must be at it. */
    if (index < 2) {
        the.held++;
        wait_for(&the.held, 2);
    }
    memset(load->out + index * 1024, value_of(load->want.index), 1024);
    return PZ_OK;
}

static enum pz_status follow_previous(const struct pz_load *load, struct pz_error *err)
{
    struct pz_want want = want_of(load->want.index - 1);
    struct pz_entry *previous;

    PZ_TRY(pz_cache_need(load->cache, &want, &previous, err));
    memset(load->out, pz_entry_bytes(previous)[ENTRY_BYTES - 1] + 7, ENTRY_BYTES);
    pz_cache_put(load->cache, previous);
    return PZ_OK;
}

static enum pz_status load_entry(const struct pz_load *load, struct pz_error *err)
{
    if (load->is_decoded)
        return PZ_OK;
    uint64_t index = load->want.index;
    enum trick trick = the.tricks[index];
    unsigned earlier = the.loads[index]++;

    the.order[index] = the.started++;
    if (trick == FAIL_LASTING || (trick == FAIL_ONCE && earlier == 0))
        return pz_fail(err, trick == FAIL_ONCE ? PZ_IO : PZ_DAMAGED, "entry %d is bad", (int)index);
    if (trick == NEED_PREVIOUS)
        return follow_previous(load, err);
    if (trick == UNTIL_CANCELLED && earlier == 0) {
        pz_sched_pause();
        for (the.held++; !pz_interrupted();)
            usleep(100);
        pz_sched_resume();
        the.cancelled++;
        return pz_fail(err, PZ_INTERRUPTED, "interrupted");
    }
    if (trick == HALF_THEN_FAIL) {
        memset(load->out, value_of(index), ENTRY_BYTES / 2);
        load->watermark->raise(load->watermark, ENTRY_BYTES / 2);
        wait_for(&the.served, 1);
        return pz_fail(err, PZ_DAMAGED, "the second half is bad");
    }
    if (trick == SPLIT)
        return pz_parallel_for(load->parallel, ENTRY_BYTES / 1024, fill_part, (void *)load, err);

    unsigned computing = ++the.computing, most = the.most_computing;
    while (computing > most && !atomic_compare_exchange_weak(&the.most_computing, &most, computing))
        continue;
    if (trick == HOLD || trick == HOLD_PAUSED)
        hold(trick == HOLD_PAUSED);
    memset(load->out, value_of(index), load->want.bytes);
    the.computing--;
    return PZ_OK;
}

static void never_destroy(struct pz_ref *ref)
{
    CHECK(!ref, "the cache dropped a reference that it did not hold");
}

static void start(unsigned entries, unsigned threads)
{
    struct pz_error err;

    memset(&the, 0, sizeof the);
    pz_ref_init(&the.loader.ref, never_destroy);
    the.loader.load = load_entry;
    the.remote = (struct pz_loader){.origin.file.device = 1, .load = load_entry};
    pz_ref_init(&the.remote.ref, never_destroy);
    assert_int_equal(pz_cache_new((uint64_t)entries * (ENTRY_BYTES + 512), shared_sched(threads),
                                  &the.cache, &err),
                     PZ_OK);
}

static int tear_down(void **state)
{
    (void)state;
    the.released = true;
    pz_cache_free(the.cache);
    return the.loader.ref.count == 1 && the.remote.ref.count == 1 ? 0 : -1;
}

static void fill_batch(struct pz_batch *batch, uint64_t first, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        batch->wants[batch->count++] = want_of(first + i);
        batch->bytes += ENTRY_BYTES;
    }
}

static enum pz_status read_entries(uint64_t first, size_t count, bool passing, struct pz_error *err)
{
    struct pz_batch batch = {.run = 1};
    enum pz_status status = PZ_OK;

    fill_batch(&batch, first, count);
    for (size_t i = 0; i < count; i++)
        batch.wants[i].passing = passing;
    PZ_TRY(pz_batch_start(the.cache, &batch, err));
    for (size_t i = 0; i < count && status == PZ_OK; i++) {
        status = pz_batch_await(the.cache, &batch, i, SIZE_MAX, err);
        for (size_t at = 0; status == PZ_OK && at < ENTRY_BYTES; at += 1021)
            CHECK(pz_entry_bytes(batch.entries[i])[at] == value_of(first + i), "entry %zu",
                  first + i);
    }
    pz_batch_finish(the.cache, &batch);
    return status;
}

static void read_entry(uint64_t index)
{
    struct pz_error err;

    CHECK(read_entries(index, 1, false, &err) == PZ_OK, "%s", err.text);
}

static void prefetch(uint64_t first, size_t count)
{
    struct pz_batch batch = {.run = 1};

    fill_batch(&batch, first, count);
    pz_batch_prefetch(the.cache, &batch);
}

static void run_readers(void *(*reader)(void *), void (*meanwhile)(void))
{
    pthread_t threads[READERS];
    struct rng rngs[READERS];

    for (size_t i = 0; i < READERS; i++) {
        rngs[i] = (struct rng){i + 1};
        assert_int_equal(pthread_create(&threads[i], NULL, reader, &rngs[i]), 0);
    }
    if (meanwhile)
        meanwhile();
    for (size_t i = 0; i < READERS; i++)
        pthread_join(threads[i], NULL);
}

static void *read_first(void *unused)
{
    read_entry(0);
    return unused;
}

static void release_soon(void)
{
    wait_for(&the.held, 1);
    usleep(20000);
    the.released = true;
}

static void readers_that_miss_together_share_one_load(void **state)
{
    (void)state;
    start(32, 4);
    the.tricks[0] = HOLD;
    run_readers(read_first, release_soon);
    assert_int_equal(the.loads[0], 1);
}

static void the_least_recently_used_entry_goes_first(void **state)
{
    (void)state;
    start(3, 2);
    for (const char *index = "0120302"; *index; index++)
        read_entry((uint64_t)(*index - '0'));
    assert_int_equal(the.started, 4);
    read_entry(1);
    assert_int_equal(the.loads[1], 2);
}

static void a_long_pass_leaves_other_entries_alone(void **state)
{
    struct pz_error err;

    (void)state;
    start(16, 2);
    assert_int_equal(read_entries(0, 4, false, &err), PZ_OK);
    for (uint64_t index = 4; index < INDEXES; index++)
        assert_int_equal(read_entries(index, 1, true, &err), PZ_OK);
    assert_in_range(pz_cache_bytes(the.cache), 4 * ENTRY_BYTES, 6 * ENTRY_BYTES);
    assert_int_equal(read_entries(0, 4, false, &err), PZ_OK);
    assert_int_equal(the.started, INDEXES);
}

static void a_load_waits_for_the_room_of_a_forgotten_entry_but_not_for_ever(void **state)
{
    struct pz_entry *entry;
    struct pz_error err;

    (void)state;
    start(1, 2);
    struct pz_want want = want_of(0);
    assert_int_equal(pz_cache_need(the.cache, &want, &entry, &err), PZ_OK);
    pz_cache_forget(the.cache, &want);
    uint64_t start_ms = pz_now_ms();
    read_entry(1);
    assert_true(pz_now_ms() - start_ms >= 100);
    pz_cache_put(the.cache, entry);
}

static void only_lasting_failures_are_remembered(void **state)
{
    struct pz_error err;

    (void)state;
    start(8, 2);
    the.tricks[0] = FAIL_LASTING;
    the.tricks[1] = FAIL_ONCE;
    for (int turn = 0; turn < 2; turn++) {
        assert_int_equal(read_entries(0, 1, false, &err), PZ_DAMAGED);
        assert_string_equal(err.text, "entry 0 is bad");
        assert_int_equal(read_entries(1, 1, false, &err), turn ? PZ_OK : PZ_IO);
    }
    assert_int_equal(the.loads[0], 1);
}

static void readers_go_before_prefetches(void **state)
{
    struct pz_batch batch = {.run = 1};
    struct pz_error err;

    (void)state;
    start(64, 1);
    the.tricks[0] = HOLD;
    prefetch(0, 10);
    wait_for(&the.held, 1);
    fill_batch(&batch, 9, 2);
    assert_int_equal(pz_batch_start(the.cache, &batch, &err), PZ_OK);
    the.released = true;
    wait_for(&the.started, 11);
    pz_batch_finish(the.cache, &batch);
    assert_int_equal(the.order[9], 1);
    assert_int_equal(the.order[10], 2);
}

static void waiting_loads_leave_the_processors_free(void **state)
{
    struct pz_error err;

    (void)state;
    start(64, 2);
    for (size_t i = 0; i < 12; i++)
        the.tricks[i] = HOLD_PAUSED;
    prefetch(0, 12);
    wait_for(&the.held, 12);
    assert_int_equal(read_entries(20, 8, false, &err), PZ_OK);
    the.released = true;
    assert_int_equal(read_entries(0, 12, false, &err), PZ_OK);
    assert_in_range(the.most_computing, 1, 2);
}

static void loads_can_need_each_other_in_a_tiny_cache(void **state)
{
    (void)state;
    start(2, 2);
    for (size_t i = 1; i < 20; i++)
        the.tricks[i] = NEED_PREVIOUS;
    prefetch(5, 2);
    read_entry(19);
    assert_true(the.loads[0] >= 1);
}

static void idle_threads_take_parts_of_a_load(void **state)
{
    (void)state;
    start(8, 2);
    the.tricks[3] = SPLIT;
    read_entry(3);
    assert_int_equal(the.held, 2);
}

static bool always(void *unused)
{
    return !unused;
}

static void a_waiting_reader_can_be_interrupted(void **state)
{
    struct pz_error err;

    (void)state;
    start(8, 1);
    the.tricks[0] = HOLD;
    pz_set_interrupt_check(always, NULL);
    assert_int_equal(read_entries(0, 2, false, &err), PZ_INTERRUPTED);
    pz_set_interrupt_check(NULL, NULL);
    the.released = true;
    assert_int_equal(read_entries(0, 2, false, &err), PZ_OK);
}

static bool once_two_are_held(void *unused)
{
    return !unused && the.held >= 2;
}

static void loads_and_prefetches_end_with_their_reader(void **state)
{
    struct pz_error err;

    (void)state;
    start(64, 2);
    the.tricks[0] = the.tricks[1] = UNTIL_CANCELLED;
    prefetch(1, 1);
    pz_set_interrupt_check(once_two_are_held, NULL);
    assert_int_equal(read_entries(0, 1, false, &err), PZ_INTERRUPTED);
    pz_set_interrupt_check(NULL, NULL);
    /* Whether or not they have stopped yet, the next reader does not get their failure. */
    assert_int_equal(read_entries(0, 2, false, &err), PZ_OK);
    wait_for(&the.cancelled, 2);
}

/* Asks for entries of `size` times the usual bytes from the remote device, and does not wait. */
static void start_remote(struct pz_batch *batch, uint64_t first, size_t count, size_t size)
{
    struct pz_error err;

    *batch = (struct pz_batch){.run = 2, .count = count};
    for (size_t i = 0; i < count; i++)
        batch->wants[i] = (struct pz_want){
            .loader = &the.remote, .index = first + i, .bytes = size * ENTRY_BYTES};
    assert_int_equal(pz_batch_start(the.cache, batch, &err), PZ_OK);
}

static void a_device_that_never_answers_holds_up_no_other(void **state)
{
    /* Its loads would take every thread, or all the memory. */
    const struct {
        size_t count, size;
    } cases[] = {{200, 1}, {1, 512}};
    struct pz_batch batch;
    struct pz_error err;

    for (size_t i = 0; i < PZ_COUNT(cases); i++) {
        if (i > 0)
            assert_int_equal(tear_down(state), 0);
        start(512, 2);
        for (size_t index = 50; index < INDEXES; index++)
            the.tricks[index] = HOLD_PAUSED;
        start_remote(&batch, 50, cases[i].count, cases[i].size);
        wait_for(&the.held, pz_min(cases[i].count, PZ_SCHED_WAITING));
        assert_int_equal(read_entries(0, 40, false, &err), PZ_OK);
        assert_in_range(the.held, 1, 2 + PZ_SCHED_WAITING);
        pz_batch_finish(the.cache, &batch);
    }
}

static void *await_first(void *batch)
{
    struct pz_error err;

    CHECK(pz_batch_await(the.cache, batch, 0, SIZE_MAX, &err) == PZ_OK, "%s", err.text);
    pz_batch_finish(the.cache, batch);
    the.served++;
    return NULL;
}

static void *read_until_the_large_one_is_served(void *rng)
{
    for (int turn = 0; !the.served; turn++) {
        CHECK(turn < 1000000, "the large entry starves");
        read_entry(rng_below(rng, 200));
    }
    return NULL;
}

static void small_loads_pass_a_large_one_that_waits_and_do_not_starve_it(void **state)
{
    struct pz_batch in_the_way, large;
    struct pz_error err;
    pthread_t waiter;

    (void)state;
    start(32, 4);
    the.tricks[250] = HOLD_PAUSED;
    start_remote(&in_the_way, 250, 1, 16);
    wait_for(&the.held, 1);
    start_remote(&large, 251, 1, 32);
    assert_int_equal(pthread_create(&waiter, NULL, await_first, &large), 0);
    assert_int_equal(read_entries(0, 8, false, &err), PZ_OK);
    assert_int_equal(the.loads[251], 0);

    pz_batch_finish(the.cache, &in_the_way);
    run_readers(read_until_the_large_one_is_served, release_soon);
    pthread_join(waiter, NULL);
}

static struct pz_ref jobs[32];
static uint64_t backlogs[32];

/* Takes the even entries. */
static struct pz_ref *offer(struct pz_offloader *self, const struct pz_want *want, uint64_t backlog)
{
    (void)self;
    backlogs[want->index] = backlog;
    if (want->index % 2)
        return NULL;
    pz_ref_init(&jobs[want->index], never_destroy);
    pz_ref_take(&jobs[want->index]);
    return &jobs[want->index];
}

static uint8_t *collect(struct pz_offloader *self, struct pz_ref *job, const struct pz_want *want)
{
    (void)self;
    if (!job)
        return NULL;
    uint8_t *result = pz_cache_take_buffer(the.cache, want->bytes);
    memset(result, value_of((uint64_t)(job - jobs)), want->bytes);
    pz_ref_drop(job);
    return result;
}

static void loaded(struct pz_offloader *self, const struct pz_load *load, size_t count,
                   uint64_t cpu_ns)
{
    (void)self, (void)count, (void)cpu_ns;
    the.held += load->is_decoded;
}

static void a_job_stays_with_its_entry_until_a_purge(void **state)
{
    static struct pz_offloader offloader = {.offer = offer, .collect = collect, .loaded = loaded};
    struct pz_error err;

    (void)state;
    start(128, 1);
    pz_cache_set_offloader(the.cache, &offloader);
    prefetch(0, 32);
    assert_int_equal(read_entries(0, 32, false, &err), PZ_OK);
    for (size_t i = 0; i < 32; i++) {
        assert_int_equal(backlogs[i], i / 2 * ENTRY_BYTES);
        assert_int_equal(the.loads[i], i % 2);
        assert_int_equal(jobs[i].count, 1 - i % 2);
    }
    assert_int_equal(the.held, 16);
    pz_cache_purge(the.cache);
    assert_int_equal(pz_cache_bytes(the.cache), 0);
    assert_int_equal(read_entries(0, 2, false, &err), PZ_OK);
    assert_int_equal(the.loads[0], 1);
    assert_int_equal(the.loads[1], 2);
}

static void *read_at_random(void *rng)
{
    struct pz_error err;

    for (int turn = 0; turn < 300; turn++) {
        prefetch(rng_below(rng, 40), rng_below(rng, 4));
        CHECK(read_entries(rng_below(rng, 40), 1 + rng_below(rng, 2), rng_below(rng, 2), &err) ==
                  PZ_OK,
              "%s", err.text);
        CHECK(pz_cache_bytes(the.cache) <= pz_cache_budget(the.cache), "over the budget");
    }
    return NULL;
}

static void many_readers_stay_within_the_budget(void **state)
{
    (void)state;
    start(8, 3);
    run_readers(read_at_random, NULL);
    assert_in_range(the.most_computing, 1, 3);
}

static void final_bytes_are_read_early_and_outlast_a_failure(void **state)
{
    struct pz_batch batch = {.run = 1};
    struct pz_error err;

    (void)state;
    start(4, 2);
    the.tricks[0] = HALF_THEN_FAIL;
    fill_batch(&batch, 0, 1);
    assert_int_equal(pz_batch_start(the.cache, &batch, &err), PZ_OK);
    assert_int_equal(pz_batch_await(the.cache, &batch, 0, ENTRY_BYTES / 2, &err), PZ_OK);
    const uint8_t *bytes = pz_entry_bytes(batch.entries[0]);
    the.served++;
    assert_int_equal(pz_batch_await(the.cache, &batch, 0, ENTRY_BYTES / 2 + 1, &err), PZ_DAMAGED);
    read_entry(1); /* which would take the buffer, had it been freed */
    for (size_t at = 0; at < ENTRY_BYTES / 2; at++)
        assert_int_equal(bytes[at], value_of(0));
    pz_batch_finish(the.cache, &batch);
}

static bool load_together(const struct pz_load *loads, size_t count)
{
    the.groups++;
    for (const struct pz_load *load = loads; load < loads + count; load++) {
        if (the.tricks[load->want.index] != PLAIN)
            return false;
        memset(load->out, value_of(load->want.index), load->want.bytes);
    }
    return true;
}

static void small_neighbours_load_together_and_fail_alone(void **state)
{
    enum { SMALL = 1024, BAD = 3 * PZ_GROUP_MAX + 5 };
    struct pz_batch batch = {.run = 1};
    struct pz_error err;

    (void)state;
    start(64, 2);
    the.loader.load_together = load_together;
    the.tricks[BAD] = FAIL_LASTING;
    fill_batch(&batch, 0, INDEXES);
    for (size_t i = 0; i < INDEXES; i++)
        batch.wants[i].bytes = SMALL;
    assert_int_equal(pz_batch_start(the.cache, &batch, &err), PZ_OK);
    for (size_t i = 0; i < INDEXES; i++) {
        assert_int_equal(pz_batch_await(the.cache, &batch, i, SIZE_MAX, &err),
                         i == BAD ? PZ_DAMAGED : PZ_OK);
        if (i != BAD)
            assert_int_equal(pz_entry_bytes(batch.entries[i])[SMALL - 1], value_of(i));
        assert_in_range(the.loads[i], 0, i >= 3 * PZ_GROUP_MAX);
    }
    pz_batch_finish(the.cache, &batch);
    assert_in_range(the.groups, 4, 6);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_teardown(name, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(readers_that_miss_together_share_one_load),
        TEST(the_least_recently_used_entry_goes_first),
        TEST(a_long_pass_leaves_other_entries_alone),
        TEST(a_load_waits_for_the_room_of_a_forgotten_entry_but_not_for_ever),
        TEST(only_lasting_failures_are_remembered),
        TEST(readers_go_before_prefetches),
        TEST(waiting_loads_leave_the_processors_free),
        TEST(loads_can_need_each_other_in_a_tiny_cache),
        TEST(idle_threads_take_parts_of_a_load),
        TEST(final_bytes_are_read_early_and_outlast_a_failure),
        TEST(small_neighbours_load_together_and_fail_alone),
        TEST(a_waiting_reader_can_be_interrupted),
        TEST(loads_and_prefetches_end_with_their_reader),
        TEST(a_device_that_never_answers_holds_up_no_other),
        TEST(small_loads_pass_a_large_one_that_waits_and_do_not_starve_it),
        TEST(a_job_stays_with_its_entry_until_a_purge),
        TEST(many_readers_stay_within_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
