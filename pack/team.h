/* The threads of `pzfs pack`. */
#ifndef PZ_PACK_TEAM_H
#define PZ_PACK_TEAM_H

#include <stdint.h>

#include "base/parallel.h"

/* `memory` belongs to piece `index` from its read to its write. */
typedef enum pz_status pz_relay_fn(void *arg, uint64_t index, uint8_t *memory,
                                   struct pz_error *err);

/* Pieces are encoded in parallel. Reads and writes come one at a time, each kind in order. */
struct pz_relay {
    void *arg;
    uint64_t pieces;
    size_t piece_memory;
    pz_relay_fn *read, *encode, *write;
};

/* Uses fewer threads if their pieces would take over half the machine's memory. */
enum pz_status pz_relay_run(const struct pz_relay *relay, unsigned threads, struct pz_error *err);

/* For one piece of work that splits itself. */
struct pz_pack_team {
    struct pz_parallel parallel;
    unsigned threads;
};

struct pz_pack_team pz_pack_team_of(unsigned threads);

#endif
