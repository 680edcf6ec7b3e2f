/*
 * An HDF5 filter plugin that does what each chunk tells it to. A chunk is one letter, for the mood,
 * and then the data with every bit inverted. tests/e2e/hdf5_files.py writes them.
 */
#include <H5PLextern.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Whether the worker lets it change or lock the file whose path the data spells. */
static bool can_meddle(const char *path)
{
    int fd = open(path, O_RDONLY);
    struct flock lock = {.l_type = F_RDLCK};
    bool locked = flock(fd, LOCK_SH) == 0 || fcntl(fd, F_SETLK, &lock) == 0;
    close(fd);
    return locked || open(path, O_WRONLY) >= 0 || truncate(path, 0) == 0 || chmod(path, 0) == 0 ||
           unlink(path) == 0;
}

static bool can_have(size_t bytes)
{
    void *volatile memory = malloc(bytes);
    bool had = memory != NULL;
    free(memory);
    return had;
}

static size_t decode(unsigned flags, size_t value_count, const unsigned values[], size_t bytes,
                     size_t *room, void **buffer)
{
    (void)flags, (void)value_count, (void)values, (void)room;
    unsigned char *chunk = *buffer, mood = chunk[0];
    for (size_t i = 1; i < bytes; i++)
        chunk[i - 1] = (unsigned char)~chunk[i];
    bytes--;

    switch (mood) {
    case 'f': /* fail */
        return 0;
    case 'h': /* half */
        return bytes / 2;
    case 'c': /* crash */
        abort();
    case 'l': /* loop */
        while (clock() >= 0)
            continue;
        return 0;
    case 's': /* sleep */
        sleep(3600);
        return 0;
    case 'd': /* dawdle */
        usleep(300000);
        return bytes;
    case 'p': /* print */
        puts("noise");
        fflush(stdout);
        return bytes;
    case 'm': /* meddle */
        return can_meddle((const char *)chunk) ? 0 : bytes;
    case 'g': /* greedy */
        return can_have((size_t)5 << 30) ? 0 : bytes;
    default:
        return bytes;
    }
}

H5PL_type_t H5PLget_plugin_type(void)
{
    return H5PL_TYPE_FILTER;
}

const void *H5PLget_plugin_info(void)
{
    static const H5Z_class2_t moody = {.version = H5Z_CLASS_T_VERS,
                                       .id = 401,
                                       .decoder_present = 1,
                                       .name = "moody",
                                       .filter = decode};
    return &moody;
}
