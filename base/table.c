#include "base/table.h"

#include <stdlib.h>

#include "base/arith.h"

/* A bijection, so inputs that differ in one word never collide. */
static uint64_t mix(uint64_t x)
{
    x = (x ^ x >> 32) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9;
    return x ^ x >> 32;
}

uint64_t pz_hash(uint64_t seed, const void *bytes, size_t length)
{
    const uint8_t *at = bytes;
    uint64_t hash = mix(seed + 1) + length;
    uint64_t tail = 0;

    for (; length >= 8; at += 8, length -= 8)
        hash = mix(hash) ^ pz_load_le64(at);
    memcpy(&tail, at, length);
    return mix(mix(hash) ^ tail);
}

uint64_t pz_hash_text(uint64_t seed, const char *text)
{
    return pz_hash(seed, text, strlen(text));
}

static struct pz_table_link **bucket_of(struct pz_table *table, uint64_t hash)
{
    return table->buckets ? &table->buckets[hash & table->mask] : &table->only_bucket;
}

static void push(struct pz_table *table, struct pz_table_link *link)
{
    struct pz_table_link **bucket = bucket_of(table, link->hash);

    link->next = *bucket;
    *bucket = link;
    table->count++;
}

static struct pz_table_link *pop(struct pz_table *table, size_t index)
{
    struct pz_table_link **bucket = bucket_of(table, index);
    struct pz_table_link *link = *bucket;

    if (link)
        *bucket = link->next;
    return link;
}

static void grow(struct pz_table *table)
{
    size_t size = 4 * (table->mask + 1);
    struct pz_table larger = {.buckets = calloc(size, sizeof(void *)), .mask = size - 1};

    if (!larger.buckets)
        return;
    for (size_t i = 0; i <= table->mask; i++)
        for (struct pz_table_link *link; (link = pop(table, i));)
            push(&larger, link);
    free(table->buckets);
    *table = larger;
}

void pz_table_add(struct pz_table *table, struct pz_table_link *link, uint64_t hash)
{
    if (table->count > table->mask + 3)
        grow(table);
    link->hash = hash;
    push(table, link);
}

void pz_table_remove(struct pz_table *table, struct pz_table_link *link)
{
    struct pz_table_link **at = bucket_of(table, link->hash);

    while (*at != link)
        at = &(*at)->next;
    *at = link->next;
    table->count--;
}

void pz_table_visit(struct pz_table *table, void (*visit)(struct pz_table_link *, void *),
                    void *arg)
{
    for (size_t i = 0; i <= table->mask; i++)
        for (struct pz_table_link *link = *bucket_of(table, i), *next; link; link = next) {
            next = link->next;
            visit(link, arg);
        }
}

void pz_table_clear(struct pz_table *table, void (*dispose)(struct pz_table_link *))
{
    for (size_t i = 0; dispose && i <= table->mask; i++)
        for (struct pz_table_link *link; (link = pop(table, i));)
            dispose(link);
    free(table->buckets);
    *table = (struct pz_table){0};
}

struct pz_table_link *pz_table_next(struct pz_table *table, uint64_t hash,
                                    const struct pz_table_link *after)
{
    struct pz_table_link *link = after ? after->next : *bucket_of(table, hash);

    while (link && link->hash != hash)
        link = link->next;
    return link;
}
