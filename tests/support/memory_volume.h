/* A stored volume whose values are in memory. Aborts on any failure. */
#ifndef PZ_TESTS_SUPPORT_MEMORY_VOLUME_H
#define PZ_TESTS_SUPPORT_MEMORY_VOLUME_H

#include "volume/stored.h"

/* Copies `values`. Its chunks are ranges of about `chunk_bytes`. */
struct pz_volume *memory_volume_new(struct pz_cache *cache, const struct pz_array *array,
                                    const void *values, uint64_t chunk_bytes);

void memory_volume_read(struct pz_cache *cache, struct pz_volume *volume, uint64_t offset,
                        size_t length, void *out);

#endif
