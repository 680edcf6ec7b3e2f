/* Turns paths as they were typed into absolute ones. */
#ifndef PZ_CLI_ARGUMENTS_PATHS_H
#define PZ_CLI_ARGUMENTS_PATHS_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* Each result is for free(). */

/* A folder that exists, with no symbolic links. */
enum pz_status pz_path_folder(const char *path, char **out, struct pz_error *err);
/* Resolves all but the last name, which is not looked at: it may be a link or a dead mount. */
enum pz_status pz_path_beside(const char *path, char **out, struct pz_error *err);
/* A SOURCE: a folder, or a regular file under the name by which it was given. */
enum pz_status pz_path_source(const char *path, char **out, struct pz_error *err);

/* Of the first `length` bytes, less the slashes at their end. "/" stays. */
size_t pz_path_trimmed_length(const char *path, size_t length);

/* For absolute paths with no symbolic links. A folder holds itself. */
bool pz_path_holds(const char *folder, const char *path);

#endif
