/* Volumes whose chunks are computed from another volume, on the decode threads, and cached. */
#ifndef PZ_VOLUME_TRANSFORM_DERIVED_H
#define PZ_VOLUME_TRANSFORM_DERIVED_H

#include "volume/stored.h"

struct pz_derivation {
    struct pz_volume *source;
    struct pz_array array;
    uint64_t
        chunk[PZ_RANK_MAX]; /* best a whole number of the source's, so that each is read once */
    size_t scratch_bytes;   /* what `compute` takes from pz_cache_alloc() */
    /* Fills the chunk, as pz_chunk_source_ops.load does. */
    enum pz_status (*compute)(const struct pz_derivation *self, const struct pz_chunk_load *load,
                              struct pz_error *err);
    /* It is copied, and hashed into the identity, so any padding in it must be zero. */
    const void *arg;
    size_t arg_bytes;
};

/* It takes a reference to the source. */
enum pz_status pz_derived_new(const struct pz_derivation *derivation, struct pz_volume **out,
                              struct pz_error *err);

/*
 * For `compute`: reads the box of `shape` at `corner` of the source into `out`, in C order. What
 * lies outside the source is left as it was. A whole chunk is decoded straight into `out`.
 */
enum pz_status pz_derived_read(const struct pz_derivation *self, const struct pz_chunk_load *load,
                               const uint64_t *corner, const uint64_t *shape, uint8_t *out,
                               struct pz_error *err);

/* A `compute` that reads the same box of the source, unchanged. */
enum pz_status pz_derived_copy(const struct pz_derivation *self, const struct pz_chunk_load *load,
                               struct pz_error *err);

/* Turns `count` adjacent elements into as many of another type. */
typedef void pz_convert_fn(const void *arg, const uint8_t *from, uint8_t *to, size_t count);

/* `source` with each element converted. `arg` is as in pz_derivation. */
enum pz_status pz_elementwise_new(struct pz_volume *source, struct pz_dtype dtype,
                                  pz_convert_fn *convert, const void *arg, size_t arg_bytes,
                                  struct pz_volume **out, struct pz_error *err);

/*
 * The same bytes as `view`, with a reference. If it is a sparse selection of data that is not
 * compressed, they are read in small pieces.
 */
enum pz_status pz_sparse_view_new(struct pz_volume *view, struct pz_volume **out,
                                  struct pz_error *err);

#endif
