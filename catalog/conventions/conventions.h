/* Finds what a dataset means, by trying every convention that pzfs knows. */
#ifndef PZ_CATALOG_CONVENTIONS_CONVENTIONS_H
#define PZ_CATALOG_CONVENTIONS_CONVENTIONS_H

#include "catalog/meaning.h"

struct pz_interpretation {
    struct pz_meaning meaning;
    bool says_anything; /* the meaning is more than the stored array */
    json_t *keys;       /* for NAME.json: "notes", and a "value" that replaces the stored one */
    struct pz_dependencies dependencies; /* files other than the item's own */
};

/*
 * Interprets a dataset or a stack, of which `stored` is the array. `described` is the object of
 * its NAME.json so far; it may be NULL unless pz_item_needs_record(). `value` is the text of a
 * "value" that it lacks, or NULL. `out` starts zeroed, and is for pz_interpretation_clear()
 * whatever happens.
 */
enum pz_status pz_interpret(const struct pz_group *group, const struct pz_item *item,
                            const struct pz_array *stored, json_t *described, const char *value,
                            struct pz_interpretation *out, struct pz_error *err);
void pz_interpretation_clear(struct pz_interpretation *interpretation);

/* Adds it to the object of NAME.json. Returns 0, or -1 when out of memory. */
int pz_interpretation_to_json(const struct pz_interpretation *interpretation,
                              const struct pz_array *stored, json_t *json);

/* Whether a link in this group may mean more than its target does. */
bool pz_group_gives_meaning(const struct pz_group *group);

/* Whether a dataset's attributes or details can bear on its meaning. */
static inline bool pz_item_needs_record(const struct pz_item *item)
{
    return item->object.record.has_attributes || item->object.record.array.dtype.kind == PZ_RECORD;
}

#endif
