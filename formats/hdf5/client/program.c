#include "formats/hdf5/client/program.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"

enum pz_status pz_hdf5_program_find(char path[PATH_MAX], struct pz_error *err)
{
    static const char *const places[] = {"", "../libexec/pzfs/"};
    char folder[PATH_MAX] = "";

    if (readlink("/proc/self/exe", folder, sizeof folder - 1) < 0)
        return pz_fail(err, PZ_IO, "cannot find pzfs-hdf5: /proc/self/exe: %s", strerror(errno));
    *strrchr(folder, '/') = '\0';
    for (size_t i = 0; i < PZ_COUNT(places); i++)
        if (snprintf(path, PATH_MAX, "%s/%spzfs-hdf5", folder, places[i]) < PATH_MAX &&
            access(path, F_OK) == 0)
            return PZ_OK;
    return pz_fail(err, PZ_IO,
                   "pzfs-hdf5 is neither in %s nor in ../libexec/pzfs from there; copy it along "
                   "with pzfs, or use 'make install'",
                   folder);
}
