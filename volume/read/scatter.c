#include "volume/read/scatter.h"

#include "base/arith.h"
#include "base/grow.h"
#include "base/wait.h"
#include "volume/mosaic/bounds.h"
#include "volume/read/chunk_walk.h"
#include "volume/stored.h"

enum {
    SPANS_MAX = 1 << 17, /* a few MiB of lists; past that, the copies are made in several rounds */
    /* Small chunks are taken this many bytes at a time, which is worth a thread's while. */
    PART_BYTES = 256 * 1024,
    PART_CHUNKS_MAX = 64,
    LOAD_ALIGNMENT = 64,
};

struct pz_scatter_box {
    struct pz_volume *volume;
    int64_t offset;
    size_t first_span; /* which also tells the order in which boxes came */
    uint64_t chunks, first_part;
    /* The boxes of one volume stand together. Where there are several, `bounds` indexes them. */
    size_t arrival; /* `first_span` of the earliest of them */
    const struct pz_scatter_box *siblings;
    struct pz_bounds *bounds;
};

/* The boxes that meet one chunk. The first of them answers for it. */
struct chunk_users {
    const struct pz_scatter *scatter;
    const struct pz_scatter_box *box;
    uint64_t cell[PZ_RANK_MAX];
    bool is_taken; /* by an earlier box */
    struct pz_range wanted;
    uint64_t used_bytes;
    struct pz_chunk_copy last;
    const uint8_t *bytes; /* NULL until the chunk is there and the copies are to be made */
};

static const struct pz_span *spans_of(const struct pz_scatter *scatter,
                                      const struct pz_scatter_box *box)
{
    return scatter->spans + box->first_span;
}

static bool meet_box(void *arg, uint32_t index)
{
    struct chunk_users *users = arg;
    const struct pz_scatter_box *box = users->box->siblings + index;
    struct pz_loop loops[PZ_RANK_MAX];
    struct pz_chunk_copy copy = {.plan.loops = loops};

    if (!pz_box_clip(box->volume, spans_of(users->scatter, box), users->cell,
                     box->volume->array.dtype.size, &copy))
        return true;
    copy.to += box->offset;
    if (users->bytes) {
        pz_strided_copy(&copy.plan, users->bytes + copy.from, users->scatter->buffer + copy.to);
        return true;
    }
    users->is_taken = box < users->box;
    users->wanted.start = pz_min(users->wanted.start, copy.from);
    users->wanted.end = pz_max(users->wanted.end, copy.from + pz_strided_source_bytes(&copy.plan));
    users->used_bytes += pz_strided_bytes(&copy.plan);
    users->last =
        (struct pz_chunk_copy){copy.from, copy.to, {NULL, copy.plan.depth, copy.plan.run}};
    return !users->is_taken;
}

static void meet_boxes(struct chunk_users *users)
{
    const struct pz_volume *volume = users->box->volume;
    struct pz_range chunk[PZ_RANK_MAX];

    if (!users->box->bounds) {
        meet_box(users, 0);
        return;
    }
    for (unsigned axis = 0; axis < volume->array.rank; axis++) {
        uint64_t length = volume->chunking.shape[axis], start = users->cell[axis] * length;
        chunk[axis] = (struct pz_range){start, start + length};
    }
    pz_bounds_search(users->box->bounds, chunk, meet_box, users);
}

static bool is_worth_keeping(const struct chunk_users *users, const struct pz_want *want)
{
    const struct pz_scatter *scatter = users->scatter;
    const struct pz_volume *volume = users->box->volume;

    if (scatter->keeps_leftovers && !volume->chunking.is_seekable &&
        users->used_bytes < pz_stored_bytes_inside(volume, users->cell))
        return true;
    return scatter->keeping == PZ_KEEP_ALL ||
           (scatter->keeping == PZ_KEEP_IF_SEEN && pz_cache_has_seen(scatter->cache, want));
}

/* `*scratch` is for one chunk. It is taken when first needed, and is the caller's to release. */
static enum pz_status scatter_chunk(const struct pz_scatter *scatter,
                                    const struct pz_scatter_box *box, uint64_t n, uint8_t **scratch,
                                    struct pz_error *err)
{
    struct pz_volume *volume = box->volume;
    struct chunk_users users = {.scatter = scatter, .box = box, .wanted = {UINT64_MAX, 0}};
    struct pz_want want =
        pz_stored_want(volume, pz_box_chunk(volume, spans_of(scatter, box), n, users.cell));

    meet_boxes(&users);
    if (users.is_taken)
        return PZ_OK;
    want.passing = scatter->passing && scatter->keeping == PZ_KEEP_ALL;
    struct pz_entry *entry = pz_cache_find(scatter->cache, &want, true);
    if (!entry && is_worth_keeping(&users, &want))
        PZ_TRY(pz_cache_need(scatter->cache, &want, &entry, err));
    if (!entry) {
        uint8_t *place = scatter->buffer + users.last.to;
        if (users.last.plan.run == want.bytes && users.used_bytes == want.bytes &&
            (uintptr_t)place % LOAD_ALIGNMENT == 0)
            return pz_stored_decode(scatter->cache, &want, (struct pz_range){0}, place, err);
        if (!*scratch && !(*scratch = pz_cache_alloc(scatter->cache, want.bytes + LOAD_ALIGNMENT)))
            return pz_fail_memory(err);
        place = *scratch + -(uintptr_t)*scratch % LOAD_ALIGNMENT;
        PZ_TRY(pz_stored_decode(scatter->cache, &want, users.wanted, place, err));
        users.bytes = place;
    } else {
        users.bytes = pz_entry_bytes(entry);
    }
    meet_boxes(&users);
    if (entry)
        pz_cache_put(scatter->cache, entry);
    return PZ_OK;
}

static uint64_t chunks_per_part(const struct pz_scatter_box *box)
{
    return pz_min(pz_div_up(PART_BYTES, box->volume->chunking.bytes), PART_CHUNKS_MAX);
}

static enum pz_status scatter_part(void *arg, size_t part, struct pz_error *err)
{
    const struct pz_scatter *scatter = arg;
    const struct pz_scatter_box *box = scatter->boxes;
    enum pz_status status = PZ_OK;
    uint8_t *scratch = NULL;

    if (pz_interrupted())
        return pz_fail(err, PZ_INTERRUPTED, "interrupted");
    for (size_t count = scatter->box_count; count > 1; count -= count / 2)
        box += box[count / 2].first_part <= part ? count / 2 : 0;
    uint64_t first = (part - box->first_part) * chunks_per_part(box);
    for (uint64_t n = first;
         status == PZ_OK && n < pz_min(first + chunks_per_part(box), box->chunks); n++)
        status = scatter_chunk(scatter, box, n, &scratch, err);
    pz_cache_release(scatter->cache, scratch, box->volume->chunking.bytes + LOAD_ALIGNMENT);
    return status;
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
    int order =
        a->volume != b->volume ? compare(a->arrival, b->arrival) : compare(b->chunks, a->chunks);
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
    uint64_t parts = 0;
    bool indexed = true;

    if (count == 0)
        return PZ_OK;
    qsort(boxes, count, sizeof *boxes, by_volume);
    for (size_t i = 0; i < count; i++)
        boxes[i].arrival = i > 0 && boxes[i - 1].volume == boxes[i].volume ? boxes[i - 1].arrival
                                                                           : boxes[i].first_span;
    qsort(boxes, count, sizeof *boxes, by_arrival);
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (; end < count && boxes[end].volume == boxes[first].volume; end++) {
            boxes[end].first_part = parts;
            parts += pz_div_up(boxes[end].chunks, chunks_per_part(&boxes[end]));
        }
        indexed &= index_siblings(scatter, boxes + first, end - first);
    }

    enum pz_status status = indexed ? pz_sched_for(pz_cache_sched(scatter->cache), parts,
                                                   scatter->width, scatter_part, scatter, err)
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

    if (scatter->span_count + spans > SPANS_MAX)
        PZ_TRY(make_copies(visitor, err));
    if (!PZ_GROW(scatter->boxes, scatter->box_capacity, scatter->box_count + 1) ||
        !PZ_GROW(scatter->spans, scatter->span_capacity, scatter->span_count + spans))
        return pz_fail_memory(err);
    scatter->boxes[scatter->box_count++] =
        (struct pz_scatter_box){.volume = volume,
                                .offset = box->offset,
                                .first_span = scatter->span_count,
                                .chunks = pz_box_chunk_count(volume, box->spans)};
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
