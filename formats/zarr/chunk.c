#include "formats/zarr/chunk.h"

#include "base/arith.h"
#include "formats/zarr/codecs.h"
#include "formats/zarr/shard.h"
#include "volume/read/strided.h"

/* A mode, a rank, a length for each axis, and in mode 1 a count of the elements. */
enum { N5_HEADER_MAX = 4 + 4 * PZ_RANK_MAX + 4 };

/* The elements that a file holds for one chunk. In N5 they can be fewer than the chunk has. */
struct block {
    struct pz_array array;
    struct pz_zarr_pipelines pipelines;
};

static void plan_block(const struct pz_zarr_array *array, struct block *out)
{
    out->array = array->array;
    memcpy(out->array.shape, array->layout.chunk, sizeof array->layout.chunk);
    pz_zarr_plan_pipelines(array, &out->pipelines);
}

static bool is_transposed(const struct pz_zarr_array *array)
{
    const struct pz_zarr_layout *layout = &array->layout;
    unsigned last = 0;

    for (unsigned place = 0; place < array->array.rank; place++) {
        unsigned axis = layout->order[place];
        if (layout->chunk[axis] > 1 && axis < last)
            return true;
        last = layout->chunk[axis] > 1 ? axis : last;
    }
    return false;
}

size_t pz_zarr_chunk_scratch_bytes(const struct pz_zarr_array *array)
{
    struct block block;

    plan_block(array, &block);
    const struct pz_pipeline *shard = &block.pipelines.shard;
    return pz_pipeline_scratch_bytes(shard) + 2 * shard->chunk_bytes +
           pz_pipeline_scratch_bytes(&block.pipelines.chunk) +
           block.pipelines.chunk.chunk_bytes * (1 + is_transposed(array));
}

static void fill(const struct pz_zarr_array *array, const struct pz_chunk_load *load)
{
    size_t size = array->array.dtype.size;
    struct pz_loop repeats = {load->bytes / size, 0, (int64_t)size};

    pz_strided_copy(&(struct pz_strided){&repeats, 1, size}, array->fill, load->out);
}

/* Takes the header off an N5 block, and gives `block` the shape that it states. */
static enum pz_status take_n5_header(struct pz_stored_chunk *stored, struct block *block,
                                     struct pz_error *err)
{
    const uint8_t *header = stored->bytes;
    unsigned rank = block->array.rank;

    if (stored->length < 4)
        return pz_fail(err, PZ_DAMAGED, "the block's header is cut short");
    unsigned mode = pz_load_be16(header);
    size_t length = 4 + 4 * (size_t)(rank + mode);
    if (mode > 1)
        return pz_fail(err, PZ_UNSUPPORTED, "blocks of mode %u are not supported", mode);
    if (stored->length < length || pz_load_be16(header + 2) != rank)
        return pz_fail(err, PZ_DAMAGED, "the block's header does not give %u lengths", rank);
    for (unsigned axis = 0; axis < rank; axis++) {
        uint64_t stated = pz_load_be32(header + 4 * (size_t)(rank - axis));
        if (stated == 0 || stated > block->array.shape[axis])
            return pz_fail(err, PZ_DAMAGED, "the block's size does not fit blockSize");
        block->array.shape[axis] = stated;
    }
    block->pipelines.chunk.chunk_bytes = pz_array_bytes(&block->array);
    if (mode == 1 && pz_load_be32(header + length - 4) !=
                         block->pipelines.chunk.chunk_bytes / block->array.dtype.size)
        return pz_fail(err, PZ_UNSUPPORTED, "blocks of variable length are not supported");
    stored->bytes += length;
    stored->length -= length;
    return PZ_OK;
}

/* Copies a decoded block to where its elements belong in the chunk. */
static void arrange(const struct pz_zarr_array *array, const struct pz_array *block,
                    const uint8_t *decoded, uint8_t *out)
{
    const struct pz_zarr_layout *layout = &array->layout;
    struct pz_span spans[PZ_RANK_MAX];
    struct pz_loop loops[PZ_RANK_MAX];
    struct pz_strided plan = {.loops = loops};
    int64_t strides[PZ_RANK_MAX];
    uint64_t from = block->dtype.size, to = block->dtype.size;

    for (unsigned place = block->rank; place-- > 0;) {
        strides[layout->order[place]] = (int64_t)from;
        from *= block->shape[layout->order[place]];
        spans[place] = (struct pz_span){0, 1, block->shape[place], (int64_t)to};
        to *= layout->chunk[place];
    }
    pz_strided_plan(&plan, spans, block->rank, strides, block->dtype.size);
    pz_strided_copy(&plan, decoded, out);
}

static enum pz_status decode(const struct pz_zarr_array *array, struct block *block,
                             struct pz_stored_chunk stored, const struct pz_chunk_load *load,
                             struct pz_error *err)
{
    if (array->layout.kind == PZ_N5)
        PZ_TRY(take_n5_header(&stored, block, err));

    size_t bytes = block->pipelines.chunk.chunk_bytes;
    bool is_in_place = bytes == load->bytes && !is_transposed(array);
    bool is_mixed = array->type.swap_count && !block->pipelines.chunk.swap_width;
    size_t between_steps = pz_pipeline_scratch_bytes(&block->pipelines.chunk);
    size_t scratch_bytes = between_steps + (is_in_place ? 0 : bytes);
    uint8_t *scratch = pz_cache_alloc(load->cache, scratch_bytes);
    if (!scratch)
        return pz_fail_memory(err);

    uint8_t *decoded = is_in_place ? load->out : scratch + between_steps;
    if (is_in_place)
        stored.wanted = load->wanted;
    enum pz_status status =
        pz_pipeline_decode(&block->pipelines.chunk, &stored, decoded, scratch, load->parallel, err);
    if (status == PZ_OK && is_mixed)
        pz_zarr_swap(&array->type, decoded, bytes);
    if (status == PZ_OK && bytes < load->bytes)
        fill(array, load);
    if (status == PZ_OK && !is_in_place)
        arrange(array, &block->array, decoded, load->out);
    pz_cache_release(load->cache, scratch, scratch_bytes);
    return status;
}

static enum pz_status read_and_decode(const struct pz_zarr_array *array, struct pz_file *file,
                                      struct pz_range place, const struct pz_chunk_load *load,
                                      struct pz_error *err)
{
    size_t length = pz_range_length(place);
    struct block block;

    plan_block(array, &block);
    if (length > pz_pipeline_stored_bound(&block.pipelines.chunk) + N5_HEADER_MAX)
        return pz_fail(err, PZ_DAMAGED, "a chunk of %zu bytes is stored in %zu", load->bytes,
                       length);
    if (length == load->bytes && array->layout.step_count == 0 && array->type.swap_count == 0 &&
        array->layout.kind != PZ_N5 && !is_transposed(array))
        return pz_file_read(file, load->out, length, place.start, err);

    uint8_t *bytes = pz_cache_alloc(load->cache, length);
    enum pz_status status =
        bytes ? pz_file_read(file, bytes, length, place.start, err) : pz_fail_memory(err);
    if (status == PZ_OK)
        status =
            decode(array, &block, (struct pz_stored_chunk){bytes, .length = length}, load, err);
    pz_cache_release(load->cache, bytes, length);
    return status;
}

/* The load of a shard that is encoded as a whole. */
struct shard_load {
    const struct pz_zarr_array *array;
    struct block block;
    struct pz_chunk_load inner; /* into scratch memory */
    uint8_t *out;
};

static enum pz_status put_inner(void *arg, const uint64_t *corner, const uint8_t *bytes,
                                size_t length, struct pz_error *err)
{
    struct shard_load *self = arg;
    const struct pz_zarr_layout *layout = &self->array->layout;
    const struct pz_array *chunk = &self->block.array;
    struct pz_span spans[PZ_RANK_MAX];
    struct pz_loop loops[PZ_RANK_MAX];
    struct pz_strided plan = {.loops = loops};
    int64_t strides[PZ_RANK_MAX];
    uint64_t from = chunk->dtype.size, to = chunk->dtype.size, offset = 0;

    if (bytes)
        PZ_TRY(decode(self->array, &self->block, (struct pz_stored_chunk){bytes, .length = length},
                      &self->inner, err));
    else
        fill(self->array, &self->inner);
    for (unsigned axis = chunk->rank; axis-- > 0;) {
        strides[axis] = (int64_t)from;
        spans[axis] = (struct pz_span){0, 1, chunk->shape[axis], (int64_t)to};
        offset += corner[axis] * to;
        from *= chunk->shape[axis];
        to *= pz_zarr_load_shape(layout)[axis];
    }
    pz_strided_plan(&plan, spans, chunk->rank, strides, chunk->dtype.size);
    pz_strided_copy(&plan, self->inner.out, self->out + offset);
    return PZ_OK;
}

/* No inner chunk can be reached without the others, so all are decoded at once. */
static enum pz_status read_shard(const struct pz_zarr_array *array, struct pz_file *file,
                                 struct pz_range place, const struct pz_chunk_load *load,
                                 struct pz_error *err)
{
    struct shard_load self = {array, .inner = {.cache = load->cache, .parallel = load->parallel},
                              .out = load->out};
    const struct pz_pipeline *whole = &self.block.pipelines.shard;
    size_t length = pz_range_length(place), decoded_bytes = 0;

    plan_block(array, &self.block);
    if (length > pz_pipeline_stored_bound(whole))
        return pz_fail(err, PZ_DAMAGED, "a shard of %zu bytes is stored in %zu", load->bytes,
                       length);
    /* Tiny inner chunks can make the bound far larger than the shard's elements. */
    if (whole->chunk_bytes / 2 > pz_cache_budget(load->cache))
        return pz_fail(err, PZ_TOO_LARGE, "decoding the shard takes more than the cache");
    self.inner.bytes = self.block.pipelines.chunk.chunk_bytes;

    size_t between_steps = pz_pipeline_scratch_bytes(whole);
    size_t scratch_bytes =
        between_steps + self.inner.bytes + whole->chunk_bytes + PZ_SLACK + length;
    uint8_t *scratch = pz_cache_alloc(load->cache, scratch_bytes);
    if (!scratch)
        return pz_fail_memory(err);
    self.inner.out = scratch + between_steps;
    uint8_t *decoded = self.inner.out + self.inner.bytes,
            *stored = decoded + whole->chunk_bytes + PZ_SLACK;

    enum pz_status status = pz_file_read(file, stored, length, place.start, err);
    if (status == PZ_OK)
        status =
            pz_pipeline_decode_bytes(whole, &(struct pz_stored_chunk){stored, .length = length},
                                     decoded, &decoded_bytes, scratch, err);
    if (status == PZ_OK)
        status =
            pz_zarr_shard_visit(load->cache, array, decoded, decoded_bytes, put_inner, &self, err);
    pz_cache_release(load->cache, scratch, scratch_bytes);
    return status;
}

enum pz_status pz_zarr_chunk_load(const struct pz_zarr_array *array, struct pz_file *file,
                                  const struct pz_chunk_load *load, struct pz_error *err)
{
    struct pz_zarr_place place = {0};

    if (file)
        PZ_TRY(pz_zarr_locate(load->cache, array, file, load->corner, &place, err));
    if (!place.is_present) {
        fill(array, load);
        return PZ_OK;
    }
    return array->layout.shard_step_count > 0
               ? read_shard(array, file, place.range, load, err)
               : read_and_decode(array, file, place.range, load, err);
}
