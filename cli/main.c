#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/machine.h"
#include "cli/arguments/parse.h"
#include "cli/commands/command.h"
#include "formats/hdf5/client/program.h"

/* main() has put the program's own name just before `argv`. */
static int become_packer(int argc, char **argv)
{
    char path[PATH_MAX];
    struct pz_error err;

    (void)argc;
    if (pz_hdf5_program_find(path, &err) == PZ_OK) {
        execv(path, argv - 1);
        pz_error_set(&err, PZ_IO, errno, "cannot run %s", path);
    }
    return pz_command_report(&err);
}

static const struct {
    const char *name;
    int (*main)(int argc, char **argv);
} commands[] = {
    {"ls", pz_command_ls},   {"cat", pz_command_cat}, {"check", pz_command_check},
    {"run", pz_command_run}, {"pack", become_packer},
};

/* Commands that other programs have. */
static const struct {
    const char *name, *ours;
} habits[] = {
    {"help", "pzfs --help"},
    {"version", "pzfs --version"},
    {"mount", "pzfs SOURCE MOUNTPOINT"},
    {"umount", "pzfs -u MOUNTPOINT"},
    {"unmount", "pzfs -u MOUNTPOINT"},
};

/* A file that we open must not land on a standard descriptor. Writing to these still fails. */
static void occupy_closed_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            (void)open("/dev/null", O_RDONLY);
}

/* The place of the first operand, which options may precede; `argc` if there is none. */
static int first_operand(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        const char *word = argv[i];

        if (word[0] != '-')
            return i;
        /* What is unmounted, or follows "--", is a path whatever it spells. */
        if (strcmp(word, "--") == 0 || strcmp(word, "-u") == 0 || strcmp(word, "--unmount") == 0)
            break;
        i += strcmp(word, "-o") == 0 || strcmp(word, "--options") == 0;
    }
    return argc;
}

int main(int argc, char **argv)
{
    pz_machine_unpin();
    occupy_closed_descriptors();

    int place = first_operand(argc, argv);
    if (place >= argc)
        return pz_command_mount(argc, argv);

    char *word = argv[place];
    struct pz_suggestion suggestion = pz_suggestion_for(word, strlen(word));
    for (size_t i = 0; i < PZ_COUNT(commands); i++) {
        if (strcmp(word, commands[i].name) == 0) {
            memmove(argv + 2, argv + 1, (size_t)(place - 1) * sizeof *argv);
            argv[1] = word;
            return commands[i].main(argc - 1, argv + 1);
        }
        pz_suggestion_offer(&suggestion, commands[i].name);
    }
    for (size_t i = 0; i < PZ_COUNT(habits); i++)
        if (strcmp(word, habits[i].name) == 0)
            suggestion.best = habits[i].ours;
    if (suggestion.best && access(word, F_OK) != 0) {
        struct pz_error err;
        pz_error_set(&err, PZ_USAGE, 0, "there is no folder or command \"%s\"; did you mean %s?",
                     word, suggestion.best);
        return pz_command_report(&err);
    }
    return pz_command_mount(argc, argv);
}
