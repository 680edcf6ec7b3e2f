/* Compresses a stream in pieces, several at once, and keeps their order. */
#ifndef PZ_PACK_PIECES_H
#define PZ_PACK_PIECES_H

#include <stdint.h>

#include "sched/sched.h"

/* `memory` belongs to piece `index` from its read to its write. */
typedef enum pz_status pz_piece_fn(void *arg, uint64_t index, uint8_t *memory,
                                   struct pz_error *err);

/* Reads come one at a time and in order, and so do writes. Encoding is parallel. */
struct pz_pieces {
    void *arg;
    uint64_t count;
    size_t memory_each;
    pz_piece_fn *read, *encode, *write;
};

/* Has a piece in hand for each thread, or fewer if they would take over half of the memory. */
enum pz_status pz_pieces_run(const struct pz_pieces *pieces, struct pz_sched *sched,
                             struct pz_error *err);

#endif
