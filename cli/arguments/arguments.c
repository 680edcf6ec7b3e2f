#include "cli/arguments/arguments.h"

#include <string.h>

#include "cli/commands/command.h"

enum { OPTION_JSON = 256 };

static const struct option read_names[] = {{"options", required_argument, NULL, 'o'}, {0}};

static const struct option list_names[] = {
    {"options", required_argument, NULL, 'o'},
    {"json", no_argument, NULL, OPTION_JSON},
    {0},
};

static const struct option mount_names[] = {
    {"options", required_argument, NULL, 'o'},
    {"foreground", no_argument, NULL, 'f'},
    {"unmount", no_argument, NULL, 'u'},
    {0},
};

static const struct {
    const char *letters;
    const struct option *names;
} syntaxes[] = {
    [PZ_SYNTAX_READ] = {":o:", read_names},
    [PZ_SYNTAX_LIST] = {":o:", list_names},
    [PZ_SYNTAX_MOUNT] = {":o:fu", mount_names},
    [PZ_SYNTAX_RUN] = {":o:", read_names},
};

/* Returns how many arguments come before the command. */
static int split_command(int argc, char **argv, struct pz_arguments *out)
{
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--") == 0) {
            out->command = argv + i + 1;
            return i;
        }
    }
    return argc;
}

static enum pz_status parse(int argc, char **argv, enum pz_syntax syntax, struct pz_arguments *out,
                            struct pz_error *err)
{
    if (syntax == PZ_SYNTAX_RUN)
        argc = split_command(argc, argv, out);
    out->argc = argc;
    out->argv = argv;
    for (;;) {
        switch (
            pz_command_option(argc, argv, syntaxes[syntax].letters, syntaxes[syntax].names, err)) {
        case 'o':
            PZ_TRY(pz_options_apply(&out->options, optarg, err));
            break;
        case 'f':
            out->foreground = true;
            break;
        case 'u':
            out->unmount = true;
            break;
        case OPTION_JSON:
            out->json = true;
            break;
        case -1:
            out->operands = argv + optind;
            return PZ_OK;
        default:
            return pz_error_status(err);
        }
    }
}

int pz_arguments_run(int argc, char **argv, enum pz_syntax syntax, pz_subcommand_fn *work)
{
    struct pz_arguments arguments = {0};
    struct pz_error err;
    int exit_status = PZ_EXIT_OK;

    pz_options_init(&arguments.options, syntax == PZ_SYNTAX_MOUNT || syntax == PZ_SYNTAX_RUN);
    if (parse(argc, argv, syntax, &arguments, &err) != PZ_OK ||
        work(&arguments, &exit_status, &err) != PZ_OK)
        exit_status = pz_command_report(&err);
    pz_options_clear(&arguments.options);
    return pz_command_finish(exit_status);
}

enum pz_status pz_arguments_expect(const struct pz_arguments *arguments, int count,
                                   const char *names, struct pz_error *err)
{
    return pz_command_operands(arguments->argc, arguments->argv, count, names, err);
}
