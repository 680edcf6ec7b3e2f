/* The parts of gpu-check. A failure of any ends the program with status 1. */
#ifndef PZ_TESTS_GPU_CHECK_H
#define PZ_TESTS_GPU_CHECK_H

#include "gpu/samples.h"
#include "tests/support/buffers.h"

/* The call must name an error `err`. */
#define MUST(call)                                                                                 \
    do {                                                                                           \
        struct pz_error err;                                                                       \
        CHECK((call) == PZ_OK, "%s", err.text);                                                    \
    } while (0)

struct checker {
    struct pz_gpu *gpu;
    struct pz_gpu_batch *batch; /* with room for all the vectors at once */
    struct rng rng;
    unsigned accepted, refused; /* streams so far, by the card */
};

/* Runs a batch to its end. */
void check_run(struct pz_gpu_batch *batch, unsigned steps);

/* Decodes on both sides, which must agree, and tells whether the card took the stream as sound. */
bool check_sample(struct checker *checker, const struct pz_sample *sample, const char *name);
/* The same for `copies` copies, each damaged at random. */
void check_damaged(struct checker *checker, const struct pz_sample *sample, const char *name,
                   unsigned copies);

void check_vectors(struct checker *checker, unsigned copies);
void check_generated(struct checker *checker, unsigned count, unsigned copies);
/* Damage behind the entropy stage, and ranges. */
void check_mans(struct checker *checker, const struct pz_sample *sample, const char *name,
                unsigned copies);
void check_fse(struct checker *checker, unsigned log);
void check_speed(struct pz_gpu *gpu, size_t batch_bytes);

/* These write the framing of an R-mode stream, after its MANS header, and of one block. */
void check_fse_frame(uint8_t *stream, uint64_t payload_bytes);
void check_fse_block(uint8_t *header, unsigned kind, uint32_t bytes, uint32_t body_bytes);

#endif
