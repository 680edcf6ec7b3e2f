/* The command line of the subcommands that read. */
#ifndef PZ_CLI_ARGUMENTS_ARGUMENTS_H
#define PZ_CLI_ARGUMENTS_ARGUMENTS_H

#include "cli/arguments/options.h"

enum pz_syntax {
    PZ_SYNTAX_READ, /* -o alone */
    PZ_SYNTAX_LIST, /* and --json */
    PZ_SYNTAX_MOUNT,
    PZ_SYNTAX_RUN, /* what follows "--" is the command */
};

struct pz_arguments {
    struct pz_options options;
    bool foreground, unmount, json;
    int argc;
    char **argv, **operands;
    char **command; /* ends with NULL; NULL without "--" */
};

/* Does the work of a subcommand. It sets `exit_status` only if success needs other than 0. */
typedef enum pz_status pz_subcommand_fn(const struct pz_arguments *arguments, int *exit_status,
                                        struct pz_error *err);

/* Parses the command line, calls `work`, reports any failure and returns the exit status. */
int pz_arguments_run(int argc, char **argv, enum pz_syntax syntax, pz_subcommand_fn *work);

/* PZ_USAGE unless there are `count` operands. `names` is like "SOURCE and MOUNTPOINT". */
enum pz_status pz_arguments_expect(const struct pz_arguments *arguments, int count,
                                   const char *names, struct pz_error *err);

#endif
