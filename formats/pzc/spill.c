#include "formats/pzc/spill.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { SLOTS = 4 }; /* so many readers can each follow their own run */

struct slot {
    uint64_t slice;
    uint64_t written; /* in ticks; 0 while empty */
};

struct pz_spill {
    pthread_mutex_t mutex; /* held over the file too, so that no slot changes as it is read */
    int fd;
    uint64_t ticks, column_count;
    size_t column_bytes;
    struct slot columns[][SLOTS];
};

struct pz_spill *pz_spill_new(uint64_t columns, size_t column_bytes)
{
    struct pz_spill *spill = calloc(1, sizeof *spill + columns * sizeof spill->columns[0]);

    if (spill)
        *spill = (struct pz_spill){.mutex = PTHREAD_MUTEX_INITIALIZER,
                                   .fd = -1,
                                   .column_count = columns,
                                   .column_bytes = column_bytes};
    return spill;
}

void pz_spill_free(struct pz_spill *spill)
{
    if (spill && spill->fd >= 0)
        close(spill->fd);
    free(spill);
}

static off_t place_of(const struct pz_spill *spill, uint64_t column, size_t slot)
{
    return (off_t)((slot * spill->column_count + column) * spill->column_bytes);
}

/* SLOTS if the column does not have it. */
static size_t find_slot(const struct slot slots[SLOTS], uint64_t slice)
{
    size_t i = 0;

    while (i < SLOTS && !(slots[i].written && slots[i].slice == slice))
        i++;
    return i;
}

static size_t oldest_slot(const struct slot slots[SLOTS])
{
    size_t oldest = 0;

    for (size_t i = 1; i < SLOTS; i++)
        if (slots[i].written < slots[oldest].written)
            oldest = i;
    return oldest;
}

bool pz_spill_read(struct pz_spill *spill, const struct pz_spill_key *key, uint8_t *out)
{
    pthread_mutex_lock(&spill->mutex);
    size_t slot = find_slot(spill->columns[key->column], key->slice);
    bool found = slot < SLOTS && pread(spill->fd, out, key->bytes,
                                       place_of(spill, key->column, slot)) == (ssize_t)key->bytes;
    pthread_mutex_unlock(&spill->mutex);
    return found;
}

static bool have_file(struct pz_spill *spill)
{
    if (spill->fd < 0) {
        const char *folder = getenv("TMPDIR"); /* else not /tmp, which is often memory */

        spill->fd = open(folder && *folder ? folder : "/var/tmp",
                         O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    }
    return spill->fd >= 0;
}

void pz_spill_write(struct pz_spill *spill, const struct pz_spill_key *key, uint64_t instead_of,
                    const uint8_t *bytes)
{
    struct slot *slots = spill->columns[key->column];

    pthread_mutex_lock(&spill->mutex);
    if (find_slot(slots, key->slice) == SLOTS && have_file(spill)) {
        size_t slot = find_slot(slots, instead_of);

        if (slot == SLOTS)
            slot = oldest_slot(slots);
        bool whole = pwrite(spill->fd, bytes, key->bytes, place_of(spill, key->column, slot)) ==
                     (ssize_t)key->bytes;
        slots[slot] = (struct slot){key->slice, whole ? ++spill->ticks : 0};
    }
    pthread_mutex_unlock(&spill->mutex);
}
