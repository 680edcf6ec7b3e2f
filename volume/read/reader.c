#include "volume/read/reader.h"

#include <stdlib.h>

#include "base/arith.h"
#include "volume/read/gather.h"
#include "volume/read/slab.h"
#include "volume/transform/select.h"

static struct pz_grid grid_of(const struct pz_volume *dataset)
{
    const struct pz_chunking *chunking = &dataset->chunking;

    return (struct pz_grid){.identity = dataset->identity,
                            .device = chunking->device,
                            .rank = dataset->array.rank,
                            .shape = dataset->array.shape,
                            .chunk = chunking->shape,
                            .element_bytes = dataset->array.dtype.size,
                            .chunk_bytes = pz_cache_charge_for(chunking->bytes),
                            .load_bytes =
                                pz_cache_charge_for(chunking->load_bytes) + chunking->scratch_bytes,
                            .scratch_bytes = chunking->scratch_bytes,
                            .shared_bytes = chunking->shared_bytes,
                            .has_blocks = chunking->has_blocks,
                            .is_exact = chunking->is_exact};
}

static void prefetch(struct pz_cache *cache, struct pz_volume *dataset, const struct pz_plan *plan)
{
    /* A range is walked forwards, so the one behind goes in steps with the nearest first. */
    enum { BACKWARD_STEPS = 16 };
    uint64_t step = pz_div_up(pz_range_length(plan->behind), BACKWARD_STEPS);
    struct pz_want slab = {0};
    struct pz_gather gather;
    struct pz_error ignored;

    pz_gather_init(&gather, cache, PZ_GATHER_PREFETCH, plan->run,
                   plan->passing && !plan->next_slab);
    if (plan->next_slab && (slab = pz_slab_want(plan->next_slab, dataset, plan->passing)).loader)
        pz_gather_add(&gather, &slab, (struct pz_chunk_copy){0});
    if (plan->ahead.end)
        pz_pass_visit(dataset, &plan->pass, plan->ahead, 0, &gather.visitor, &ignored);
    for (struct pz_range range = plan->behind; range.end > plan->behind.start;
         range.end = range.start) {
        range.start = range.end - pz_min(step, range.end - plan->behind.start);
        pz_pass_visit(dataset, &plan->pass, range, 0, &gather.visitor, &ignored);
    }
    pz_gather_flush(&gather, &ignored);
    PZ_DROP(slab.loader);
}

/* Copies from `slab`, or from the chunks if that is NULL. */
static enum pz_status follow_plan(struct pz_cache *cache, const struct pz_flat_read *read,
                                  struct pz_volume *dataset, const struct pz_plan *plan,
                                  const struct pz_want *slab, struct pz_error *err)
{
    uint64_t size = dataset->array.dtype.size;
    struct pz_flat_range range = {read->offset / size, read->length / size, 0, (int64_t)size};
    struct pz_gather gather;

    pz_gather_init(&gather, cache, PZ_GATHER_COPY, plan->run, plan->passing && !slab);
    gather.buffer = read->out;
    gather.zero_copy = read->zero_copy;
    if (slab)
        pz_gather_add(&gather, slab,
                      (struct pz_chunk_copy){.from = plan->offset, .plan.run = read->length});
    else
        PZ_TRY(pz_volume_visit_flat(read->volume, range, &gather.visitor, err));
    PZ_TRY(pz_gather_start(&gather, err));
    if (plan->next_slab || plan->ahead.end || plan->behind.end)
        prefetch(cache, dataset, plan);
    return pz_gather_flush(&gather, err);
}

/* Reads whole elements: all of `read`, or as many as one slab holds. It advances past them. */
static enum pz_status read_some(struct pz_cache *cache, struct pz_flat_read *read,
                                struct pz_error *err)
{
    struct pz_selection selection;
    struct pz_volume *dataset = pz_select_source(read->volume, &selection);
    struct pz_access access = {.grid = grid_of(dataset),
                               .view = &selection,
                               .bytes = {read->offset, read->offset + read->length},
                               .whole = read->whole};
    struct pz_flat_read part = *read;
    struct pz_plan plan;
    enum pz_status status = PZ_IO;

    PZ_TRY(pz_cache_plan(cache, &access, &plan, err));
    if (plan.slab) {
        struct pz_want slab = pz_slab_want(plan.slab, dataset, plan.passing);
        part.length = plan.length;
        if (slab.loader)
            status = follow_plan(cache, &part, dataset, &plan, &slab, err);
        PZ_DROP(slab.loader);
    }
    bool slab_is_ready = status == PZ_OK;
    /* A bad chunk spoils a whole slab, but must fail only the reads that need it. */
    if (status != PZ_OK && status != PZ_INTERRUPTED)
        status = follow_plan(cache, &part, dataset, &plan, NULL, err);
    pz_cache_end_plan(cache, &plan, slab_is_ready);
    read->offset += part.length;
    read->out += part.length;
    read->length -= part.length;
    return status;
}

static enum pz_status read_elements(struct pz_cache *cache, struct pz_flat_read read,
                                    struct pz_error *err)
{
    while (read.length > 0)
        PZ_TRY(read_some(cache, &read, err));
    return PZ_OK;
}

/* Reads part of one element. */
static enum pz_status read_within(struct pz_cache *cache, const struct pz_flat_read *read,
                                  uint64_t offset, size_t length, struct pz_error *err)
{
    if (length == 0)
        return PZ_OK;

    size_t size = read->volume->array.dtype.size;
    struct pz_flat_read element = {.volume = read->volume,
                                   .offset = offset - offset % size,
                                   .length = size,
                                   .out = malloc(size)};
    enum pz_status status = element.out ? read_elements(cache, element, err) : pz_fail_memory(err);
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
    if (status == PZ_OK)
        status = read_elements(cache, middle, err);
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
    struct pz_flat_range all = {0, pz_array_bytes(&volume->array) / size, 0, 1};
    struct pz_gather gather;

    pz_gather_init(&gather, cache, PZ_GATHER_SCAN, UINT64_MAX, true);
    gather.scan = scan;
    gather.scan_element_bytes = size;
    PZ_TRY(pz_volume_visit_flat(volume, all, &gather.visitor, err));
    return pz_gather_flush(&gather, err);
}
