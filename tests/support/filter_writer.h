/* Writes HDF5 chunks with each library's own encoder, and none of pzfs's code. */
#ifndef PZ_TESTS_SUPPORT_FILTER_WRITER_H
#define PZ_TESTS_SUPPORT_FILTER_WRITER_H

#include "codecs/codec.h"

/* A filter with its values: FILTER(PZ_FILTER_SHUFFLE, 2). */
#define FILTER_VALUES(...) ((const uint32_t[]){__VA_ARGS__})
#define FILTER(id, ...)                                                                            \
    {                                                                                              \
        id, sizeof FILTER_VALUES(__VA_ARGS__) / 4, FILTER_VALUES(__VA_ARGS__)                      \
    }

/* `bytes` is as from guarded_input(), for guarded_free(). */
struct written {
    uint8_t *bytes;
    size_t length;
};

/* Slopes with some noise, then a flat stretch, then pure noise: every kind of block appears. */
struct written sample_chunk(size_t bytes, uint64_t seed);

/* Any third-party filter but zfp. Blosc takes its block size from the first value. */
struct written filter_write(const struct pz_filter *filter, const uint8_t *in, size_t bytes);

/* Claims four threads and runs the parts from last to first, counting them. */
extern const struct pz_parallel backwards;
extern size_t backwards_parts;

#endif
