#include "base/inherited.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

/* closefrom() needs glibc 2.34, and close_range() Linux 5.9. */
bool pz_close_from(int first)
{
    DIR *list = opendir("/proc/self/fd");

    if (!list)
        return false;
    for (const struct dirent *entry; (entry = readdir(list));) {
        long fd = strtol(entry->d_name, NULL, 10);
        if (fd >= first && fd != dirfd(list))
            close((int)fd);
    }
    closedir(list);
    return true;
}
