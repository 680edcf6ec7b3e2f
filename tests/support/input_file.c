#include "tests/support/input_file.h"

#include <stdlib.h>
#include <unistd.h>

#include "tests/support/buffers.h"

static char path[] = "/tmp/pzfs_fuzz.XXXXXX";
static int fd = -1;

static void remove_file(void)
{
    unlink(path);
}

struct pz_file *input_file(const uint8_t *data, size_t size)
{
    static struct timespec times[2];
    struct stat st;

    if (fd < 0)
        CHECK((fd = mkstemp(path)) >= 0 && atexit(remove_file) == 0, "cannot make %s", path);
    times[1].tv_sec++; /* so that each input is a new version */
    CHECK(pwrite(fd, data, size, 0) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0 &&
              futimens(fd, times) == 0 && fstat(fd, &st) == 0,
          "cannot write %s", path);
    struct pz_version version = pz_version_of(&st);
    return pz_file_new(path, path, "input", &version);
}
