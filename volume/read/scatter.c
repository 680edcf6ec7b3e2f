#include "volume/read/scatter.h"

#include "base/arith.h"
#include "base/grow.h"
#include "base/wait.h"
#include "volume/mosaic/bounds.h"
#include "volume/read/chunk_walk.h"
#include "volume/stored.h"

enum {
    SPANS_MAX = 1 << 17, /* a few MiB of lists; past that, the copies are made in several rounds */
    /* Small cells are taken this many bytes at a time, which is worth a thread's while. */
    PART_BYTES = 256 * 1024,
    PART_CELLS_MAX = 64,
    LINE_BYTES = 64, /* also the alignment that a load needs */
};

/*
 * Where neighbours in the buffer come from different chunks, each chunk alone would write a few
 * bytes of a great many cache lines. So a cell is then a *bundle* of chunks along that axis.
 */
struct bundling {
    unsigned axis, length; /* a length of 1 for single chunks */
};

struct pz_scatter_box {
    struct pz_volume *volume;
    int64_t offset;
    size_t first_span; /* which also tells the order in which boxes came */
    uint64_t cell_count, first_part;
    /* The boxes of one volume stand together. Where there are several, `bounds` indexes them. */
    size_t arrival; /* `first_span` of the earliest of them */
    const struct pz_scatter_box *siblings;
    struct pz_bounds *bounds;
    struct bundling bundling;
};

/* One cell, and what the boxes that meet it want. The first of them answers for it. */
struct cell {
    const struct pz_scatter *scatter;
    const struct pz_scatter_box *box;
    struct pz_cells cells;
    uint64_t place[PZ_RANK_MAX];
    uint8_t *scratch; /* taken when it is first needed */

    bool is_taken;          /* by an earlier box */
    uint64_t members;       /* a bit for each chunk of the bundle that is used */
    struct pz_range wanted; /* of each */
    uint64_t used_bytes;
    uint8_t *whole; /* where the chunk belongs, if it is all one range of the buffer */
    const uint8_t *bytes;
};

static const struct pz_span *spans_of(const struct pz_scatter *scatter,
                                      const struct pz_scatter_box *box)
{
    return scatter->spans + box->first_span;
}

/* An odd number of lines, so that the chunks of a bundle do not compete for one set of a cache. */
static uint64_t member_pitch(const struct pz_volume *volume)
{
    return (pz_div_up(volume->chunking.bytes, LINE_BYTES) | 1) * LINE_BYTES;
}

static uint64_t cell_bytes(const struct pz_scatter_box *box)
{
    return box->bundling.length * member_pitch(box->volume) + LINE_BYTES;
}

static void cells_of(const struct pz_scatter_box *box, struct pz_cells *out)
{
    pz_cells_of(box->volume, box->volume->array.dtype.size, out);
    if (box->bundling.length > 1) {
        out->shape[box->bundling.axis] = box->bundling.length;
        out->pitch[box->bundling.axis] = member_pitch(box->volume);
    }
}

static bool measure_box(void *arg, uint32_t index)
{
    struct cell *cell = arg;
    const struct pz_scatter_box *box = cell->box->siblings + index;
    const struct pz_span *spans = spans_of(cell->scatter, box);
    const struct bundling bundling = box->bundling;
    uint64_t pitch = member_pitch(box->volume);
    struct pz_loop loops[PZ_RANK_MAX];
    struct pz_chunk_copy copy = {.plan.loops = loops};

    if (!pz_box_clip(&cell->cells, spans, cell->place, &copy))
        return true;
    uint64_t last = copy.from + pz_strided_source_bytes(&copy.plan) - 1;
    for (uint64_t member = copy.from / pitch; member <= last / pitch;
         member += bundling.length > 1 ? spans[bundling.axis].step : 1)
        cell->members |= (uint64_t)1 << member;
    cell->wanted.start = pz_min(cell->wanted.start, copy.from % pitch);
    cell->wanted.end = pz_max(cell->wanted.end, last % pitch + 1);
    cell->whole = cell->used_bytes == 0 && bundling.length == 1 &&
                          copy.plan.run == box->volume->chunking.bytes
                      ? cell->scatter->buffer + box->offset + copy.to
                      : NULL;
    cell->used_bytes += pz_strided_bytes(&copy.plan);
    cell->is_taken = box < cell->box;
    return !cell->is_taken;
}

static bool copy_to_box(void *arg, uint32_t index)
{
    const struct cell *cell = arg;
    const struct pz_scatter_box *box = cell->box->siblings + index;
    struct pz_loop loops[PZ_RANK_MAX];
    struct pz_chunk_copy copy = {.plan.loops = loops};

    if (pz_box_clip(&cell->cells, spans_of(cell->scatter, box), cell->place, &copy))
        pz_strided_copy(&copy.plan, cell->bytes + copy.from,
                        cell->scatter->buffer + box->offset + copy.to);
    return true;
}

static void for_each_box(struct cell *cell, bool (*meet)(void *cell, uint32_t index))
{
    struct pz_range bounds[PZ_RANK_MAX];

    if (!cell->box->bounds) {
        meet(cell, 0);
        return;
    }
    for (unsigned axis = 0; axis < cell->cells.rank; axis++) {
        uint64_t length = cell->cells.shape[axis], start = cell->place[axis] * length;
        bounds[axis] = (struct pz_range){start, start + length};
    }
    pz_bounds_search(cell->box->bounds, bounds, meet, cell);
}

static bool is_worth_keeping(const struct cell *cell, const uint64_t *place,
                             const struct pz_want *want)
{
    const struct pz_scatter *scatter = cell->scatter;
    const struct pz_volume *volume = cell->box->volume;

    if (scatter->keeps_leftovers && !volume->chunking.is_seekable &&
        cell->used_bytes < pz_stored_bytes_inside(volume, place))
        return true;
    return scatter->keeping == PZ_KEEP_ALL ||
           (scatter->keeping == PZ_KEEP_IF_SEEN && pz_cache_has_seen(scatter->cache, want));
}

/* Brings one chunk of the cell into scratch, unless it can be copied without. */
static enum pz_status fetch_member(struct cell *cell, unsigned member, struct pz_error *err)
{
    const struct pz_scatter *scatter = cell->scatter;
    const struct pz_scatter_box *box = cell->box;
    uint64_t place[PZ_RANK_MAX];

    memcpy(place, cell->place, cell->cells.rank * sizeof *place);
    if (box->bundling.length > 1)
        place[box->bundling.axis] = place[box->bundling.axis] * box->bundling.length + member;
    struct pz_want want = pz_stored_want(box->volume, place);
    want.passing = scatter->passing && scatter->keeping == PZ_KEEP_ALL;
    struct pz_entry *entry = pz_cache_find(scatter->cache, &want, true);
    if (!entry && is_worth_keeping(cell, place, &want))
        PZ_TRY(pz_cache_need(scatter->cache, &want, &entry, err));

    enum pz_status status = PZ_OK;
    if (entry && box->bundling.length == 1) {
        cell->bytes = pz_entry_bytes(entry);
        for_each_box(cell, copy_to_box);
        cell->bytes = NULL;
    } else if (cell->whole && (uintptr_t)cell->whole % LINE_BYTES == 0) {
        status = pz_stored_decode(scatter->cache, &want, (struct pz_range){0}, cell->whole, err);
    } else if (cell->scratch || (cell->scratch = pz_cache_alloc(scatter->cache, cell_bytes(box)))) {
        uint8_t *bytes = cell->scratch + -(uintptr_t)cell->scratch % LINE_BYTES;
        uint8_t *out = bytes + member * member_pitch(box->volume);
        cell->bytes = bytes;
        if (entry)
            memcpy(out + cell->wanted.start, pz_entry_bytes(entry) + cell->wanted.start,
                   pz_range_length(cell->wanted));
        else
            status = pz_stored_decode(scatter->cache, &want, cell->wanted, out, err);
    } else {
        status = pz_fail_memory(err);
    }
    if (entry)
        pz_cache_put(scatter->cache, entry);
    return status;
}

static enum pz_status scatter_cell(struct cell *cell, uint64_t n, struct pz_error *err)
{
    pz_box_cell(&cell->cells, spans_of(cell->scatter, cell->box), n, cell->place);
    cell->members = cell->used_bytes = 0;
    cell->wanted = (struct pz_range){UINT64_MAX, 0};
    cell->bytes = NULL;
    for_each_box(cell, measure_box);
    for (uint64_t left = cell->is_taken ? 0 : cell->members; left; left &= left - 1)
        PZ_TRY(fetch_member(cell, (unsigned)__builtin_ctzl(left), err));
    if (cell->bytes)
        for_each_box(cell, copy_to_box);
    return PZ_OK;
}

static uint64_t cells_per_part(const struct pz_scatter_box *box)
{
    return pz_min(pz_div_up(PART_BYTES, cell_bytes(box)), PART_CELLS_MAX);
}

static enum pz_status scatter_part(void *arg, size_t part, struct pz_error *err)
{
    const struct pz_scatter *scatter = arg;
    const struct pz_scatter_box *box = scatter->boxes;
    enum pz_status status = PZ_OK;

    if (pz_interrupted())
        return pz_fail(err, PZ_INTERRUPTED, "interrupted");
    for (size_t count = scatter->box_count; count > 1; count -= count / 2)
        box += box[count / 2].first_part <= part ? count / 2 : 0;
    struct cell cell = {.scatter = scatter, .box = box};
    uint64_t first = (part - box->first_part) * cells_per_part(box);
    uint64_t end = pz_min(first + cells_per_part(box), box->cell_count);
    cells_of(box, &cell.cells);
    for (uint64_t n = first; status == PZ_OK && n < end; n++)
        status = scatter_cell(&cell, n, err);
    pz_cache_release(scatter->cache, cell.scratch, cell_bytes(box));
    return status;
}

/* As many chunks as fill a line, as far as that leaves each thread room for a bundle. */
static struct bundling choose_bundling(const struct pz_scatter *scatter,
                                       const struct pz_scatter_box *box)
{
    const struct pz_volume *volume = box->volume;
    const struct pz_span *spans = spans_of(scatter, box);
    uint64_t room = scatter->memory / pz_cache_threads(scatter->cache);
    uint64_t most = (room - pz_min(room, volume->chunking.scratch_bytes)) / member_pitch(volume);

    for (unsigned axis = 0; axis < volume->array.rank; axis++) {
        uint64_t stride = (uint64_t)llabs(spans[axis].stride);
        if (volume->chunking.shape[axis] == 1 && spans[axis].count > 1 && stride &&
            stride < LINE_BYTES / 2) {
            uint64_t length = pz_min(spans[axis].count, LINE_BYTES / stride) *
                              pz_min(spans[axis].step, LINE_BYTES);
            return (struct bundling){axis,
                                     (unsigned)pz_max(pz_min(pz_min(length, most), LINE_BYTES), 1)};
        }
    }
    return (struct bundling){0, 1};
}

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_volume(const void *left, const void *right)
{
    const struct pz_scatter_box *a = left, *b = right;
    int order = compare((uintptr_t)a->volume, (uintptr_t)b->volume);
    return order ? order : compare(a->first_span, b->first_span);
}

/* The largest box of a volume leads, so that its chunks are read in one sweep through the file. */
static int by_arrival(const void *left, const void *right)
{
    const struct pz_scatter_box *a = left, *b = right;
    int order = a->volume != b->volume ? compare(a->arrival, b->arrival)
                                       : compare(b->cell_count, a->cell_count);
    return order ? order : compare(a->first_span, b->first_span);
}

static bool index_siblings(const struct pz_scatter *scatter, struct pz_scatter_box *boxes,
                           size_t count)
{
    unsigned rank = boxes->volume->array.rank;
    struct pz_range *ranges = count > 1 ? calloc(count * rank + 1, sizeof *ranges) : NULL;

    for (size_t i = 0; ranges && i < count * rank; i++)
        ranges[i] = pz_span_bounds(&spans_of(scatter, &boxes[i / rank])[i % rank]);
    struct pz_bounds *bounds = ranges ? pz_bounds_new(ranges, (uint32_t)count, rank) : NULL;
    for (size_t i = 0; i < count; i++) {
        boxes[i].siblings = boxes;
        boxes[i].bounds = bounds;
    }
    free(ranges);
    return count == 1 || bounds;
}

static enum pz_status make_copies(struct pz_visitor *visitor, struct pz_error *err)
{
    struct pz_scatter *scatter = PZ_CONTAINER(visitor, struct pz_scatter, visitor);
    struct pz_scatter_box *boxes = scatter->boxes;
    size_t count = scatter->box_count;
    uint64_t parts = 0, load_bytes = 1;
    bool indexed = true;

    if (count == 0)
        return PZ_OK;
    qsort(boxes, count, sizeof *boxes, by_volume);
    for (size_t i = 0; i < count; i++)
        boxes[i].arrival = i > 0 && boxes[i - 1].volume == boxes[i].volume ? boxes[i - 1].arrival
                                                                           : boxes[i].first_span;
    qsort(boxes, count, sizeof *boxes, by_arrival);
    for (size_t first = 0, end = 0; first < count; first = end) {
        struct bundling bundling = choose_bundling(scatter, &boxes[first]);
        for (; end < count && boxes[end].volume == boxes[first].volume; end++) {
            struct pz_scatter_box *box = &boxes[end];
            struct pz_cells cells;
            box->bundling = bundling;
            cells_of(box, &cells);
            box->cell_count = pz_box_cell_count(&cells, spans_of(scatter, box));
            box->first_part = parts;
            parts += pz_div_up(box->cell_count, cells_per_part(box));
            load_bytes = pz_max(load_bytes, cell_bytes(box) + box->volume->chunking.scratch_bytes);
        }
        indexed &= index_siblings(scatter, boxes + first, end - first);
    }

    enum pz_status status =
        indexed
            ? pz_sched_for(pz_cache_sched(scatter->cache), parts,
                           (unsigned)pz_min(scatter->memory / load_bytes,
                                            pz_cache_threads(scatter->cache) + PZ_SCHED_WAITING),
                           scatter_part, scatter, err)
            : pz_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        if (boxes[i].siblings == &boxes[i])
            pz_bounds_free(boxes[i].bounds);
    scatter->box_count = scatter->span_count = 0;
    return status;
}

static enum pz_status add_stored(struct pz_visitor *visitor, struct pz_volume *volume,
                                 const struct pz_box *box, struct pz_error *err)
{
    struct pz_scatter *scatter = PZ_CONTAINER(visitor, struct pz_scatter, visitor);
    size_t spans = pz_max(volume->array.rank, 1);
    struct pz_cells cells;

    pz_cells_of(volume, 1, &cells);
    if (scatter->span_count + spans > SPANS_MAX)
        PZ_TRY(make_copies(visitor, err));
    if (!PZ_GROW(scatter->boxes, scatter->box_capacity, scatter->box_count + 1) ||
        !PZ_GROW(scatter->spans, scatter->span_capacity, scatter->span_count + spans))
        return pz_fail_memory(err);
    scatter->boxes[scatter->box_count++] =
        (struct pz_scatter_box){.volume = volume,
                                .offset = box->offset,
                                .first_span = scatter->span_count,
                                .cell_count = pz_box_cell_count(&cells, box->spans)};
    memcpy(scatter->spans + scatter->span_count, box->spans,
           volume->array.rank * sizeof *box->spans);
    scatter->span_count += spans;
    return PZ_OK;
}

static enum pz_status write_constant(struct pz_visitor *visitor, const void *value,
                                     const struct pz_array *array, const struct pz_box *box,
                                     struct pz_error *err)
{
    const struct pz_scatter *scatter = PZ_CONTAINER(visitor, struct pz_scatter, visitor);
    struct pz_loop loops[PZ_RANK_MAX];
    struct pz_strided plan = {.loops = loops};

    (void)err;
    pz_strided_plan(&plan, box->spans, array->rank, NULL, array->dtype.size);
    pz_strided_copy(&plan, value, scatter->buffer + box->offset);
    return PZ_OK;
}

struct pz_visitor *pz_scatter_begin(struct pz_scatter *scatter)
{
    scatter->visitor = (struct pz_visitor){add_stored, write_constant, make_copies};
    return &scatter->visitor;
}

enum pz_status pz_scatter_end(struct pz_scatter *scatter, enum pz_status status,
                              struct pz_error *err)
{
    if (status == PZ_OK)
        status = make_copies(&scatter->visitor, err);
    free(scatter->boxes);
    free(scatter->spans);
    return status;
}
