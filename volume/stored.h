/* A volume that is a grid of chunks, each of which a source can produce alone. */
#ifndef PZ_VOLUME_STORED_H
#define PZ_VOLUME_STORED_H

#include "base/range.h"
#include "cache/cache.h"
#include "volume/volume.h"

struct pz_chunk_load {
    struct pz_cache *cache;
    struct pz_loader *loader; /* makes the volume's own entries, for loads that need one */
    uint64_t index;           /* in C order within the grid */
    uint64_t corner[PZ_RANK_MAX];
    uint8_t *out; /* laid out at the full chunk shape; what is outside the array is never read */
    size_t bytes;
    struct pz_range wanted; /* of those bytes; the rest is never read either */
    const struct pz_parallel *parallel;
    struct pz_watermark *watermark; /* as in pz_load */
    /*
     * `out` starts with what the GPU made of this load's job. That stands in for the codec alone:
     * load() still runs, so no step that follows decoding can be skipped.
     */
    bool is_decoded;
};

/* What to fetch of a chunk whose first `length` bytes hold all of its elements. */
static inline struct pz_range pz_chunk_load_part(const struct pz_chunk_load *load, size_t length)
{
    return load->wanted.end ? load->wanted : (struct pz_range){0, length};
}

struct pz_job;

struct pz_chunk_source_ops {
    /* Under the rules of pz_loader.load. The caller names the dataset and the chunk on failure. */
    enum pz_status (*load)(void *store, const struct pz_chunk_load *load, struct pz_error *err);
    void (*free)(void *store);
    /* Optional; as in pz_loader. */
    bool (*load_together)(void *store, const struct pz_chunk_load *loads, size_t count);

    /* If the spec is `suits_gpu`: states the load as a job for the GPU. It may need side tables.
     */
    enum pz_status (*plan_job)(void *store, const struct pz_chunk_load *load, struct pz_job *job,
                               struct pz_error *err);
    /* With it: writes to `out` what that job must give, for comparing. */
    enum pz_status (*do_job_on_cpu)(void *store, const struct pz_chunk_load *load,
                                    struct pz_error *err);
    /*
     * Optional, for chunks that change singly: tells apart the entries of one chunk. Volumes of
     * one origin share an entry where this agrees. It must not wait.
     */
    uint64_t (*edition)(void *store, uint64_t index);
};

struct pz_stored_spec {
    struct pz_array array;
    uint64_t chunk[PZ_RANK_MAX];
    struct pz_origin origin;
    uint64_t snapshot; /* with `edition`: tells apart volumes of one origin whose bytes differ */
    size_t scratch_bytes, shared_bytes; /* as in pz_chunking */
    bool suits_gpu;
    bool is_seekable;  /* a load fetches only what is `wanted`, and has nothing to decode */
    bool has_blocks;   /* a load decodes little more than is `wanted` */
    const char *label; /* the file and the dataset, for messages; copied */
    const struct pz_chunk_source_ops *ops;
    void *store; /* owned by the volume from the call on, even if that fails */
};

/* Refuses a chunk that is larger than the cache. */
enum pz_status pz_stored_new(struct pz_cache *cache, const struct pz_stored_spec *spec,
                             struct pz_volume **out, struct pz_error *err);

/* For visitors, which are given only stored volumes. A `cell` is a place in the grid. */
struct pz_want pz_stored_want(struct pz_volume *volume, const uint64_t *cell);
/* Loads a chunk past the cache, on this thread. `out` and `wanted` are as in pz_chunk_load. */
enum pz_status pz_stored_decode(struct pz_cache *cache, const struct pz_want *want,
                                struct pz_range wanted, uint8_t *out, struct pz_error *err);
/* How much of the chunk at a place in the grid lies inside the array. */
uint64_t pz_stored_bytes_inside(const struct pz_volume *volume, const uint64_t *cell);

/* What the offloader has learnt of a dataset. It starts zeroed. */
struct pz_gpu_history {
    double ns_per_byte; /* on the CPU */
    atomic_bool is_verified;
};

/* Takes any loader's wants. NULL unless the chunk suits the GPU and has that much in the array. */
struct pz_gpu_history *pz_stored_gpu_history(const struct pz_want *want, uint64_t least_bytes);
enum pz_status pz_stored_plan_job(const struct pz_load *load, struct pz_job *job,
                                  struct pz_error *err);
/* Whether the CPU gives the job's `result`. If it does not, `err` names the chunk. */
enum pz_status pz_stored_compare_job(const struct pz_load *load, const uint8_t *result,
                                     size_t bytes, bool *is_equal, struct pz_error *err);

/*
 * For an array stored as one stream: a chunk shape of about `bytes` whose chunks are each one
 * range of the flat array. It depends on nothing else, so that entries can be shared.
 */
void pz_stored_flat_chunks(const struct pz_array *array, uint64_t bytes,
                           uint64_t chunk[PZ_RANK_MAX]);
/* The piece size that suits `cache`, for pz_stored_flat_chunks(). */
uint64_t pz_stored_piece_bytes(const struct pz_cache *cache);
/* That range, in bytes. It belongs at the start of `load->out`, and is shorter at an edge. */
void pz_stored_flat_range(const struct pz_array *array, const struct pz_chunk_load *load,
                          uint64_t *offset, size_t *length);

#endif
