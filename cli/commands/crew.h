/* Threads that act as so many readers of the tree. They wait far more than they compute. */
#ifndef PZ_CLI_COMMANDS_CREW_H
#define PZ_CLI_COMMANDS_CREW_H

#include <stddef.h>

/* Calls `work` once for each index below `count`, started in order, and returns when all have. */
void pz_crew_for(unsigned threads, size_t count, void (*work)(void *arg, size_t index), void *arg);

#endif
