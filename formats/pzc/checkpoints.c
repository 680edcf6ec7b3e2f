/*
 * Each column has slots for its fixed checkpoints, and a few for those that move with a reader. A
 * slot is in memory while there is room, and otherwise in an unnamed temporary file. All arrays
 * share that room and that file.
 */
#include "formats/pzc/checkpoints.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/grow.h"
#include "base/range.h"
#include "base/wait.h"

enum {
    CACHE_SHARE = 4,       /* all checkpoints take at most this part of the cache ... */
    FIXED_CACHE_SHARE = 8, /* ... and one array's fixed ones half of that */
    FIXED_SLICES_MIN = 32, /* apart, since fresh memory costs as much as a fast codec */
    FIXED_MAX = 1024,      /* in a column, so that searching them all stays cheap */
    MOVING_MAX = 32,       /* in a column: where each of 16 readers began, and where it is */
};

#define NO_SLOT SIZE_MAX

struct slot {
    uint64_t band;   /* 0 while it is empty or being written */
    uint64_t used;   /* by the array's clock; 0 if its reader has moved on */
    uint8_t *memory; /* NULL if it is in the file */
    off_t offset;
    unsigned pins;
};

struct column {
    struct slot *slots;
    size_t count, capacity, width;
};

struct pz_checkpoints {
    struct pz_list link; /* in `shared.arrays` */
    struct pz_cache *cache;
    uint64_t spacing; /* of the fixed checkpoints, in bands */
    struct pz_list users;
    pthread_cond_t user_left;
    uint64_t clock, memory_bytes;
    /* Another array took its memory. It uses the file until it is next read from its start, or the
     * two could take turns at losing their places. */
    bool displaced;
    uint64_t column_count;
    struct column columns[];
};

static struct {
    pthread_mutex_t mutex; /* for all of this file's state; never held over a copy or I/O */
    struct pz_list arrays; /* the most recently used first */
    uint64_t memory_bytes;
    int fd;
    size_t file_slots; /* the file is open while it has any */
    off_t file_end;
} shared = {.mutex = PTHREAD_MUTEX_INITIALIZER, .arrays = {&shared.arrays, &shared.arrays}};

struct pz_checkpoints *pz_checkpoints_new(struct pz_cache *cache, uint64_t columns, uint64_t bands,
                                          uint64_t band_slices, uint64_t slice_bytes)
{
    struct pz_checkpoints *array = calloc(1, sizeof *array + columns * sizeof *array->columns);
    uint64_t fixed = pz_min(pz_cache_budget(cache) / FIXED_CACHE_SHARE / slice_bytes, FIXED_MAX);

    if (!array)
        return NULL;
    array->cache = cache;
    array->spacing = pz_max(pz_div_up(FIXED_SLICES_MIN, band_slices), bands / (fixed + 1) + 1);
    array->user_left = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    array->column_count = columns;
    pz_list_init(&array->link);
    pz_list_init(&array->users);
    return array;
}

bool pz_checkpoint_is_fixed(const struct pz_checkpoints *checkpoints, uint64_t band)
{
    return band % checkpoints->spacing == 0;
}

/* Drops the slots that are in memory. The array has no users. */
static void drop_memory(struct pz_checkpoints *array)
{
    for (struct column *at = array->columns; at < array->columns + array->column_count; at++)
        for (size_t i = at->count; i-- > 0;)
            if (at->slots[i].memory) {
                free(at->slots[i].memory);
                at->slots[i] = at->slots[--at->count];
            }
    shared.memory_bytes -= array->memory_bytes;
    array->memory_bytes = 0;
    pz_list_remove(&array->link);
}

void pz_checkpoints_free(struct pz_checkpoints *checkpoints)
{
    size_t in_file = 0;

    if (!checkpoints)
        return;
    pthread_mutex_lock(&shared.mutex);
    uint64_t bytes = checkpoints->memory_bytes;
    drop_memory(checkpoints);
    pthread_mutex_unlock(&shared.mutex);
    if (bytes)
        pz_cache_charge(checkpoints->cache, -(int64_t)bytes);

    for (uint64_t i = 0; i < checkpoints->column_count; i++) {
        struct column *column = &checkpoints->columns[i];

        for (size_t j = 0; j < column->count; j++, in_file++)
            (void)fallocate(shared.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                            column->slots[j].offset, (off_t)column->width);
        free(column->slots);
    }
    free(checkpoints);
    pthread_mutex_lock(&shared.mutex);
    if (in_file && (shared.file_slots -= in_file) == 0)
        close(shared.fd);
    pthread_mutex_unlock(&shared.mutex);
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
    pz_list_remove(&array->link);
    pz_list_push_front(&shared.arrays, &array->link);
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

static struct column *column_of(const struct pz_checkpoint_user *user)
{
    return &user->checkpoints->columns[user->column];
}

/* The bands between the checkpoint before band `from` and band `to`. */
static struct pz_range bands_between(uint64_t from, uint64_t to)
{
    return from <= to ? (struct pz_range){from, to} : (struct pz_range){to + 1, from};
}

static uint64_t distance(uint64_t from, uint64_t to)
{
    return pz_range_length(bands_between(from, to));
}

/* The nearest checkpoints before and after `band`, leaving out slot `ignored`. */
static void find_sides(const struct column *column, uint64_t band, size_t ignored,
                       struct pz_checkpoint sides[2])
{
    sides[0] = (struct pz_checkpoint){.band = 0, .slot = NO_SLOT};
    sides[1] = (struct pz_checkpoint){.band = UINT64_MAX, .slot = NO_SLOT};
    for (size_t i = 0; i < column->count; i++) {
        uint64_t other = column->slots[i].band;

        if (other && i != ignored &&
            distance(other, band) < distance(sides[other > band].band, band))
            sides[other > band] = (struct pz_checkpoint){other, column->slots[i].memory, i};
    }
}

/*
 * Chooses the side with fewer bands that nobody is loading. False while loads lie on that way.
 * Each of those then chooses the same side, so no two wait for each other.
 */
static bool choose(const struct pz_checkpoint_user *user, uint64_t known, struct pz_checkpoint *out)
{
    struct pz_checkpoint sides[2];
    uint64_t band = user->band, loads[2];

    find_sides(column_of(user), band, NO_SLOT, sides);
    uint64_t before = distance(sides[0].band, band), after = distance(sides[1].band, band);
    *out = (struct pz_checkpoint){.band = known, .slot = NO_SLOT};
    if (distance(known, band) < pz_min(before, after))
        return true;
    for (size_t side = 0; side < 2; side++)
        loads[side] = loads_in(user, bands_between(sides[side].band, band));
    bool side = after - loads[1] < before - loads[0];
    *out = sides[side];
    return loads[side] == 0;
}

enum pz_status pz_checkpoints_get(struct pz_checkpoint_user *user, uint64_t known, uint8_t *buffer,
                                  struct pz_checkpoint *out, struct pz_error *err)
{
    struct column *column = column_of(user);
    bool patient = true;
    off_t offset = 0;

    pthread_mutex_lock(&shared.mutex);
    while (patient && !choose(user, known, out))
        patient = pz_sched_wait(&user->checkpoints->user_left, &shared.mutex);
    if (patient && out->slot != NO_SLOT) {
        column->slots[out->slot].pins++;
        offset = column->slots[out->slot].offset;
    }
    pthread_mutex_unlock(&shared.mutex);
    if (!patient)
        return pz_fail(err, PZ_INTERRUPTED, "interrupted");
    if (out->row)
        return PZ_OK;
    if (out->slot != NO_SLOT) {
        pz_sched_pause_if_slow();
        bool whole = pread(shared.fd, buffer, user->width, offset) == (ssize_t)user->width;
        pz_sched_resume();
        if (!whole) {
            pz_checkpoints_put(user, out, true);
            return pz_fail(err, PZ_IO, "cannot read a delta checkpoint from the temporary file");
        }
    }
    if (out->band == 0)
        memset(buffer, 0, user->width);
    out->row = buffer;
    return PZ_OK;
}

void pz_checkpoints_put(struct pz_checkpoint_user *user, const struct pz_checkpoint *checkpoint,
                        bool moved_on)
{
    if (checkpoint->slot == NO_SLOT)
        return;
    pthread_mutex_lock(&shared.mutex);
    struct slot *slot = &column_of(user)->slots[checkpoint->slot];
    slot->pins--;
    slot->used = moved_on ? 0 : ++user->checkpoints->clock;
    pthread_mutex_unlock(&shared.mutex);
}

/* Takes the memory of idle arrays if need be, starting with the least recently used. */
static bool place_in_memory(struct pz_checkpoints *array, size_t bytes, struct slot *slot)
{
    uint64_t room = pz_cache_budget(array->cache) / CACHE_SHARE;

    for (struct pz_list *at = shared.arrays.previous;
         at != &shared.arrays && shared.memory_bytes + bytes > room;) {
        struct pz_checkpoints *other = PZ_CONTAINER(at, struct pz_checkpoints, link);

        at = at->previous;
        if (other->cache == array->cache && pz_list_is_empty(&other->users)) {
            other->displaced |= other->memory_bytes > 0;
            drop_memory(other);
        }
    }
    if (shared.memory_bytes + bytes > room || !(slot->memory = malloc(bytes)))
        return false;
    shared.memory_bytes += bytes;
    array->memory_bytes += bytes;
    return true;
}

static bool place_in_file(size_t bytes, struct slot *slot)
{
    if (shared.file_slots == 0) {
        const char *folder = getenv("TMPDIR"); /* else not /tmp, which is often memory */

        shared.file_end = 0;
        shared.fd = open(folder && *folder ? folder : "/var/tmp",
                         O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
        if (shared.fd < 0)
            return false;
    }
    shared.file_slots++;
    slot->offset = shared.file_end;
    shared.file_end += (off_t)bytes;
    return true;
}

static size_t new_slot(const struct pz_checkpoint_user *user)
{
    struct pz_checkpoints *array = user->checkpoints;
    struct column *column = column_of(user);
    struct slot slot = {0};

    if (!PZ_GROW(column->slots, column->capacity, column->count + 1) ||
        !((!array->displaced && place_in_memory(array, user->width, &slot)) ||
          place_in_file(user->width, &slot) || place_in_memory(array, user->width, &slot)))
        return NO_SLOT;
    column->width = user->width;
    column->slots[column->count] = slot;
    return column->count++;
}

static bool is_moving(const struct pz_checkpoints *array, const struct slot *slot)
{
    return slot->band == 0 || !pz_checkpoint_is_fixed(array, slot->band);
}

/*
 * The moving checkpoint that is cheapest to work out again for its age. Age alone would let the
 * trail of a fast reader that skips slices push out the place of a slow one.
 */
static size_t least_useful(const struct pz_checkpoints *array, const struct column *column)
{
    size_t least = NO_SLOT;
    double least_worth = 0;

    for (size_t i = 0; i < column->count; i++) {
        const struct slot *slot = &column->slots[i];
        struct pz_checkpoint sides[2];

        if (slot->pins || !is_moving(array, slot))
            continue;
        find_sides(column, slot->band, i, sides);
        uint64_t cost = pz_min(slot->band - sides[0].band, sides[1].band - slot->band);
        double worth = (double)cost / (double)(1 + array->clock - slot->used);
        if (least == NO_SLOT || worth < least_worth) {
            least = i;
            least_worth = worth;
        }
    }
    return least;
}

/* NO_SLOT if the checkpoint is there already, or has no room. */
static size_t slot_for(const struct pz_checkpoint_user *user, uint64_t band)
{
    struct pz_checkpoints *array = user->checkpoints;
    struct column *column = column_of(user);
    size_t moving = 0, chosen = NO_SLOT;

    for (size_t i = 0; i < column->count; i++) {
        struct slot *slot = &column->slots[i];

        if (slot->band == band) {
            slot->used = ++array->clock;
            return NO_SLOT;
        }
        moving += is_moving(array, slot);
        if (chosen == NO_SLOT && is_moving(array, slot) && !slot->used && !slot->pins)
            chosen = i;
    }
    if (chosen == NO_SLOT && (moving < MOVING_MAX || pz_checkpoint_is_fixed(array, band)))
        chosen = new_slot(user);
    return chosen == NO_SLOT ? least_useful(array, column) : chosen;
}

void pz_checkpoints_add(struct pz_checkpoint_user *user, uint64_t band, const uint8_t *row)
{
    struct column *column = column_of(user);
    struct slot slot = {0};

    pthread_mutex_lock(&shared.mutex);
    uint64_t before = shared.memory_bytes;
    size_t index = band ? slot_for(user, band) : NO_SLOT;
    int64_t growth = (int64_t)(shared.memory_bytes - before);
    if (index != NO_SLOT) {
        column->slots[index].band = 0;
        column->slots[index].pins = 1;
        slot = column->slots[index];
    }
    pthread_mutex_unlock(&shared.mutex);
    if (growth)
        pz_cache_charge(user->checkpoints->cache, growth);
    if (index == NO_SLOT)
        return;

    bool whole = true;
    if (slot.memory) {
        memcpy(slot.memory, row, user->width);
    } else {
        pz_sched_pause_if_slow();
        whole = pwrite(shared.fd, row, user->width, slot.offset) == (ssize_t)user->width;
        pz_sched_resume();
    }
    pthread_mutex_lock(&shared.mutex);
    slot.band = whole ? band : 0;
    slot.used = whole ? ++user->checkpoints->clock : 0;
    slot.pins = 0;
    column->slots[index] = slot;
    pthread_mutex_unlock(&shared.mutex);
}
