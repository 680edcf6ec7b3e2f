/* What the files of cache/ share. Unless a function says otherwise, the caller holds the lock. */
#ifndef PZ_CACHE_INTERNAL_H
#define PZ_CACHE_INTERNAL_H

#include "base/arith.h"
#include "base/table.h"
#include "cache/batch.h"
#include "cache/history.h"
#include "cache/offload.h"
#include "cache/planner/planner.h"
#include "cache/pool.h"

enum pz_entry_state { PZ_ENTRY_QUEUED, PZ_ENTRY_LOADING, PZ_ENTRY_READY, PZ_ENTRY_FAILED };

struct pz_entry {
    struct pz_table_link by_key;
    /* Among the prefetches or the running loads; once loaded and unpinned, in an eviction list. */
    struct pz_list link;
    struct pz_origin origin;
    struct pz_want want; /* the loader is held, and valid, until the entry is loaded */
    _Atomic enum pz_entry_state state;
    unsigned pins;
    uint8_t *bytes;
    _Atomic size_t final_bytes; /* how many may be read while it is still loading */
    struct pz_error *error;     /* of a failed entry; NULL if even that found no memory */
    size_t charge;              /* what it counts toward the budget */
    struct pz_waiter *waiters;
    struct pz_device *device; /* while it is a queued prefetch, or loading */
    uint64_t prefetched_for;  /* a run; 0 once a reader has asked for the entry */
    uint64_t since_ms;        /* when its load began, or ended */
    uint64_t turn;            /* when it joined its eviction list */
    atomic_bool cancelled;    /* its load is running, and nobody wants it */
    bool forgotten;           /* out of the table, and freed with its last pin */
    struct pz_ref *job;       /* the offloader's, until the load begins */
};

struct pz_waiter {
    pthread_cond_t *woken;
    size_t bytes; /* it is also woken once this many are final */
    struct pz_waiter *next;
};

/* Loads are queued and counted by device, so that one that stalls holds up no other. */
struct pz_device {
    uint64_t number;
    struct pz_list prefetches;
    uint64_t prefetch_bytes, offloaded_bytes; /* the second is of those that have a job */
    unsigned loads;
    uint64_t scratch_bytes; /* promised to those loads */
};

enum { PZ_DEVICES_MAX = 16 };

struct pz_cache {
    pthread_mutex_t lock; /* never held during a copy, a decode, I/O or the freeing of an entry */
    uint64_t budget;
    struct pz_sched *sched;
    struct pz_pool *pool;
    struct pz_history *history;

    pthread_mutex_t planner_lock; /* never held together with the other */
    pthread_cond_t slab_read;
    struct pz_planner *planner;
    /* By the planner's count: the chunks that readers will return to, and the slabs in use. */
    _Atomic uint64_t working_set, slab_bytes;

    struct pz_table entries;
    size_t most_entries;      /* since the heap was last trimmed */
    struct pz_list discarded; /* to be freed once the lock is let go */
    /* The eviction lists, most recently used first */
    struct pz_list recent;
    struct pz_list passed; /* read by long passes alone */
    uint64_t turns;
    uint64_t entry_bytes, recent_bytes, passed_bytes;
    uint64_t scratch_taken, scratch_promised;
    _Atomic uint64_t outside_bytes;

    struct pz_list batches; /* the one that was served longest ago first */
    struct pz_list loading; /* the oldest first */
    atomic_uint batch_count;
    struct pz_device devices[PZ_DEVICES_MAX];
    unsigned device_count, device_turn;
    struct pz_task demand_task, prefetch_task;
    bool short_of_memory, stopping;
    size_t leaving; /* entries that are forgotten, and still pinned */

    struct pz_offloader *_Atomic offloader;
    atomic_bool was_purged;
};

/* entries.c */

/* Lets go of the lock, and then frees what was discarded under it. */
void pz_cache_unlock(struct pz_cache *cache);

struct pz_entry *pz_entry_find(struct pz_cache *cache, const struct pz_want *want);
/* Queued in state only: it is on no list yet. NULL when out of memory. */
struct pz_entry *pz_entry_new(struct pz_cache *cache, const struct pz_want *want);
/* Finds or makes the entry, and pins it. NULL when out of memory. */
struct pz_entry *pz_entry_get(struct pz_cache *cache, const struct pz_want *want);
void pz_entry_pin(struct pz_cache *cache, struct pz_entry *entry);
void pz_entry_unpin(struct pz_cache *cache, struct pz_entry *entry);
/* Takes it out of the table. It is freed at once, or when its last pin or its load ends. */
void pz_entry_forget(struct pz_cache *cache, struct pz_entry *entry);

static inline bool pz_entry_is_loaded(const struct pz_entry *entry)
{
    return entry->state >= PZ_ENTRY_READY;
}

struct pz_device *pz_entry_device(struct pz_cache *cache, const struct pz_entry *entry);
void pz_entry_queue_prefetch(struct pz_cache *cache, struct pz_entry *entry, uint64_t run);

/* Whether evicting could make room for an entry and its load. */
bool pz_entries_can_fit(const struct pz_cache *cache, size_t bytes, size_t scratch_bytes);
/* Evicts to that end. False if it was not enough. */
bool pz_entries_make_room(struct pz_cache *cache, size_t bytes, size_t scratch_bytes);

/* Starts a load, and charges for it. The caller then takes `bytes` from the pool, unlocked. */
void pz_entry_begin(struct pz_cache *cache, struct pz_entry *entry);
void pz_entry_requeue(struct pz_cache *cache, struct pz_entry *entry); /* Undoes that. */
/* Ends a load; the caller has dropped the loader. `err` is NULL for success. */
void pz_entry_settle(struct pz_cache *cache, struct pz_entry *entry, const struct pz_error *err);

void pz_entry_advance(struct pz_entry *entry, size_t final_bytes);

/* Waits one slice at most for a pinned entry to change. False if the thread was interrupted. */
bool pz_entry_wait(struct pz_cache *cache, struct pz_entry *entry, size_t bytes,
                   pthread_cond_t *woken);
/* How an entry turned out: interrupted, if it is not loaded yet. Needs only a pin. */
enum pz_status pz_entry_result(const struct pz_entry *entry, struct pz_error *err);

/* fill.c */

/* Entries that one thread loads together, under one taking of the lock. Usually there is one. */
struct pz_group {
    struct pz_cache *cache;
    struct pz_ref *job; /* the offloader's, for a single entry; usually NULL */
    struct pz_watermark watermark;
    size_t count;
    struct pz_entry *entries[PZ_GROUP_MAX];
    struct pz_load loads[PZ_GROUP_MAX];
    bool done[PZ_GROUP_MAX];
};

/* Without the lock. A failure is that of the first entry not `done`; later ones may be untried. */
enum pz_status pz_group_fill(struct pz_group *group, struct pz_error *err);

/* loads.c */

void pz_loads_init(struct pz_cache *cache);
/* Has the scheduler look at the queues, after anything that may let a load start. */
void pz_loads_wake(struct pz_cache *cache);
/* Loads a queued entry on this thread, letting go of the lock meanwhile. */
void pz_loads_run(struct pz_cache *cache, struct pz_entry *entry);
/* Drops the queued prefetches of a run, or of all if it is 0, and stops those that have begun. */
void pz_loads_cancel(struct pz_cache *cache, uint64_t run);

/* offload.c */

/* For a prefetch that has just been queued. */
void pz_offload_offer(struct pz_cache *cache, struct pz_entry *entry);

#endif
