/* Arrays that grow. */
#ifndef PZ_BASE_GROW_H
#define PZ_BASE_GROW_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* `items` is the address of the array's pointer. */
static inline bool pz_grow(void *items, size_t *capacity, size_t count, size_t item_bytes)
{
    if (count <= *capacity)
        return true;
    size_t larger = count > 2 * *capacity ? count : 2 * *capacity;
    void *array;
    memcpy(&array, items, sizeof array);
    if (!(array = reallocarray(array, larger, item_bytes)))
        return false;
    memcpy(items, &array, sizeof array);
    *capacity = larger;
    return true;
}

/*
 * Makes room for `count` items in an array that starts as NULL with a capacity of 0, and is for
 * free(). False, with nothing changed, when out of memory.
 */
#define PZ_GROW(items, capacity, count)                                                            \
    pz_grow(&(items), &(capacity), count, sizeof(__typeof__(*(items))))

#endif
