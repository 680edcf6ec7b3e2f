#include "store/filesystem.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/wait.h"

/* An answer is not kept for long, because a new mount may get the number of an earlier one. */
enum { KEEP_MS = 1000, KEPT_ANSWERS = 31 };

/* Each is the start of a type's name, and the first that matches counts. */
static const struct {
    const char *type;
    enum pz_filesystem filesystem;
} types[] = {
    {"fuse.rclone", PZ_FILESYSTEM_STREAMED},
    {"fuse.sshfs", PZ_FILESYSTEM_SSHFS},
    {"fuse", PZ_FILESYSTEM_REMOTE},
    {"nfs", PZ_FILESYSTEM_REMOTE},
    {"cifs", PZ_FILESYSTEM_REMOTE},
    {"smb", PZ_FILESYSTEM_REMOTE},
    {"9p", PZ_FILESYSTEM_REMOTE},
    {"ceph", PZ_FILESYSTEM_REMOTE},
    {"beegfs", PZ_FILESYSTEM_REMOTE},
    {"lustre", PZ_FILESYSTEM_REMOTE},
    {"virtiofs", PZ_FILESYSTEM_REMOTE},
    {"vfat", PZ_FILESYSTEM_FAT},
    {"msdos", PZ_FILESYSTEM_FAT},
};

static enum pz_filesystem of_type(const char *type)
{
    for (size_t i = 0; i < PZ_COUNT(types); i++)
        if (strncmp(type, types[i].type, strlen(types[i].type)) == 0)
            return types[i].filesystem;
    return PZ_FILESYSTEM_LOCAL;
}

/* A line is "ID PARENT MAJOR:MINOR ROOT ... - TYPE ...", with the spaces in paths escaped. */
static enum pz_filesystem look_up(uint64_t device)
{
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    enum pz_filesystem found = PZ_FILESYSTEM_LOCAL;
    char number[32], *line = NULL;
    size_t capacity = 0;

    snprintf(number, sizeof number, " %u:%u ", major(device), minor(device));
    while (mounts && getline(&line, &capacity, mounts) > 0) {
        const char *match = strstr(line, number), *dash = strstr(line, " - ");
        if (match && dash && match < dash) {
            found = of_type(dash + strlen(" - "));
            break;
        }
    }
    free(line);
    if (mounts)
        fclose(mounts);
    return found;
}

enum pz_filesystem pz_filesystem_of(uint64_t device)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct answer {
        uint64_t device, until_ms;
        enum pz_filesystem filesystem;
    } answers[KEPT_ANSWERS];
    struct answer *answer = &answers[device % KEPT_ANSWERS];

    pthread_mutex_lock(&lock);
    if (answer->device != device || pz_now_ms() >= answer->until_ms)
        *answer = (struct answer){device, pz_now_ms() + KEEP_MS, look_up(device)};
    enum pz_filesystem filesystem = answer->filesystem;
    pthread_mutex_unlock(&lock);
    return filesystem;
}

/*
 * rclone takes a skip of under eight requests for a reordering, and waits 20 ms for the reads in
 * between. The nodes of an index of small chunks lie just so, and it downloads the gaps anyway.
 */
void pz_filesystem_read_up_to(int fd, struct pz_range *recent, struct pz_range next)
{
    enum { GAP_MAX = 9 * PZ_STREAM_REQUEST_BYTES }; /* one more for read-ahead */
    static uint8_t discarded[PZ_STREAM_REQUEST_BYTES];

    if (next.start < recent->start || next.start > recent->end + GAP_MAX)
        *recent = next;
    for (uint64_t at = recent->end; at < next.start; at += PZ_STREAM_REQUEST_BYTES)
        if (pread(fd, discarded, pz_min(PZ_STREAM_REQUEST_BYTES, next.start - at), (off_t)at) <= 0)
            break;
    recent->end = pz_max(recent->end, next.end);
}
