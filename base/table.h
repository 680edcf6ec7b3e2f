/* A hash table whose links are embedded in its items. The caller locks, and compares keys. */
#ifndef PZ_BASE_TABLE_H
#define PZ_BASE_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The same on every run. Pass one result as the next `seed` to hash several things. */
uint64_t pz_hash(uint64_t seed, const void *bytes, size_t length);
uint64_t pz_hash_text(uint64_t seed, const char *text);

struct pz_table_link {
    struct pz_table_link *next;
    uint64_t hash;
};

/* Starts zeroed. Adding cannot fail: without memory to grow, the table only gets slower. */
struct pz_table {
    struct pz_table_link **buckets;
    size_t mask, count;
    struct pz_table_link *only_bucket;
};

void pz_table_add(struct pz_table *table, struct pz_table_link *link, uint64_t hash);
void pz_table_remove(struct pz_table *table, struct pz_table_link *link);
/* Empties it, passing each item to `dispose` unless that is NULL. */
void pz_table_clear(struct pz_table *table, void (*dispose)(struct pz_table_link *));
/* Calls `visit` for every item. It may remove that item, but must add none. */
void pz_table_visit(struct pz_table *table, void (*visit)(struct pz_table_link *, void *),
                    void *arg);

/* The next item with this hash: the first if `after` is NULL. */
struct pz_table_link *pz_table_next(struct pz_table *table, uint64_t hash,
                                    const struct pz_table_link *after);

#define PZ_TABLE_EACH(link, table, hash)                                                           \
    for (struct pz_table_link * (link) = pz_table_next(table, hash, NULL); (link);                 \
         (link) = pz_table_next(table, hash, link))

#endif
