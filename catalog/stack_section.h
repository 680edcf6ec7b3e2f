/*
 * Consecutive members of a long stack, kept as their records until one of them is read. A record
 * takes about 100 bytes, and an opened dataset 2.7 KB.
 */
#ifndef PZ_CATALOG_STACK_SECTION_H
#define PZ_CATALOG_STACK_SECTION_H

#include "catalog/records.h"
#include "volume/mosaic/mosaic.h"

/* Shows `array` of `volume` in a stack, from `start` on along the stack's first axis. */
enum pz_status pz_stack_place(struct pz_mosaic *stack, uint64_t start, bool new_axis,
                              struct pz_volume *volume, const struct pz_array *array,
                              struct pz_error *err);

/*
 * Adds a member to the list of a section. Its record has the storage and is not indirect, so it
 * opens again from that alone. `shown` is the part that the stack shows, from `start` in the
 * section.
 */
void pz_stack_section_put(struct pz_wire_writer *members, const struct pz_object *member,
                          const struct pz_array *shown, uint64_t start);

/* The volume of such a list, which is copied. Its `table_bytes` is what it takes once it is read.
 */
enum pz_status pz_stack_section_new(struct pz_source *source, const struct pz_wire_writer *members,
                                    const struct pz_array *array, struct pz_volume **out,
                                    struct pz_error *err);

#endif
