/*
 * Keeps what was derived from source files, for as long as those files stay as they were. Its
 * memory is charged to the chunk cache.
 */
#ifndef PZ_CATALOG_METADATA_CACHE_H
#define PZ_CATALOG_METADATA_CACHE_H

#include "cache/cache.h"
#include "store/store.h"

struct pz_metadata_cache;

struct pz_metadata {
    struct pz_ref *object;
    /* Lives as long as the object. NULL if it rests on the key's file alone. */
    const struct pz_dependencies *dependencies;
    size_t bytes; /* the memory that it holds, apart from those */
};

/*
 * Callers that miss together wait for one of them, so making an object must never need that object.
 * `outdated` is the one that it replaces, or NULL. Lasting failures are kept too, and must rest on
 * the key's file alone.
 */
typedef enum pz_status pz_metadata_maker(void *arg, struct pz_ref *outdated,
                                         struct pz_metadata *out, struct pz_error *err);

struct pz_metadata_key {
    pz_metadata_maker *make;
    const struct pz_file *file;
    const char *name;
    uint64_t variant; /* tells apart several objects of one name */
};

/* NULL when out of memory. */
struct pz_metadata_cache *pz_metadata_cache_new(const struct pz_store *store,
                                                struct pz_cache *chunks);
void pz_metadata_cache_free(struct pz_metadata_cache *cache);

/* Both give a reference. The second makes nothing and waits for no maker; it may return NULL. */
enum pz_status pz_metadata_get(struct pz_metadata_cache *cache, const struct pz_metadata_key *key,
                               void *arg, struct pz_ref **out, struct pz_error *err);
struct pz_ref *pz_metadata_find(struct pz_metadata_cache *cache, const struct pz_metadata_key *key);

/* The memory behind the struct. */
size_t pz_dependencies_bytes(const struct pz_dependencies *dependencies);

#endif
