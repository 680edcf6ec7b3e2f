#include "catalog/virtual.h"

#include <inttypes.h>

#include "catalog/missing.h"
#include "catalog/virtual_sources.h"
#include "formats/mapping.h"

/* A numbered series of sources is looked for in steps that double up to this. */
enum { BLOCKS_AHEAD_MAX = 256 };

struct opening {
    const struct pz_parts_job *job;
    struct pz_opened *opened;
    struct pz_array array;
    unsigned type_rank; /* how many last axes belong to an array type, and so to no mapping */
    /* While measuring: how far the mappings reach, and along which axes any is endless. */
    uint64_t extent[PZ_RANK_MAX];
    bool open[PZ_RANK_MAX];
    struct pz_mosaic *mosaic;
    size_t pieces_left;
};

typedef enum pz_status mapping_fn(struct opening *, struct pz_mapping *, struct pz_error *);

static enum pz_status for_each_mapping(struct opening *opening, mapping_fn *action,
                                       struct pz_error *err)
{
    struct pz_wire_reader reader = opening->opened->virtual.mappings;
    enum pz_status status = PZ_OK;
    while (status == PZ_OK && reader.left) {
        struct pz_mapping mapping;
        status = pz_mapping_take(&reader, &mapping, err);
        if (status == PZ_OK && !mapping.target.none)
            status = action(opening, &mapping, err);
        pz_mapping_clear(&mapping);
    }
    return status;
}

/* Gives a selection the axes of the array type, or all of `array` if that is what it selects. */
static enum pz_status complete(const struct opening *opening, struct pz_mapping_side *side,
                               const struct pz_array *array, struct pz_error *err)
{
    struct pz_hyperslab *slab = &side->slab;
    if (!side->all && slab->rank + opening->type_rank != array->rank)
        return pz_fail(err, PZ_DAMAGED, "a mapping has rank %u, which is not the dataset's",
                       slab->rank);
    for (; slab->rank < array->rank; slab->rank++)
        slab->axes[slab->rank] = pz_stripe_dense(0, array->shape[slab->rank]);
    return PZ_OK;
}

static enum pz_status get_source(struct opening *opening, const struct pz_mapping *mapping,
                                 uint64_t block, struct pz_virtual_source **out,
                                 struct pz_error *err)
{
    return pz_virtual_source_get(opening->job, mapping->file, mapping->dataset, block, out, err);
}

/* Has the sources opened together, once the first of them is needed. */
static enum pz_status expect_source(struct opening *opening, struct pz_mapping *mapping,
                                    struct pz_error *err)
{
    return pz_virtual_source_expect(opening->job, mapping->file, mapping->dataset, 0, err);
}

/* Cuts the stripe of an endless target, and of its source, to the length that exists now. */
static enum pz_status cut_to_sources(struct opening *opening, struct pz_mapping *mapping,
                                     struct pz_error *err)
{
    struct pz_stripe *to = &mapping->target.slab.axes[mapping->target.open_axis];
    struct pz_virtual_source *source = NULL;
    if (mapping->numbered) {
        uint64_t blocks = 0, expected = 0, most = to->length / to->block;
        for (; blocks < most; blocks++) {
            uint64_t end = blocks < expected ? 0 : blocks + pz_min(blocks + 1, BLOCKS_AHEAD_MAX);
            for (; expected < pz_min(end, most); expected++)
                PZ_TRY(pz_virtual_source_expect(opening->job, mapping->file, mapping->dataset,
                                                expected, err));
            PZ_TRY(get_source(opening, mapping, blocks, &source, err));
            if (source->absent)
                break;
        }
        to->length = blocks * to->block;
        return PZ_OK;
    }
    PZ_TRY(get_source(opening, mapping, 0, &source, err));
    unsigned axis = mapping->source.open_axis;
    struct pz_stripe *from = &mapping->source.slab.axes[axis];
    uint64_t extent = axis < source->array.rank ? source->array.shape[axis] : 0;
    from->length = to->length = pz_min(to->length, pz_stripe_below(from, extent));
    return PZ_OK;
}

static enum pz_status measure(struct opening *opening, struct pz_mapping *mapping,
                              struct pz_error *err)
{
    struct pz_mapping_side *target = &mapping->target;
    if (target->all)
        return PZ_OK;
    PZ_TRY(complete(opening, target, &opening->array, err));
    if (target->open_axis != PZ_LIMITED) {
        opening->open[target->open_axis] = true;
        PZ_TRY(cut_to_sources(opening, mapping, err));
    }
    for (unsigned axis = 0; axis < target->slab.rank; axis++)
        if (axis != target->open_axis || target->slab.axes[axis].length > 0)
            opening->extent[axis] =
                pz_max(opening->extent[axis], pz_hyperslab_end(&target->slab, axis));
    return PZ_OK;
}

/* A source that is mapped whole may have gained or lost frames, but not changed their shape. */
static void fit_whole_source(struct pz_hyperslab *from, const struct pz_hyperslab *to)
{
    uint64_t elements = pz_hyperslab_elements(to);
    if (from->rank == 0 || to->block_count > 0 || pz_hyperslab_elements(from) == elements)
        return;
    struct pz_hyperslab fitted = *from;
    fitted.axes[0].length = 1;
    fitted.axes[0].length = elements / pz_max(pz_hyperslab_elements(&fitted), 1);
    if (pz_stripes_match(fitted.axes, fitted.rank, to->axes, to->rank))
        *from = fitted;
}

static enum pz_status report_missing(struct opening *opening, struct pz_virtual_source *source,
                                     struct pz_error *err)
{
    if (source->reported)
        return PZ_OK;
    source->reported = true;
    return pz_missing_report(opening->job->catalog, opening->opened, err);
}

/* Past the end of a source, libhdf5 reads whatever comes next in its file. */
static enum pz_status check_extent(struct opening *opening, struct pz_virtual_source *source,
                                   const struct pz_hyperslab *from, struct pz_error *err)
{
    for (unsigned axis = 0; axis < from->rank; axis++) {
        uint64_t end = pz_hyperslab_end(from, axis), length = source->array.shape[axis];
        if (end <= length)
            continue;
        pz_error_set(err, PZ_NOT_FOUND, 0,
                     "axis %u has length %" PRIu64 ", but the mapping needs %" PRIu64, axis, length,
                     end);
        pz_virtual_source_blame(source, err);
        return report_missing(opening, source, err);
    }
    return PZ_OK;
}

static enum pz_status paste(struct opening *opening, const struct pz_mapping *mapping,
                            uint64_t block, struct pz_error *err)
{
    struct pz_virtual_source *source = NULL;
    PZ_TRY(get_source(opening, mapping, block, &source, err));
    if (source->error) {
        *err = *source->error;
        return source->absent ? report_missing(opening, source, err) : pz_error_status(err);
    }
    uint64_t elements = pz_hyperslab_elements(&mapping->target.slab);
    if (elements == 0)
        return PZ_OK;
    struct pz_mapping_side from = mapping->source;
    if (complete(opening, &from, &source->array, err) != PZ_OK)
        return pz_virtual_source_blame(source, err);
    if (from.all)
        fit_whole_source(&from.slab, &mapping->target.slab);
    if (pz_hyperslab_elements(&from.slab) != elements || elements == UINT64_MAX) {
        pz_error_set(err, PZ_DAMAGED, 0, "its shape does not fit the mapping");
        return pz_virtual_source_blame(source, err);
    }
    PZ_TRY(check_extent(opening, source, &from.slab, err));
    struct pz_paste job = {opening->mosaic,       opening->opened->virtual.fill,
                           &mapping->target.slab, &from.slab,
                           source->volume,        &opening->pieces_left};
    return pz_hyperslab_paste(&job, err);
}

static enum pz_status lay_out(struct opening *opening, struct pz_mapping *mapping,
                              struct pz_error *err)
{
    struct pz_mapping_side *target = &mapping->target;
    PZ_TRY(complete(opening, target, &opening->array, err));
    if (target->open_axis != PZ_LIMITED)
        PZ_TRY(cut_to_sources(opening, mapping, err));
    if (!mapping->numbered)
        return paste(opening, mapping, 0, err);
    struct pz_stripe *stripe = &target->slab.axes[target->open_axis], series = *stripe;
    for (uint64_t block = 0; block < series.length / series.block; block++) {
        *stripe = pz_stripe_dense(series.start + block * series.stride, series.block);
        PZ_TRY(paste(opening, mapping, block, err));
    }
    return PZ_OK;
}

static enum pz_status check_fill(const struct pz_virtual *spec, size_t size, struct pz_error *err)
{
    const uint8_t *fill = spec->fill;
    if (fill &&
        (spec->fill_bytes < size || memcmp(fill, fill + size, spec->fill_bytes - size) != 0))
        return pz_fail(err, PZ_UNSUPPORTED, "the elements of its fill value differ");
    return PZ_OK;
}

static enum pz_status open_virtual(struct opening *opening, struct pz_opened *out,
                                   struct pz_error *err)
{
    const struct pz_virtual *spec = &out->virtual;
    opening->type_rank = out->array.rank - spec->rank;
    if (opening->job->depth > PZ_VIRTUAL_DEPTH_MAX)
        return pz_fail(err, PZ_TOO_LARGE,
                       "virtual datasets are nested more than %d deep, or in a circle",
                       PZ_VIRTUAL_DEPTH_MAX);
    PZ_TRY(for_each_mapping(opening, expect_source, err));
    PZ_TRY(for_each_mapping(opening, measure, err));
    for (unsigned axis = 0; axis < opening->array.rank; axis++)
        if (opening->open[axis])
            opening->array.shape[axis] = opening->extent[axis];
    PZ_TRY(pz_array_check(&opening->array, err));
    out->array = opening->array;

    PZ_TRY(check_fill(spec, out->array.dtype.size, err));
    PZ_TRY(pz_mosaic_new(&opening->array, spec->fill, &opening->mosaic, err));
    return pz_mosaic_finish(opening->mosaic, for_each_mapping(opening, lay_out, err), &out->volume,
                            err);
}

enum pz_status pz_virtual_open(const struct pz_parts_job *job, struct pz_error *err)
{
    struct pz_opened *out = &job->whole->opened;
    struct opening opening = {
        .job = job, .opened = out, .array = out->array, .pieces_left = PZ_MOSAIC_TILES_MAX};
    enum pz_status status = open_virtual(&opening, out, err);
    pz_virtual_sources_clear(job);
    return status;
}
