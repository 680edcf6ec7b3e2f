/* pzfs SOURCE MOUNTPOINT, and pzfs -u MOUNTPOINT. */
#include <stdlib.h>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/daemon.h"
#include "cli/mountpoint.h"
#include "cli/paths.h"

static enum pz_status mount_source(const struct pz_arguments *arguments, const char *source,
                                   struct pz_error *err)
{
    char *mountpoint;
    pid_t pid;

    PZ_TRY(pz_mountpoint_prepare(arguments->operands[1], source, &mountpoint, err));
    struct pz_daemon daemon = {&arguments->options, source, mountpoint, .temporary = false};
    enum pz_status status =
        arguments->foreground ? pz_daemon_serve(&daemon, err) : pz_daemon_start(&daemon, &pid, err);
    free(mountpoint);
    return status;
}

static enum pz_status mount_or_unmount(const struct pz_arguments *arguments, int *exit_status,
                                       struct pz_error *err)
{
    char *source;

    (void)exit_status;
    if (arguments->unmount) {
        PZ_TRY(pz_arguments_expect(arguments, 1, "a MOUNTPOINT", err));
        return pz_mountpoint_unmount(arguments->operands[0], err);
    }
    PZ_TRY(pz_arguments_expect(arguments, 2, "SOURCE and MOUNTPOINT", err));
    PZ_TRY(pz_path_source(arguments->operands[0], &source, err));
    enum pz_status status = mount_source(arguments, source, err);
    free(source);
    return status;
}

int pz_command_mount(int argc, char **argv)
{
    return pz_arguments_run(argc, argv, PZ_SYNTAX_MOUNT, mount_or_unmount);
}
