/*
 * A source format for tests, which takes the place of .pzc in a program that links it.
 * A source is a text file that starts with a line "TEXT". Each further line is a kind and a path:
 *
 *     g /entry                a group
 *     d /entry/data 4 3 2     bytes of that shape, each with the number of the line
 *     h /again /entry         a hard link
 *     l /soft . entry/data    a link, with its file or "."
 */
#ifndef PZ_TESTS_DOUBLES_TEXT_FORMAT_H
#define PZ_TESTS_DOUBLES_TEXT_FORMAT_H

#include "fs/tree.h"

/* Makes an empty folder the working directory, and gives its tree. */
struct pz_tree *text_tree_new(uint64_t cache_bytes);
void text_tree_free(struct pz_tree *tree);
/* Writes a source, or replaces it. `lines` are those after the first. */
void text_source_write(const char *name, const char *lines);

#endif
