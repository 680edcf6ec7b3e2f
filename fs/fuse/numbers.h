/*
 * Inode numbers for the tree's 64-bit identities. They are counted out, so that they fit a 32-bit
 * program's `stat` and yet different files never share one. The caller locks.
 */
#ifndef PZ_FS_FUSE_NUMBERS_H
#define PZ_FS_FUSE_NUMBERS_H

#include "base/list.h"
#include "base/table.h"

enum {
    PZ_NUMBER_ROOT = 1,
    PZ_NUMBER_MAX = INT32_MAX, /* some programs hold them as signed */
    /* How many of each kind are remembered when nothing holds them. At 64 bytes each, 2 MiB. */
    PZ_NUMBERS_IDLE_MAX = 32 * 1024,
};

struct pz_number {
    struct pz_table_link by_identity, by_value;
    struct pz_list idle;
    uint32_t value;
    unsigned holders : 31;
    bool is_linked : 1;
};

struct pz_numbers {
    struct pz_table by_identity, by_value;
    /*
     * `du`, `tar` and `cp -a` remember a file that has several links until they meet its other
     * names. So those have a list of their own, from which other files cannot push them.
     */
    struct pz_idle_numbers {
        struct pz_list list; /* the latest first */
        size_t count;
    } plain, linked;
    uint32_t latest;
};

void pz_numbers_init(struct pz_numbers *numbers);
void pz_numbers_clear(struct pz_numbers *numbers);

/* The identity keeps its number until it is put back, and for a while after. NULL for no memory. */
struct pz_number *pz_numbers_get(struct pz_numbers *numbers, uint64_t identity, bool is_linked);
void pz_numbers_put(struct pz_numbers *numbers, struct pz_number *number);

#endif
