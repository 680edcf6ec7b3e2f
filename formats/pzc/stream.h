/* Random access to the payload of a `.pzc` file: what each of its codecs provides. */
#ifndef PZ_FORMATS_PZC_STREAM_H
#define PZ_FORMATS_PZC_STREAM_H

#include "cache/cache.h"
#include "formats/pzc/container.h"
#include "store/file.h"
#include "volume/stored.h"

/* A codec numbers its side tables (pz_origin.table) from 1 and stays below this. */
enum { PZ_PZC_TABLE_DELTA = 64 };

/* Borrowed during open(): a stream copies what it needs, and holds the file itself. */
struct pz_pzc_payload {
    struct pz_cache *cache;
    struct pz_file *file;
    uint64_t offset, length; /* within the file */
    struct pz_origin origin; /* of the volume's chunks */
    struct pz_pzc_meta meta;
};

/* Whole elements of the flat array that the codec compressed: with delta, of the differences. */
struct pz_pzc_range {
    uint64_t offset; /* in bytes */
    size_t length;   /* above 0, and at most one piece */
    uint8_t *out;    /* aligned to the element, with no slack */
    const struct pz_parallel *parallel;
};

/* Both functions on ranges run under the rules of pz_loader.load, and on many threads at once. */
struct pz_pzc_stream_ops {
    enum pz_status (*read)(void *state, const struct pz_pzc_range *range, struct pz_error *err);
    /* States a read() as a job for the GPU. The range has no `out`. */
    enum pz_status (*plan_job)(void *state, const struct pz_pzc_range *range, struct pz_job *job,
                               struct pz_error *err);
    void (*free)(void *state);
};

struct pz_pzc_stream {
    const struct pz_pzc_stream_ops *ops;
    void *state;
    size_t scratch_bytes; /* about what one read() takes from pz_cache_alloc() */
    size_t shared_bytes;  /* as in pz_chunking */
};

/*
 * Checks the payload's header against the metadata, and fails for any truncation that is cheap to
 * find. It runs outside a load, must be quick at any size, and leaves nothing to free on failure.
 */
typedef enum pz_status pz_pzc_open_fn(const struct pz_pzc_payload *payload,
                                      struct pz_pzc_stream *stream, struct pz_error *err);

pz_pzc_open_fn pz_pzc_open_lc; /* and PFPL */
pz_pzc_open_fn pz_pzc_open_mans;

/* The error bound that a PFPL payload was written with. */
enum pz_status pz_pzc_pfpl_bound(const struct pz_pzc_payload *payload, float *bound,
                                 struct pz_error *err);

#endif
