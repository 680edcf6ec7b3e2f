/* One block of LC or PFPL. `bytes` is its decoded length, from 1 to PZ_LC_BLOCK_BYTES. */
#ifndef PZ_CODECS_LC_BLOCK_H
#define PZ_CODECS_LC_BLOCK_H

#include "codecs/lc/kernels.h"
#include "codecs/lc/stream.h"

struct pz_lc_coder {
    const struct pz_lc_kernels *kernels;
    enum pz_lc_kind kind;
    struct pz_pfpl_bins bins;
};

struct pz_lc_coder pz_lc_coder_new(const struct pz_lc_header *header);

/* `stored` is from 1 to `bytes`, and PZ_SLACK readable bytes follow. */
enum pz_status pz_lc_decode_block(const struct pz_lc_coder *coder, const uint8_t *in, size_t stored,
                                  uint8_t *out, size_t bytes, struct pz_error *err);

/* Returns the stored length, which is at most `bytes`. */
size_t pz_lc_encode_block(const struct pz_lc_coder *coder, const uint8_t *in, size_t bytes,
                          uint8_t *out);

#endif
