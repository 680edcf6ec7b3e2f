/* A PATH that starts on disk and may continue into a source file, opened without FUSE. */
#ifndef PZ_CLI_COMMANDS_TARGET_H
#define PZ_CLI_COMMANDS_TARGET_H

#include "cli/arguments/options.h"

struct pz_target {
    struct pz_tree *tree;
    struct pz_node *node;
    bool by_stem; /* PATH names a dataset with no extension; `node` is its .json */
    char *path;   /* PATH, with a slash for the colon of a.h5:/entry */
    char *source;
};

/*
 * The tree is that of a mount of PATH, if that is a folder. For a file it is that of the working
 * directory if PATH leads down from there, and otherwise that of the file's folder.
 */
enum pz_status pz_target_open(const struct pz_options *options, const char *path,
                              struct pz_target *out, struct pz_error *err);
/* Turns to another PATH. False, with nothing changed, unless it is found in the same tree. */
bool pz_target_move(struct pz_target *target, const char *path);
void pz_target_close(struct pz_target *target);

#endif
