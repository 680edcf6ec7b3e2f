/*
 * Remembers which chunks were lately decoded and then dropped, so that one that comes back can be
 * kept. It never forgets early, and now and then claims a chunk that it has not seen. Any thread
 * may call any function.
 */
#ifndef PZ_CACHE_HISTORY_H
#define PZ_CACHE_HISTORY_H

#include <stdbool.h>
#include <stdint.h>

struct pz_history;

/* It remembers the last `span` bytes of chunks. NULL when out of memory; free() ends it. */
struct pz_history *pz_history_new(uint64_t span);

/* A `key` is a hash of the dataset plus the chunk's index. */
void pz_history_add(struct pz_history *history, uint64_t key, uint64_t bytes);
bool pz_history_has(const struct pz_history *history, uint64_t key);

#endif
