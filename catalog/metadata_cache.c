#include "catalog/metadata_cache.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/list.h"
#include "base/table.h"
#include "base/wait.h"
#include "sched/sched.h"

#define BUDGET (12 * PZ_MIB)

enum {
    /* A dependencies of more files than this is confirmed only every so often, since that takes
       time. */
    FEW_DEPENDENCIES = 8,
    CONFIRM_MS = 400,
};

struct note {
    struct pz_table_link by_key;
    struct pz_list link;
    const struct pz_recipe *recipe;
    struct pz_version version;
    struct pz_made made; /* with no object while it is being made, or if that failed */
    struct pz_error *error;
    uint64_t confirmed_ms;
    const char *name;
    char path[];
};

struct pz_metadata_cache {
    pthread_mutex_t lock;
    pthread_cond_t made;
    const struct pz_store *store;
    struct pz_table notes;
    struct pz_list recent;
    uint64_t bytes;
};

struct key {
    const struct pz_recipe *recipe;
    const struct pz_file *file;
    const char *name;
    uint64_t hash;
};

struct pz_metadata_cache *pz_metadata_cache_new(const struct pz_store *store)
{
    struct pz_metadata_cache *cache = calloc(1, sizeof *cache);

    if (!cache)
        return NULL;
    pthread_mutex_init(&cache->lock, NULL);
    pthread_cond_init(&cache->made, NULL);
    pz_list_init(&cache->recent);
    cache->store = store;
    return cache;
}

static void note_free(struct pz_table_link *link)
{
    struct note *note = PZ_CONTAINER(link, struct note, by_key);

    if (note->made.object)
        pz_ref_drop(note->made.object);
    free(note->error);
    free(note);
}

void pz_metadata_cache_free(struct pz_metadata_cache *cache)
{
    if (!cache)
        return;
    pz_table_clear(&cache->notes, note_free);
    pthread_cond_destroy(&cache->made);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

static struct note *note_new(const struct key *key)
{
    struct note *note = calloc(1, sizeof *note + strlen(key->file->path) + strlen(key->name) + 2);

    if (!note)
        return NULL;
    char *name = stpcpy(note->path, key->file->path) + 1;
    stpcpy(name, key->name);
    note->name = name;
    note->recipe = key->recipe;
    note->version = key->file->version;
    note->confirmed_ms = pz_now_ms();
    pz_list_init(&note->link);
    return note;
}

static struct note *find(struct pz_metadata_cache *cache, const struct key *key)
{
    PZ_TABLE_EACH (link, &cache->notes, key->hash) {
        struct note *note = PZ_CONTAINER(link, struct note, by_key);
        if (note->recipe == key->recipe && strcmp(note->name, key->name) == 0 &&
            strcmp(note->path, key->file->path) == 0)
            return note;
    }
    return NULL;
}

static bool is_pending(const struct note *note)
{
    return note && !note->made.object && !note->error;
}

/* Freeing an object can close files, so notes wait in `retired` until the lock is let go. */
static void retire(struct pz_metadata_cache *cache, struct note *note, struct pz_list *retired)
{
    pz_table_remove(&cache->notes, &note->by_key);
    pz_list_remove(&note->link);
    pz_list_push_front(retired, &note->link);
    cache->bytes -= note->made.bytes;
}

static void unlock_and_free(struct pz_metadata_cache *cache, struct pz_list *retired)
{
    pthread_mutex_unlock(&cache->lock);
    for (struct pz_list *link = retired->next, *next; link != retired; link = next) {
        next = link->next;
        note_free(&PZ_CONTAINER(link, struct note, link)->by_key);
    }
}

static void keep(struct pz_metadata_cache *cache, struct note *note, struct pz_list *retired)
{
    /* Even a huge listing stays, or each name in it would have it made again. */
    note->made.bytes = pz_min(note->made.bytes + sizeof *note + strlen(note->path), BUDGET / 4);
    cache->bytes += note->made.bytes;
    pz_list_push_front(&cache->recent, &note->link);
    while (cache->bytes > BUDGET)
        retire(cache, PZ_CONTAINER(cache->recent.previous, struct note, link), retired);
}

/* Called with the lock held, which it lets go. */
static enum pz_status make(struct pz_metadata_cache *cache, const struct key *key, void *arg,
                           struct pz_ref **out, struct pz_error *err)
{
    struct note *note = note_new(key), *old = find(cache, key);
    bool announced = note && key->recipe->exclusive && !is_pending(old);
    struct pz_made made = {0};
    struct pz_list retired;

    pz_list_init(&retired);
    if (old && !is_pending(old))
        retire(cache, old, &retired);
    if (announced)
        pz_table_add(&cache->notes, &note->by_key, key->hash);
    unlock_and_free(cache, &retired);
    if (!note)
        return pz_fail_memory(err);

    enum pz_status status = key->recipe->make(arg, &made, err);
    struct pz_error *error = pz_status_is_lasting(status) ? malloc(sizeof *error) : NULL;
    if (error) {
        *error = *err;
        made = (struct pz_made){.bytes = sizeof *error};
    }
    bool lasts = error || (status == PZ_OK && !(made.dependencies && made.dependencies->unsure));
    if (status == PZ_OK)
        pz_ref_take(*out = made.object);

    pz_list_init(&retired);
    pthread_mutex_lock(&cache->lock);
    note->made = made;
    note->error = error;
    if (announced)
        pz_table_remove(&cache->notes, &note->by_key);
    if (lasts && !find(cache, key)) {
        pz_table_add(&cache->notes, &note->by_key, key->hash);
        keep(cache, note, &retired);
    } else {
        pz_list_push_front(&retired, &note->link);
    }
    if (announced)
        pthread_cond_broadcast(&cache->made);
    unlock_and_free(cache, &retired);
    return status;
}

/* Called and left with the lock held. Takes the note's object, if its dependencies still holds. */
static bool take_if_current(struct pz_metadata_cache *cache, const struct key *key,
                            struct note *note, struct pz_ref **out)
{
    struct pz_made made = note->made;
    uint64_t now = pz_now_ms();
    /* One file of a dependencies is the key's own, whose version has been compared already. */
    size_t files = made.dependencies ? made.dependencies->count : 0;

    pz_ref_take(*out = made.object);
    if (files <= 1 || (files > FEW_DEPENDENCIES && now - note->confirmed_ms < CONFIRM_MS))
        return true;

    pthread_mutex_unlock(&cache->lock);
    bool current = pz_store_confirms(cache->store, made.dependencies);
    if (!current)
        pz_ref_drop(made.object);
    pthread_mutex_lock(&cache->lock);
    if (current && (note = find(cache, key)) && note->made.object == made.object)
        note->confirmed_ms = pz_now_ms();
    return current;
}

enum pz_status pz_metadata_cache_get(struct pz_metadata_cache *cache,
                                     const struct pz_recipe *recipe, const struct pz_file *file,
                                     const char *name, void *arg, struct pz_ref **out,
                                     struct pz_error *err)
{
    struct key key = {recipe, file, name,
                      pz_hash_text(pz_hash_text((uintptr_t)recipe, file->path), name)};
    enum pz_status status = PZ_OK;
    struct note *note;

    pthread_mutex_lock(&cache->lock);
    while (status == PZ_OK && is_pending(note = find(cache, &key)))
        if (!pz_sched_wait(&cache->made, &cache->lock))
            status = pz_fail(err, PZ_INTERRUPTED, "interrupted");

    if (status == PZ_OK) {
        if (!note || !pz_version_equal(&note->version, &file->version))
            return make(cache, &key, arg, out, err);
        pz_list_remove(&note->link);
        pz_list_push_front(&cache->recent, &note->link);
        if (note->error) {
            *err = *note->error;
            status = pz_error_status(err);
        } else if (!take_if_current(cache, &key, note, out)) {
            return make(cache, &key, arg, out, err);
        }
    }
    pthread_mutex_unlock(&cache->lock);
    return status;
}
