/*
 * Large buffers, on huge pages where the kernel grants them. The buffer freed last is reused
 * first, while the processor's caches still hold it. Any thread may call any function.
 */
#ifndef PZ_CACHE_POOL_H
#define PZ_CACHE_POOL_H

#include <stddef.h>
#include <stdint.h>

#include "base/range.h"

struct pz_pool;

/* Idle memory goes back to the system once the pool holds more than `limit`. NULL on failure. */
struct pz_pool *pz_pool_new(uint64_t limit);
void pz_pool_free(struct pz_pool *pool); /* An arena that is still in use stays mapped. */

/* What a buffer of `bytes` really takes. */
size_t pz_pool_size(size_t bytes);

uint8_t *pz_pool_take(struct pz_pool *pool, size_t bytes); /* Aligned to 64; NULL on failure. */
/* Makes no system call, so it may run under a lock. pz_pool_trim() does what it leaves. */
void pz_pool_return(struct pz_pool *pool, uint8_t *buffer);
void pz_pool_trim(struct pz_pool *pool);

/* Keeps the arena around a buffer in use until it is let go, and gives its addresses. */
struct pz_range pz_pool_hold_arena(struct pz_pool *pool, const uint8_t *buffer);
void pz_pool_let_go_of_arena(struct pz_pool *pool, struct pz_range addresses);

/* The memory that trimming cannot free: buffers in use, and free ones that share their arenas. */
uint64_t pz_pool_held(const struct pz_pool *pool);

#endif
