#include "formats/zarr/shard.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/arith.h"

enum { ENTRY_BYTES = 16 }; /* an offset and a length, both UINT64_MAX for an absent chunk */

/* Loads one index. It is made for each use, since the file is part of its origin. */
struct index_loader {
    struct pz_loader loader;
    struct pz_file *file;
    struct pz_range stored;
    bool has_checksum, is_big_endian;
};

enum pz_status pz_zarr_index_bytes(const struct pz_zarr_layout *layout,
                                   const struct pz_cache *cache, size_t *out, struct pz_error *err)
{
    *out = 0;
    for (unsigned level = 0; level < layout->sharding_count; level++) {
        uint64_t count = layout->shardings[level].count;
        if (count > pz_cache_budget(cache) / ENTRY_BYTES)
            return pz_fail(err, PZ_TOO_LARGE,
                           "a shard's index of %" PRIu64 " chunks is larger than the cache", count);
        *out += count * ENTRY_BYTES;
    }
    return PZ_OK;
}

static enum pz_status load_index(const struct pz_load *load, struct pz_error *err)
{
    static const struct pz_filter checksum = {.id = PZ_FILTER_CRC32C};
    const struct index_loader *self = PZ_CONTAINER(load->want.loader, struct index_loader, loader);
    struct pz_pipeline pipeline = {&checksum, self->has_checksum, load->want.bytes,
                                   self->is_big_endian ? sizeof(uint64_t) : 0};
    size_t length = pz_range_length(self->stored);
    uint8_t *bytes = pz_cache_alloc(load->cache, length);
    enum pz_status status = bytes ? pz_file_read(self->file, bytes, length, self->stored.start, err)
                                  : pz_fail_memory(err);

    if (status == PZ_OK)
        status = pz_pipeline_decode(&pipeline, &(struct pz_stored_chunk){bytes, .length = length},
                                    load->out, NULL, NULL, err);
    pz_cache_release(load->cache, bytes, length);
    return status == PZ_OK ? PZ_OK : pz_fail_in(err, "the shard's index");
}

static void destroy(struct pz_ref *ref)
{
    struct index_loader *self = PZ_CONTAINER(ref, struct index_loader, loader.ref);

    PZ_DROP(self->file);
    free(self);
}

static enum pz_status need_index(struct pz_cache *cache, const struct pz_zarr_sharding *sharding,
                                 struct pz_file *file, struct pz_range stored,
                                 struct pz_entry **out, struct pz_error *err)
{
    struct index_loader *self = malloc(sizeof *self);

    if (!self)
        return pz_fail_memory(err);
    *self = (struct index_loader){
        .loader = {.origin = {file->version,
                              2U * sharding->index_has_checksum + sharding->index_is_big_endian, 1},
                   .scratch_bytes = pz_range_length(stored),
                   .load = load_index},
        .file = PZ_HOLD(file),
        .stored = stored,
        .has_checksum = sharding->index_has_checksum,
        .is_big_endian = sharding->index_is_big_endian};
    pz_ref_init(&self->loader.ref, destroy);

    struct pz_want want = {
        .loader = &self->loader, .index = stored.start, .bytes = sharding->count * ENTRY_BYTES};
    enum pz_status status = pz_cache_need(cache, &want, out, err);
    pz_ref_drop(&self->loader.ref);
    return status;
}

/* Narrows `range` from a shard to its inner chunk number `inner`. */
static enum pz_status narrow(struct pz_cache *cache, const struct pz_zarr_sharding *sharding,
                             struct pz_file *file, uint64_t inner, bool *is_present,
                             struct pz_range *range, struct pz_error *err)
{
    uint64_t index_bytes =
        sharding->count * ENTRY_BYTES + (sharding->index_has_checksum ? sizeof(uint32_t) : 0);
    uint64_t shard_bytes = pz_range_length(*range);
    struct pz_entry *entry = NULL;

    if (shard_bytes < index_bytes)
        return pz_fail(err, PZ_DAMAGED, "the shard is cut short: it is smaller than its index");
    uint64_t index_at = sharding->index_at_start ? range->start : range->end - index_bytes;
    PZ_TRY(need_index(cache, sharding, file, (struct pz_range){index_at, index_at + index_bytes},
                      &entry, err));
    const uint8_t *pair = pz_entry_bytes(entry) + inner * ENTRY_BYTES;
    uint64_t offset = pz_load_le64(pair), length = pz_load_le64(pair + sizeof offset);
    pz_cache_put(cache, entry);

    if (!(*is_present = (offset & length) != UINT64_MAX))
        return PZ_OK;
    uint64_t low = sharding->index_at_start ? index_bytes : 0,
             high = low + shard_bytes - index_bytes;
    if (offset < low || offset > high || length > high - offset)
        return pz_fail(err, PZ_DAMAGED,
                       "the shard is cut short or its index is damaged: %" PRIu64
                       " bytes at offset %" PRIu64 " lie outside its data",
                       length, offset);
    *range = (struct pz_range){range->start + offset, range->start + offset + length};
    return PZ_OK;
}

enum pz_status pz_zarr_locate(struct pz_cache *cache, const struct pz_zarr_array *array,
                              struct pz_file *file, const uint64_t *corner, bool *is_present,
                              struct pz_range *out, struct pz_error *err)
{
    const struct pz_zarr_layout *layout = &array->layout;
    const uint64_t *outer = layout->file_shape;

    *is_present = true;
    *out = (struct pz_range){0, file->version.size};
    for (unsigned level = 0; *is_present && level < layout->sharding_count; level++) {
        const struct pz_zarr_sharding *sharding = &layout->shardings[level];
        uint64_t inner = 0;
        for (unsigned place = 0; place < array->array.rank; place++) {
            unsigned axis = sharding->order[place];
            uint64_t length = sharding->inner[axis];
            inner = inner * (outer[axis] / length) + corner[axis] % outer[axis] / length;
        }
        PZ_TRY(narrow(cache, sharding, file, inner, is_present, out, err));
        outer = sharding->inner;
    }
    return PZ_OK;
}
