/* Turns the codecs that metadata names into the steps, the order and the shardings of a layout. */
#ifndef PZ_FORMATS_ZARR_CODECS_H
#define PZ_FORMATS_ZARR_CODECS_H

#include "formats/zarr/array.h"

/* `array` has its type, shape and chunk shape. What is not supported fails by its name. */
enum pz_status pz_zarr_2_codecs(const json_t *metadata, struct pz_zarr_array *array,
                                struct pz_error *err);
enum pz_status pz_zarr_3_codecs(const json_t *codecs, struct pz_zarr_array *array,
                                struct pz_error *err);
enum pz_status pz_n5_codecs(const json_t *metadata, struct pz_zarr_array *array,
                            struct pz_error *err);

static inline struct pz_filter pz_zarr_filter(const struct pz_zarr_step *step)
{
    return (struct pz_filter){step->id, 2, step->values};
}

/* The pipelines of a layout, with the filters that they borrow. */
struct pz_zarr_pipelines {
    struct pz_filter filters[PZ_PIPELINE_MAX];
    struct pz_pipeline chunk;
    struct pz_pipeline shard; /* usually empty; its bytes are the most that a shard can have */
};

void pz_zarr_plan_pipelines(const struct pz_zarr_array *array, struct pz_zarr_pipelines *out);

#endif
