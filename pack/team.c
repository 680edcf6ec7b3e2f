#include "pack/team.h"

#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/machine.h"

/* The first failure of any thread. */
struct outcome {
    atomic_bool failed;
    struct pz_error *err;
};

static void record(struct outcome *outcome, enum pz_status status, const struct pz_error *err)
{
    if (status != PZ_OK && !atomic_exchange(&outcome->failed, true))
        *outcome->err = *err;
}

static enum pz_status status_of(const struct outcome *outcome)
{
    return outcome->failed ? pz_error_status(outcome->err) : PZ_OK;
}

static void run_step(const struct pz_relay *relay, pz_relay_fn *step, uint64_t index,
                     uint8_t *memory, struct outcome *outcome)
{
    struct pz_error err;
    if (index < relay->pieces && !outcome->failed)
        record(outcome, step(relay->arg, index, memory, &err), &err);
}

/* Turns go round the team. In each, a thread hands in its last piece and takes the next. */
static void take_turns(const struct pz_relay *relay, uint8_t *memory, struct outcome *outcome)
{
    uint64_t team = (uint64_t)omp_get_num_threads(), turns = relay->pieces + team;
    /* An ordered loop cannot be left, so it runs in laps and a failure ends it after one. */
    uint64_t lap = team * 1024;
    bool stop = false;
    for (uint64_t first = 0; first < turns && !stop; first += lap) {
#pragma omp for ordered schedule(static, 1)
        for (uint64_t turn = first; turn < pz_min(first + lap, turns); turn++) {
#pragma omp ordered
            {
                if (turn >= team)
                    run_step(relay, relay->write, turn - team, memory, outcome);
                run_step(relay, relay->read, turn, memory, outcome);
            }
            run_step(relay, relay->encode, turn, memory, outcome);
        }
#pragma omp single copyprivate(stop)
        stop = outcome->failed;
    }
}

static int relay_width(const struct pz_relay *relay, unsigned threads)
{
    uint64_t room = pz_machine_memory() / 2 / relay->piece_memory;
    return (int)pz_max(pz_min(pz_min(threads, relay->pieces), room), 1);
}

enum pz_status pz_relay_run(const struct pz_relay *relay, unsigned threads, struct pz_error *err)
{
    struct outcome outcome = {false, err};
#pragma omp parallel num_threads(relay_width(relay, threads))
    {
        struct pz_error mine;
        pz_machine_unpin();
        uint8_t *memory = malloc(relay->piece_memory);
        if (!memory)
            record(&outcome, pz_fail_memory(&mine), &mine);
        take_turns(relay, memory, &outcome);
        free(memory);
    }
    return status_of(&outcome);
}

static unsigned team_width(const struct pz_parallel *self)
{
    return omp_in_parallel() ? 1 : PZ_CONTAINER(self, struct pz_pack_team, parallel)->threads;
}

static enum pz_status team_for_each(const struct pz_parallel *self, size_t count, pz_part_fn *part,
                                    void *arg, struct pz_error *err)
{
    struct outcome outcome = {false, err};
#pragma omp parallel num_threads(team_width(self))
    {
        pz_machine_unpin();
#pragma omp for schedule(monotonic : dynamic)
        for (size_t i = 0; i < count; i++) {
            struct pz_error mine;
            if (!outcome.failed)
                record(&outcome, part(arg, i, &mine), &mine);
        }
    }
    return status_of(&outcome);
}

struct pz_pack_team pz_pack_team_of(unsigned threads)
{
    return (struct pz_pack_team){{team_width, team_for_each}, threads};
}
