/*
 * The planner alone against its guarantee, on seeded workloads. A model of the cache follows each
 * plan and counts; nothing is decoded or copied. `planner_test FIRST COUNT` tries other seeds, and
 * prints what each decoded.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/arith.h"
#include "tests/support/workloads.h"
#include "volume/read/chunk_walk.h"
#include "volume/read/slab.h"

enum { CHUNKS_MAX = 2048, SLABS_MAX = 1 << 16, READ_MS = 1 };

static uint64_t first_seed = 1, seed_count = 5000;
static bool verbose;

/* A chunk or a slab. */
struct item {
    struct pz_list link; /* in an eviction list while it is in the cache */
    uint64_t bytes, left_at, made_for, turn;
    bool passing, unread;
    unsigned decodes;
};

static struct model {
    struct workload workload;
    struct pz_visitor visitor;
    struct pz_volume volume;
    struct pz_planner *planner;
    struct pz_plan plan;
    enum { READING, PREFETCHING, FILLING } doing;
    const struct pz_slab *slab;
    struct pz_list recent, passed;
    uint64_t used, passed_bytes, scratch_bytes, left_bytes;
    uint64_t turns, fills, decodes, visits, served_bytes, now_ms;
    struct item chunks[CHUNKS_MAX], slabs[SLABS_MAX];
} the;

static bool is_cached(const struct item *item)
{
    return item->link.next && !pz_list_is_empty(&item->link);
}

static bool was_seen(const struct item *item)
{
    return item->left_at && the.left_bytes - item->left_at <= the.workload.cache_bytes / 16 * 9;
}

static void note_seen(struct item *item)
{
    item->left_at = the.left_bytes += the.workload.chunk_bytes;
}

static void take_out(struct item *item)
{
    if (!is_cached(item))
        return;
    pz_list_remove(&item->link);
    the.used -= item->bytes;
    the.passed_bytes -= item->passing && !item->unread ? item->bytes : 0;
}

static void put_in(struct item *item)
{
    bool is_passed = item->passing && !item->unread;

    pz_list_push_front(is_passed ? &the.passed : &the.recent, &item->link);
    item->turn = ++the.turns;
    the.used += item->bytes;
    the.passed_bytes += is_passed ? item->bytes : 0;
}

static void make_room(uint64_t bytes, uint64_t scratch_bytes)
{
    for (uint64_t freed = 0; the.used;) {
        bool has_spare = the.passed_bytes > the.plan.working_set;
        if (the.used + bytes + scratch_bytes <= the.workload.cache_bytes &&
            !(has_spare && freed < bytes))
            break;
        struct pz_list *list =
            has_spare || pz_list_is_empty(&the.recent) ? &the.passed : &the.recent;
        struct item *item = PZ_CONTAINER(list->previous, struct item, link);
        struct item *passed = PZ_CONTAINER(the.passed.previous, struct item, link);
        if (!pz_list_is_empty(&the.passed) && (item->unread || passed->turn < item->turn))
            item = passed;
        if (item->passing)
            note_seen(item);
        freed += item->bytes;
        take_out(item);
    }
}

static void use_chunk(struct item *chunk)
{
    bool cached = is_cached(chunk), keeps = true, passing = the.plan.passing;

    the.visits++;
    if ((the.doing == PREFETCHING && cached) ||
        (the.doing == FILLING && chunk->made_for == the.fills))
        return;
    if (the.doing == FILLING) {
        chunk->made_for = the.fills;
        keeps = the.slab->keeping == PZ_KEEP_ALL ||
                (the.slab->keeping == PZ_KEEP_IF_SEEN && was_seen(chunk));
        if (!cached && !keeps && the.slab->keeping == PZ_KEEP_IF_SEEN)
            note_seen(chunk);
        passing = cached ? chunk->passing : passing;
    }
    chunk->decodes += !cached;
    the.decodes += !cached;
    if (!cached && !keeps)
        return;
    take_out(chunk);
    if (!cached)
        make_room(chunk->bytes,
                  the.scratch_bytes +
                      (the.doing == FILLING ? pz_cache_charge_for(the.slab->bytes) : 0));
    chunk->passing = passing && (cached ? chunk->passing : !was_seen(chunk));
    chunk->unread = the.doing == PREFETCHING;
    put_in(chunk);
}

static enum pz_status use_box(struct pz_visitor *visitor, struct pz_volume *volume,
                              const struct pz_box *box, struct pz_error *err)
{
    uint64_t cell[PZ_RANK_MAX];

    struct pz_cells cells;

    (void)visitor, (void)err;
    pz_cells_of(volume, 1, &cells);
    for (uint64_t n = 0, count = pz_box_cell_count(&cells, box->spans); n < count; n++) {
        uint64_t index = 0;
        pz_box_cell(&cells, box->spans, n, cell);
        for (unsigned axis = 0; axis < cells.rank; axis++)
            index = index * pz_div_up(volume->array.shape[axis], cells.shape[axis]) + cell[axis];
        use_chunk(&the.chunks[index]);
    }
    return PZ_OK;
}

static enum pz_status visit(struct pz_volume *volume, const struct pz_box *box,
                            struct pz_visitor *visitor, struct pz_error *err)
{
    return visitor->stored(visitor, volume, box, err);
}

static void use_range(const struct pz_pass *pass, struct pz_range bytes)
{
    struct pz_error err;

    assert_int_equal(pz_pass_visit(&the.volume, pass, bytes, 0, &the.visitor, &err), PZ_OK);
}

static void use_slab(const struct pz_slab *slab)
{
    struct item *item = &the.slabs[slab->number % SLABS_MAX];
    bool cached = is_cached(item);

    take_out(item);
    if (!cached) {
        item->bytes = pz_cache_charge_for(slab->bytes);
        make_room(item->bytes, slab->scratch_bytes);
        the.doing = FILLING;
        the.slab = slab;
        the.fills++;
        for (unsigned i = 0; i < slab->window_count; i++)
            use_range(&slab->windows[i].pass, slab->windows[i].bytes);
    }
    put_in(item);
}

static void read_view(const struct pz_selection *view, struct pz_range bytes)
{
    const struct workload *workload = &the.workload;
    struct pz_resources resources = {.memory = workload->cache_bytes,
                                     .threads = workload->threads,
                                     .loads = workload->threads + PZ_SCHED_WAITING};
    struct pz_access access = {
        .grid = {.rank = workload->array.rank,
                 .shape = workload->array.shape,
                 .chunk = workload->chunk,
                 .element_bytes = workload->array.dtype.size,
                 .chunk_bytes = pz_cache_charge_for(workload->chunk_bytes),
                 .load_bytes = pz_cache_charge_for(workload->chunk_bytes) + the.scratch_bytes,
                 .scratch_bytes = the.scratch_bytes,
                 .is_exact = true},
        .view = view,
        .bytes = bytes,
        .now_ms = the.now_ms += READ_MS};
    struct pz_plan *plan = &the.plan;

    the.served_bytes += pz_range_length(bytes);
    while (access.bytes.start < access.bytes.end) {
        pz_planner_begin(the.planner, &access, plan);
        pz_planner_decide(the.planner, &access, &resources, plan);
        assert_false(plan->wait);
        while (!pz_list_is_empty(&plan->dropped)) {
            struct pz_slab *slab = PZ_CONTAINER(plan->dropped.next, struct pz_slab, link);
            take_out(&the.slabs[slab->number % SLABS_MAX]);
            pz_list_remove(&slab->link);
            PZ_DROP(slab);
        }
        the.doing = READING;
        if (plan->slab)
            use_slab(plan->slab);
        else
            use_range(&(struct pz_pass){.selection = *view}, access.bytes);
        access.bytes.start = plan->slab ? access.bytes.start + plan->length : access.bytes.end;
        if (plan->next_slab)
            use_slab(plan->next_slab);
        the.doing = PREFETCHING;
        if (plan->ahead.end)
            use_range(&plan->pass, plan->ahead);
        if (plan->behind.end)
            use_range(&plan->pass, plan->behind);
        pz_planner_end(plan, access.now_ms, true);
    }
}

static void make_pass(struct rng *rng)
{
    struct workload *workload = &the.workload;
    struct pz_selection view;
    struct pz_range bytes;
    bool is_done[WORKLOAD_READERS_MAX] = {0};

    workload_rewind(workload);
    for (bool going = true; going;) {
        going = false;
        for (unsigned i = 0; i < workload->reader_count; i++) {
            struct workload_reader *reader = &workload->readers[i];
            going |= !is_done[i];
            if (rng_below(rng, 16) >= reader->speed)
                continue;
            is_done[i] = !workload_next(workload, i, &view, &bytes);
            if (!is_done[i])
                read_view(&view, bytes);
        }
    }
}

static bool keeps_guarantee(uint64_t seed, enum workload_sharing sharing)
{
    struct rng rng = {seed};
    struct workload *workload = &the.workload;
    unsigned most_decodes = 0;

    memset(&the, 0, offsetof(struct model, slabs));
    do
        workload_draw(&rng, PZ_MIB << (4 + seed % 5), CHUNKS_MAX, workload);
    while (sharing != IN_PARTS && (workload->reader_count == 1 || workload->backwards));
    workload->sharing = sharing;
    the.visitor.stored = use_box;
    the.volume = (struct pz_volume){.array = workload->array, .visit = visit};
    memcpy(the.volume.chunking.shape, workload->chunk, sizeof workload->chunk);
    the.planner = pz_planner_new();
    the.scratch_bytes = workload->chunk_bytes; /* for the stored bytes */
    pz_list_init(&the.recent);
    pz_list_init(&the.passed);
    for (size_t i = 0; i < workload->chunk_count; i++)
        the.chunks[i].bytes = pz_cache_charge_for(workload->chunk_bytes);

    bool is_small = workload->touched_bytes <= workload->cache_bytes / 2;
    make_pass(&rng);
    uint64_t decoded = the.decodes * workload->chunk_bytes, visits = the.visits,
             served = the.served_bytes;
    for (int again = 0; is_small && again < 2; again++)
        make_pass(&rng);
    for (size_t i = 0; i < workload->chunk_count; i++)
        most_decodes = pz_max(most_decodes, the.chunks[i].decodes);
    while (the.used)
        take_out(PZ_CONTAINER(pz_list_is_empty(&the.recent) ? the.passed.next : the.recent.next,
                              struct item, link));
    pz_planner_free(the.planner);

    /* A reader that takes turns with others crosses the whole pass, and not only its share. */
    uint64_t bound = workload_bound(workload) * (sharing == IN_PARTS ? 1 : 2);
    bool keeps = is_small ? most_decodes <= 2 : decoded <= bound;
    /*
     * The work of a read follows its bytes, or the decoding that it causes. A loop over blocks of
     * an inner axis is the exception: it visits each chunk once for each block. So is the start
     * of each run, before it is known to be one.
     */
    bool is_lean = workload->style == BY_BLOCKS || served < workload->reader_count * 2 * PZ_MIB ||
                   visits <= served / 100 + 64 * (decoded / workload->chunk_bytes);
    if (verbose || !keeps || !is_lean)
        printf("%s %d: %.2f V of %.0f, most %u, %d fills, %.0f bytes a visit: %s\n",
               !keeps     ? "over"
               : !is_lean ? "slow"
                          : "seed",
               (int)seed, (double)decoded / (double)workload->touched_bytes,
               (double)bound / (double)workload->touched_bytes, most_decodes, (int)the.fills,
               (double)served / (double)visits, workload_text(workload));
    return keeps && is_lean;
}

static void random_workloads_keep_to_the_guarantee(void **state)
{
    unsigned failures = 0;

    (void)state;
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++)
        failures += !keeps_guarantee(seed, IN_PARTS);
    assert_int_equal(failures, 0);
}

static void workers_that_take_turns_keep_to_twice_the_bound(void **state)
{
    unsigned failures = 0;

    (void)state;
    for (uint64_t seed = first_seed; seed < first_seed + seed_count / 5; seed++)
        failures += !keeps_guarantee(seed, seed % 2 ? IN_TURN : FROM_QUEUE);
    assert_int_equal(failures, 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_workloads_keep_to_the_guarantee),
        cmocka_unit_test(workers_that_take_turns_keep_to_twice_the_bound)};

    if ((verbose = argc == 3)) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
