#include "pack/pieces.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/machine.h"

/* Piece i uses slot i % width, which piece i - width has left because writes go in order. */
struct slot {
    uint8_t *memory;
    pthread_cond_t turn_came;
};

struct run {
    const struct pz_pieces *pieces;
    struct slot *slots;
    unsigned width;
    pthread_mutex_t lock;
    uint64_t next_read, next_write;
    atomic_bool failed; /* the other pieces then skip their steps */
};

/* Runs `step` when `*next` has come to this piece, and passes the turn on. */
static enum pz_status in_turn(struct run *run, uint64_t *next, pz_piece_fn *step, uint64_t index,
                              struct pz_error *err)
{
    struct slot *slot = &run->slots[index % run->width];

    pthread_mutex_lock(&run->lock);
    while (*next != index && !run->failed)
        pz_sched_wait(&slot->turn_came, &run->lock);
    pthread_mutex_unlock(&run->lock);
    if (run->failed)
        return PZ_OK;

    pz_sched_pause_if_slow();
    enum pz_status status = step(run->pieces->arg, index, slot->memory, err);
    pz_sched_resume();
    PZ_TRY(status);

    pthread_mutex_lock(&run->lock);
    ++*next;
    pthread_cond_signal(&run->slots[*next % run->width].turn_came);
    pthread_mutex_unlock(&run->lock);
    return PZ_OK;
}

static enum pz_status run_piece(void *arg, size_t index, struct pz_error *err)
{
    struct run *run = arg;
    const struct pz_pieces *pieces = run->pieces;

    enum pz_status status = in_turn(run, &run->next_read, pieces->read, index, err);
    if (status == PZ_OK && !run->failed)
        status = pieces->encode(pieces->arg, index, run->slots[index % run->width].memory, err);
    if (status == PZ_OK)
        status = in_turn(run, &run->next_write, pieces->write, index, err);
    if (status != PZ_OK)
        run->failed = true; /* those that wait see it at the end of their slice */
    return status;
}

enum pz_status pz_pieces_run(const struct pz_pieces *pieces, struct pz_sched *sched,
                             struct pz_error *err)
{
    uint64_t room = pz_machine_memory() / 2 / pieces->memory_each;
    struct run run = {.pieces = pieces, .lock = PTHREAD_MUTEX_INITIALIZER};

    run.width = (unsigned)pz_max(pz_min(pz_min(pz_sched_threads(sched), pieces->count), room), 1);
    if (!(run.slots = calloc(run.width, sizeof *run.slots)))
        return pz_fail_memory(err);

    enum pz_status status = PZ_OK;
    for (unsigned i = 0; i < run.width; i++) {
        run.slots[i] = (struct slot){malloc(pieces->memory_each), PTHREAD_COND_INITIALIZER};
        if (!run.slots[i].memory)
            status = pz_fail_memory(err);
    }
    if (status == PZ_OK)
        status = pz_sched_for(sched, pieces->count, run.width, run_piece, &run, err);
    for (unsigned i = 0; i < run.width; i++)
        free(run.slots[i].memory);
    free(run.slots);
    return status;
}
