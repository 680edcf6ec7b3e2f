/* A library to preload. Positioned reads wait for as long as the file $STALL_WHILE exists. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

static void *after_stall(const char *function)
{
    const char *flag = getenv("STALL_WHILE");

    while (flag && access(flag, F_OK) == 0)
        sleep(1);
    return dlsym(RTLD_NEXT, function);
}

#define NEXT(function) ((__typeof__(function) *)after_stall(#function))

ssize_t pread64(int fd, void *buf, size_t nbytes, off64_t offset)
{
    return NEXT(pread64)(fd, buf, nbytes, offset);
}

ssize_t preadv64(int fd, const struct iovec *iovec, int count, off64_t offset)
{
    return NEXT(preadv64)(fd, iovec, count, offset);
}

ssize_t preadv64v2(int fp, const struct iovec *iovec, int count, off64_t offset, int flags)
{
    return NEXT(preadv64v2)(fp, iovec, count, offset, flags);
}
