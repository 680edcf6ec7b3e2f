#include "volume/stored.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/counters.h"
#include "base/text.h"
#include "volume/read/gather.h"

/* Queued loads hold the loader, so it has a count of its own and outlives the volume. */
struct stored {
    struct pz_volume volume; /* its grain is the chunk shape */
    struct pz_loader loader;
    const struct pz_chunk_source_ops *ops;
    void *store;
    bool suits_gpu;
    char label[];
};

/* Slice `index` of `parts` along an axis of a chunk. It is packed into pz_want.part. */
struct slice {
    unsigned axis;
    uint64_t parts, index;
};

enum { SLICE_BITS = 24, SLICE_MASK = (1 << SLICE_BITS) - 1 };

static uint64_t pack_slice(struct slice slice)
{
    return ((uint64_t)slice.axis << SLICE_BITS | slice.parts) << SLICE_BITS | slice.index;
}

static struct slice unpack_slice(uint64_t part)
{
    return (struct slice){(unsigned)(part >> 2 * SLICE_BITS), part >> SLICE_BITS & SLICE_MASK,
                          part & SLICE_MASK};
}

static enum pz_status name_chunk(const struct stored *stored, const struct pz_chunk_load *chunk,
                                 struct pz_error *err)
{
    char corner[PZ_RANK_MAX * 21 + 1] = ",0";
    int used = 0;

    for (unsigned axis = 0; axis < stored->volume.array.rank; axis++)
        used += sprintf(corner + used, ",%" PRIu64, chunk->corner[axis]);
    return pz_fail_in(err, "%s: chunk at %s", stored->label, corner + 1);
}

/* In a chunk, a slice is `count` ranges of `bytes`, one in each `period`. */
struct ranges {
    uint64_t start, bytes, period, count;
    uint64_t pitch; /* between them in the slice's own entry */
};

static struct ranges ranges_of(const struct pz_volume *volume, struct slice slice)
{
    uint64_t length = volume->grain[slice.axis], thickness = pz_div_up(length, slice.parts);
    uint64_t first = slice.index * thickness, plane = volume->array.dtype.size;

    for (unsigned axis = slice.axis + 1; axis < volume->array.rank; axis++)
        plane *= volume->grain[axis];
    return (struct ranges){.start = first * plane,
                           .bytes = pz_min(thickness, length - first) * plane,
                           .period = length * plane,
                           .count = volume->grain_bytes / (length * plane),
                           .pitch = thickness * plane};
}

/* Returns the bytes of the chunk that lie inside the array. */
static uint64_t place_chunk(const struct stored *stored, const struct pz_load *load, uint8_t *out,
                            struct pz_chunk_load *chunk)
{
    const struct pz_volume *volume = &stored->volume;
    uint64_t rest = load->want.index, inside = volume->array.dtype.size;

    *chunk = (struct pz_chunk_load){.cache = load->cache,
                                    .loader = load->want.loader,
                                    .index = load->want.index,
                                    .out = out,
                                    .bytes = volume->grain_bytes,
                                    .parallel = load->parallel};
    for (unsigned axis = volume->array.rank; axis-- > 0;) {
        uint64_t chunks = pz_div_up(volume->array.shape[axis], volume->grain[axis]);
        chunk->corner[axis] = rest % chunks * volume->grain[axis];
        inside *= pz_min(volume->grain[axis], volume->array.shape[axis] - chunk->corner[axis]);
        rest /= chunks;
    }
    return inside;
}

static enum pz_status load_whole(const struct stored *stored, const struct pz_load *load,
                                 const uint8_t *decoded, uint8_t *out, struct pz_error *err)
{
    struct pz_chunk_load chunk;
    uint64_t inside = place_chunk(stored, load, out, &chunk);

    chunk.decoded = decoded;
    if (load->want.part) {
        struct ranges ranges = ranges_of(&stored->volume, unpack_slice(load->want.part));
        chunk.wanted = (struct pz_range){
            ranges.start, ranges.start + (ranges.count - 1) * ranges.period + ranges.bytes};
    }
    if (stored->ops->load(stored->store, &chunk, err) != PZ_OK)
        return name_chunk(stored, &chunk, err);
    pz_count(PZ_BYTES_DECODED, inside);
    pz_count(PZ_BYTES_DECODED_ON_GPU, decoded ? inside : 0);
    pz_count(PZ_CHUNKS_DECODED, 1);
    return PZ_OK;
}

static void copy_slice(const struct pz_volume *volume, struct slice slice, const uint8_t *whole,
                       uint8_t *out)
{
    struct ranges ranges = ranges_of(volume, slice);

    for (uint64_t i = 0; i < ranges.count; i++)
        memcpy(out + i * ranges.pitch, whole + ranges.start + i * ranges.period, ranges.bytes);
}

static enum pz_status fill_entry(const struct pz_load *load, const uint8_t *decoded,
                                 struct pz_error *err)
{
    const struct stored *stored = PZ_CONTAINER(load->want.loader, struct stored, loader);

    if (load->want.part == 0)
        return load_whole(stored, load, decoded, load->out, err);

    size_t bytes = stored->volume.grain_bytes;
    uint8_t *whole = pz_cache_alloc(load->cache, bytes);
    enum pz_status status =
        whole ? load_whole(stored, load, decoded, whole, err) : pz_fail_memory(err);
    if (status == PZ_OK)
        copy_slice(&stored->volume, unpack_slice(load->want.part), whole, load->out);
    pz_cache_release(load->cache, whole, bytes);
    return status;
}

static enum pz_status load_entry(const struct pz_load *load, struct pz_error *err)
{
    return fill_entry(load, NULL, err);
}

bool pz_stored_suits_gpu(const struct pz_want *want)
{
    return want->loader->load == load_entry &&
           PZ_CONTAINER(want->loader, struct stored, loader)->suits_gpu;
}

enum pz_status pz_stored_plan_job(const struct pz_load *load, struct pz_job *job,
                                  struct pz_error *err)
{
    const struct stored *stored = PZ_CONTAINER(load->want.loader, struct stored, loader);
    struct pz_chunk_load chunk;

    place_chunk(stored, load, NULL, &chunk);
    return stored->ops->plan_job(stored->store, &chunk, job, err);
}

bool pz_stored_receive(const struct pz_load *load, const uint8_t *result)
{
    const struct stored *stored = PZ_CONTAINER(load->want.loader, struct stored, loader);
    struct pz_chunk_load chunk;
    struct pz_error ignored; /* the CPU then tries, and reports it */

    place_chunk(stored, load, NULL, &chunk);
    if (stored->ops->keep && stored->ops->keep(stored->store, &chunk, result))
        return false;
    return fill_entry(load, result, &ignored) == PZ_OK;
}

/* A walk over the cache entries that a box touches. */
struct walk {
    struct stored *stored;
    const struct pz_box *box;
    struct pz_gather *gather;
    struct pz_error *err;
    struct slice slice;           /* with no parts if chunks are kept whole */
    struct pz_array entry;        /* the shape of a chunk, or of a slice of one */
    int64_t strides[PZ_RANK_MAX]; /* in an entry */
    int64_t steps[PZ_RANK_MAX];   /* the same, for the box's steps */
    struct pz_box part;           /* of the box, in the current entry */
    size_t bytes;
};

static enum pz_status walk_axis(struct walk *walk, unsigned axis, uint64_t index, uint64_t from,
                                int64_t to, bool to_the_end)
{
    const struct pz_volume *volume = &walk->stored->volume;

    if (axis == walk->entry.rank) {
        struct pz_want want = {&walk->stored->loader, index,
                               walk->slice.parts ? pack_slice(walk->slice) : 0, walk->bytes, false};
        struct pz_chunk_part part = {want, from, walk->steps, to_the_end};
        walk->part.offset = to;
        return pz_gather_chunk(walk->gather, &part, &volume->array, &walk->part, walk->err);
    }

    const struct pz_span *span = &walk->box->spans[axis];
    uint64_t length = volume->grain[axis], thickness = walk->entry.shape[axis];
    uint64_t chunks = pz_div_up(volume->array.shape[axis], length);
    for (uint64_t done = 0, count; done < span->count; done += count) {
        uint64_t at = span->start + done * span->step;
        uint64_t in_chunk = at % length, in_entry = in_chunk % thickness;
        uint64_t room =
            pz_min(pz_min(thickness - in_entry, length - in_chunk), volume->array.shape[axis] - at);

        count = pz_min(pz_div_up(room, span->step), span->count - done);
        if (axis == walk->slice.axis)
            walk->slice.index = in_chunk / thickness;
        walk->part.spans[axis] = (struct pz_span){.count = count, .stride = span->stride};
        walk->steps[axis] = count > 1 ? walk->strides[axis] * (int64_t)span->step : 0;
        PZ_TRY(walk_axis(walk, axis + 1, index * chunks + at / length,
                         from + in_entry * (uint64_t)walk->strides[axis],
                         to + (int64_t)done * span->stride,
                         to_the_end && span->stride >= 0 && count * span->step >= room));
    }
    return PZ_OK;
}

static enum pz_status visit(struct pz_volume *volume, const struct pz_box *box,
                            struct pz_gather *gather, struct pz_error *err)
{
    struct walk walk;

    walk.stored = PZ_CONTAINER(volume, struct stored, volume);
    walk.box = box;
    walk.gather = gather;
    walk.err = err;
    walk.slice = (struct slice){0};
    memset(walk.strides, 0, sizeof walk.strides);
    walk.entry.dtype = volume->array.dtype;
    walk.entry.rank = volume->array.rank;
    memcpy(walk.entry.shape, volume->grain, sizeof volume->grain);
    if (box->cut_parts > 1 && box->cut_axis < volume->array.rank &&
        volume->grain[box->cut_axis] > 1) {
        uint64_t *length = &walk.entry.shape[box->cut_axis];
        walk.slice =
            (struct slice){.axis = box->cut_axis, .parts = pz_min(box->cut_parts, *length)};
        *length = pz_div_up(*length, walk.slice.parts);
    }
    pz_array_strides(&walk.entry, walk.strides);
    walk.bytes = pz_array_bytes(&walk.entry);
    return walk_axis(&walk, 0, 0, 0, box->offset, true);
}

static void destroy_loader(struct pz_ref *ref)
{
    struct stored *stored = PZ_CONTAINER(ref, struct stored, loader.ref);

    stored->ops->free(stored->store);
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
    if (*bytes > pz_cache_budget(cache))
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
    size_t label_bytes = strlen(spec->label) + 1;
    enum pz_status status = check_chunk(cache, spec, &bytes, err);
    struct stored *stored = status == PZ_OK ? calloc(1, sizeof *stored + label_bytes) : NULL;

    if (!stored) {
        spec->ops->free(spec->store);
        return status == PZ_OK ? pz_fail_memory(err) : status;
    }
    stored->ops = spec->ops;
    stored->store = spec->store;
    stored->suits_gpu = spec->suits_gpu;
    memcpy(stored->label, spec->label, label_bytes);

    pz_ref_init(&stored->loader.ref, destroy_loader);
    stored->loader.origin = spec->origin;
    stored->loader.scratch_bytes = spec->scratch_bytes;
    stored->loader.load = load_entry;

    pz_ref_init(&stored->volume.ref, destroy_volume);
    stored->volume.array = spec->array;
    memcpy(stored->volume.grain, spec->chunk, sizeof spec->chunk);
    stored->volume.grain_bytes = bytes;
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
        *length *= pz_min(stored->volume.grain[axis], array->shape[axis] - load->corner[axis]);
    }
}
