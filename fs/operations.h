/*
 * The chain of selections and operations in a name, such as "@::2@dtype=float32@bin=4". A lookup
 * follows it with no volume, to learn the shape of the result. An open follows it again with one.
 */
#ifndef PZ_FS_OPERATIONS_H
#define PZ_FS_OPERATIONS_H

#include "catalog/meaning.h"
#include "volume/transform/select.h"

/* The result so far. */
struct pz_operand {
    struct pz_meaning meaning; /* its fields are borrowed */
    bool transposed;           /* the user has chosen the order of the axes */

    struct pz_volume *volume; /* a reference, or NULL */
    /* Of the volume. Selections gather here, since the planner sees through only one. */
    struct pz_selection selection;
};

/* Starts from the corner of `volume` that `meaning` describes. `volume` may be NULL. */
void pz_operand_init(struct pz_operand *operand, const struct pz_meaning *meaning,
                     struct pz_volume *volume);
void pz_operand_clear(struct pz_operand *operand);

/* Whether the chain has nothing but subscripts and axes=. */
bool pz_chain_only_selects(const char *chain);
/* PZ_NOT_FOUND, PZ_UNSUPPORTED or PZ_TOO_LARGE, with the reason, if the chain is bad. */
enum pz_status pz_chain_apply(const char *chain, struct pz_operand *operand, struct pz_error *err);

/* Single steps, for a view that needs another type or order. */
enum pz_status pz_operand_convert(struct pz_operand *operand, struct pz_dtype dtype,
                                  struct pz_error *err);
void pz_operand_select(struct pz_operand *operand, const struct pz_selection *selection);

/* Makes the volume hold exactly the result. */
enum pz_status pz_operand_settle(struct pz_operand *operand, struct pz_error *err);

#endif
