#include "formats/zarr/snapshot.h"

#include <limits.h>
#include <stdlib.h>

#include "base/wait.h"
#include "formats/zarr/pins.h"

enum {
    /* From the start of a check. The catalog may add as much again, and 2 s are promised. */
    FRESH_MS = 800,
    /*
     * A check that takes longer is given up for an empty snapshot, which costs whatever was cached.
     * That suits a reader who has moved on. For one who keeps needing so many files the time
     * doubles, until the checks fit.
     */
    PATIENCE_MIN_MS = 400,
};

/* What the snapshots of one array share. It lasts while any of them is in use. */
struct pz_zarr_watch {
    struct pz_table_link link; /* by the identity of `files` */
    struct pz_zarr_files *files;
    uint64_t number;

    /* Under the lock */
    unsigned users;
    struct pz_zarr_pins *pins; /* of the present snapshot */
    uint64_t fresh_until_ms, patience_ms;
    bool checking;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t checked = PTHREAD_COND_INITIALIZER;
static struct pz_table watches;

/* These three need the lock. */

static struct pz_zarr_watch *use_watch(uint64_t identity)
{
    struct pz_table_link *link = pz_table_next(&watches, identity, NULL);
    struct pz_zarr_watch *watch = link ? PZ_CONTAINER(link, struct pz_zarr_watch, link) : NULL;

    if (watch)
        watch->users++;
    return watch;
}

static struct pz_zarr_watch *add_watch(struct pz_cache *cache, struct pz_zarr_files *files)
{
    struct pz_zarr_watch *watch = malloc(sizeof *watch);
    struct pz_zarr_pins *pins = watch ? pz_zarr_pins_new(cache, 0) : NULL;

    if (!pins) {
        free(watch);
        return NULL;
    }
    *watch = (struct pz_zarr_watch){.files = PZ_HOLD(files),
                                    .number = pins->number,
                                    .users = 1,
                                    .pins = pins,
                                    .fresh_until_ms = pz_now_ms() + FRESH_MS,
                                    .patience_ms = PATIENCE_MIN_MS};
    pz_table_add(&watches, &watch->link, files->identity);
    return watch;
}

/* It releases the lock. */
static void leave_watch(struct pz_zarr_watch *watch)
{
    bool is_last = --watch->users == 0;

    if (is_last)
        pz_table_remove(&watches, &watch->link);
    pthread_mutex_unlock(&lock);
    if (is_last) {
        PZ_DROP(watch->pins);
        PZ_DROP(watch->files);
        free(watch);
    }
}

/* Runs without the lock, but alone. `fresh_ms` is the time from which the outcome holds. */
static enum pz_status check(struct pz_zarr_watch *watch, struct pz_zarr_pins **successor,
                            uint64_t *fresh_ms, struct pz_error *err)
{
    uint64_t start_ms = pz_now_ms();
    enum pz_status status = pz_zarr_pins_check(watch->pins, watch->files,
                                               start_ms + watch->patience_ms, successor, err);
    uint64_t end_ms = pz_now_ms();

    *fresh_ms = start_ms;
    if (status == PZ_OK && end_ms - start_ms < watch->patience_ms / 4)
        watch->patience_ms = pz_max(watch->patience_ms / 2, PATIENCE_MIN_MS);

    if (status != PZ_TOO_LARGE)
        return status;
    watch->patience_ms *= 2;
    *fresh_ms = end_ms;
    *successor = pz_zarr_pins_new(watch->pins->cache, watch->pins->generation + 1);
    return *successor ? PZ_OK : pz_fail_memory(err);
}

/* Makes the present snapshot fresh as of this call. It needs the lock, and may release it a while.
 */
static enum pz_status refresh(struct pz_zarr_watch *watch, struct pz_error *err)
{
    uint64_t asked_ms = pz_now_ms(), fresh_ms;
    struct pz_zarr_pins *successor = NULL, *outdated = NULL;

    while (watch->checking && asked_ms >= watch->fresh_until_ms)
        if (!pz_sched_wait(&checked, &lock))
            return pz_fail(err, PZ_INTERRUPTED, "interrupted");
    if (asked_ms < watch->fresh_until_ms)
        return PZ_OK;

    watch->checking = true;
    pthread_mutex_unlock(&lock);
    enum pz_status status = check(watch, &successor, &fresh_ms, err);
    pthread_mutex_lock(&lock);
    if (status == PZ_OK)
        watch->fresh_until_ms = fresh_ms + FRESH_MS;
    if (successor) {
        outdated = watch->pins;
        watch->pins = successor;
    }
    watch->checking = false;
    pthread_cond_broadcast(&checked);
    pthread_mutex_unlock(&lock);
    PZ_DROP(outdated);
    pthread_mutex_lock(&lock);
    return status;
}

/* As a dependency, a snapshot is the identity of its files and its own number. */
static struct pz_version version_of(const struct pz_zarr_watch *watch)
{
    return (struct pz_version){.place = watch->link.hash, .inode = watch->pins->number};
}

static bool holds(const struct pz_version *version)
{
    struct pz_error ignored;

    pthread_mutex_lock(&lock);
    struct pz_zarr_watch *watch = use_watch(version->place);
    if (!watch) {
        pthread_mutex_unlock(&lock);
        return false;
    }
    bool same = refresh(watch, &ignored) == PZ_OK && version_of(watch).inode == version->inode;
    leave_watch(watch);
    return same;
}

enum pz_status pz_zarr_snapshot_take(struct pz_cache *cache, struct pz_zarr_files *files,
                                     struct pz_dependencies *dependencies,
                                     struct pz_zarr_snapshot *out, struct pz_error *err)
{
    char name[PATH_MAX + 2];

    pthread_mutex_lock(&lock);
    struct pz_zarr_watch *watch = use_watch(files->identity);
    if (!watch && !(watch = add_watch(cache, files))) {
        pthread_mutex_unlock(&lock);
        return pz_fail_memory(err);
    }
    enum pz_status status = refresh(watch, err);
    if (status != PZ_OK) {
        leave_watch(watch);
        return status;
    }
    *out =
        (struct pz_zarr_snapshot){watch->pins->number, watch->number, PZ_HOLD(watch->pins), watch};
    struct pz_dependency dependency = {name, version_of(watch), holds};
    pthread_mutex_unlock(&lock);

    stpcpy(stpcpy(name, files->folder.path), "//"); /* the path of no file */
    pz_dependencies_put(dependencies, &dependency);
    return PZ_OK;
}

void pz_zarr_snapshot_release(struct pz_zarr_snapshot *snapshot)
{
    if (!snapshot->watch)
        return;
    PZ_DROP(snapshot->pins);
    pthread_mutex_lock(&lock);
    leave_watch(snapshot->watch);
}

enum pz_status pz_zarr_snapshot_pin(const struct pz_zarr_snapshot *snapshot, uint64_t file,
                                    uint64_t stamp, struct pz_error *err)
{
    return pz_zarr_pin(snapshot->pins, file, stamp, err);
}

void pz_zarr_snapshot_doubt(const struct pz_zarr_snapshot *snapshot)
{
    pthread_mutex_lock(&lock);
    if (snapshot->watch->pins == snapshot->pins)
        snapshot->watch->fresh_until_ms = 0;
    pthread_mutex_unlock(&lock);
}

uint64_t pz_zarr_snapshot_edition(const struct pz_zarr_snapshot *snapshot, uint64_t file)
{
    return pz_zarr_pin_generation(snapshot->pins, file);
}
