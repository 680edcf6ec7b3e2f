/*
 * Decoded chunks, shared by all readers. Any thread may call any
 * function. However many callers miss an entry together, it is loaded once.
 */
#ifndef PZ_CACHE_CACHE_H
#define PZ_CACHE_CACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/parallel.h"
#include "base/ref.h"
#include "base/version.h"
#include "base/watermark.h"
#include "sched/sched.h"

struct pz_cache;
struct pz_entry;
struct pz_loader;

/* Names a family of entries. Equal origins must give equal bytes, so they share entries. */
struct pz_origin {
    struct pz_version file;
    uint64_t object; /* the dataset within the file */
    uint64_t table;  /* 0 for its chunks; a source numbers its own side tables from 1 */
};

#define PZ_TABLE_SLAB UINT64_MAX
#define PZ_TABLE_DERIVED (UINT64_MAX - 1)

/* An entry as callers ask for it. The key is the loader's origin, `index` and `part`. */
struct pz_want {
    struct pz_loader *loader;
    uint64_t index;
    uint64_t part; /* 0 for the whole */
    size_t bytes;  /* above 0, and always the same for one key */
    /* It is for a long pass. Unless it was wanted before, its memory is the first to be reused. */
    bool passing;
};

struct pz_load {
    struct pz_cache *cache;
    struct pz_want want;
    uint8_t *out; /* aligned to 64 bytes, with no slack */
    const struct pz_parallel *parallel;
    struct pz_watermark *watermark; /* of `out`; may be NULL, and need not be raised */
    bool is_decoded;                /* `out` holds the result of an offloader's job */
};

enum { PZ_GROUP_MAX = 64 };

/* Embedded in whatever can make entries. The cache holds a reference while it has work for it. */
struct pz_loader {
    struct pz_ref ref;
    struct pz_origin origin;
    size_t scratch_bytes; /* about what one load takes from pz_cache_alloc() */
    /*
     * Fills `load->out`. It is straight-line code: it may read files, ask a worker, and need
     * other entries, as long as those never need this one. Lasting failures are remembered.
     * pz_interrupted() turns true once nobody wants the entry any more.
     */
    enum pz_status (*load)(const struct pz_load *load, struct pz_error *err);
    /*
     * Optional. Fills up to PZ_GROUP_MAX small entries with consecutive indices at less cost than
     * singly. If it returns false, for whatever reason, they are loaded singly after all.
     */
    bool (*load_together)(const struct pz_load *loads, size_t count);
};

/* `budget` is in bytes and includes loads in flight. They run on `sched`. */
enum pz_status pz_cache_new(uint64_t budget, struct pz_sched *sched, struct pz_cache **out,
                            struct pz_error *err);
void pz_cache_free(struct pz_cache *cache); /* No entry may be pinned. */

uint64_t pz_cache_budget(const struct pz_cache *cache);
struct pz_sched *pz_cache_sched(const struct pz_cache *cache);
unsigned pz_cache_threads(const struct pz_cache *cache);
uint64_t pz_cache_bytes(struct pz_cache *cache);
size_t pz_cache_charge_for(size_t bytes); /* What an entry of this size counts toward the budget. */
/* Counts memory that is held elsewhere toward the budget. A negative amount undoes it. */
void pz_cache_charge(struct pz_cache *cache, int64_t bytes);

const uint8_t *pz_entry_bytes(const struct pz_entry *entry);
void pz_cache_put(struct pz_cache *cache, struct pz_entry *entry); /* Unpins it. */

/* The rest is for loaders. Readers use cache/batch.h. None of it waits for memory. */

/* Pins an entry, loading it on this thread unless another is at it already. */
enum pz_status pz_cache_need(struct pz_cache *cache, const struct pz_want *want,
                             struct pz_entry **out, struct pz_error *err);

/* Pins an entry if it is there, or with `wait` if its load has begun and succeeds. Else NULL. */
struct pz_entry *pz_cache_find(struct pz_cache *cache, const struct pz_want *want, bool wait);

/* Keeps a copy of `bytes` as an entry, unless it is there already or no room can be made. */
void pz_cache_add(struct pz_cache *cache, const struct pz_want *want, const void *bytes);

/* For a chunk that is decoded past the cache: whether it was lately, and so is worth keeping. */
bool pz_cache_has_seen(struct pz_cache *cache, const struct pz_want *want);
/* Drops an entry that will not be wanted again, as soon as it is out of use. */
void pz_cache_forget(struct pz_cache *cache, const struct pz_want *want);

/* Working memory that counts toward the budget, followed by PZ_SLACK bytes. NULL on failure. */
uint8_t *pz_cache_alloc(struct pz_cache *cache, size_t bytes);
void pz_cache_release(struct pz_cache *cache, uint8_t *memory, size_t bytes); /* Accepts NULL. */

#endif
