/* pzfs SOURCE MOUNTPOINT, and pzfs -u MOUNTPOINT. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/arguments/arguments.h"
#include "cli/arguments/paths.h"
#include "cli/commands/command.h"
#include "cli/mount/daemon.h"
#include "cli/mount/mountpoint.h"

/* With the operands swapped, a folder of scans would seem to have been emptied. */
static void warn_unless_empty(const char *typed)
{
    DIR *folder = opendir(typed);
    char *name = pz_text_line(typed);
    const struct dirent *entry = NULL;

    while (folder && (entry = readdir(folder)) && entry->d_name[0] == '.')
        continue;
    if (entry && name)
        fprintf(stderr, "pzfs: warning: %s is not empty; its files are hidden until 'pzfs -u'\n",
                name);
    if (folder)
        closedir(folder);
    free(name);
}

static enum pz_status mount_source(const struct pz_arguments *arguments, const char *source,
                                   struct pz_error *err)
{
    char *mountpoint;
    pid_t pid;

    PZ_TRY(pz_mountpoint_prepare(arguments->operands[1], source, &mountpoint, err));
    warn_unless_empty(arguments->operands[1]);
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
