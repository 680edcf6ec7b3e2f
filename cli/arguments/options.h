/* The options that follow -o. */
#ifndef PZ_CLI_ARGUMENTS_OPTIONS_H
#define PZ_CLI_ARGUMENTS_OPTIONS_H

#include "cli/arguments/parse.h"
#include "fs/mount.h"

struct pz_path_list {
    char **paths; /* NULL, or ends with NULL */
    size_t count, capacity;
};

/* The settings point into the members below them. The caller adds SOURCE and the mount point. */
struct pz_options {
    struct pz_tree_settings tree;
    struct pz_mount_settings mount;
    bool mounting; /* options that pzfs has never heard of are then left for libfuse to judge */
    struct pz_path_list allow_paths, plugin_paths;
    char *fuse_options;
};

void pz_options_init(struct pz_options *options, bool mounting);
/* Applies OPTION,OPTION,... A backslash takes the next character as it is. Fails with PZ_USAGE. */
enum pz_status pz_options_apply(struct pz_options *options, const char *list, struct pz_error *err);
void pz_options_clear(struct pz_options *options);

void pz_options_suggest(struct pz_suggestion *suggestion); /* Offers the names of pzfs's own. */

#endif
