#include "volume/transform/derived.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/table.h"
#include "volume/read/scatter.h"
#include "volume/transform/select.h"

/* Reading less than this from a file costs about as much. */
#define SMALL_PIECE (32 * PZ_KIB)
/* Small pieces are worth their extra reads if they fetch at most this fraction of the bytes. */
enum { SPARSE_GAIN = 4 };

struct derived {
    struct pz_derivation derivation;
    _Alignas(max_align_t) uint8_t arg[];
};

static enum pz_status load_chunk(void *opaque, const struct pz_chunk_load *load,
                                 struct pz_error *err)
{
    const struct pz_derivation *derivation = &((struct derived *)opaque)->derivation;
    return derivation->compute(derivation, load, err);
}

static void free_derived(void *opaque)
{
    PZ_DROP(((struct derived *)opaque)->derivation.source);
    free(opaque);
}

enum pz_status pz_derived_new(const struct pz_derivation *derivation, struct pz_volume **out,
                              struct pz_error *err)
{
    static const struct pz_chunk_source_ops ops = {.load = load_chunk, .free = free_derived};
    const struct pz_chunking *chunking = &derivation->source->chunking;
    struct derived *self = malloc(sizeof *self + derivation->arg_bytes);

    if (!self)
        return pz_fail_memory(err);
    self->derivation = *derivation;
    self->derivation.source = PZ_HOLD(derivation->source);
    self->derivation.arg = self->arg;
    if (derivation->arg_bytes)
        memcpy(self->arg, derivation->arg, derivation->arg_bytes);

    uint64_t identity = pz_hash(derivation->source->identity, self->arg, derivation->arg_bytes);
    identity = pz_hash(identity, &derivation->compute, sizeof derivation->compute);
    identity = pz_hash(pz_array_hash(identity, &derivation->array), derivation->chunk,
                       derivation->array.rank * sizeof *derivation->chunk);
    struct pz_stored_spec spec = {
        .array = derivation->array,
        .origin = {.file.device = chunking->device, .object = identity, .table = PZ_TABLE_DERIVED},
        .scratch_bytes = derivation->scratch_bytes + chunking->scratch_bytes,
        .ops = &ops,
        .store = self};
    memcpy(spec.chunk, derivation->chunk, sizeof spec.chunk);
    return pz_stored_new(chunking->cache, &spec, out, err);
}

enum pz_status pz_derived_read(const struct pz_derivation *self, const struct pz_chunk_load *load,
                               const uint64_t *corner, const uint64_t *shape, uint8_t *out,
                               struct pz_error *err)
{
    struct pz_volume *source = self->source;
    /* The loads of one volume already run side by side. */
    struct pz_scatter scatter = {.cache = load->cache};
    struct pz_box box = {0};
    uint64_t stride = source->array.dtype.size;

    scatter.buffer = out;
    for (unsigned axis = source->array.rank; axis-- > 0; stride *= shape[axis]) {
        uint64_t count = pz_min(shape[axis], source->array.shape[axis] - corner[axis]);
        box.spans[axis] = (struct pz_span){corner[axis], 1, count, (int64_t)stride};
        /* A chunk that no other box can share would only push the results out of the cache. */
        scatter.keeps_leftovers |=
            count < source->array.shape[axis] && source->chunking.shape[axis] > 1;
    }
    return pz_scatter_end(&scatter, source->visit(source, &box, pz_scatter_begin(&scatter), err),
                          err);
}

/* The source's chunks, cut into flat pieces if their elements of `size` would pass `most` bytes. */
static void cut_chunks(const struct pz_volume *source, uint32_t size, uint64_t most, uint64_t *out)
{
    struct pz_array chunk = {{PZ_RECORD, size}, source->array.rank, {0}};

    for (unsigned axis = 0; axis < chunk.rank; axis++)
        chunk.shape[axis] = pz_min(source->chunking.shape[axis], source->array.shape[axis]);
    pz_stored_flat_chunks(&chunk, most, out);
}

struct elementwise {
    pz_convert_fn *convert;
    uint8_t arg[56];
};

static enum pz_status convert_chunk(const struct pz_derivation *self,
                                    const struct pz_chunk_load *load, struct pz_error *err)
{
    const struct elementwise *how = self->arg;
    uint8_t *from = pz_cache_alloc(load->cache, self->scratch_bytes);

    if (!from)
        return pz_fail_memory(err);
    for (unsigned axis = 0; axis < self->array.rank; axis++)
        if (load->corner[axis] + self->chunk[axis] > self->array.shape[axis]) {
            memset(from, 0, self->scratch_bytes); /* what lies past the edge is converted too */
            break;
        }
    enum pz_status status = pz_derived_read(self, load, load->corner, self->chunk, from, err);
    if (status == PZ_OK)
        how->convert(how->arg, from, load->out, load->bytes / self->array.dtype.size);
    pz_cache_release(load->cache, from, self->scratch_bytes);
    return status;
}

enum pz_status pz_elementwise_new(struct pz_volume *source, struct pz_dtype dtype,
                                  pz_convert_fn *convert, const void *arg, size_t arg_bytes,
                                  struct pz_volume **out, struct pz_error *err)
{
    struct pz_selection selection;
    /* Converting before selecting keeps to the stored chunks, and lets the planner see the view. */
    struct pz_volume *dataset = pz_select_source(source, &selection), *converted = NULL;
    struct elementwise how = {.convert = convert};
    struct pz_derivation derivation = {.source = dataset,
                                       .array = dataset->array,
                                       .scratch_bytes = dataset->array.dtype.size,
                                       .compute = convert_chunk,
                                       .arg = &how,
                                       .arg_bytes = sizeof how};
    struct pz_cache *cache = dataset->chunking.cache;

    if (arg_bytes > sizeof how.arg)
        return pz_fail(err, PZ_TOO_LARGE, "a conversion has too many parameters");
    memcpy(how.arg, arg, arg_bytes);
    derivation.array.dtype = dtype;
    /* A load holds a chunk in both types, and several loads should fit in the cache at once. */
    cut_chunks(dataset, (uint32_t)pz_max(dtype.size, dataset->array.dtype.size),
               cache ? pz_cache_budget(cache) / 16 : SMALL_PIECE, derivation.chunk);
    for (unsigned axis = 0; axis < dataset->array.rank; axis++)
        derivation.scratch_bytes *= derivation.chunk[axis];
    if (dataset == source)
        return pz_derived_new(&derivation, out, err);
    PZ_TRY(pz_derived_new(&derivation, &converted, err));
    enum pz_status status = pz_select_new(converted, &selection, out, err);
    PZ_DROP(converted);
    return status;
}

enum pz_status pz_derived_copy(const struct pz_derivation *self, const struct pz_chunk_load *load,
                               struct pz_error *err)
{
    return pz_derived_read(self, load, load->corner, self->chunk, load->out, err);
}

/* About how many elements lie in the chunks of this shape that a selection touches. */
static double elements_under(const struct pz_selection *selection, const uint64_t *chunk,
                             unsigned rank)
{
    double elements = 1;

    for (unsigned axis = 0; axis < rank; axis++)
        elements *= (double)chunk[axis];
    for (const struct pz_select_axis *axis = selection->axes;
         axis < selection->axes + selection->rank; axis++)
        if (axis->count > 1)
            elements *=
                (double)pz_min(axis->count, pz_div_up(axis->count * pz_select_axis_pace(axis),
                                                      chunk[axis->source_axis]));
    return elements;
}

enum pz_status pz_sparse_view_new(struct pz_volume *view, struct pz_volume **out,
                                  struct pz_error *err)
{
    struct pz_selection selection;
    struct pz_volume *source = pz_select_source(view, &selection);
    struct pz_derivation pieces = {
        .source = source, .array = source->array, .compute = pz_derived_copy};
    struct pz_volume *fine = NULL;
    unsigned rank = source->array.rank;

    cut_chunks(source, source->array.dtype.size, SMALL_PIECE, pieces.chunk);
    if (!source->chunking.is_seekable || pz_array_bytes(&view->array) == 0 ||
        SPARSE_GAIN * elements_under(&selection, pieces.chunk, rank) >
            elements_under(&selection, source->chunking.shape, rank)) {
        *out = PZ_HOLD(view);
        return PZ_OK;
    }
    PZ_TRY(pz_derived_new(&pieces, &fine, err));
    enum pz_status status = pz_select_new(fine, &selection, out, err);
    PZ_DROP(fine);
    return status;
}
