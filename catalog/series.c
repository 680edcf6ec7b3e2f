/* Which members of a group look like a numbered series. */
#include <ctype.h>
#include <stdlib.h>

#include "base/text.h"
#include "catalog/stack.h"

enum { DIGITS_MAX = 18 };

struct numbered {
    const struct pz_record *member;
    size_t stem; /* the length of the name without its last digits */
    uint64_t number;
    bool padded;
};

static bool split(const struct pz_record *member, struct numbered *out)
{
    const char *name = member->name;
    size_t length = strlen(name), stem = length;
    while (stem > 0 && isdigit((unsigned char)name[stem - 1]))
        stem--;
    if (member->kind == PZ_RECORD_GROUP || stem == length || length - stem > DIGITS_MAX)
        return false;
    *out = (struct numbered){member, stem, strtoull(name + stem, NULL, 10),
                             name[stem] == '0' && length - stem > 1};
    return true;
}

static int by_stem(const struct numbered *a, const struct numbered *b)
{
    if (a->stem != b->stem)
        return a->stem < b->stem ? -1 : 1;
    return memcmp(a->member->name, b->member->name, a->stem);
}

static int by_stem_and_number(const void *a, const void *b)
{
    const struct numbered *x = a, *y = b;
    int order = by_stem(x, y);
    return order ? order : (x->number > y->number) - (x->number < y->number);
}

/*
 * A skipped number makes a stack unreadable, so names may skip only if they are plainly a counter:
 * padded with zeros, and mostly there. run_2019, run_2021 and step_000, step_100 are just names.
 */
static bool is_series(const struct numbered *items, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (items[i].number == items[i - 1].number)
            return false;
    /* A detector's short run has one file, and should open under the same name as a long one. */
    if (count == 1)
        return items->padded && items->number <= 1 && *items->member->target_file;
    uint64_t skipped = items[count - 1].number - items[0].number + 1 - count;
    return skipped == 0 || (items->padded && skipped <= count);
}

static bool make_series(const struct numbered *items, size_t count, struct pz_series *out)
{
    const char *name = items->member->name;
    bool parted = items->stem == 0 || strchr("_-. ", name[items->stem - 1]);
    out->name = pz_text_format("%.*s%sstack", (int)items->stem, name, parted ? "" : "_");
    out->parts = calloc(count, sizeof *out->parts);
    out->numbers = calloc(count, sizeof *out->numbers);
    if (!out->name || !out->parts || !out->numbers)
        return false;
    for (; out->count < count; out->count++) {
        out->numbers[out->count] = items[out->count].number;
        out->parts[out->count] = strdup(items[out->count].member->name);
        if (!out->parts[out->count])
            return false;
    }
    return true;
}

enum pz_status pz_series_find(const struct pz_members *members, struct pz_series **out,
                              size_t *count, struct pz_error *err)
{
    struct numbered *items = calloc(members->count + 1, sizeof *items);
    if (!items)
        return pz_fail_memory(err);
    size_t item_count = 0, found = 0;
    for (size_t i = 0; i < members->count; i++)
        item_count += split(&members->items[i], &items[item_count]);
    qsort(items, item_count, sizeof *items, by_stem_and_number);

    struct pz_series *series = calloc(item_count + 1, sizeof *series);
    bool ok = series != NULL;
    for (size_t first = 0, end = 0; ok && first < item_count; first = end) {
        while (end < item_count && by_stem(&items[first], &items[end]) == 0)
            end++;
        if (is_series(items + first, end - first))
            ok = make_series(items + first, end - first, &series[found++]);
    }
    free(items);
    if (!ok) {
        pz_series_free(series, found);
        return pz_fail_memory(err);
    }
    *out = series;
    *count = found;
    return PZ_OK;
}

void pz_series_free(struct pz_series *series, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t part = 0; part < series[i].count; part++)
            free(series[i].parts[part]);
        free(series[i].parts);
        free(series[i].numbers);
        free(series[i].name);
    }
    free(series);
}
