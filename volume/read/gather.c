#include "volume/read/gather.h"

#include "base/arith.h"
#include "volume/stored.h"

enum { LINE_BYTES = 64 };

/*
 * Part of one plane of a cube: a few pages of rows that lie together in the chunk. The processor
 * starts to fetch ahead anew for each such part, so this fetches the next while it copies one.
 */
static bool copy_rows(const struct pz_gather *gather, const struct pz_gather_copy *copy,
                      const uint8_t *from, uint8_t *to)
{
    const struct pz_strided *plan = &copy->part.plan;
    const struct pz_gather_copy *next = copy + 1;
    size_t run = plan->run;

    if (plan->depth != 1 || plan->loops->from != (int64_t)run || run < LINE_BYTES ||
        next == gather->copies + gather->copy_count || next->value ||
        next->part.from > copy->part.from)
        return false;
    const uint8_t *ahead = pz_batch_peek(&gather->batch, next->entry);
    if (!ahead)
        return false;
    for (size_t row = 0, fetched = 0; row < plan->loops->count; row++) {
        for (; fetched < (row + 1) * run; fetched += LINE_BYTES)
            __builtin_prefetch(ahead + next->part.from + fetched);
        memcpy(to + (int64_t)row * plan->loops->to, from + row * run, run);
    }
    return true;
}

static void make_copy(struct pz_gather *gather, const struct pz_gather_copy *copy)
{
    const struct pz_strided *plan = &copy->part.plan;
    struct pz_zero_copy *zero_copy = gather->zero_copy;
    const uint8_t *from =
        copy->value ? copy->value
                    : pz_entry_bytes(gather->batch.entries[copy->entry]) + copy->part.from;
    uint8_t *to = gather->buffer + copy->part.to;

    if (zero_copy && !copy->value && plan->depth == 0 &&
        pz_zero_copy_accepts(zero_copy, to, plan->run)) {
        zero_copy->items[zero_copy->count++] = (struct pz_pinned_range){
            to, from, plan->run, pz_batch_keep(gather->cache, &gather->batch, copy->entry)};
        return;
    }
    if (zero_copy && zero_copy->count) {
        int64_t low, high;
        pz_strided_extent(plan, &low, &high);
        pz_zero_copy_make_way(zero_copy, to + low, to + high);
    }
    if (!copy_rows(gather, copy, from, to))
        pz_strided_copy(plan, from, to);
}

static void report(const struct pz_gather *gather, const struct pz_chunk_copy *part,
                   const struct pz_error *failure)
{
    const struct pz_scan *scan = gather->scan;
    int64_t low, high;

    pz_strided_extent(&part->plan, &low, &high);
    if (failure)
        scan->failed(scan->arg, (uint64_t)(part->to + low), (uint64_t)(part->to + high - 1),
                     failure);
    if (scan->progress)
        scan->progress(scan->arg, pz_strided_bytes(&part->plan) * gather->scan_element_bytes);
}

/* A scan must learn how the whole load ends. A copy can be made as soon as its bytes are there. */
static enum pz_status await_source(struct pz_gather *gather, const struct pz_gather_copy *copy,
                                   struct pz_error *err)
{
    size_t bytes = gather->mode == PZ_GATHER_SCAN
                       ? SIZE_MAX
                       : copy->part.from + pz_strided_source_bytes(&copy->part.plan);

    return pz_batch_await(gather->cache, &gather->batch, copy->entry, bytes, err);
}

static enum pz_status make_copies(struct pz_gather *gather, struct pz_error *err)
{
    for (const struct pz_gather_copy *copy = gather->copies;
         copy < gather->copies + gather->copy_count; copy++) {
        enum pz_status status = copy->value ? PZ_OK : await_source(gather, copy, err);
        if (gather->mode == PZ_GATHER_SCAN && status != PZ_INTERRUPTED && status != PZ_STALE)
            report(gather, &copy->part, status == PZ_OK ? NULL : err);
        else if (status == PZ_OK)
            make_copy(gather, copy);
        else
            return status;
    }
    return PZ_OK;
}

enum pz_status pz_gather_start(struct pz_gather *gather, struct pz_error *err)
{
    if (!gather->started && gather->batch.count > 0) {
        /* A reader must not sit on pins while it waits for memory. */
        if (gather->zero_copy)
            pz_zero_copy_undo(gather->zero_copy);
        PZ_TRY(pz_batch_start(gather->cache, &gather->batch, err));
        gather->started = true;
    }
    return PZ_OK;
}

enum pz_status pz_gather_flush(struct pz_gather *gather, struct pz_error *err)
{
    enum pz_status status = PZ_OK;

    if (gather->mode == PZ_GATHER_PREFETCH)
        pz_batch_prefetch(gather->cache, &gather->batch);
    else if ((status = pz_gather_start(gather, err)) == PZ_OK)
        status = make_copies(gather, err);
    if (gather->started)
        pz_batch_finish(gather->cache, &gather->batch);
    gather->started = false;
    gather->batch.count = gather->batch.bytes = gather->copy_count = gather->loop_count = 0;
    return status;
}

/* A flat range is several boxes, and often they all lie in one chunk. */
static bool repeats_entry(const struct pz_batch *batch, const struct pz_want *want)
{
    const struct pz_want *last = &batch->wants[batch->count ? batch->count - 1 : 0];
    return batch->count > 0 && last->loader == want->loader && last->index == want->index;
}

/* `want` is NULL for a constant. */
static enum pz_status make_room(struct pz_gather *gather, const struct pz_want *want,
                                struct pz_error *err)
{
    const struct pz_batch *batch = &gather->batch;
    bool has_room = gather->copy_count < PZ_GATHER_COPIES &&
                    gather->loop_count + PZ_RANK_MAX <= PZ_GATHER_LOOPS &&
                    (!want || repeats_entry(batch, want) ||
                     pz_batch_has_room(gather->cache, batch, want->bytes));
    return has_room ? PZ_OK : pz_gather_flush(gather, err);
}

static bool continues(const struct pz_gather_copy *last, const struct pz_chunk_copy *part)
{
    const struct pz_chunk_copy *before = &last->part;
    return !last->value && before->plan.depth == 0 && part->plan.depth == 0 &&
           before->from + before->plan.run == part->from &&
           before->to + (int64_t)before->plan.run == part->to;
}

void pz_gather_add(struct pz_gather *gather, const struct pz_want *want, struct pz_chunk_copy part)
{
    struct pz_batch *batch = &gather->batch;
    bool repeats = repeats_entry(batch, want);

    if (!repeats) {
        batch->wants[batch->count] = *want;
        batch->wants[batch->count++].passing = gather->passing;
        batch->bytes += want->bytes;
    }
    if (gather->mode == PZ_GATHER_PREFETCH)
        return;
    if (repeats && continues(&gather->copies[gather->copy_count - 1], &part)) {
        gather->copies[gather->copy_count - 1].part.plan.run += part.plan.run;
        return;
    }
    gather->copies[gather->copy_count++] = (struct pz_gather_copy){NULL, batch->count - 1, part};
    gather->loop_count += part.plan.depth;
}

static size_t unit_of(const struct pz_gather *gather, const struct pz_array *array)
{
    return gather->mode == PZ_GATHER_SCAN ? 1 : array->dtype.size;
}

static enum pz_status add_stored(struct pz_visitor *visitor, struct pz_volume *volume,
                                 const struct pz_box *box, struct pz_error *err)
{
    struct pz_gather *gather = PZ_CONTAINER(visitor, struct pz_gather, visitor);
    struct pz_cells cells;

    pz_cells_of(volume, unit_of(gather, &volume->array), &cells);
    for (uint64_t n = 0, count = pz_box_cell_count(&cells, box->spans); n < count; n++) {
        uint64_t cell[PZ_RANK_MAX];
        pz_box_cell(&cells, box->spans, n, cell);
        struct pz_want want = pz_stored_want(volume, cell);
        PZ_TRY(make_room(gather, &want, err));
        struct pz_chunk_copy part = {.plan.loops = gather->loops + gather->loop_count};
        if (gather->mode != PZ_GATHER_PREFETCH)
            pz_box_clip(&cells, box->spans, cell, &part);
        part.to += box->offset;
        pz_gather_add(gather, &want, part);
    }
    return PZ_OK;
}

static enum pz_status add_constant(struct pz_visitor *visitor, const void *value,
                                   const struct pz_array *array, const struct pz_box *box,
                                   struct pz_error *err)
{
    struct pz_gather *gather = PZ_CONTAINER(visitor, struct pz_gather, visitor);

    if (gather->mode == PZ_GATHER_PREFETCH)
        return PZ_OK;
    PZ_TRY(make_room(gather, NULL, err));
    struct pz_gather_copy *copy = &gather->copies[gather->copy_count++];
    *copy = (struct pz_gather_copy){
        .value = value,
        .part = {.to = box->offset, .plan.loops = gather->loops + gather->loop_count}};
    pz_strided_plan(&copy->part.plan, box->spans, array->rank, NULL, unit_of(gather, array));
    gather->loop_count += copy->part.plan.depth;
    return PZ_OK;
}

void pz_gather_init(struct pz_gather *gather, struct pz_cache *cache, enum pz_gather_mode mode,
                    uint64_t run, bool passing)
{
    /* The arrays are large, and need no clearing. */
    memset(gather, 0, offsetof(struct pz_gather, batch.wants));
    gather->visitor = (struct pz_visitor){.stored = add_stored, .constant = add_constant};
    gather->cache = cache;
    gather->mode = mode;
    gather->batch.run = run;
    gather->passing = passing;
}
