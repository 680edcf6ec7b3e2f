/* Which members of a group are numbered alike, and what shape they have when stacked. */
#ifndef PZ_CATALOG_SERIES_H
#define PZ_CATALOG_SERIES_H

#include "formats/record.h"

#define PZ_STACK_SUFFIX "stack"

/* Members whose names differ only in a final number, such as an Eiger's data_000001. */
struct pz_series {
    char *name;              /* such as "data_stack" */
    const uint32_t *members; /* their places in the listing, by rising number */
    size_t count;            /* at least 1 */
    bool in_other_files;     /* some are external links */

    /* All are datasets whose records tell their arrays, and these form a stack. Only then: */
    bool is_plain;
    bool new_axis;
    uint64_t length; /* of the stack's first axis */
};

struct pz_series_list {
    struct pz_series *items;
    size_t count;
    uint32_t *members;
    size_t bytes; /* of all its memory */
};

/* Member i has the record at `offsets[i]`. `out` starts zeroed, and always needs clearing. */
enum pz_status pz_series_find(struct pz_wire_reader records, const uint32_t *offsets, size_t count,
                              struct pz_series_list *out, struct pz_error *err);
void pz_series_list_clear(struct pz_series_list *list);

/* The number at the end of a member's name. */
uint64_t pz_series_number(const char *name);

/* Starts zeroed, and learns of the parts in order. Absent ones are left out. */
struct pz_stack_shape {
    struct pz_array model; /* of the first part that could be reached */
    uint64_t signature;
    uint64_t reached, lengths; /* how many could, and the sum of their first axes */
    uint64_t span;             /* from the first number to the last that is not absent */
    bool misfit;               /* the parts form no stack */
    bool uneven;               /* their first axes differ */
    bool steady;               /* there are some before the last, and those agree in that axis */
};

/* `position` is its number less the first. `array` is NULL for a part that is out of reach. */
void pz_stack_shape_add(struct pz_stack_shape *shape, uint64_t position,
                        const struct pz_array *array, uint64_t signature);
/* Equal arrays of rank 2 are the frames themselves, so they are stacked along a new axis. */
bool pz_stack_has_new_axis(const struct pz_stack_shape *shape);
/* A part that is not there is taken to be as long as the first. */
enum pz_status pz_stack_array(const struct pz_stack_shape *shape, struct pz_array *out,
                              struct pz_error *err);
struct pz_array pz_stacked(const struct pz_array *model, bool new_axis, uint64_t length);

#endif
