/*
 * Remembers what was derived from source files, within a fixed budget and for as long as those
 * files stay as they were. Any thread may call any function.
 */
#ifndef PZ_CATALOG_METADATA_CACHE_H
#define PZ_CATALOG_METADATA_CACHE_H

#include "store/store.h"

struct pz_metadata_cache;

/* What a recipe makes. */
struct pz_made {
    struct pz_ref *object;
    const struct pz_dependencies
        *dependencies; /* lives as long as the object; NULL if only its file counts */
    size_t bytes;      /* about how much memory it holds */
};

struct pz_recipe {
    /* Lasting failures are remembered too. They must rest on the file alone. */
    enum pz_status (*make)(void *arg, struct pz_made *out, struct pz_error *err);
    /* Callers that miss together wait for one. Only for a recipe that never needs itself. */
    bool exclusive;
};

struct pz_metadata_cache *
pz_metadata_cache_new(const struct pz_store *store); /* NULL when out of memory */
void pz_metadata_cache_free(struct pz_metadata_cache *cache);

/* The object that `recipe` makes for `name` in this version of `file`, with a reference. */
enum pz_status pz_metadata_cache_get(struct pz_metadata_cache *cache,
                                     const struct pz_recipe *recipe, const struct pz_file *file,
                                     const char *name, void *arg, struct pz_ref **out,
                                     struct pz_error *err);

#endif
