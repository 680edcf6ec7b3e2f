/* What --help prints. A test keeps it in step with docs/pzfs.1. */
#ifndef PZ_CLI_ARGUMENTS_HELP_H
#define PZ_CLI_ARGUMENTS_HELP_H

extern const char pz_help_text[];

#endif
