/* What the files of cache/ share. Unless a function says otherwise, the caller holds the lock. */
#ifndef PZ_CACHE_INTERNAL_H
#define PZ_CACHE_INTERNAL_H

#include <pthread.h>

#include "base/arith.h"
#include "base/list.h"
#include "base/table.h"
#include "cache/cache.h"
#include "cache/offload.h"
#include "cache/pool.h"

enum pz_entry_state { PZ_ENTRY_QUEUED, PZ_ENTRY_LOADING, PZ_ENTRY_READY, PZ_ENTRY_FAILED };

struct pz_entry {
    struct pz_table_link by_key;
    struct pz_list link; /* in a queue; or, once loaded and while unpinned, in an eviction list */
    struct pz_origin origin;
    struct pz_want want; /* the loader is held, and valid, until the entry is loaded */
    _Atomic enum pz_entry_state state;
    unsigned pins;
    uint8_t *bytes;
    struct pz_error *error; /* of a failed entry; NULL if even that found no memory */
    size_t charge;          /* what it counts toward the budget */
    struct pz_waiter *waiters;
    struct pz_list *home; /* the eviction list that it joins when unpinned */
    uint64_t keeper;      /* the run that would have it kept: 0 for none, UINT64_MAX for several */
    uint64_t loaded_ms;
    bool unread;    /* prefetched, and no reader has asked for it yet */
    bool forgotten; /* out of the table, and freed with its last pin */
    bool declined;  /* by the offloader */
};

struct pz_cache {
    pthread_mutex_t lock; /* never held during a copy, a decode or I/O */
    uint64_t budget;
    struct pz_pool *pool;
    struct pz_prefetcher *prefetcher;

    struct pz_table entries;
    size_t most_entries; /* since the heap was last trimmed */
    /* The eviction lists, most recently used first */
    struct pz_list recent;
    struct pz_list passed; /* read by long passes alone */
    struct pz_list spent;  /* and those that their one reader is known to be done with */
    uint64_t entry_bytes, passed_bytes;
    _Atomic uint64_t passed_in_use; /* how much of `passed` its readers will still return to */
    uint64_t scratch_taken, scratch_promised;
    _Atomic uint64_t outside_bytes;

    uint64_t batch_bytes; /* pinned by readers' batches */
    pthread_cond_t batch_finished;

    unsigned threads;
    unsigned computing, resuming, loads_in_flight;
    struct pz_list demands, prefetches, splits, sleepers;
    uint64_t prefetch_bytes; /* queued */
    pthread_cond_t processor_freed;
    pthread_t leader;
    bool team_started; /* signalled through `batch_finished` */
    bool stopping;
    struct pz_parallel parallel;
    struct pz_offloader *_Atomic offloader;
    unsigned offloads_in_flight;
    _Atomic uint64_t offload_wanted_ms; /* when the offloader last accepted a prefetch */
};

/* entries.c */

struct pz_entry *pz_entry_find(struct pz_cache *cache, const struct pz_want *want);
/* Queued in state only: it is on no list yet. NULL when out of memory. */
struct pz_entry *pz_entry_new(struct pz_cache *cache, const struct pz_want *want);
void pz_entry_pin(struct pz_cache *cache, struct pz_entry *entry);
void pz_entry_unpin(struct pz_cache *cache, struct pz_entry *entry);
void pz_entry_discard(struct pz_cache *cache, struct pz_entry *entry);
/* Takes it off its queue, if it is on one. */
void pz_entry_dequeue(struct pz_cache *cache, struct pz_entry *entry);
/* Evicts to make room for an entry and its load. False if that was not enough. */
bool pz_entries_make_room(struct pz_cache *cache, size_t bytes, size_t scratch_bytes);
uint64_t pz_entries_used(const struct pz_cache *cache);
/* Starts a load, and charges for it. The caller then takes `bytes` from the pool, unlocked. */
void pz_entry_begin(struct pz_cache *cache, struct pz_entry *entry);
void pz_entry_requeue(struct pz_cache *cache, struct pz_entry *entry); /* Undoes that. */
/* Ends a load; the caller drops the loader. `err` is NULL for success. */
void pz_entry_settle(struct pz_cache *cache, struct pz_entry *entry, const struct pz_error *err);
/* Waits while a pinned entry is loading, or `also_queued`. False if the thread was interrupted. */
bool pz_entry_wait(struct pz_cache *cache, struct pz_entry *entry, bool also_queued);
/* How an entry turned out: interrupted, if it is not loaded yet. Needs only a pin. */
enum pz_status pz_entry_result(const struct pz_entry *entry, struct pz_error *err);

/* scheduler.c */

enum pz_status pz_scheduler_start(struct pz_cache *cache, struct pz_error *err); /* unlocked */
void pz_scheduler_stop(struct pz_cache *cache);                                  /* unlocked */
/* Puts a sleeping thread to work, if there is work that could start. */
void pz_scheduler_wake(struct pz_cache *cache);
/* Loads a queued entry on this thread, letting go of the lock meanwhile. */
void pz_scheduler_load(struct pz_cache *cache, struct pz_entry *entry);

/* offload.c */

bool pz_offload_claims(struct pz_cache *cache, const struct pz_entry *entry);
bool pz_offload_has_work(struct pz_cache *cache);
/* Runs one batch if there is one, letting go of the lock meanwhile. */
bool pz_offload_work(struct pz_cache *cache);

/* split.c */

void pz_split_init(struct pz_cache *cache);
/* Joins the first of `splits`, letting go of the lock meanwhile. */
void pz_split_help(struct pz_cache *cache);

/* prefetch.c */

struct pz_prefetcher *pz_prefetcher_new(void);
void pz_prefetcher_free(struct pz_prefetcher *prefetcher);

#endif
