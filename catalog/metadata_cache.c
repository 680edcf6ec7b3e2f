#include "catalog/metadata_cache.h"

#include <malloc.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/list.h"
#include "base/table.h"
#include "base/wait.h"
#include "sched/sched.h"

/* The budget is a quarter of the chunk cache's, but always holds the records of 10,000 files. */
#define BUDGET_MIN (16 * PZ_MIB)
/* The chunk cache hears of changes in steps of this size, since that takes its lock. */
#define CHARGE_STEP (256 * PZ_KIB)

enum {
    /* An object that rests on no more files than this has them all checked at each use. */
    FEW_FILES = 8,
    /*
     * With more, a use after the first of these times starts a check in the background, and a use
     * after the second waits for one. The kernel may add a second, and two are promised.
     */
    FRESH_MS = 300,
    STALE_MS = 800,
    FILES_PER_PART = 256, /* of a check: about a millisecond */
    MALLOC_OVERHEAD = 16,
};

struct entry {
    struct pz_table_link by_key;
    struct pz_list recent, large;
    pz_metadata_maker *make;
    uint64_t variant;
    struct pz_version version;
    struct pz_metadata value; /* without an object while it is being made, or if that failed */
    enum pz_status failure;
    char *message;
    uint64_t checked_ms; /* 0 once a check has failed */
    const char *name;
    char path[];
};

struct pz_metadata_cache {
    pthread_mutex_t lock;
    pthread_cond_t made;
    const struct pz_store *store;
    struct pz_cache *chunks;
    struct pz_table entries;
    struct pz_list recent; /* the latest first */
    struct pz_list large;  /* likewise, the few that weigh less than they take */
    uint64_t budget, weight;
    uint64_t bytes, charged;
    struct pz_task checker;
    struct entry *to_check;
    bool checking;
    atomic_bool stopping;
};

size_t pz_dependencies_bytes(const struct pz_dependencies *dependencies)
{
    size_t bytes = dependencies->capacity * sizeof *dependencies->items;

    for (size_t i = 0; i < dependencies->count; i++)
        bytes += strlen(dependencies->items[i].path) + MALLOC_OVERHEAD;
    return bytes;
}

static void entry_free(struct pz_table_link *link)
{
    struct entry *entry = PZ_CONTAINER(link, struct entry, by_key);

    if (entry->value.object)
        pz_ref_drop(entry->value.object);
    free(entry->message);
    free(entry);
}

static struct entry *entry_new(const struct pz_metadata_key *key)
{
    size_t bytes = sizeof(struct entry) + strlen(key->file->path) + strlen(key->name) + 2;
    struct entry *entry = malloc(bytes);

    if (!entry)
        return NULL;
    *entry = (struct entry){.make = key->make,
                            .variant = key->variant,
                            .version = key->file->version,
                            .value.bytes = bytes + 3 * (size_t)MALLOC_OVERHEAD,
                            .checked_ms = pz_now_ms()};
    char *name = stpcpy(entry->path, key->file->path) + 1;
    stpcpy(name, key->name);
    entry->name = name;
    pz_list_init(&entry->recent);
    pz_list_init(&entry->large);
    return entry;
}

static uint64_t hash_of(const struct pz_metadata_key *key)
{
    return pz_hash_text(pz_hash_text((uintptr_t)key->make + key->variant, key->file->path),
                        key->name);
}

/* At any version of its file. */
static struct entry *find(struct pz_metadata_cache *cache, const struct pz_metadata_key *key,
                          uint64_t hash)
{
    PZ_TABLE_EACH (link, &cache->entries, hash) {
        struct entry *entry = PZ_CONTAINER(link, struct entry, by_key);
        if (entry->make == key->make && entry->variant == key->variant &&
            strcmp(entry->name, key->name) == 0 && strcmp(entry->path, key->file->path) == 0)
            return entry;
    }
    return NULL;
}

static bool is_pending(const struct entry *entry)
{
    return entry && !entry->value.object && !entry->failure;
}

/*
 * What an entry counts for in evicting. A huge stack must not push out the listing that names it,
 * or each would be made again at every use, so several of any size fit together. trim_large()
 * keeps that from adding up.
 */
static uint64_t weight_of(const struct pz_metadata_cache *cache, const struct entry *entry)
{
    return pz_min(entry->value.bytes, cache->budget / 4);
}

/* Freeing an object can close files, so entries wait in `removed` until the lock is released. */
static void remove_entry(struct pz_metadata_cache *cache, struct entry *entry,
                         struct pz_list *removed)
{
    if (cache->to_check == entry)
        cache->to_check = NULL;
    pz_table_remove(&cache->entries, &entry->by_key);
    pz_list_remove(&entry->recent);
    pz_list_remove(&entry->large);
    pz_list_push_front(removed, &entry->recent);
    cache->bytes -= entry->value.bytes;
    cache->weight -= weight_of(cache, entry);
}

static void touch(struct pz_metadata_cache *cache, struct entry *entry)
{
    pz_list_remove(&entry->recent);
    pz_list_push_front(&cache->recent, &entry->recent);
    if (entry->value.bytes > weight_of(cache, entry)) {
        pz_list_remove(&entry->large);
        pz_list_push_front(&cache->large, &entry->large);
    }
}

static bool is_latest_of_its_kind(struct pz_metadata_cache *cache, const struct entry *entry)
{
    for (struct pz_list *link = cache->large.next; link != &entry->large; link = link->next)
        if (PZ_CONTAINER(link, struct entry, large)->make == entry->make)
            return false;
    return true;
}

/*
 * Drops the large entries that do not fit the budget together. The latest of each kind stays, as
 * for a program that opens a stack anew for each frame. So does one in use: nothing would be freed.
 */
static void trim_large(struct pz_metadata_cache *cache, struct pz_list *removed)
{
    uint64_t bytes = 0;

    for (struct pz_list *link = cache->large.next, *next; link != &cache->large; link = next) {
        struct entry *entry = PZ_CONTAINER(link, struct entry, large);
        bool is_in_use = entry->value.object && entry->value.object->count > 1;
        next = link->next;
        if (bytes + entry->value.bytes <= cache->budget || is_in_use ||
            is_latest_of_its_kind(cache, entry))
            bytes += entry->value.bytes;
        else
            remove_entry(cache, entry, removed);
    }
}

static void unlock_and_free(struct pz_metadata_cache *cache, struct pz_list *removed)
{
    /* Chunks always keep half, or nothing could be read. */
    uint64_t due =
        pz_min(cache->bytes - cache->bytes % CHARGE_STEP, pz_cache_budget(cache->chunks) / 2);
    int64_t change = (int64_t)(due - cache->charged);
    uint64_t freed = 0;

    cache->charged = due;
    pthread_mutex_unlock(&cache->lock);
    for (struct pz_list *link = removed->next, *next; link != removed; link = next) {
        next = link->next;
        struct entry *entry = PZ_CONTAINER(link, struct entry, recent);
        freed += entry->value.bytes;
        entry_free(&entry->by_key);
    }
    if (change)
        pz_cache_charge(cache->chunks, change);
    if (freed > cache->budget) /* malloc would keep it, as it is all in small blocks */
        malloc_trim(0);
}

/* Called with the lock held, which it releases. */
static enum pz_status make(struct pz_metadata_cache *cache, const struct pz_metadata_key *key,
                           uint64_t hash, void *arg, struct pz_ref **out, struct pz_error *err)
{
    struct entry *entry = entry_new(key), *old = find(cache, key, hash);
    struct pz_ref *outdated = old ? old->value.object : NULL;
    struct pz_metadata value = {0};
    struct pz_list removed;

    if (!entry) {
        pthread_mutex_unlock(&cache->lock);
        return pz_fail_memory(err);
    }
    pz_list_init(&removed);
    if (outdated)
        pz_ref_take(outdated);
    if (old)
        remove_entry(cache, old, &removed);
    pz_table_add(&cache->entries, &entry->by_key, hash);
    unlock_and_free(cache, &removed);

    enum pz_status status = key->make(arg, outdated, &value, err);
    char *message = pz_status_is_lasting(status) ? strdup(err->text) : NULL;
    if (outdated)
        pz_ref_drop(outdated);
    if (status == PZ_OK)
        pz_ref_take(*out = value.object);
    else
        value = (struct pz_metadata){.bytes = message ? strlen(message) : 0};
    value.bytes += entry->value.bytes;
    value.bytes += value.dependencies ? pz_dependencies_bytes(value.dependencies) : 0;

    pz_list_init(&removed);
    pthread_mutex_lock(&cache->lock);
    entry->value = value;
    entry->failure = status;
    entry->message = message;
    cache->bytes += value.bytes;
    cache->weight += weight_of(cache, entry);
    touch(cache, entry);
    if (status == PZ_OK ? value.dependencies && value.dependencies->unsure : !message)
        remove_entry(cache, entry, &removed);
    trim_large(cache, &removed);
    while (cache->weight > cache->budget)
        remove_entry(cache, PZ_CONTAINER(cache->recent.previous, struct entry, recent), &removed);
    pthread_cond_broadcast(&cache->made);
    unlock_and_free(cache, &removed);
    return status;
}

struct check {
    const struct pz_store *store;
    const struct pz_dependencies *all;
};

static enum pz_status check_part(void *arg, size_t index, struct pz_error *err)
{
    const struct check *check = arg;
    size_t first = index * FILES_PER_PART;
    struct pz_dependencies some = {.items = check->all->items + first,
                                   .count = pz_min(check->all->count - first, FILES_PER_PART)};

    if (pz_interrupted())
        return pz_fail(err, PZ_INTERRUPTED, "interrupted");
    return pz_store_confirms(check->store, &some) ? PZ_OK : pz_fail(err, PZ_STALE, "changed");
}

/*
 * Called with the lock held, which it releases. Returns the entry's object, with a reference, if
 * every file behind it is as it was.
 */
static struct pz_ref *check_files(struct pz_metadata_cache *cache, struct entry *entry)
{
    struct pz_ref *object = entry->value.object;
    struct check check = {cache->store, entry->value.dependencies};
    uint64_t hash = entry->by_key.hash;
    struct pz_error err;

    pz_ref_take(object);
    pthread_mutex_unlock(&cache->lock);
    enum pz_status status =
        pz_parallel_for(pz_sched_parallel(pz_cache_sched(cache->chunks)),
                        pz_div_up(check.all->count, FILES_PER_PART), check_part, &check, &err);
    pthread_mutex_lock(&cache->lock);
    PZ_TABLE_EACH (link, &cache->entries, hash) { /* it may have been evicted meanwhile */
        entry = PZ_CONTAINER(link, struct entry, by_key);
        if (entry->value.object == object && entry->checked_ms)
            entry->checked_ms = status == PZ_OK ? pz_now_ms() : 0;
    }
    pthread_mutex_unlock(&cache->lock);
    if (status == PZ_OK)
        return object;
    pz_ref_drop(object);
    return NULL;
}

static bool is_stopping(void *cache)
{
    return ((struct pz_metadata_cache *)cache)->stopping;
}

static void check_in_background(struct pz_task *task)
{
    struct pz_metadata_cache *cache = PZ_CONTAINER(task, struct pz_metadata_cache, checker);

    pthread_mutex_lock(&cache->lock);
    if (cache->to_check) {
        pz_set_interrupt_check(is_stopping, cache);
        struct pz_ref *object = check_files(cache, cache->to_check);
        pz_set_interrupt_check(NULL, NULL);
        if (object)
            pz_ref_drop(object);
        pthread_mutex_lock(&cache->lock);
    }
    cache->to_check = NULL;
    cache->checking = false;
    pthread_mutex_unlock(&cache->lock);
}

static bool is_current(const struct entry *entry, const struct pz_metadata_key *key)
{
    return entry && entry->checked_ms && pz_version_equal(&entry->version, &key->file->version);
}

/* As check_files(), which it calls only if need be. */
static struct pz_ref *use(struct pz_metadata_cache *cache, struct entry *entry)
{
    const struct pz_dependencies *dependencies = entry->value.dependencies;
    size_t files = dependencies ? dependencies->count : 0;
    struct pz_ref *object = entry->value.object;

    touch(cache, entry);
    if (files > 1 || (files == 1 && strcmp(dependencies->items->path, entry->path) != 0)) {
        uint64_t age_ms = pz_now_ms() - entry->checked_ms;
        if (files <= FEW_FILES || age_ms >= STALE_MS)
            return check_files(cache, entry);
        if (age_ms >= FRESH_MS && !cache->checking) {
            cache->checking = true;
            cache->to_check = entry;
            pz_sched_submit(pz_cache_sched(cache->chunks), &cache->checker);
        }
    }
    pz_ref_take(object);
    pthread_mutex_unlock(&cache->lock);
    return object;
}

enum pz_status pz_metadata_get(struct pz_metadata_cache *cache, const struct pz_metadata_key *key,
                               void *arg, struct pz_ref **out, struct pz_error *err)
{
    uint64_t hash = hash_of(key), asked_ms = 0;
    enum pz_status status = PZ_OK;

    pthread_mutex_lock(&cache->lock);
    while (status == PZ_OK) {
        struct entry *entry = find(cache, key, hash);
        if (is_pending(entry)) {
            if (!pz_sched_wait(&cache->made, &cache->lock))
                status = pz_fail(err, PZ_INTERRUPTED, "interrupted");
        } else if (!is_current(entry, key)) {
            return make(cache, key, hash, arg, out, err);
        } else if (entry->failure) {
            touch(cache, entry);
            status = pz_fail(err, entry->failure, "%s", entry->message);
        } else if (asked_ms && entry->checked_ms > asked_ms) {
            /* Someone made it after this call began. In a busy folder, none would be newer. */
            pz_ref_take(*out = entry->value.object);
            break;
        } else if ((*out = use(cache, entry))) {
            return PZ_OK;
        } else {
            asked_ms = asked_ms ? asked_ms : pz_now_ms();
            pthread_mutex_lock(&cache->lock);
        }
    }
    pthread_mutex_unlock(&cache->lock);
    return status;
}

struct pz_ref *pz_metadata_find(struct pz_metadata_cache *cache, const struct pz_metadata_key *key)
{
    uint64_t hash = hash_of(key);

    pthread_mutex_lock(&cache->lock);
    struct entry *entry = find(cache, key, hash);
    if (is_current(entry, key) && entry->value.object)
        return use(cache, entry);
    pthread_mutex_unlock(&cache->lock);
    return NULL;
}

struct pz_metadata_cache *pz_metadata_cache_new(const struct pz_store *store,
                                                struct pz_cache *chunks)
{
    struct pz_metadata_cache *cache = malloc(sizeof *cache);

    if (!cache)
        return NULL;
    *cache = (struct pz_metadata_cache){
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .made = PTHREAD_COND_INITIALIZER,
        .store = store,
        .chunks = chunks,
        .budget = pz_max(pz_cache_budget(chunks) / 4, BUDGET_MIN),
        .checker = {.run = check_in_background, .priority = PZ_PRIORITY_AHEAD}};
    pz_list_init(&cache->recent);
    pz_list_init(&cache->large);
    return cache;
}

void pz_metadata_cache_free(struct pz_metadata_cache *cache)
{
    if (!cache)
        return;
    cache->stopping = true;
    pz_sched_finish(pz_cache_sched(cache->chunks), &cache->checker);
    pz_table_clear(&cache->entries, entry_free);
    pz_cache_charge(cache->chunks, -(int64_t)cache->charged);
    pthread_cond_destroy(&cache->made);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}
