#include "formats/zarr/volume.h"

#include <stdlib.h>

#include "formats/zarr/chunk.h"
#include "formats/zarr/shard.h"
#include "formats/zarr/snapshot.h"

enum { TRIES = 8 }; /* for a file that is replaced between finding and opening it */

struct source {
    struct pz_zarr_files *files;
    struct pz_zarr_snapshot snapshot;
};

/* Gives a file that is borrowed, so that replacing it from now on does no harm to this load. */
static enum pz_status open_file(const struct source *source, uint64_t number, struct pz_file **out,
                                uint64_t *stamp, struct pz_error *err)
{
    enum pz_status status = PZ_STALE;
    int fd;

    for (int turn = 0; turn < TRIES && status == PZ_STALE; turn++) {
        status = pz_zarr_file(source->files, number, out, stamp, err);
        if (*out && (status = pz_file_borrow(*out, &fd, err)) != PZ_OK) {
            pz_error_prefix(err, "%s", (*out)->label);
            PZ_DROP(*out);
            *out = NULL;
        }
    }
    /* Without a pin no check would notice a repair, so the failure must not be remembered. */
    return pz_status_is_lasting(status) ? err->status = PZ_IO : status;
}

static enum pz_status load_chunk(void *arg, const struct pz_chunk_load *load, struct pz_error *err)
{
    const struct source *source = arg;
    uint64_t number = pz_zarr_file_number(source->files, load->corner), stamp = 0;
    struct pz_file *file = NULL;
    enum pz_status status = open_file(source, number, &file, &stamp, err);

    /* In this order, the file cannot be that of a later array, nor be absent along with this one.
     */
    enum pz_status of_array = pz_zarr_files_confirm(source->files, err);
    if (of_array != PZ_OK)
        status = of_array;
    if (status == PZ_OK)
        status = pz_zarr_snapshot_pin(&source->snapshot, number, stamp, err);
    if (status == PZ_OK && pz_zarr_chunk_load(&source->files->array, file, load, err) != PZ_OK)
        status = pz_fail_in(err, "%s", file->label);
    if (file)
        pz_file_give_back(file);
    PZ_DROP(file);
    if (status == PZ_STALE)
        pz_zarr_snapshot_doubt(&source->snapshot);
    /* The reader has been let in, and has no permission to mend. */
    return status == PZ_DENIED ? err->status = PZ_IO : status;
}

static uint64_t edition(void *arg, uint64_t index)
{
    const struct source *source = arg;
    const struct pz_zarr_array *array = &source->files->array;
    uint64_t corner[PZ_RANK_MAX];

    if (source->snapshot.number == source->snapshot.array)
        return 0; /* the first snapshot has taken over nothing */
    for (unsigned axis = array->array.rank; axis-- > 0;) {
        uint64_t cells =
            pz_div_up(array->array.shape[axis], pz_zarr_load_shape(&array->layout)[axis]);
        corner[axis] = index % cells * pz_zarr_load_shape(&array->layout)[axis];
        index /= cells;
    }
    return pz_zarr_snapshot_edition(&source->snapshot, pz_zarr_file_number(source->files, corner));
}

static void free_source(void *arg)
{
    struct source *source = arg;

    pz_zarr_snapshot_release(&source->snapshot);
    PZ_DROP(source->files);
    free(source);
}

enum pz_status pz_zarr_volume_new(struct pz_cache *cache, struct pz_zarr_files *files,
                                  const char *label, struct pz_opened *out, struct pz_error *err)
{
    static const struct pz_chunk_source_ops ops = {
        .load = load_chunk, .free = free_source, .edition = edition};
    const struct pz_zarr_array *array = &files->array;
    struct pz_stored_spec spec = {.array = array->array,
                                  .scratch_bytes = pz_zarr_chunk_scratch_bytes(array),
                                  .label = label,
                                  .ops = &ops};
    struct pz_dependencies snapshot = {0};

    PZ_TRY(pz_zarr_index_bytes(&array->layout, cache, &spec.shared_bytes, err));
    struct source *source = spec.store = calloc(1, sizeof *source);
    if (!source)
        return pz_fail_memory(err);
    source->files = PZ_HOLD(files);

    enum pz_status status = pz_zarr_snapshot_take(cache, files, &snapshot, &source->snapshot, err);
    spec.origin = (struct pz_origin){.file = {.device = files->device, .place = files->identity},
                                     .object = source->snapshot.array};
    spec.snapshot = source->snapshot.number;
    memcpy(spec.chunk, pz_zarr_load_shape(&array->layout), sizeof spec.chunk);
    if (status == PZ_OK)
        status = pz_stored_new(cache, &spec, &out->volume, err);
    else
        free_source(source);
    /* Only a volume keeps its snapshot alive, so a failure must not rest on it. */
    if (status == PZ_OK)
        pz_dependencies_merge(&out->dependencies, &snapshot);
    pz_dependencies_clear(&snapshot);
    return status;
}
