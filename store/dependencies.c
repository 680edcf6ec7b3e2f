#include "store/dependencies.h"

#include <stdlib.h>

#include "base/grow.h"
#include "base/table.h"

static int compare(const void *left, const void *right)
{
    const struct pz_dependency *a = left, *b = right;
    int order = strcmp(a->path, b->path);

    return order ? order : memcmp(&a->version, &b->version, sizeof a->version);
}

static void drop_repeats(struct pz_dependencies *dependencies)
{
    size_t kept = 0;

    if (dependencies->count > 1)
        qsort(dependencies->items, dependencies->count, sizeof *dependencies->items, compare);
    for (size_t i = 0; i < dependencies->count; i++) {
        if (kept > 0 && compare(&dependencies->items[kept - 1], &dependencies->items[i]) == 0)
            free(dependencies->items[i].path);
        else
            dependencies->items[kept++] = dependencies->items[i];
    }
    dependencies->count = kept;
}

/* Thousands of mappings often name a few files, so repeats go before the array grows. */
static bool make_room(struct pz_dependencies *dependencies)
{
    if (dependencies->count < dependencies->capacity)
        return true;
    drop_repeats(dependencies);
    /* Half of it must be free, or the next few additions would sort it again. */
    return PZ_GROW(dependencies->items, dependencies->capacity, 2 * dependencies->count + 1);
}

void pz_dependencies_put(struct pz_dependencies *dependencies, const struct pz_dependency *item)
{
    struct pz_dependency copy = *item;

    if (make_room(dependencies) && (copy.path = strdup(item->path)))
        dependencies->items[dependencies->count++] = copy;
    else
        dependencies->unsure = true;
}

void pz_dependencies_add(struct pz_dependencies *dependencies, const char *path,
                         const struct pz_version *version)
{
    pz_dependencies_put(dependencies, &(struct pz_dependency){(char *)path, *version, NULL});
}

void pz_dependencies_merge(struct pz_dependencies *dependencies,
                           const struct pz_dependencies *other)
{
    for (size_t i = 0; i < other->count; i++)
        pz_dependencies_put(dependencies, &other->items[i]);
    dependencies->unsure |= other->unsure;
}

void pz_dependencies_clear(struct pz_dependencies *dependencies)
{
    for (size_t i = 0; i < dependencies->count; i++)
        free(dependencies->items[i].path);
    free(dependencies->items);
    *dependencies = (struct pz_dependencies){0};
}

uint64_t pz_dependencies_seal(struct pz_dependencies *dependencies)
{
    uint64_t stamp = 0;

    drop_repeats(dependencies);
    for (size_t i = 0; i < dependencies->count; i++) {
        const struct pz_dependency *item = &dependencies->items[i];
        dependencies->torn |= i > 0 && strcmp(item[-1].path, item->path) == 0;
        stamp = pz_hash(pz_hash_text(stamp, item->path), &item->version, sizeof item->version);
    }
    dependencies->unsure |= dependencies->torn;
    return stamp;
}
