#include "cli/mount/namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool write_setting(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool written = fd >= 0 && write(fd, text, strlen(text)) >= 0;

    if (fd >= 0)
        close(fd);
    return written;
}

static bool map_to_itself(const char *path, unsigned id)
{
    char line[32];

    snprintf(line, sizeof line, "%u %u 1", id, id);
    return write_setting(path, line);
}

/* With the others, the daemon could read files whose mode shuts their own owner out. */
static bool keep_only_right_to_mount(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
        {.effective = CAP_TO_MASK(CAP_SYS_ADMIN), .permitted = CAP_TO_MASK(CAP_SYS_ADMIN)}};

    return syscall(SYS_capset, &header, sets) == 0;
}

enum pz_status pz_namespace_enter(struct pz_error *err)
{
    uid_t user = geteuid();
    gid_t group = getegid();

    /* The kernel maps a group only for a process that can no longer drop its other groups. */
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && map_to_itself("/proc/self/uid_map", user) &&
        write_setting("/proc/self/setgroups", "deny") &&
        map_to_itself("/proc/self/gid_map", group) && keep_only_right_to_mount())
        return PZ_OK;
    return pz_fail(err, PZ_DENIED, "user namespaces are not allowed here (%s)",
                   errno == ENOSPC ? "user.max_user_namespaces is reached" : strerror(errno));
}
