/* The subcommands, and how they report. */
#ifndef PZ_CLI_COMMANDS_COMMAND_H
#define PZ_CLI_COMMANDS_COMMAND_H

#include <getopt.h>

#include "base/error.h"

enum { PZ_EXIT_OK, PZ_EXIT_FAILURE, PZ_EXIT_USAGE };

/* `argv[0]` is the subcommand's name. Each returns the exit status. */
int pz_command_mount(int argc, char **argv);
int pz_command_ls(int argc, char **argv);
int pz_command_cat(int argc, char **argv);
int pz_command_check(int argc, char **argv);
int pz_command_run(int argc, char **argv);
int pz_command_pack(int argc, char **argv);

/* Prints "pzfs: " and the text, made safe for a terminal. Returns the exit status that suits. */
int pz_command_report(const struct pz_error *err);

/*
 * getopt_long(), whose `letters` must start with a colon. It answers -h, --help, -V and --version
 * itself and exits, so `names` need not list them. For a bad option it sets `err` to PZ_USAGE,
 * suggests the nearest name and returns '?'.
 */
int pz_command_option(int argc, char **argv, const char *letters, const struct option *names,
                      struct pz_error *err);

/* After the options: PZ_USAGE unless `count` operands are left. `names` is like "RAW and OUT". */
enum pz_status pz_command_operands(int argc, char **argv, int count, const char *names,
                                   struct pz_error *err);

/* Flushes standard output. Returns `status`, or a failure if anything could not be written. */
int pz_command_finish(int status);

struct pz_cache;

/* Whether the GPU was caught giving wrong bytes after some of its results had been used. */
bool pz_command_gpu_misled(const struct pz_cache *cache);
#define PZ_RETRY_ON_CPU "may be wrong; run it again with -o backend=cpu"

/* For commands that read: a stack or a virtual dataset may rest on thousands of files. */
void pz_command_raise_file_limit(void);

/* Batch schedulers warn every process of a job by signal, which must not take its mount away. */
void pz_command_ignore_warnings(void);

#endif
