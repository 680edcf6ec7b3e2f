/* The first stage of encoding: upstream's adaptive data mapping, from an array to a payload. */
#ifndef PZ_CODECS_MANS_MAP_H
#define PZ_CODECS_MANS_MAP_H

#include "base/parallel.h"
#include "codecs/mans/geometry.h"

/* The geometry comes from pz_mans_plan(). The payload is for free(), even after a failure. */
enum pz_status pz_mans_map(const struct pz_mans_geometry *geometry, const uint8_t *in,
                           uint8_t **payload, size_t *payload_bytes,
                           const struct pz_parallel *parallel, struct pz_error *err);

#endif
