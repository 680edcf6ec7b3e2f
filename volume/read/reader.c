#include "volume/read/reader.h"

#include <stdlib.h>

#include "base/arith.h"
#include "cache/prefetch.h"
#include "volume/read/gather_state.h"

/* The first axis along which a chunk has several planes is the one that defines the layers. */
static unsigned measure(const struct pz_volume *volume, struct pz_layout *layout)
{
    const struct pz_array *array = &volume->array;
    unsigned axis = 0;

    while (axis + 1 < array->rank && pz_min(volume->grain[axis], array->shape[axis]) == 1)
        axis++;
    layout->file_bytes = pz_array_bytes(array);
    layout->frame_bytes = array->rank >= 2 ? pz_array_frame_bytes(array) : layout->file_bytes;
    layout->planes = array->rank ? pz_min(volume->grain[axis], array->shape[axis]) : 1;
    layout->plane_bytes = array->dtype.size;
    layout->layer_bytes = layout->chunk_bytes = pz_max(volume->grain_bytes, 1);
    for (unsigned inner = axis + 1; inner < array->rank; inner++) {
        uint64_t chunks = pz_div_up(array->shape[inner], volume->grain[inner]);
        layout->plane_bytes *= array->shape[inner];
        layout->layer_bytes = pz_min(pz_mul_capped(layout->layer_bytes, chunks), UINT64_MAX / 4);
    }
    return axis;
}

static void prefetch(struct pz_cache *cache, struct pz_volume *volume, const struct pz_plan *plan,
                     const struct pz_box *like)
{
    /* A range is walked forwards, so a backward one goes in steps with the nearest first. */
    enum { BACKWARD_STEPS = 16 };
    uint64_t size = volume->array.dtype.size;
    uint64_t first = plan->from / size, end = pz_div_up(plan->to, size);
    uint64_t step = pz_div_up(end - first, plan->backwards ? BACKWARD_STEPS : 1);
    struct pz_gather gather;
    struct pz_error ignored;

    pz_gather_init(&gather, cache, PZ_GATHER_PREFETCH, plan->run, plan->passing);
    while (end > first) {
        uint64_t count = pz_min(step, end - first);
        end -= count;
        pz_volume_visit_flat(volume, end, count, like, 0, &gather, &ignored);
    }
    pz_gather_flush(&gather, &ignored);
}

static enum pz_status read_elements(struct pz_cache *cache, const struct pz_flat_read *read,
                                    struct pz_error *err)
{
    struct pz_volume *volume = read->volume;
    uint64_t size = volume->array.dtype.size;
    struct pz_access access = {read->stream, read->offset, read->length, read->whole};
    struct pz_layout layout;
    struct pz_plan plan;
    struct pz_box like;
    struct pz_gather gather;

    like.offset = 0;
    like.cut_axis = measure(volume, &layout);
    pz_prefetch_plan(cache, &layout, &access, &plan);
    like.cut_parts = plan.cut_parts;

    pz_gather_init(&gather, cache, PZ_GATHER_COPY, plan.run, plan.passing);
    gather.buffer = read->out;
    gather.zero_copy = read->zero_copy;
    PZ_TRY(pz_volume_visit_flat(volume, read->offset / size, read->length / size, &like,
                                (int64_t)size, &gather, err));
    PZ_TRY(pz_gather_start(&gather, err));
    if (plan.from < plan.to)
        prefetch(cache, volume, &plan, &like);
    return pz_gather_flush(&gather, err);
}

/* Reads part of one element. */
static enum pz_status read_within(struct pz_cache *cache, const struct pz_flat_read *read,
                                  uint64_t offset, size_t length, struct pz_error *err)
{
    if (length == 0)
        return PZ_OK;

    size_t size = read->volume->array.dtype.size;
    struct pz_flat_read element = {.volume = read->volume,
                                   .stream = read->stream,
                                   .offset = offset - offset % size,
                                   .length = size,
                                   .out = malloc(size)};
    enum pz_status status = element.out ? read_elements(cache, &element, err) : pz_fail_memory(err);
    if (status == PZ_OK)
        memcpy(read->out + (offset - read->offset), element.out + offset % size, length);
    free(element.out);
    return status;
}

enum pz_status pz_volume_read(struct pz_cache *cache, const struct pz_flat_read *read,
                              struct pz_error *err)
{
    size_t size = read->volume->array.dtype.size;
    size_t head = pz_min(read->length, (size - read->offset % size) % size);
    size_t tail = (read->length - head) % size;
    struct pz_flat_read middle = *read;

    middle.offset += head;
    middle.out += head;
    middle.length -= head + tail;
    if (read->zero_copy)
        read->zero_copy->cache = cache;

    enum pz_status status = read_within(cache, read, read->offset, head, err);
    if (status == PZ_OK && middle.length > 0)
        status = read_elements(cache, &middle, err);
    if (status == PZ_OK)
        status = read_within(cache, read, middle.offset + middle.length, tail, err);
    if (status != PZ_OK && read->zero_copy)
        pz_zero_copy_release(read->zero_copy);
    return status;
}

enum pz_status pz_volume_scan(struct pz_cache *cache, struct pz_volume *volume,
                              const struct pz_scan *scan, struct pz_error *err)
{
    size_t size = volume->array.dtype.size;
    struct pz_box like = {0};
    struct pz_gather gather;

    pz_gather_init(&gather, cache, PZ_GATHER_SCAN, UINT64_MAX, true);
    gather.scan = scan;
    gather.scan_element_bytes = size;
    PZ_TRY(pz_volume_visit_flat(volume, 0, pz_array_bytes(&volume->array) / size, &like, 1, &gather,
                                err));
    return pz_gather_flush(&gather, err);
}
