#include "volume/stored.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/counters.h"
#include "base/table.h"
#include "base/text.h"

/* Queued loads hold the loader, so it has a count of its own and outlives the volume. */
struct stored {
    struct pz_volume volume;
    struct pz_loader loader;
    const struct pz_chunk_source_ops *ops;
    void *state;
    bool suits_gpu;
    struct pz_gpu_history gpu_history;
    char label[];
};

static enum pz_status name_chunk(const struct stored *stored, const struct pz_chunk_load *chunk,
                                 struct pz_error *err)
{
    char corner[PZ_RANK_MAX * 21 + 1] = ",0";
    int used = 0;

    for (unsigned axis = 0; axis < stored->volume.array.rank; axis++)
        used += sprintf(corner + used, ",%" PRIu64, chunk->corner[axis]);
    return pz_fail_in(err, "%s: chunk at %s", stored->label, corner + 1);
}

uint64_t pz_stored_bytes_inside(const struct pz_volume *volume, const uint64_t *cell)
{
    uint64_t bytes = volume->array.dtype.size;

    for (unsigned axis = 0; axis < volume->array.rank; axis++) {
        uint64_t length = volume->chunking.shape[axis];
        bytes *= pz_min(length, volume->array.shape[axis] - cell[axis] * length);
    }
    return bytes;
}

/* Returns the bytes of the chunk that lie inside the array. */
static uint64_t place_chunk(const struct stored *stored, const struct pz_load *load,
                            struct pz_chunk_load *chunk)
{
    const struct pz_volume *volume = &stored->volume;
    uint64_t rest = load->want.index, cell[PZ_RANK_MAX];

    *chunk = (struct pz_chunk_load){.cache = load->cache,
                                    .loader = load->want.loader,
                                    .index = load->want.index,
                                    .out = load->out,
                                    .is_decoded = load->is_decoded,
                                    .bytes = volume->chunking.bytes,
                                    .parallel = load->parallel,
                                    .watermark = load->watermark};
    for (unsigned axis = volume->array.rank; axis-- > 0;) {
        uint64_t cells = pz_div_up(volume->array.shape[axis], volume->chunking.shape[axis]);
        cell[axis] = rest % cells;
        chunk->corner[axis] = cell[axis] * volume->chunking.shape[axis];
        rest /= cells;
    }
    return pz_stored_bytes_inside(volume, cell);
}

static enum pz_status load_chunk(const struct pz_load *load, struct pz_range wanted,
                                 struct pz_error *err)
{
    const struct stored *stored = PZ_CONTAINER(load->want.loader, struct stored, loader);
    struct pz_chunk_load chunk;
    uint64_t inside = place_chunk(stored, load, &chunk);

    chunk.wanted = wanted;
    enum pz_status status = stored->ops->load(stored->state, &chunk, err);
    if (stored->loader.origin.table == PZ_TABLE_DERIVED)
        return status; /* its sources count their own chunks, and name them */
    if (status != PZ_OK)
        return name_chunk(stored, &chunk, err);
    if (wanted.end && stored->volume.chunking.is_seekable)
        inside = pz_range_length(wanted);
    pz_count(PZ_BYTES_DECODED, inside);
    if (load->is_decoded)
        pz_count(PZ_BYTES_DECODED_ON_GPU, inside);
    pz_count(PZ_CHUNKS_DECODED, 1);
    return PZ_OK;
}

static enum pz_status load_entry(const struct pz_load *load, struct pz_error *err)
{
    return load_chunk(load, (struct pz_range){0}, err);
}

static bool load_together(const struct pz_load *loads, size_t count)
{
    const struct stored *stored = PZ_CONTAINER(loads->want.loader, struct stored, loader);
    struct pz_chunk_load chunks[PZ_GROUP_MAX];
    uint64_t inside = 0;

    for (size_t i = 0; i < count; i++)
        inside += place_chunk(stored, &loads[i], &chunks[i]);
    if (!stored->ops->load_together(stored->state, chunks, count))
        return false;
    pz_count(PZ_BYTES_DECODED, inside);
    pz_count(PZ_CHUNKS_DECODED, count);
    return true;
}

struct pz_want pz_stored_want(struct pz_volume *volume, const uint64_t *cell)
{
    struct stored *stored = PZ_CONTAINER(volume, struct stored, volume);
    uint64_t index = 0;

    for (unsigned axis = 0; axis < volume->array.rank; axis++)
        index =
            index * pz_div_up(volume->array.shape[axis], volume->chunking.shape[axis]) + cell[axis];
    return (struct pz_want){
        .loader = &stored->loader,
        .index = index,
        .part = stored->ops->edition ? stored->ops->edition(stored->state, index) : 0,
        .bytes = volume->chunking.bytes};
}

enum pz_status pz_stored_decode(struct pz_cache *cache, const struct pz_want *want,
                                struct pz_range wanted, uint8_t *out, struct pz_error *err)
{
    struct pz_load load = {
        .cache = cache, .want = *want, .parallel = pz_sched_parallel(pz_cache_sched(cache))};

    load.out = out;
    return load_chunk(&load, wanted, err);
}

struct pz_gpu_history *pz_stored_gpu_history(const struct pz_want *want, uint64_t least_bytes)
{
    if (want->loader->load != load_entry)
        return NULL;
    struct stored *stored = PZ_CONTAINER(want->loader, struct stored, loader);
    struct pz_chunk_load chunk;

    return stored->suits_gpu &&
                   place_chunk(stored, &(struct pz_load){.want = *want}, &chunk) >= least_bytes
               ? &stored->gpu_history
               : NULL;
}

enum pz_status pz_stored_plan_job(const struct pz_load *load, struct pz_job *job,
                                  struct pz_error *err)
{
    const struct stored *stored = PZ_CONTAINER(load->want.loader, struct stored, loader);
    struct pz_chunk_load chunk;

    place_chunk(stored, load, &chunk);
    return stored->ops->plan_job(stored->state, &chunk, job, err);
}

enum pz_status pz_stored_compare_job(const struct pz_load *load, const uint8_t *result,
                                     size_t bytes, bool *is_equal, struct pz_error *err)
{
    const struct stored *stored = PZ_CONTAINER(load->want.loader, struct stored, loader);
    struct pz_chunk_load chunk;

    place_chunk(stored, load, &chunk);
    if (!(chunk.out = pz_cache_alloc(load->cache, bytes)))
        return pz_fail_memory(err);
    enum pz_status status = stored->ops->do_job_on_cpu(stored->state, &chunk, err);
    *is_equal = status == PZ_OK && memcmp(chunk.out, result, bytes) == 0;
    pz_cache_release(load->cache, chunk.out, bytes);
    if (status == PZ_OK && !*is_equal) {
        (void)pz_fail(err, PZ_IO, "the CPU decodes it differently");
        (void)name_chunk(stored, &chunk, err);
    }
    return status;
}

static enum pz_status visit(struct pz_volume *volume, const struct pz_box *box,
                            struct pz_visitor *visitor, struct pz_error *err)
{
    return visitor->stored(visitor, volume, box, err);
}

static void destroy_loader(struct pz_ref *ref)
{
    struct stored *stored = PZ_CONTAINER(ref, struct stored, loader.ref);

    stored->ops->free(stored->state);
    free(stored);
}

static void destroy_volume(struct pz_ref *ref)
{
    pz_ref_drop(&PZ_CONTAINER(ref, struct stored, volume.ref)->loader.ref);
}

static enum pz_status check_chunk(const struct pz_cache *cache, const struct pz_stored_spec *spec,
                                  uint64_t *bytes, struct pz_error *err)
{
    char chunk_size[PZ_SIZE_TEXT_MAX], cache_size[PZ_SIZE_TEXT_MAX];

    PZ_TRY(pz_array_check(&spec->array, err));
    *bytes = spec->array.dtype.size;
    for (unsigned axis = 0; axis < spec->array.rank; axis++)
        *bytes = pz_mul_capped(*bytes, spec->chunk[axis]);
    if (*bytes == 0)
        return pz_fail(err, PZ_DAMAGED, "the chunk shape has an empty axis");
    if (cache && *bytes > pz_cache_budget(cache))
        return pz_fail(
            err, PZ_TOO_LARGE,
            "a chunk of %s is larger than the cache of %s; cache_size=%" PRIu64 "M would do",
            pz_text_size(*bytes, chunk_size), pz_text_size(pz_cache_budget(cache), cache_size),
            pz_div_up(*bytes, PZ_MIB / 4));
    return PZ_OK;
}

enum pz_status pz_stored_new(struct pz_cache *cache, const struct pz_stored_spec *spec,
                             struct pz_volume **out, struct pz_error *err)
{
    uint64_t bytes = 0;
    size_t label_bytes = spec->label ? strlen(spec->label) : 0;
    enum pz_status status = check_chunk(cache, spec, &bytes, err);
    struct stored *stored = status == PZ_OK ? calloc(1, sizeof *stored + label_bytes + 1) : NULL;

    if (!stored) {
        spec->ops->free(spec->store);
        return status == PZ_OK ? pz_fail_memory(err) : status;
    }
    stored->ops = spec->ops;
    stored->state = spec->store;
    stored->suits_gpu = spec->suits_gpu;
    if (spec->label)
        memcpy(stored->label, spec->label, label_bytes);

    pz_ref_init(&stored->loader.ref, destroy_loader);
    stored->loader.origin = spec->origin;
    stored->loader.scratch_bytes = spec->scratch_bytes;
    stored->loader.load = load_entry;
    stored->loader.load_together = spec->ops->load_together ? load_together : NULL;

    pz_ref_init(&stored->volume.ref, destroy_volume);
    stored->volume.array = spec->array;
    stored->volume.identity =
        pz_array_hash(pz_hash(spec->snapshot, &spec->origin, sizeof spec->origin), &spec->array);
    stored->volume.chunking = (struct pz_chunking){.cache = cache,
                                                   .device = spec->origin.file.device,
                                                   .bytes = bytes,
                                                   .load_bytes = bytes,
                                                   .scratch_bytes = spec->scratch_bytes,
                                                   .shared_bytes = spec->shared_bytes,
                                                   .is_exact = true,
                                                   .has_blocks = spec->has_blocks,
                                                   .is_seekable = spec->is_seekable};
    memcpy(stored->volume.chunking.shape, spec->chunk, sizeof spec->chunk);
    stored->volume.visit = visit;
    *out = &stored->volume;
    return PZ_OK;
}

void pz_stored_flat_chunks(const struct pz_array *array, uint64_t bytes,
                           uint64_t chunk[PZ_RANK_MAX])
{
    uint64_t room = bytes / array->dtype.size;

    for (unsigned axis = array->rank; axis-- > 0;) {
        uint64_t length = pz_max(array->shape[axis], 1);
        /* Equal pieces, since a short last one would take as much memory as the others. */
        chunk[axis] = pz_div_up(length, pz_div_up(length, pz_max(room, 1)));
        room /= length;
    }
}

uint64_t pz_stored_piece_bytes(const struct pz_cache *cache)
{
    uint64_t bytes = PZ_MIB;

    while (bytes > 4 * PZ_KIB && bytes > pz_cache_budget(cache) / 16)
        bytes /= 2;
    return bytes;
}

void pz_stored_flat_range(const struct pz_array *array, const struct pz_chunk_load *load,
                          uint64_t *offset, size_t *length)
{
    const struct stored *stored = PZ_CONTAINER(load->loader, struct stored, loader);
    int64_t strides[PZ_RANK_MAX];

    pz_array_strides(array, strides);
    *offset = 0;
    *length = array->dtype.size;
    for (unsigned axis = 0; axis < array->rank; axis++) {
        *offset += load->corner[axis] * (uint64_t)strides[axis];
        *length *=
            pz_min(stored->volume.chunking.shape[axis], array->shape[axis] - load->corner[axis]);
    }
}
