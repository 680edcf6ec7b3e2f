#include "store/dependencies.h"

#include <stdlib.h>

#include "base/table.h"

static int compare(const void *left, const void *right)
{
    const struct pz_basis_item *a = left, *b = right;
    int order = strcmp(a->path, b->path);

    return order ? order : memcmp(&a->version, &b->version, sizeof a->version);
}

static void drop_repeats(struct pz_basis *basis)
{
    size_t kept = 0;

    if (basis->count > 1)
        qsort(basis->items, basis->count, sizeof *basis->items, compare);
    for (size_t i = 0; i < basis->count; i++) {
        if (kept > 0 && compare(&basis->items[kept - 1], &basis->items[i]) == 0)
            free(basis->items[i].path);
        else
            basis->items[kept++] = basis->items[i];
    }
    basis->count = kept;
}

/* Thousands of mappings often name a few files, so repeats go before the array grows. */
static bool make_room(struct pz_basis *basis)
{
    if (basis->count < basis->capacity)
        return true;
    drop_repeats(basis);
    if (2 * basis->count < basis->capacity)
        return true;

    size_t capacity = 2 * basis->capacity + 1;
    struct pz_basis_item *items = reallocarray(basis->items, capacity, sizeof *items);
    if (!items)
        return false;
    basis->items = items;
    basis->capacity = capacity;
    return true;
}

void pz_basis_add(struct pz_basis *basis, const char *path, const struct pz_version *version)
{
    char *copy = make_room(basis) ? strdup(path) : NULL;

    if (copy)
        basis->items[basis->count++] = (struct pz_basis_item){copy, *version};
    else
        basis->unsure = true;
}

void pz_basis_merge(struct pz_basis *basis, const struct pz_basis *other)
{
    for (size_t i = 0; i < other->count; i++)
        pz_basis_add(basis, other->items[i].path, &other->items[i].version);
    basis->unsure |= other->unsure;
}

void pz_basis_clear(struct pz_basis *basis)
{
    for (size_t i = 0; i < basis->count; i++)
        free(basis->items[i].path);
    free(basis->items);
    *basis = (struct pz_basis){0};
}

uint64_t pz_basis_seal(struct pz_basis *basis)
{
    uint64_t stamp = 0;

    drop_repeats(basis);
    for (size_t i = 0; i < basis->count; i++) {
        const struct pz_basis_item *item = &basis->items[i];
        basis->torn |= i > 0 && strcmp(item[-1].path, item->path) == 0;
        stamp = pz_hash(pz_hash_text(stamp, item->path), &item->version, sizeof item->version);
    }
    basis->unsure |= basis->torn;
    return stamp;
}
