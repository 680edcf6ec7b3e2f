#include "catalog/metadata_cache.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/list.h"
#include "base/table.h"
#include "base/wait.h"

#define BUDGET (12 * PZ_MIB)

enum {
    /* A basis of more files than this is confirmed only every so often, since that takes time. */
    BASIS_SMALL = 8,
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

struct pz_memo {
    pthread_mutex_t lock;
    pthread_cond_t made;
    const struct pz_reach *reach;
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

struct pz_memo *pz_memo_new(const struct pz_reach *reach)
{
    struct pz_memo *memo = calloc(1, sizeof *memo);

    if (!memo)
        return NULL;
    pthread_mutex_init(&memo->lock, NULL);
    pthread_cond_init(&memo->made, NULL);
    pz_list_init(&memo->recent);
    memo->reach = reach;
    return memo;
}

static void note_free(struct pz_table_link *link)
{
    struct note *note = PZ_CONTAINER(link, struct note, by_key);

    if (note->made.object)
        pz_ref_drop(note->made.object);
    free(note->error);
    free(note);
}

void pz_memo_free(struct pz_memo *memo)
{
    if (!memo)
        return;
    pz_table_clear(&memo->notes, note_free);
    pthread_cond_destroy(&memo->made);
    pthread_mutex_destroy(&memo->lock);
    free(memo);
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

static struct note *find(struct pz_memo *memo, const struct key *key)
{
    PZ_TABLE_EACH (link, &memo->notes, key->hash) {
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
static void retire(struct pz_memo *memo, struct note *note, struct pz_list *retired)
{
    pz_table_remove(&memo->notes, &note->by_key);
    pz_list_remove(&note->link);
    pz_list_push_front(retired, &note->link);
    memo->bytes -= note->made.bytes;
}

static void unlock_and_free(struct pz_memo *memo, struct pz_list *retired)
{
    pthread_mutex_unlock(&memo->lock);
    for (struct pz_list *link = retired->next, *next; link != retired; link = next) {
        next = link->next;
        note_free(&PZ_CONTAINER(link, struct note, link)->by_key);
    }
}

static void keep(struct pz_memo *memo, struct note *note, struct pz_list *retired)
{
    /* Even a huge listing stays, or each name in it would have it made again. */
    note->made.bytes = pz_min(note->made.bytes + sizeof *note + strlen(note->path), BUDGET / 4);
    memo->bytes += note->made.bytes;
    pz_list_push_front(&memo->recent, &note->link);
    while (memo->bytes > BUDGET)
        retire(memo, PZ_CONTAINER(memo->recent.previous, struct note, link), retired);
}

/* Called with the lock held, which it lets go. */
static enum pz_status make(struct pz_memo *memo, const struct key *key, void *arg,
                           struct pz_ref **out, struct pz_error *err)
{
    struct note *note = note_new(key), *old = find(memo, key);
    bool announced = note && key->recipe->exclusive && !is_pending(old);
    struct pz_made made = {0};
    struct pz_list retired;

    pz_list_init(&retired);
    if (old && !is_pending(old))
        retire(memo, old, &retired);
    if (announced)
        pz_table_add(&memo->notes, &note->by_key, key->hash);
    unlock_and_free(memo, &retired);
    if (!note)
        return pz_fail_memory(err);

    enum pz_status status = key->recipe->make(arg, &made, err);
    struct pz_error *error = pz_status_is_lasting(status) ? malloc(sizeof *error) : NULL;
    if (error) {
        *error = *err;
        made = (struct pz_made){.bytes = sizeof *error};
    }
    bool lasts = error || (status == PZ_OK && !(made.basis && made.basis->unsure));
    if (status == PZ_OK)
        pz_ref_take(*out = made.object);

    pz_list_init(&retired);
    pthread_mutex_lock(&memo->lock);
    note->made = made;
    note->error = error;
    if (announced)
        pz_table_remove(&memo->notes, &note->by_key);
    if (lasts && !find(memo, key)) {
        pz_table_add(&memo->notes, &note->by_key, key->hash);
        keep(memo, note, &retired);
    } else {
        pz_list_push_front(&retired, &note->link);
    }
    if (announced)
        pthread_cond_broadcast(&memo->made);
    unlock_and_free(memo, &retired);
    return status;
}

/* Called and left with the lock held. Takes the note's object, if its basis still holds. */
static bool take_if_current(struct pz_memo *memo, const struct key *key, struct note *note,
                            struct pz_ref **out)
{
    struct pz_made made = note->made;
    uint64_t now = pz_now_ms();
    /* One file of a basis is the key's own, whose version has been compared already. */
    size_t files = made.basis ? made.basis->count : 0;

    pz_ref_take(*out = made.object);
    if (files <= 1 || (files > BASIS_SMALL && now - note->confirmed_ms < CONFIRM_MS))
        return true;

    pthread_mutex_unlock(&memo->lock);
    bool current = pz_reach_confirms(memo->reach, made.basis);
    if (!current)
        pz_ref_drop(made.object);
    pthread_mutex_lock(&memo->lock);
    if (current && (note = find(memo, key)) && note->made.object == made.object)
        note->confirmed_ms = pz_now_ms();
    return current;
}

enum pz_status pz_memo_get(struct pz_memo *memo, const struct pz_recipe *recipe,
                           const struct pz_file *file, const char *name, void *arg,
                           struct pz_ref **out, struct pz_error *err)
{
    struct key key = {recipe, file, name,
                      pz_hash_text(pz_hash_text((uintptr_t)recipe, file->path), name)};
    enum pz_status status = PZ_OK;
    struct note *note;

    pthread_mutex_lock(&memo->lock);
    while (status == PZ_OK && is_pending(note = find(memo, &key)))
        if (!pz_wait(&memo->made, &memo->lock))
            status = pz_fail(err, PZ_INTERRUPTED, "interrupted");

    if (status == PZ_OK) {
        if (!note || !pz_version_equal(&note->version, &file->version))
            return make(memo, &key, arg, out, err);
        pz_list_remove(&note->link);
        pz_list_push_front(&memo->recent, &note->link);
        if (note->error) {
            *err = *note->error;
            status = pz_error_status(err);
        } else if (!take_if_current(memo, &key, note, out)) {
            return make(memo, &key, arg, out, err);
        }
    }
    pthread_mutex_unlock(&memo->lock);
    return status;
}
