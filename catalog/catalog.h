/*
 * From a name to a dataset. Nothing that the catalog hands out ever changes; it is cached, and made
 * again once a file behind it has changed. Any thread may call any function in this folder.
 *
 * From the bottom up: records.h asks the formats, links.h follows links, dataset.h opens, group.h
 * shows a group's members as items, and item.h and description.h tell what an item is.
 */
#ifndef PZ_CATALOG_CATALOG_H
#define PZ_CATALOG_CATALOG_H

#include "formats/format.h"
#include "sched/sched.h"

struct pz_catalog {
    struct pz_source_settings settings;
    struct pz_sched *sched;
    struct pz_cache *cache;
    struct pz_store *store;
    struct pz_metadata_cache *metadata;
    /* The parts that every listing fetches along. Only for a command that wants them all. */
    unsigned listed_parts;
    struct pz_gpu_offload *offload;      /* NULL if no card will be used */
    struct pz_format_context contexts[]; /* one for each of pz_formats */
};

enum pz_status pz_catalog_new(const struct pz_source_settings *settings, struct pz_catalog **out,
                              struct pz_error *err);
/* Makes whatever waits for a worker fail, now and from now on. */
void pz_catalog_stop(struct pz_catalog *catalog);
void pz_catalog_free(struct pz_catalog *catalog);

/* How many files are worth asking about at once. Each waits for storage some of the time. */
static inline unsigned pz_catalog_width(const struct pz_catalog *catalog)
{
    return catalog->settings.threads + 2;
}

#endif
