/* Whether a card can be trusted at all. */
#ifndef PZ_GPU_SELF_TEST_H
#define PZ_GPU_SELF_TEST_H

#include "gpu/device.h"

/* Fails unless every variant of every kernel gives the CPU's bytes for a known stream. */
enum pz_status pz_gpu_self_test(struct pz_gpu *gpu, struct pz_error *err);

#endif
