/* Generated streams, for comparing the card's output with the CPU's. */
#ifndef PZ_GPU_SAMPLES_H
#define PZ_GPU_SAMPLES_H

#include "gpu/device.h"

enum pz_sample_kind {
    PZ_SAMPLE_LC,
    PZ_SAMPLE_PFPL,
    PZ_SAMPLE_BITSHUFFLE,
    PZ_SAMPLE_MANS_P,
    PZ_SAMPLE_MANS_R,
    PZ_SAMPLE_LC_DELTA,
    PZ_SAMPLE_KIND_COUNT
};

/* What to generate: a ramp with noise on it, and how to encode it. */
struct pz_sample_spec {
    enum pz_sample_kind kind;
    unsigned width; /* 4 for PFPL, 2 with delta, either for MANS */
    unsigned rank;  /* 1 to 3 */
    uint64_t shape[3];
    unsigned noise_bits;     /* below 32 */
    bool patchy;             /* with stretches of zeros, and of nothing but noise */
    uint32_t block_elements; /* for bitshuffle: a multiple of 8, or 0 for the usual */
    uint64_t seed;
};

enum { PZ_SAMPLE_VALUES = 5 };

struct pz_sample {
    uint32_t filter_id, values[PZ_SAMPLE_VALUES];
    uint32_t delta_row, delta_bias; /* the elements in a slice, or 0 without delta */
    size_t bytes, stream_bytes;
    uint8_t *stream; /* followed by PZ_SLACK bytes; for free() */
};

const char *pz_sample_kind_name(enum pz_sample_kind kind);
enum pz_status pz_sample_make(const struct pz_sample_spec *spec, struct pz_sample *out,
                              struct pz_error *err);

enum pz_status pz_sample_decode_on_cpu(const struct pz_sample *sample, uint8_t *out,
                                       struct pz_error *err);
enum pz_status pz_sample_plan(const struct pz_sample *sample, struct pz_gpu_plan *plan,
                              struct pz_job *out, struct pz_error *err);

/* Fails unless every kernel gives the CPU's bytes for a known stream. */
enum pz_status pz_gpu_self_test(struct pz_gpu *gpu, struct pz_error *err);

#endif
