#include "store/growing.h"

#include "base/wait.h"

enum {
    STEADY_MS = 500, /* ample for a lookup and an open, and well within the promised two seconds */
    SLOTS = 64,      /* more files than a detector writes at once */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct slot {
    struct pz_file *file; /* held */
    uint64_t until_ms;
} slots[SLOTS];
static atomic_uint_fast64_t all_until_ms;

/* The file's slot, or else the one that ends first. */
static struct slot *find(const struct pz_version *version, bool *found)
{
    struct slot *oldest = slots;
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
        *found = slot->file && slot->file->version.device == version->device &&
                 slot->file->version.inode == version->inode;
        if (*found)
            return slot;
        if (slot->until_ms < oldest->until_ms)
            oldest = slot;
    }
    return oldest;
}

void pz_growing_keep_version(struct pz_file *file)
{
    uint64_t now = pz_now_ms();
    struct pz_file *replaced = NULL;
    bool found;
    pthread_mutex_lock(&lock);
    struct slot *slot = find(&file->version, &found);
    /* Readers of older versions go on, and must not bring those back. */
    if (!found ||
        (now >= slot->until_ms && file->version.changed_ns > slot->file->version.changed_ns)) {
        replaced = slot->file;
        *slot = (struct slot){PZ_HOLD(file), now + STEADY_MS};
        all_until_ms = slot->until_ms;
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
    const struct slot *slot = find(&version, &found);
    struct pz_file *file = found && now < slot->until_ms ? PZ_HOLD(slot->file) : NULL;
    pthread_mutex_unlock(&lock);
    struct pz_error ignored;
    if (file && pz_file_check(file, &ignored) == PZ_OK)
        version = file->version;
    PZ_DROP(file);
    return version;
}
