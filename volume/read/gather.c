#include "volume/read/gather.h"

#include "base/arith.h"
#include "volume/read/gather_state.h"

void pz_gather_init(struct pz_gather *gather, struct pz_cache *cache, enum pz_gather_mode mode,
                    uint64_t run, bool passing)
{
    /* The arrays are large, and need no clearing. */
    memset(gather, 0, offsetof(struct pz_gather, batch.wants));
    gather->cache = cache;
    gather->mode = mode;
    gather->batch.run = run;
    gather->passing = passing;
}

static void write_out(struct pz_gather *gather, const struct pz_strided *plan, const uint8_t *from,
                      uint8_t *to)
{
    if (gather->zero_copy && gather->zero_copy->count) {
        int64_t low, high;
        pz_strided_extent(plan, &low, &high);
        pz_zero_copy_make_way(gather->zero_copy, to + low, to + high);
    }
    pz_strided_copy(plan, from, to);
}

static void make_copy(struct pz_gather *gather, const struct pz_copy *copy)
{
    struct pz_entry **entry = &gather->batch.entries[copy->chunk];
    const uint8_t *from = copy->value ? copy->value : pz_entry_bytes(*entry) + copy->from;
    uint8_t *to = copy->buffer + copy->to;

    /* A loan takes the batch's pin with it, so only a chunk's last copy can be one. */
    if (gather->zero_copy && !copy->value && copy->is_last && copy->plan.depth == 0 &&
        pz_zero_copy_take(gather->zero_copy,
                          (struct pz_pinned_range){to, from, copy->plan.run, *entry}))
        pz_batch_keep(gather->cache, &gather->batch, copy->chunk);
    else
        write_out(gather, &copy->plan, from, to);
}

static void report(const struct pz_gather *gather, const struct pz_copy *copy,
                   const struct pz_error *failure)
{
    const struct pz_scan *scan = gather->scan;
    uint64_t elements = copy->plan.run;
    int64_t low, high;

    for (unsigned i = 0; i < copy->plan.depth; i++)
        elements *= copy->plan.loops[i].count;
    pz_strided_extent(&copy->plan, &low, &high);
    if (failure)
        scan->failed(scan->arg, (uint64_t)(copy->to + low), (uint64_t)(copy->to + high - 1),
                     failure);
    if (scan->progress)
        scan->progress(scan->arg, elements * gather->scan_element_bytes);
}

static enum pz_status make_copies(struct pz_gather *gather, struct pz_error *err)
{
    struct pz_batch *batch = &gather->batch;

    for (struct pz_copy *copy = gather->copies; copy < gather->copies + gather->copy_count;
         copy++) {
        enum pz_status status =
            copy->value ? PZ_OK : pz_batch_await(gather->cache, batch, copy->chunk, err);
        if (gather->mode == PZ_GATHER_SCAN && status != PZ_INTERRUPTED && status != PZ_STALE)
            report(gather, copy, status == PZ_OK ? NULL : err);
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
        /* Loans would stay pinned, and uncounted, while this batch waits its turn. */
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

static bool has_room_for_copy(const struct pz_gather *gather, unsigned rank)
{
    return gather->copy_count < PZ_GATHER_COPIES && gather->loop_count + rank <= PZ_GATHER_LOOPS;
}

static struct pz_copy *add_copy(struct pz_gather *gather, const int64_t *from,
                                const struct pz_array *array, const struct pz_box *box)
{
    struct pz_copy *copy = &gather->copies[gather->copy_count++];
    bool scanning = gather->mode == PZ_GATHER_SCAN;

    *copy = (struct pz_copy){.buffer = gather->buffer, .to = box->offset, .is_last = true};
    copy->plan.loops = gather->loops + gather->loop_count;
    pz_strided_plan(&copy->plan, box, array->rank, from, scanning ? 1 : array->dtype.size);
    gather->loop_count += copy->plan.depth;
    return copy;
}

/* A flat range is several boxes, and often they all lie in one chunk. */
static bool repeats_chunk(const struct pz_batch *batch, const struct pz_want *chunk)
{
    const struct pz_want *last = &batch->wants[batch->count ? batch->count - 1 : 0];

    return batch->count > 0 && last->loader == chunk->loader && last->index == chunk->index &&
           last->part == chunk->part;
}

/* Joins a copy to the one before it when both are plain ranges that continue each other. */
static void join_last_copies(struct pz_gather *gather)
{
    struct pz_copy *copy = &gather->copies[gather->copy_count - 1], *before = copy - 1;

    while (before->value)
        before--;
    if (before == copy - 1 && before->plan.depth == 0 && copy->plan.depth == 0 &&
        before->buffer == copy->buffer && before->from + before->plan.run == copy->from &&
        before->to + (int64_t)before->plan.run == copy->to) {
        before->plan.run += copy->plan.run;
        gather->copy_count--;
    } else {
        before->is_last = false;
    }
}

enum pz_status pz_gather_chunk(struct pz_gather *gather, const struct pz_chunk_part *part,
                               const struct pz_array *array, const struct pz_box *box,
                               struct pz_error *err)
{
    struct pz_batch *batch = &gather->batch;
    const struct pz_want *chunk = &part->chunk;

    if (!has_room_for_copy(gather, array->rank) ||
        !(repeats_chunk(batch, chunk) || pz_batch_has_room(gather->cache, batch, chunk->bytes)))
        PZ_TRY(pz_gather_flush(gather, err));

    bool repeats = repeats_chunk(batch, chunk);
    if (!repeats) {
        batch->wants[batch->count++] = *chunk;
        batch->bytes += chunk->bytes;
    }
    batch->wants[batch->count - 1].passing = gather->passing;
    if (gather->mode != PZ_GATHER_PREFETCH) {
        struct pz_copy *copy = add_copy(gather, part->strides, array, box);
        copy->chunk = batch->count - 1;
        copy->from = part->offset;
        if (repeats)
            join_last_copies(gather);
    }
    return PZ_OK;
}

enum pz_status pz_gather_fill(struct pz_gather *gather, const void *value,
                              const struct pz_array *array, const struct pz_box *box,
                              struct pz_error *err)
{
    if (gather->mode == PZ_GATHER_PREFETCH)
        return PZ_OK;
    if (!has_room_for_copy(gather, array->rank))
        PZ_TRY(pz_gather_flush(gather, err));
    add_copy(gather, NULL, array, box)->value = value;
    return PZ_OK;
}

/* Reads `box` of `source` into a buffer of its own, at once. */
static enum pz_status read_aside(struct pz_gather *gather, struct pz_volume *source,
                                 const struct pz_box *box, uint8_t *aside, struct pz_error *err)
{
    uint8_t *buffer = gather->buffer;
    struct pz_zero_copy *zero_copy = gather->zero_copy;

    PZ_TRY(pz_gather_flush(gather, err));
    gather->buffer = aside;
    gather->zero_copy = NULL;
    enum pz_status status = source->visit(source, box, gather, err);
    if (status == PZ_OK)
        status = pz_gather_flush(gather, err);
    gather->buffer = buffer;
    gather->zero_copy = zero_copy;
    return status;
}

enum pz_status pz_gather_converted(struct pz_gather *gather, struct pz_volume *source,
                                   const struct pz_box *box, pz_convert_fn *convert,
                                   const void *arg, size_t to_size, struct pz_error *err)
{
    if (gather->mode != PZ_GATHER_COPY)
        return source->visit(source, box, gather, err);

    struct pz_box dense = *box;
    int64_t converted_strides[PZ_RANK_MAX];
    size_t from_size = source->array.dtype.size, count = 1;
    dense.offset = 0;
    for (unsigned axis = source->array.rank; axis-- > 0; count *= box->spans[axis].count) {
        dense.spans[axis].stride = (int64_t)(count * from_size);
        converted_strides[axis] = (int64_t)(count * to_size);
    }

    size_t from_bytes = pz_round_up(count * from_size, 64), bytes = from_bytes + count * to_size;
    uint8_t *aside = pz_cache_alloc(gather->cache, bytes);
    enum pz_status status =
        aside ? read_aside(gather, source, &dense, aside, err) : pz_fail_memory(err);
    if (status == PZ_OK) {
        struct pz_loop loops[PZ_RANK_MAX];
        struct pz_strided plan = {.loops = loops};
        convert(arg, aside, aside + from_bytes, count);
        pz_strided_plan(&plan, box, source->array.rank, converted_strides, to_size);
        write_out(gather, &plan, aside + from_bytes, gather->buffer + box->offset);
    }
    pz_cache_release(gather->cache, aside, bytes);
    return status;
}
