/*
 * Each column has its fixed checkpoints, and a few that move with a reader. They are in memory
 * while there is room, and otherwise in an unnamed temporary file. All arrays share both.
 */
#include "formats/pzc/checkpoints.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/range.h"

enum {
    CACHE_SHARE = 4,       /* all checkpoints take at most this part of the cache ... */
    FIXED_CACHE_SHARE = 8, /* ... and one array's fixed ones half of that */
    FIXED_SLICES_MIN = 32, /* apart, since fresh memory costs as much as a fast codec */
    FIXED_MAX = 1024,      /* in a column, so that searching them all stays cheap */
    MOVING_MAX =
        32, /* in a column, besides any in use: where each of 16 readers began, and where it is */
};

struct pz_checkpoint {
    struct pz_list in_column, in_memory;
    struct pz_checkpoints *array;
    uint64_t band; /* 0 while it is being written */
    uint64_t used; /* by the shared clock; 0 once its reader has moved on */
    unsigned pins;
    size_t width;
    off_t offset; /* in the file, or -1 for `row` */
    uint8_t row[];
};

struct pz_checkpoints {
    struct pz_cache *cache;
    uint64_t spacing; /* of the fixed checkpoints, in bands */
    struct pz_list users;
    pthread_cond_t user_left;
    /*
     * Another array took the memory of one of its readers. It uses the file until it is next read
     * from the start, or the two could take turns at losing their places.
     */
    bool displaced;
    bool file_failed;
    uint64_t column_count;
    struct pz_list columns[];
};

static struct {
    pthread_mutex_t mutex;    /* for every array too; never held over a copy or I/O */
    struct pz_list in_memory; /* the most recently used first */
    uint64_t memory_bytes, clock, in_file;
    off_t file_end;
    atomic_int fd;
} shared = {PTHREAD_MUTEX_INITIALIZER, {&shared.in_memory, &shared.in_memory}, .fd = -1};

static struct pz_checkpoint *checkpoint_at(const struct pz_list *in_column)
{
    return PZ_CONTAINER(in_column, struct pz_checkpoint, in_column);
}

struct pz_checkpoints *pz_checkpoints_new(struct pz_cache *cache, uint64_t columns, uint64_t bands,
                                          uint64_t band_slices, uint64_t slice_bytes)
{
    struct pz_checkpoints *array = malloc(sizeof *array + columns * sizeof *array->columns);
    uint64_t fixed = pz_min(pz_cache_budget(cache) / FIXED_CACHE_SHARE / slice_bytes, FIXED_MAX);

    if (!array)
        return NULL;
    *array = (struct pz_checkpoints){
        .cache = cache,
        .spacing = pz_max(pz_div_up(FIXED_SLICES_MIN, band_slices), bands / (fixed + 1) + 1),
        .user_left = PTHREAD_COND_INITIALIZER,
        .column_count = columns};
    pz_list_init(&array->users);
    for (uint64_t i = 0; i < columns; i++)
        pz_list_init(&array->columns[i]);
    return array;
}

static void drop(struct pz_checkpoint *checkpoint)
{
    if (checkpoint->offset < 0)
        shared.memory_bytes -= checkpoint->width;
    else if (--shared.in_file == 0)
        shared.file_end = 0;
    pz_list_remove(&checkpoint->in_column);
    pz_list_remove(&checkpoint->in_memory);
    free(checkpoint);
}

void pz_checkpoints_free(struct pz_checkpoints *checkpoints)
{
    int64_t freed = 0;

    pthread_mutex_lock(&shared.mutex);
    for (uint64_t i = 0; i < checkpoints->column_count; i++) {
        while (!pz_list_is_empty(&checkpoints->columns[i])) {
            /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): drop() takes it off the list */
            struct pz_checkpoint *first = checkpoint_at(checkpoints->columns[i].next);

            if (first->offset >= 0) {
                pthread_mutex_unlock(&shared.mutex);
                (void)fallocate(shared.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                first->offset, (off_t)first->width);
                pthread_mutex_lock(&shared.mutex);
            }
            freed += first->offset < 0 ? (int64_t)first->width : 0;
            drop(first);
        }
    }
    pthread_mutex_unlock(&shared.mutex);
    if (freed)
        pz_cache_charge(checkpoints->cache, -freed);
    free(checkpoints);
}

bool pz_checkpoint_is_fixed(const struct pz_checkpoints *checkpoints, uint64_t band)
{
    return band > 0 && band % checkpoints->spacing == 0;
}

/* How many of these bands of the user's column are being loaded. */
static uint64_t loads_in(const struct pz_checkpoint_user *user, struct pz_range bands)
{
    const struct pz_list *users = &user->checkpoints->users;
    uint64_t count = 0;

    for (struct pz_list *at = users->next; at != users; at = at->next) {
        const struct pz_checkpoint_user *other = PZ_CONTAINER(at, struct pz_checkpoint_user, link);

        count += other->column == user->column && pz_range_holds(bands, other->band);
    }
    return count;
}

bool pz_checkpoints_enter(struct pz_checkpoint_user *user)
{
    struct pz_checkpoints *array = user->checkpoints;
    bool patient = true;

    pthread_mutex_lock(&shared.mutex);
    while (patient && loads_in(user, (struct pz_range){user->band, user->band + 1}))
        patient = pz_sched_wait(&array->user_left, &shared.mutex);
    if (patient)
        pz_list_push_back(&array->users, &user->link);
    array->displaced &= user->band > 0;
    pthread_mutex_unlock(&shared.mutex);
    return patient;
}

void pz_checkpoints_leave(struct pz_checkpoint_user *user)
{
    pthread_mutex_lock(&shared.mutex);
    pz_list_remove(&user->link);
    pthread_cond_broadcast(&user->checkpoints->user_left);
    pthread_mutex_unlock(&shared.mutex);
}

/* The bands between a band and the nearest checkpoint on one side. NULL stands for an end. */
struct gap {
    struct pz_range bands;
    struct pz_checkpoint *checkpoint;
};

static void find_gaps(const struct pz_list *column, uint64_t band, const struct pz_list *ignored,
                      struct gap *before, struct gap *after)
{
    *before = (struct gap){{0, band}, NULL};
    *after = (struct gap){{band + 1, UINT64_MAX}, NULL};
    for (struct pz_list *at = column->next; at != column; at = at->next) {
        struct pz_checkpoint *it = checkpoint_at(at);

        if (it->band > before->bands.start && it->band <= band && at != ignored)
            *before = (struct gap){{it->band, band}, it};
        if (it->band > band && it->band < after->bands.end)
            *after = (struct gap){{band + 1, it->band}, it};
    }
}

/*
 * Chooses the side with fewer bands that nobody is loading. False while loads lie on that way.
 * Each of those then chooses the same side, so no two wait for each other.
 */
static bool choose(struct pz_checkpoint_user *user, uint64_t *band)
{
    struct gap before, after;

    find_gaps(&user->checkpoints->columns[user->column], user->band, NULL, &before, &after);
    user->pinned = NULL;
    if (*band > before.bands.start && *band < after.bands.end)
        return true; /* the caller's own, which could not be kept */
    uint64_t loads_before = loads_in(user, before.bands), loads_after = loads_in(user, after.bands);
    bool backwards =
        pz_range_length(after.bands) - loads_after < pz_range_length(before.bands) - loads_before;
    if (backwards ? loads_after : loads_before)
        return false;
    *band = backwards ? after.bands.end : before.bands.start;
    user->pinned = backwards ? after.checkpoint : before.checkpoint;
    if (user->pinned)
        user->pinned->pins++;
    return true;
}

enum pz_status pz_checkpoints_get(struct pz_checkpoint_user *user, uint64_t *band, uint8_t *buffer,
                                  const uint8_t **row, struct pz_error *err)
{
    bool patient = true;

    pthread_mutex_lock(&shared.mutex);
    while (patient && !choose(user, band))
        patient = pz_sched_wait(&user->checkpoints->user_left, &shared.mutex);
    pthread_mutex_unlock(&shared.mutex);
    if (!patient)
        return pz_fail(err, PZ_INTERRUPTED, "interrupted");

    const struct pz_checkpoint *found = user->pinned;
    *row = found && found->offset < 0 ? found->row : buffer;
    if (*band == 0)
        memset(buffer, 0, user->width);
    if (!found || found->offset < 0)
        return PZ_OK;
    pz_sched_pause_if_slow();
    bool whole = pread(shared.fd, buffer, user->width, found->offset) == (ssize_t)user->width;
    pz_sched_resume();
    if (whole)
        return PZ_OK;
    pz_checkpoints_put(user, true);
    return pz_fail(err, PZ_IO, "cannot read a delta checkpoint from the temporary file");
}

static void touch(struct pz_checkpoint *checkpoint)
{
    checkpoint->used = ++shared.clock;
    pz_list_remove(&checkpoint->in_memory);
    if (checkpoint->offset < 0)
        pz_list_push_front(&shared.in_memory, &checkpoint->in_memory);
}

void pz_checkpoints_put(struct pz_checkpoint_user *user, bool moved_on)
{
    if (!user->pinned)
        return;
    pthread_mutex_lock(&shared.mutex);
    user->pinned->pins--;
    touch(user->pinned);
    if (moved_on)
        user->pinned->used = 0;
    pthread_mutex_unlock(&shared.mutex);
}

/* Drops the checkpoints of other arrays if need be, starting with the least recently used. */
static bool make_room(const struct pz_checkpoints *array, size_t bytes)
{
    uint64_t room = pz_cache_budget(array->cache) / CACHE_SHARE;

    for (struct pz_list *at = shared.in_memory.previous;
         at != &shared.in_memory && shared.memory_bytes + bytes > room;) {
        struct pz_checkpoint *old = PZ_CONTAINER(at, struct pz_checkpoint, in_memory);

        at = at->previous;
        if (old->array != array && old->array->cache == array->cache && !old->pins) {
            old->array->displaced |= old->used && !pz_checkpoint_is_fixed(old->array, old->band);
            drop(old);
        }
    }
    return shared.memory_bytes + bytes <= room;
}

static struct pz_checkpoint *new_checkpoint(struct pz_checkpoints *array, struct pz_list *column,
                                            size_t width)
{
    bool in_memory = (!array->displaced || array->file_failed) && make_room(array, width);
    struct pz_checkpoint *fresh =
        in_memory || !array->file_failed ? malloc(sizeof *fresh + (in_memory ? width : 0)) : NULL;

    if (!fresh)
        return NULL;
    *fresh = (struct pz_checkpoint){
        .array = array, .width = width, .offset = in_memory ? -1 : shared.file_end};
    shared.memory_bytes += in_memory ? width : 0;
    shared.file_end += in_memory ? 0 : (off_t)width;
    shared.in_file += !in_memory;
    pz_list_init(&fresh->in_memory);
    pz_list_push_back(column, &fresh->in_column);
    return fresh;
}

/*
 * What it would cost to work a checkpoint out again, for its age. Age alone would let the trail of
 * a fast reader that skips slices push out the place of a slow one.
 */
static double worth(const struct pz_list *column, const struct pz_checkpoint *checkpoint)
{
    struct gap before, after;

    find_gaps(column, checkpoint->band, &checkpoint->in_column, &before, &after);
    return (double)pz_min(pz_range_length(before.bands), 1 + pz_range_length(after.bands)) /
           (double)(1 + shared.clock - checkpoint->used);
}

/* Where to write the checkpoint of `band`. NULL if it is there already, or has no room. */
static struct pz_checkpoint *place_for(const struct pz_checkpoint_user *user, uint64_t band)
{
    struct pz_checkpoints *array = user->checkpoints;
    struct pz_list *column = &array->columns[user->column];
    struct pz_checkpoint *moving[MOVING_MAX], *place = NULL;
    size_t count = 0;

    for (struct pz_list *at = column->next; at != column; at = at->next) {
        struct pz_checkpoint *it = checkpoint_at(at);

        if (it->band == band) {
            touch(it);
            return NULL;
        }
        if (!it->pins && !pz_checkpoint_is_fixed(array, it->band) && count < MOVING_MAX) {
            moving[count++] = it;
            place = place || it->used ? place : it;
        }
    }
    if (!place && (count < MOVING_MAX || pz_checkpoint_is_fixed(array, band)))
        place = new_checkpoint(array, column, user->width);
    if (place)
        return place;
    for (size_t i = 0; i < count; i++)
        if (!place || worth(column, moving[i]) < worth(column, place))
            place = moving[i];
    return place;
}

static bool write_to_file(const struct pz_checkpoint *place, const uint8_t *row)
{
    pz_sched_pause_if_slow();
    if (shared.fd < 0) {
        const char *folder = getenv("TMPDIR"); /* else not /tmp, which is often memory */
        int none = -1, fd = open(folder && *folder ? folder : "/var/tmp",
                                 O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);

        if (fd >= 0 && !atomic_compare_exchange_strong(&shared.fd, &none, fd))
            close(fd);
    }
    bool whole = pwrite(shared.fd, row, place->width, place->offset) == (ssize_t)place->width;
    pz_sched_resume();
    return whole;
}

void pz_checkpoints_add(struct pz_checkpoint_user *user, uint64_t band, const uint8_t *row)
{
    pthread_mutex_lock(&shared.mutex);
    uint64_t before = shared.memory_bytes;
    struct pz_checkpoint *place = place_for(user, band);
    if (place) {
        place->band = 0;
        place->pins = 1;
    }
    int64_t growth = (int64_t)(shared.memory_bytes - before);
    pthread_mutex_unlock(&shared.mutex);
    if (growth)
        pz_cache_charge(user->checkpoints->cache, growth);
    if (!place)
        return;

    if (place->offset < 0)
        memcpy(place->row, row, user->width);
    bool whole = place->offset < 0 || write_to_file(place, row);
    pthread_mutex_lock(&shared.mutex);
    place->band = band;
    place->pins = 0;
    touch(place);
    user->checkpoints->file_failed |= !whole;
    if (!whole)
        drop(place);
    pthread_mutex_unlock(&shared.mutex);
}
