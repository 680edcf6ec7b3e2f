/* Joins the cache's queue to the GPU. Whatever the card fails to decode, the CPU then does. */
#ifndef PZ_VOLUME_GPU_OFFLOAD_H
#define PZ_VOLUME_GPU_OFFLOAD_H

#include "cache/cache.h"

enum pz_backend { PZ_BACKEND_AUTO, PZ_BACKEND_CPU, PZ_BACKEND_CUDA };

struct pz_gpu_offload;

/*
 * Call it after any fork() and before any load. PZ_BACKEND_CUDA starts the card now, or fails;
 * PZ_BACKEND_AUTO waits until there is much to decode. Gives NULL if no card will ever be used.
 * What it gives must be freed even if it fails.
 */
enum pz_status pz_gpu_offload_new(struct pz_cache *cache, enum pz_backend backend,
                                  struct pz_gpu_offload **out, struct pz_error *err);

/* These accept NULL. The first comes before pz_cache_free(), and the second after it. */
void pz_gpu_offload_stop(struct pz_gpu_offload *offload);
void pz_gpu_offload_free(struct pz_gpu_offload *offload);

/* The card's name while it is in use. Otherwise NULL. */
const char *pz_gpu_offload_device(const struct pz_gpu_offload *offload);

#endif
