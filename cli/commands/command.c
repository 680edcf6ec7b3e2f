#include "cli/commands/command.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/counters.h"
#include "base/text.h"
#include "cache/offload.h"
#include "cli/arguments/help.h"
#include "cli/arguments/options.h"

int pz_command_report(const struct pz_error *err)
{
    char *line = pz_text_line(err->text);

    fprintf(stderr, "pzfs: %s\n", line ? line : "out of memory");
    free(line);
    if (err->status != PZ_USAGE)
        return PZ_EXIT_FAILURE;
    fputs("Try 'pzfs --help'.\n", stderr);
    return PZ_EXIT_USAGE;
}

int pz_command_finish(int status)
{
    struct pz_error err;

    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    pz_error_set(&err, PZ_IO, errno, "cannot write to standard output");
    return pz_command_report(&err);
}

static void refuse_option(const char *word, const struct option *names, struct pz_error *err)
{
    struct pz_suggestion suggestion = pz_suggestion_for(word + 2, strcspn(word + 2, "="));
    struct pz_suggestion after_o = suggestion;

    pz_suggestion_offer(&suggestion, "help");
    pz_suggestion_offer(&suggestion, "version");
    for (; names->name; names++)
        pz_suggestion_offer(&suggestion, names->name);
    pz_options_suggest(&after_o);
    if (after_o.distance < suggestion.distance)
        pz_error_set(err, PZ_USAGE, 0, "unknown option %s; did you mean -o %s%s?", word,
                     after_o.best, strchrnul(word, '='));
    else if (suggestion.best)
        pz_error_set(err, PZ_USAGE, 0, "unknown option %s; did you mean --%s?", word,
                     suggestion.best);
    else
        pz_error_set(err, PZ_USAGE, 0, "unknown option %s", word);
}

static bool is_named(int option, const struct option *names)
{
    while (names->name && names->val != option)
        names++;
    return names->name != NULL;
}

int pz_command_option(int argc, char **argv, const char *letters, const struct option *names,
                      struct pz_error *err)
{
    int option = getopt_long(argc, argv, letters, names, NULL);

    if (option != ':' && option != '?')
        return option;

    const char *word = argv[optind - 1];
    if (option == ':') {
        pz_error_set(err, PZ_USAGE, 0, "%s needs a value", word);
    } else if (optopt == 'h' || strcmp(word, "--help") == 0) {
        fputs(pz_help_text, stdout);
        exit(pz_command_finish(PZ_EXIT_OK));
    } else if (optopt == 'V' || strcmp(word, "--version") == 0) {
        puts("pzfs " PZ_VERSION);
        exit(pz_command_finish(PZ_EXIT_OK));
    } else if (optopt == 0) {
        refuse_option(word, names, err);
    } else if (is_named(optopt, names)) {
        pz_error_set(err, PZ_USAGE, 0, "%.*s takes no value", (int)strcspn(word, "="), word);
    } else {
        pz_error_set(err, PZ_USAGE, 0, "unknown option -%c", optopt);
    }
    return '?';
}

enum pz_status pz_command_operands(int argc, char **argv, int count, const char *names,
                                   struct pz_error *err)
{
    if (argc - optind < count)
        return pz_fail(err, PZ_USAGE, "expected %s", names);
    if (argc - optind > count)
        return pz_fail(err, PZ_USAGE, "expected only %s, but \"%s\" follows", names,
                       argv[optind + count]);
    return PZ_OK;
}

void pz_command_ignore_warnings(void)
{
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, SIG_IGN);
}

bool pz_command_gpu_misled(const struct pz_cache *cache)
{
    return pz_cache_was_purged(cache) && pz_counter_value(PZ_BYTES_DECODED_ON_GPU) > 0;
}

void pz_command_raise_file_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}
