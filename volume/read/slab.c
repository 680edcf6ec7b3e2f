#include "volume/read/slab.h"

#include <stdlib.h>

#include "base/arith.h"
#include "volume/read/scatter.h"
#include "volume/transform/select.h"

struct slab_loader {
    struct pz_loader loader;
    struct pz_slab *slab;
    struct pz_volume *dataset;
    bool passing;
};

enum pz_status pz_pass_visit(struct pz_volume *dataset, const struct pz_pass *pass,
                             struct pz_range bytes, uint64_t offset, struct pz_visitor *visitor,
                             struct pz_error *err)
{
    uint64_t size = dataset->array.dtype.size, first = bytes.start / size;
    struct pz_flat_range range = {first, pz_div_up(bytes.end, size) - first, (int64_t)offset,
                                  (int64_t)size};

    return pz_selection_visit_flat(dataset, &pass->selection, range, visitor, err);
}

static enum pz_status load_slab(const struct pz_load *load, struct pz_error *err)
{
    const struct slab_loader *self = PZ_CONTAINER(load->want.loader, struct slab_loader, loader);
    const struct pz_slab *slab = self->slab;
    struct pz_scatter scatter = {.cache = load->cache,
                                 .buffer = load->out,
                                 .memory = slab->scratch_bytes,
                                 .keeping = slab->keeping,
                                 .passing = self->passing};
    struct pz_visitor *visitor = pz_scatter_begin(&scatter);
    enum pz_status status =
        slab->dropped ? pz_fail(err, PZ_STALE, "the slab has given way") : PZ_OK;

    for (const struct pz_slab_window *window = slab->windows;
         status == PZ_OK && window < slab->windows + slab->window_count; window++)
        status = pz_pass_visit(self->dataset, &window->pass, window->bytes, window->offset, visitor,
                               err);
    return pz_scatter_end(&scatter, status, err);
}

static void destroy(struct pz_ref *ref)
{
    struct slab_loader *self = PZ_CONTAINER(ref, struct slab_loader, loader.ref);

    PZ_DROP(self->slab);
    PZ_DROP(self->dataset);
    free(self);
}

struct pz_want pz_slab_want(struct pz_slab *slab, struct pz_volume *dataset, bool passing)
{
    struct slab_loader *self = malloc(sizeof *self);

    if (!self)
        return (struct pz_want){0};
    *self = (struct slab_loader){.loader = {.origin = pz_slab_origin(slab),
                                            .scratch_bytes = slab->scratch_bytes,
                                            .load = load_slab},
                                 .slab = PZ_HOLD(slab),
                                 .dataset = PZ_HOLD(dataset),
                                 .passing = passing};
    pz_ref_init(&self->loader.ref, destroy);
    return (struct pz_want){.loader = &self->loader, .bytes = slab->bytes};
}
