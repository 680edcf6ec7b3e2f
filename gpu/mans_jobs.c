#include "gpu/jobs.h"

/* Consecutive blocks of the entropy stage, and where they decode to: in `work`, or in `out`. */
struct run {
    struct pz_range blocks;
    uint32_t to;
    bool to_out;
};

struct builder {
    struct pz_job *job;
    struct pz_mans_stream *stream;
    uint32_t slots; /* P-mode's table */
};

static enum pz_status read_in(const struct builder *builder, uint64_t from, uint64_t bytes,
                              uint32_t *at, struct pz_error *err)
{
    struct pz_gpu_plan *plan = builder->job->plan;
    struct pz_mans_stream *stream = builder->stream;
    PZ_TRY(pz_gpu_plan_reserve(plan, PZ_AREA_IN, bytes, at, err));
    if (!stream->memory)
        return stream->ops->read(stream, from, bytes, plan->in + *at, err);
    memcpy(plan->in + *at, stream->memory + from, bytes);
    return PZ_OK;
}

static enum pz_status add_rans(const struct builder *builder, struct run run, struct pz_error *err)
{
    const struct pz_mans_frame *frame = &builder->stream->frame;
    struct pz_gpu_plan *plan = builder->job->plan;
    uint64_t count = pz_range_length(run.blocks), words_from = UINT64_MAX, words_to = 0;
    struct pz_rans_task task = {
        .job = builder->job->index, .slots = builder->slots, .to = run.to, .to_out = run.to_out};
    PZ_TRY(read_in(builder, PZ_RANS_STATES_AT + run.blocks.start * PZ_RANS_STATES_BYTES,
                   count * PZ_RANS_STATES_BYTES, &task.states, err));
    PZ_TRY(read_in(builder, frame->rans.directory_at + run.blocks.start * PZ_RANS_ENTRY_BYTES,
                   count * PZ_RANS_ENTRY_BYTES, &task.directory, err));
    for (uint64_t i = 0; i < count; i++) {
        const uint8_t *entry = plan->in + task.directory + i * PZ_RANS_ENTRY_BYTES;
        struct pz_rans_block block;
        PZ_TRY(pz_rans_block_parse(frame, run.blocks.start + i, entry, &block, err));
        words_from = pz_min(words_from, block.words_at);
        words_to = pz_max(words_to, block.words_at + 2 * (uint64_t)block.words);
    }
    PZ_TRY(read_in(builder, words_from, words_to - words_from, &task.words, err));
    task.first_word = (words_from - frame->rans.words_at) / 2;

    for (; count > 0; count -= task.blocks) {
        task.blocks = pz_min(count, PZ_RANS_TASK_BLOCKS);
        PZ_TRY(pz_gpu_plan_add_task(plan, PZ_KERNEL_RANS, &task, err));
        task.states += task.blocks * PZ_RANS_STATES_BYTES;
        task.directory += task.blocks * PZ_RANS_ENTRY_BYTES;
        task.to += task.blocks * PZ_RANS_BLOCK;
    }
    return PZ_OK;
}

static enum pz_status add_fse_block(struct pz_gpu_plan *plan, struct pz_fse_task task,
                                    struct pz_error *err)
{
    if (task.kind == PZ_FSE_CODED) {
        struct pz_fse_counts counts;
        size_t table_bytes;
        PZ_TRY(
            pz_fse_counts_parse(plan->in + task.in, task.stored_bytes, &counts, &table_bytes, err));
        PZ_TRY(pz_gpu_plan_copy_in(plan, &counts, sizeof counts, &task.counts, err));
        task.in += table_bytes;
        task.stored_bytes -= table_bytes;
    }
    return pz_gpu_plan_add_task(plan, PZ_KERNEL_FSE, &task, err);
}

static enum pz_status add_fse(const struct builder *builder, struct run run, struct pz_error *err)
{
    struct pz_mans_stream *stream = builder->stream;
    struct pz_gpu_plan *plan = builder->job->plan;
    uint64_t from = PZ_FSE_BLOCKS_AT, to = stream->frame.stream_bytes;
    uint32_t in;
    if (run.blocks.start > 0)
        PZ_TRY(stream->ops->locate(stream, run.blocks.start, &from, err));
    if (run.blocks.end < stream->frame.blocks)
        PZ_TRY(stream->ops->locate(stream, run.blocks.end, &to, err));
    PZ_TRY(read_in(builder, from, to - from, &in, err));

    for (uint64_t index = run.blocks.start, at = from; index < run.blocks.end; index++) {
        struct pz_fse_block block;
        PZ_TRY(pz_fse_block_parse(&stream->frame, index, at, plan->in + in + (at - from), &block,
                                  err));
        at = block.body_at + block.body_bytes;
        if (at > to)
            return pz_fail(err, PZ_DAMAGED, "a MANS block is not where its index says");
        struct pz_fse_task task = {.job = builder->job->index,
                                   .kind = block.kind,
                                   .in = in + (block.body_at - from),
                                   .stored_bytes = block.body_bytes,
                                   .bytes = block.bytes,
                                   .to = run.to + (index - run.blocks.start) * PZ_FSE_BLOCK,
                                   .to_out = run.to_out};
        PZ_TRY(add_fse_block(plan, task, err));
    }
    return PZ_OK;
}

static enum pz_status add_run(const struct builder *builder, struct run run, struct pz_error *err)
{
    return builder->stream->frame.mode == PZ_MANS_P ? add_rans(builder, run, err)
                                                    : add_fse(builder, run, err);
}

static enum pz_status begin(struct builder *builder, uint64_t bytes, struct pz_error *err)
{
    const struct pz_mans_stream *stream = builder->stream;
    PZ_TRY(pz_job_reserve(builder->job, bytes, err));
    if (stream->frame.mode != PZ_MANS_P)
        return PZ_OK;
    return pz_gpu_plan_copy_in(builder->job->plan, stream->rans.slots, sizeof stream->rans.slots,
                               &builder->slots, err);
}

static enum pz_status add_adm(const struct pz_job *job, struct pz_adm_task task,
                              struct pz_error *err)
{
    uint64_t lanes = task.geometry.tiles * PZ_MANS_LANES;
    /*
     * Lanes for each task, chosen so that a task writes about PZ_ADM_TASK_ELEMENTS. That takes more
     * of them where tiles are clipped, or where the range needs only a few lanes of each.
     */
    uint64_t each =
        pz_round_up(pz_div_up(lanes * PZ_ADM_TASK_ELEMENTS, task.end - task.first), PZ_ADM_THREADS);
    task.job = job->index;
    task.out = job->out;
    for (; task.first_lane < lanes; task.first_lane += task.lanes) {
        task.lanes = pz_min(lanes - task.first_lane, each);
        PZ_TRY(pz_gpu_plan_add_task(job->plan, PZ_KERNEL_ADM, &task, err));
    }
    return PZ_OK;
}

/* Decodes the blocks that a range of the payload touches, and gives the place of the range. */
static enum pz_status add_range(const struct builder *builder, uint64_t from, uint64_t bytes,
                                uint32_t *at, struct pz_error *err)
{
    const struct pz_mans_frame *frame = &builder->stream->frame;
    uint64_t block = frame->block_bytes;
    struct run run = {.blocks = {from / block, pz_div_up(from + bytes, block)}};
    uint64_t decoded =
        pz_min(run.blocks.end * block, frame->payload_bytes) - run.blocks.start * block;
    PZ_TRY(pz_gpu_plan_reserve(builder->job->plan, PZ_AREA_WORK, decoded, &run.to, err));
    *at = run.to + from % block;
    return add_run(builder, run, err);
}

/* Narrows an axis to the whole tiles that hold [first, last], and returns where they start. */
static uint64_t narrow(uint64_t *size, uint64_t first, uint64_t last, uint64_t edge)
{
    uint64_t start = first - first % edge;
    *size = pz_min(*size, pz_round_up(last + 1, edge)) - start;
    return start;
}

/*
 * Finds a box of whole tiles around the elements, and sets the task's geometry and range within it.
 * Returns the number of the box's first tile.
 */
static uint64_t enclose(const struct pz_mans_geometry *whole, uint64_t first, uint64_t count,
                        struct pz_adm_task *task)
{
    uint64_t nx = whole->nx, ny = whole->ny, nz = whole->nz, last = first + count - 1;
    uint64_t x = first % nx, y = first / nx % ny, z = first / nx / ny;
    uint64_t last_y = last / nx % ny, last_z = last / nx / ny;
    uint64_t x0 = whole->dims == 1 ? narrow(&nx, first, last, PZ_MANS_LINE) : 0;
    uint64_t y0 = z == last_z ? narrow(&ny, y, last_y, PZ_MANS_EDGE) : 0;
    uint64_t z0 = narrow(&nz, z, last_z, PZ_MANS_EDGE);
    task->geometry = pz_mans_geometry_of(whole->dims, whole->width, nx, ny, nz);
    task->first = x - x0 + nx * (y - y0 + ny * (z - z0));
    task->end = task->first + count;
    return x0 / PZ_MANS_LINE + whole->gx * (y0 / PZ_MANS_EDGE + whole->gy * (z0 / PZ_MANS_EDGE));
}

enum pz_status pz_job_mans_range(struct pz_job *job, struct pz_mans_stream *stream,
                                 pz_mans_head_fn *read_head, uint64_t first, size_t count,
                                 struct pz_error *err)
{
    const struct pz_mans_layout *layout = &stream->layout;
    if (!stream->frame.mapped || layout->legacy)
        return pz_fail(err, PZ_UNSUPPORTED, "the GPU has no kernel for this MANS layout");
    struct pz_adm_task task = {0};
    uint64_t tile = enclose(&layout->geometry, first, count, &task);
    uint64_t tiles = task.geometry.tiles, width = task.geometry.width;
    if (task.geometry.elements > INT32_MAX || tiles > INT32_MAX / PZ_MANS_LANES)
        return pz_fail(err, PZ_UNSUPPORTED, "the range touches too many MANS tiles for one job");
    PZ_TRY(pz_mans_offset_read(stream, read_head, tile, &task.first_offset, err));
    PZ_TRY(pz_mans_offset_read(stream, read_head, tile + tiles, &task.last_offset, err));
    if (task.first_offset >= task.last_offset || task.last_offset > layout->signal_units)
        return pz_fail(err, PZ_DAMAGED, "MANS offsets are out of order");
    task.first_flag = tile % 8;

    struct builder builder = {.job = job, .stream = stream};
    PZ_TRY(begin(&builder, count * width, err));
    PZ_TRY(add_range(&builder, 4 * tile, 4 * (tiles + 1), &task.offsets, err));
    PZ_TRY(add_range(&builder, layout->centers + width * tile, width * tiles, &task.centers, err));
    PZ_TRY(add_range(&builder, layout->flags + tile / 8, pz_div_up(tile % 8 + tiles, 8),
                     &task.flags, err));
    PZ_TRY(add_range(&builder, layout->codes + first, count, &task.codes, err));
    PZ_TRY(add_range(&builder, layout->signals + (uint64_t)PZ_MANS_LANES * task.first_offset,
                     (uint64_t)PZ_MANS_LANES * (task.last_offset - task.first_offset),
                     &task.signals, err));
    return add_adm(job, task, err);
}

enum pz_status pz_job_mans_stream(struct pz_job *job, const uint8_t *in, size_t in_bytes,
                                  struct pz_error *err)
{
    struct pz_mans_stream stream; /* all its blocks make one run, so it needs no `ops` */
    struct builder builder = {.job = job, .stream = &stream};
    const struct pz_mans_frame *frame = &stream.frame;
    PZ_TRY(pz_mans_stream_init(&stream, NULL, in, in_bytes, err));
    stream.memory = in;
    PZ_TRY(begin(&builder, frame->raw_bytes, err));
    if (!frame->mapped)
        return add_run(&builder, (struct run){{0, frame->blocks}, job->out, true}, err);

    struct pz_mans_layout layout;
    uint32_t payload;
    PZ_TRY(pz_mans_layout_parse(frame, &layout, err));
    PZ_TRY(add_range(&builder, 0, frame->payload_bytes, &payload, err));
    struct pz_adm_task task = {.geometry = frame->geometry,
                               .offsets = payload,
                               .centers = payload + layout.centers,
                               .flags = payload + layout.flags,
                               .codes = payload + layout.codes,
                               .signals = payload + layout.signals,
                               .last_offset = layout.signal_units,
                               .end = frame->geometry.elements};
    return add_adm(job, task, err);
}
