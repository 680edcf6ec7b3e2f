/* All that is known about a dataset or a stack: for ls and check, and as the text of NAME.json. */
#ifndef PZ_CATALOG_DESCRIPTION_H
#define PZ_CATALOG_DESCRIPTION_H

#include "catalog/conventions/conventions.h"

/* It starts zeroed, and is for pz_description_clear() whatever happens. */
struct pz_description {
    /* Its record has a summary, and the array and `lossy` as opening the item showed them. */
    struct pz_object object;
    const char *error; /* why it cannot be read, or NULL */
    json_t *json_keys; /* further keys for NAME.json, or NULL */
    bool is_stack;
    struct pz_dataset *dataset;

    /* Only if all parts of the record were wanted: */
    json_t *json;      /* the object of NAME.json */
    const char *value; /* the text of a "value" that it lacks, or NULL */
    struct pz_interpretation interpretation;
};

/* `wanted` is 0, or PZ_WANT_ALL. */
enum pz_status pz_item_description(const struct pz_group *group, const struct pz_item *item,
                                   unsigned wanted, struct pz_description *out,
                                   struct pz_error *err);
void pz_description_clear(struct pz_description *description);
/* A reference to `json`, with the value added. NULL when out of memory. */
json_t *pz_description_json(const struct pz_description *description);

struct pz_described_text {
    char *bytes; /* for free() */
    size_t length;
    uint64_t stamp; /* changes with the text, if that of pz_item_facts() does not */
};

/*
 * The text of NAME.json, or without `with_bytes` only its length and stamp. A listing remembers
 * those, and when one member after another is asked about, finds those of many at once.
 */
enum pz_status pz_item_describe(const struct pz_group *group, const struct pz_item *item,
                                bool with_bytes, struct pz_described_text *out,
                                struct pz_error *err);

/* Finds those of the next `count` members of a listed group from `*next` on, and moves that. */
void pz_group_find_sizes(const struct pz_group *group, size_t *next, size_t count);

/*
 * For a dataset or a stack whose pz_item_facts() gave `stored`. It may wait for a worker. It
 * succeeds for a dataset that says nothing or cannot be read, unless trying again might help.
 * The caller drops `out->fields` with json_decref().
 */
enum pz_status pz_item_meaning(const struct pz_group *group, const struct pz_item *item,
                               const struct pz_array *stored, struct pz_meaning *out,
                               struct pz_error *err);

/* An object with one key to a line, for free(). NULL when out of memory. */
char *pz_json_text(json_t *object);

#endif
