/* Generated streams, for comparing the card's output with the CPU's. */
#ifndef PZ_GPU_SAMPLES_H
#define PZ_GPU_SAMPLES_H

#include "base/range.h"
#include "codecs/mans/payload.h"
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
    unsigned noise_bits; /* below 32 */
    bool patchy;         /* with stretches of zeros, and of nothing but noise */
    bool constant;       /* one value throughout instead */
    bool unmapped; /* for MANS: its payload, which must be of even length, counts as the array */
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

/* Some elements of a mapped MANS stream, without delta. */
enum pz_status pz_sample_plan_range(const struct pz_sample *sample, struct pz_range elements,
                                    struct pz_gpu_plan *plan, struct pz_job *out,
                                    struct pz_error *err);

/* Opens a MANS stream for reading its payload, and finds its layout if it is mapped. */
enum pz_status pz_sample_open_mans(const struct pz_sample *sample, struct pz_mans_stream *stream,
                                   struct pz_error *err);

#endif
