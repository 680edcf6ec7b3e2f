/* Buffers, random numbers and files for tests. Needs only the C library; aborts on any failure. */
#ifndef PZ_TESTS_SUPPORT_BUFFERS_H
#define PZ_TESTS_SUPPORT_BUFFERS_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* `bytes` bytes of junk that end at a guard page, so that even a library's overrun is caught. */
uint8_t *guarded_new(size_t bytes);
/* A copy of `from` that ends at a guard page. */
uint8_t *guarded_copy(const void *from, size_t bytes);
/* A decoder's input: a copy of `from`, then PZ_SLACK bytes of junk, then a guard page. */
uint8_t *guarded_input(const void *from, size_t bytes);
void guarded_free(const void *buffer); /* NULL is allowed. */

/* The same numbers on every machine: `struct rng rng = {seed};` */
struct rng {
    uint64_t state;
};

uint64_t rng_next(struct rng *rng);
uint64_t rng_below(struct rng *rng, uint64_t limit); /* `limit` is not 0. */
void rng_fill(struct rng *rng, void *to, size_t bytes);

/* The whole file, as guarded_input() would return it. */
uint8_t *guarded_file(const char *path, size_t *bytes);

/* For programs without cmocka: CHECK(a == b, "length %zu", n) exits with 1 unless it holds. */
#define CHECK(condition, ...)                                                                      \
    ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition, __VA_ARGS__))

PZ_PRINTF(4, 5)
_Noreturn void check_failed(const char *file, int line, const char *condition, const char *format,
                            ...);

#endif
