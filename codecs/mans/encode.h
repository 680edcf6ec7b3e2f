/* Writes MANS streams with the choices of upstream's CPU encoder. */
#ifndef PZ_CODECS_MANS_ENCODE_H
#define PZ_CODECS_MANS_ENCODE_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/parallel.h"
#include "codecs/mans/frame.h"

/* The thread counts that upstream records beside a stream. They do not change it. */
enum { PZ_MANS_THREADS = 32 };

/*
 * The geometry for a C-order array of `width`-byte elements; leading axes fold into the third.
 * PZ_UNSUPPORTED for another width than 2 or 4, a scalar or an empty array. PZ_TOO_LARGE where
 * upstream could not decode the stream: past 2^29 elements, counting edge tiles as full.
 */
enum pz_status pz_mans_plan(unsigned width, unsigned rank, const uint64_t *shape,
                            struct pz_mans_geometry *out, struct pz_error *err);

/* Enough for any values. Memory past the stream's end is mostly left untouched. */
size_t pz_mans_encode_bound(const struct pz_mans_geometry *geometry, enum pz_mans_mode mode);

/*
 * Takes about the payload's size from malloc() meanwhile. The output does not depend on
 * `parallel`. Large arrays of 32-bit noise can still fail with PZ_TOO_LARGE, since upstream reads
 * neither signals nor a P-mode payload or stream of 2 GiB or more.
 */
enum pz_status pz_mans_encode(const struct pz_mans_geometry *geometry, enum pz_mans_mode mode,
                              const uint8_t *in, uint8_t *out, size_t out_capacity,
                              size_t *out_bytes, const struct pz_parallel *parallel,
                              struct pz_error *err);

#endif
