/* Reads a volume as flat bytes, in the way that the planner chooses. */
#ifndef PZ_VOLUME_READ_READER_H
#define PZ_VOLUME_READ_READER_H

#include "cache/cache.h"
#include "volume/read/zero_copy.h"
#include "volume/volume.h"

struct pz_flat_read {
    struct pz_volume *volume;
    bool whole;      /* the reader is known to go on to the end */
    uint64_t offset; /* the range lies inside the volume, at any alignment */
    size_t length;
    uint8_t *out;
    struct pz_zero_copy
        *zero_copy; /* zeroed, or NULL to have everything copied; empty after a failure */
};

enum pz_status pz_volume_read(struct pz_cache *cache, const struct pz_flat_read *read,
                              struct pz_error *err);

struct pz_scan {
    void *arg;
    void (*progress)(void *arg, uint64_t bytes); /* a further `bytes` of the volume were tried */
    /* Elements from `first` to `last` of the flat array, though not all between, are affected. */
    void (*failed)(void *arg, uint64_t first, uint64_t last, const struct pz_error *err);
};

/* Decodes every chunk, in parallel and in the order of the grid. Bad chunks do not stop it. */
enum pz_status pz_volume_scan(struct pz_cache *cache, struct pz_volume *volume,
                              const struct pz_scan *scan, struct pz_error *err);

#endif
