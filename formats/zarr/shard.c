#include "formats/zarr/shard.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/table.h"

/* What is known of a shard. The cache keeps it, unless the shard is encoded as a whole. */
struct shard {
    uint64_t data_start, data_end; /* the part of it that is not the index */
    uint8_t index[];               /* little-endian */
};

/* Loads one shard's entry. It is made for each use, since the file is part of its origin. */
struct shard_loader {
    struct pz_loader loader;
    struct pz_file *file;
    struct pz_range stored;
    struct pz_zarr_sharding sharding;
};

static size_t index_bytes_of(const struct pz_zarr_sharding *sharding)
{
    return sharding->count * PZ_ZARR_ENTRY_BYTES;
}

enum pz_status pz_zarr_index_bytes(const struct pz_zarr_layout *layout,
                                   const struct pz_cache *cache, size_t *out, struct pz_error *err)
{
    *out = 0;
    for (unsigned level = 0; level < layout->sharding_count; level++) {
        uint64_t count = layout->shardings[level].count;
        if (count > pz_cache_budget(cache) / PZ_ZARR_ENTRY_BYTES)
            return pz_fail(err, PZ_TOO_LARGE,
                           "a shard's index of %" PRIu64 " chunks is larger than the cache", count);
        *out += index_bytes_of(&layout->shardings[level]);
    }
    return PZ_OK;
}

/* Where the inner chunk number `inner` lies in its shard. */
static enum pz_status look_up(const struct shard *shard, uint64_t inner, struct pz_zarr_place *out,
                              struct pz_error *err)
{
    const uint8_t *pair = shard->index + inner * PZ_ZARR_ENTRY_BYTES;
    uint64_t offset = pz_load_le64(pair), length = pz_load_le64(pair + sizeof offset);

    *out = (struct pz_zarr_place){.is_present = (offset & length) != UINT64_MAX,
                                  .range = {offset, offset + length}};
    if (out->is_present && (offset < shard->data_start || offset > shard->data_end || length == 0 ||
                            length > shard->data_end - offset))
        return pz_fail(err, PZ_DAMAGED,
                       "the shard is cut short or its index is damaged: %" PRIu64
                       " bytes at offset %" PRIu64 " lie outside its data",
                       length, offset);
    return PZ_OK;
}

/* Gives the shard the bounds of its data, and says where in it the index is. */
static enum pz_status divide(const struct pz_zarr_sharding *sharding, uint64_t shard_bytes,
                             struct shard *shard, struct pz_range *index, struct pz_error *err)
{
    uint64_t length = index_bytes_of(sharding) + sizeof(uint32_t) * sharding->index_has_checksum;

    if (shard_bytes < length)
        return pz_fail(err, PZ_DAMAGED, "the shard is cut short: it is smaller than its index");
    shard->data_start = sharding->index_at_start ? length : 0;
    shard->data_end = shard->data_start + shard_bytes - length;
    index->start = sharding->index_at_start ? 0 : shard->data_end;
    index->end = index->start + length;
    return PZ_OK;
}

static enum pz_status take_index(const struct pz_zarr_sharding *sharding, const uint8_t *bytes,
                                 size_t length, struct shard *shard, struct pz_error *err)
{
    static const struct pz_filter checksum = {.id = PZ_FILTER_CRC32C};
    struct pz_pipeline pipeline = {&checksum, sharding->index_has_checksum,
                                   index_bytes_of(sharding),
                                   sharding->index_is_big_endian ? sizeof(uint64_t) : 0};
    struct pz_zarr_place place;

    if (pz_pipeline_decode(&pipeline, &(struct pz_stored_chunk){bytes, .length = length},
                           shard->index, NULL, NULL, err) != PZ_OK)
        return pz_fail_in(err, "the shard's index");
    /* A cut shifts such an index, so that entries which look sound belong to other chunks. */
    if (!sharding->index_at_start && !sharding->index_has_checksum)
        for (uint64_t inner = 0; inner < sharding->count; inner++)
            PZ_TRY(look_up(shard, inner, &place, err));
    return PZ_OK;
}

static enum pz_status load_index(const struct pz_load *load, struct pz_error *err)
{
    const struct shard_loader *self = PZ_CONTAINER(load->want.loader, struct shard_loader, loader);
    struct shard *shard = (void *)load->out;
    struct pz_range index = {0};

    PZ_TRY(divide(&self->sharding, pz_range_length(self->stored), shard, &index, err));
    size_t length = pz_range_length(index);
    uint8_t *bytes = pz_cache_alloc(load->cache, length);
    enum pz_status status =
        bytes ? pz_file_read(self->file, bytes, length, self->stored.start + index.start, err)
              : pz_fail_memory(err);
    if (status == PZ_OK)
        status = take_index(&self->sharding, bytes, length, shard, err);
    pz_cache_release(load->cache, bytes, length);
    return status;
}

static void destroy(struct pz_ref *ref)
{
    struct shard_loader *self = PZ_CONTAINER(ref, struct shard_loader, loader.ref);

    PZ_DROP(self->file);
    free(self);
}

static enum pz_status need_index(struct pz_cache *cache, const struct pz_zarr_sharding *sharding,
                                 struct pz_file *file, struct pz_range stored,
                                 struct pz_entry **out, struct pz_error *err)
{
    /* The metadata may change while the file does not, so the key has all that shapes the entry. */
    const uint64_t form[] = {sharding->count, stored.end, sharding->index_at_start,
                             sharding->index_has_checksum, sharding->index_is_big_endian};
    struct shard_loader *self = malloc(sizeof *self);

    if (!self)
        return pz_fail_memory(err);
    *self = (struct shard_loader){
        .loader = {.origin = {file->version, pz_hash(0, form, sizeof form), 1},
                   .scratch_bytes = index_bytes_of(sharding),
                   .load = load_index},
        .file = PZ_HOLD(file),
        .stored = stored,
        .sharding = *sharding};
    pz_ref_init(&self->loader.ref, destroy);

    struct pz_want want = {.loader = &self->loader,
                           .index = stored.start,
                           .bytes = sizeof(struct shard) + index_bytes_of(sharding)};
    enum pz_status status = pz_cache_need(cache, &want, out, err);
    pz_ref_drop(&self->loader.ref);
    return status;
}

/* Narrows `place` from a shard to its inner chunk number `inner`. */
static enum pz_status narrow(struct pz_cache *cache, const struct pz_zarr_sharding *sharding,
                             struct pz_file *file, uint64_t inner, struct pz_zarr_place *place,
                             struct pz_error *err)
{
    uint64_t start = place->range.start;
    struct pz_entry *entry = NULL;

    PZ_TRY(need_index(cache, sharding, file, place->range, &entry, err));
    enum pz_status status = look_up((const void *)pz_entry_bytes(entry), inner, place, err);
    pz_cache_put(cache, entry);
    place->range = (struct pz_range){start + place->range.start, start + place->range.end};
    return status;
}

enum pz_status pz_zarr_locate(struct pz_cache *cache, const struct pz_zarr_array *array,
                              struct pz_file *file, const uint64_t *corner,
                              struct pz_zarr_place *out, struct pz_error *err)
{
    const struct pz_zarr_layout *layout = &array->layout;
    const uint64_t *outer = layout->file_shape;
    unsigned levels = layout->sharding_count - (layout->shard_step_count > 0);

    *out = (struct pz_zarr_place){.is_present = true, .range = {0, file->version.size}};
    for (unsigned level = 0; out->is_present && level < levels; level++) {
        const struct pz_zarr_sharding *sharding = &layout->shardings[level];
        uint64_t inner = 0;
        for (unsigned place = 0; place < array->array.rank; place++) {
            unsigned axis = sharding->order[place];
            uint64_t length = sharding->inner[axis];
            inner = inner * (outer[axis] / length) + corner[axis] % outer[axis] / length;
        }
        PZ_TRY(narrow(cache, sharding, file, inner, out, err));
        outer = sharding->inner;
    }
    return PZ_OK;
}

static enum pz_status visit_each(const struct pz_zarr_array *array, const struct shard *shard,
                                 const uint8_t *bytes, pz_zarr_visit *visit, void *arg,
                                 struct pz_error *err)
{
    const struct pz_zarr_sharding *sharding =
        &array->layout.shardings[array->layout.sharding_count - 1];
    const uint64_t *outer = pz_zarr_load_shape(&array->layout);
    uint64_t corner[PZ_RANK_MAX];
    struct pz_zarr_place place;

    for (uint64_t inner = 0; inner < sharding->count; inner++) {
        uint64_t rest = inner;
        for (unsigned i = array->array.rank; i-- > 0;) {
            unsigned axis = sharding->order[i];
            uint64_t cells = outer[axis] / sharding->inner[axis];
            corner[axis] = rest % cells * sharding->inner[axis];
            rest /= cells;
        }
        PZ_TRY(look_up(shard, inner, &place, err));
        PZ_TRY(visit(arg, corner, place.is_present ? bytes + place.range.start : NULL,
                     pz_range_length(place.range), err));
    }
    return PZ_OK;
}

enum pz_status pz_zarr_shard_visit(struct pz_cache *cache, const struct pz_zarr_array *array,
                                   const uint8_t *bytes, size_t length, pz_zarr_visit *visit,
                                   void *arg, struct pz_error *err)
{
    const struct pz_zarr_sharding *sharding =
        &array->layout.shardings[array->layout.sharding_count - 1];
    size_t shard_bytes = sizeof(struct shard) + index_bytes_of(sharding);
    struct shard *shard = (void *)pz_cache_alloc(cache, shard_bytes);
    struct pz_range index = {0};

    if (!shard)
        return pz_fail_memory(err);
    enum pz_status status = divide(sharding, length, shard, &index, err);
    if (status == PZ_OK)
        status = take_index(sharding, bytes + index.start, pz_range_length(index), shard, err);
    if (status == PZ_OK)
        status = visit_each(array, shard, bytes, visit, arg, err);
    pz_cache_release(cache, (uint8_t *)shard, shard_bytes);
    return status;
}
