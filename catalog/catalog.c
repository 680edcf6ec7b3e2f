#include "catalog/catalog.h"

#include <stdlib.h>

#include "catalog/metadata_cache.h"
#include "formats/formats.h"
#include "volume/gpu_offload.h"

static enum pz_status is_source(const struct pz_store *store, struct pz_file *file,
                                struct pz_error *err)
{
    size_t index;

    return pz_probe(store, file, &index, err);
}

static enum pz_status start(struct pz_catalog *catalog, struct pz_error *err)
{
    const struct pz_source_settings *settings = &catalog->settings;

    PZ_TRY(pz_store_new(settings->source, settings->allow_paths, settings->mountpoint, is_source,
                        &catalog->store, err));
    PZ_TRY(pz_sched_new(settings->threads, &catalog->sched, err));
    PZ_TRY(pz_cache_new(settings->cache_bytes, catalog->sched, &catalog->cache, err));
    if (!(catalog->metadata = pz_metadata_cache_new(catalog->store, catalog->cache)))
        return pz_fail_memory(err);
    for (size_t i = 0; pz_formats[i]; i++) {
        catalog->contexts[i] =
            (struct pz_format_context){*settings, catalog->cache, catalog->store, NULL};
        if (pz_formats[i]->start)
            PZ_TRY(pz_formats[i]->start(&catalog->contexts[i], err));
    }
    return pz_gpu_offload_new(catalog->cache, settings->backend, &catalog->offload, err);
}

enum pz_status pz_catalog_new(const struct pz_source_settings *settings, struct pz_catalog **out,
                              struct pz_error *err)
{
    size_t formats = 0;

    while (pz_formats[formats])
        formats++;
    struct pz_catalog *catalog = calloc(1, sizeof *catalog + formats * sizeof *catalog->contexts);
    if (!catalog)
        return pz_fail_memory(err);
    catalog->settings = *settings;

    enum pz_status status = start(catalog, err);
    if (status == PZ_OK)
        *out = catalog;
    else
        pz_catalog_free(catalog);
    return status;
}

void pz_catalog_stop(struct pz_catalog *catalog)
{
    for (size_t i = 0; pz_formats[i]; i++)
        if (catalog->contexts[i].state && pz_formats[i]->stop)
            pz_formats[i]->stop(catalog->contexts[i].state);
}

void pz_catalog_free(struct pz_catalog *catalog)
{
    if (!catalog)
        return;
    pz_catalog_stop(catalog);
    pz_metadata_cache_free(catalog->metadata);
    pz_gpu_offload_stop(catalog->offload);
    pz_cache_free(catalog->cache);
    pz_gpu_offload_free(catalog->offload);
    pz_sched_free(catalog->sched);
    for (size_t i = 0; pz_formats[i]; i++)
        if (catalog->contexts[i].state)
            pz_formats[i]->free(catalog->contexts[i].state);
    pz_store_free(catalog->store);
    free(catalog);
}
