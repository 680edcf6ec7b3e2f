#include "store/growing.h"

#include "base/wait.h"

enum { STEADY_MS = 500, NOTES = 64 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct note {
    struct pz_file *file; /* held */
    uint64_t until_ms;
} notes[NOTES];
static atomic_uint_fast64_t all_until_ms;

/* The file's note, or else the one that ends first. */
static struct note *find(const struct pz_version *version, bool *found)
{
    struct note *oldest = notes;
    for (struct note *note = notes; note < notes + NOTES; note++) {
        *found = note->file && note->file->version.device == version->device &&
                 note->file->version.inode == version->inode;
        if (*found)
            return note;
        if (note->until_ms < oldest->until_ms)
            oldest = note;
    }
    return oldest;
}

void pz_growing_note(struct pz_file *file)
{
    uint64_t now = pz_now_ms();
    struct pz_file *replaced = NULL;
    bool found;
    pthread_mutex_lock(&lock);
    struct note *note = find(&file->version, &found);
    /* Readers of older versions go on, and must not bring those back. */
    if (!found ||
        (now >= note->until_ms && file->version.changed_ns > note->file->version.changed_ns)) {
        replaced = note->file;
        *note = (struct note){PZ_HOLD(file), now + STEADY_MS};
        all_until_ms = note->until_ms;
    }
    pthread_mutex_unlock(&lock);
    PZ_DROP(replaced);
}

struct pz_version pz_growing_version(const struct stat *st)
{
    struct pz_version version = pz_version_of(st);
    uint64_t now = pz_now_ms();
    if (now >= all_until_ms)
        return version;

    bool found;
    pthread_mutex_lock(&lock);
    const struct note *note = find(&version, &found);
    struct pz_file *file = found && now < note->until_ms ? PZ_HOLD(note->file) : NULL;
    pthread_mutex_unlock(&lock);
    struct pz_error ignored;
    if (file && pz_file_check(file, &ignored) == PZ_OK)
        version = file->version;
    PZ_DROP(file);
    return version;
}
