/* Arrays and streams for the tests of MANS. All buffers are for guarded_free(). */
#ifndef PZ_TESTS_SUPPORT_MANS_SAMPLES_H
#define PZ_TESTS_SUPPORT_MANS_SAMPLES_H

#include "codecs/mans/frame.h"
#include "tests/support/buffers.h"
#include "tests/support/filter_writer.h"

/* Stretches that are flat, calm, rough and pure noise, some at the ends of the type's range. */
uint8_t *mans_sample(const struct pz_mans_geometry *geometry, struct rng *rng);

struct written mans_write(const struct pz_mans_geometry *geometry, enum pz_mans_mode mode,
                          const uint8_t *values, const struct pz_parallel *parallel);

/* An R-mode stream that stores any bytes as its payload, with nothing in the way of damage. */
struct written mans_store(const struct pz_mans_geometry *geometry, const uint8_t *payload,
                          size_t bytes);

/* On success, `out` holds the whole array. */
enum pz_status mans_read(struct written stream, uint8_t *out, size_t capacity,
                         const struct pz_parallel *parallel, struct pz_error *err);

#endif
