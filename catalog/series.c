#include "catalog/series.h"

#include <ctype.h>

#include "base/grow.h"
#include "base/text.h"

enum { DIGITS_MAX = 18 }; /* any such number fits 63 bits */

void pz_stack_shape_add(struct pz_stack_shape *shape, uint64_t position,
                        const struct pz_array *array, uint64_t signature)
{
    const struct pz_array *model = &shape->model;

    shape->span = position + 1;
    shape->steady = shape->reached > 0 && !shape->uneven;
    if (!array)
        return;
    if (shape->reached++ == 0) {
        shape->model = *array;
        shape->signature = signature;
    }
    shape->misfit |=
        array->rank == 0 || array->rank != model->rank ||
        !pz_dtype_equal(array->dtype, model->dtype) ||
        !pz_signatures_match(signature, shape->signature) ||
        memcmp(array->shape + 1, model->shape + 1, (array->rank - 1) * sizeof *array->shape) != 0;
    shape->uneven |= array->shape[0] != model->shape[0];
    if (!pz_add(shape->lengths, array->shape[0], &shape->lengths))
        shape->lengths = UINT64_MAX;
}

bool pz_stack_has_new_axis(const struct pz_stack_shape *shape)
{
    return shape->model.rank == 2 && !shape->uneven;
}

struct pz_array pz_stacked(const struct pz_array *model, bool new_axis, uint64_t length)
{
    struct pz_array array = *model;

    if (new_axis)
        array = (struct pz_array){model->dtype, 3, {0, model->shape[0], model->shape[1]}};
    array.shape[0] = length;
    return array;
}

enum pz_status pz_stack_array(const struct pz_stack_shape *shape, struct pz_array *out,
                              struct pz_error *err)
{
    bool new_axis = pz_stack_has_new_axis(shape);
    uint64_t length = shape->span, holes = shape->span - shape->reached;

    if (shape->misfit || shape->reached == 0)
        return pz_fail(err, PZ_UNSUPPORTED,
                       "the members are not arrays of one type and frame shape");
    if (!new_axis && !pz_add(shape->lengths, pz_mul_capped(holes, shape->model.shape[0]), &length))
        length = UINT64_MAX;
    *out = pz_stacked(&shape->model, new_axis, length);
    return pz_array_check(out, err);
}

static size_t stem_length(const char *name)
{
    size_t length = strlen(name);

    while (length > 0 && isdigit((unsigned char)name[length - 1]))
        length--;
    return length;
}

uint64_t pz_series_number(const char *name)
{
    return strtoull(name + stem_length(name), NULL, 10);
}

struct numbered {
    const char *name; /* with which its record starts */
    uint64_t number;
    uint32_t member, stem;
};

static struct pz_record record_of(struct pz_wire_reader records, const char *name)
{
    struct pz_record record;

    records.left -= (size_t)((const uint8_t *)name - records.next);
    records.next = (const uint8_t *)name;
    pz_record_take(&records, &record);
    return record;
}

static int by_stem(const struct numbered *a, const struct numbered *b)
{
    if (a->stem != b->stem)
        return a->stem < b->stem ? -1 : 1;
    return memcmp(a->name, b->name, a->stem);
}

static int by_stem_and_number(const void *a, const void *b)
{
    const struct numbered *x = a, *y = b;
    int order = by_stem(x, y);

    return order ? order : (x->number > y->number) - (x->number < y->number);
}

/* False if the members are no series, or if their records show that they form no stack. */
static bool examine(struct pz_wire_reader records, const struct numbered *items,
                    struct pz_series *series)
{
    const char *digits = items->name + items->stem;
    bool padded = digits[0] == '0' && digits[1];
    size_t count = series->count;
    struct pz_stack_shape shape = {0};
    struct pz_array array;
    struct pz_error ignored;

    for (size_t i = 0; i < count; i++) {
        struct pz_record record = record_of(records, items[i].name);
        if (i > 0 && items[i].number == items[i - 1].number)
            return false;
        series->in_other_files |= *record.target_file != '\0';
        if (record.kind == PZ_RECORD_DATASET && !record.indirect)
            pz_stack_shape_add(&shape, items[i].number - items->number, &record.array,
                               record.type_signature);
    }
    /* A detector's short run has one file, and should open under the same name as a long one. */
    if (count == 1)
        return padded && items->number <= 1 && series->in_other_files;
    /*
     * A skipped number makes a stack unreadable, so only a plain counter may skip: padded with
     * zeros, and mostly there. run_2019, run_2021 and step_000, step_100 are just names.
     */
    uint64_t skipped = items[count - 1].number - items->number + 1 - count;
    if (shape.misfit || skipped > (padded ? count : 0))
        return false;
    if (shape.reached < count)
        return true;
    if (pz_stack_array(&shape, &array, &ignored) != PZ_OK)
        return false;
    series->is_plain = true;
    series->new_axis = pz_stack_has_new_axis(&shape);
    series->length = array.shape[0];
    return true;
}

/* False when out of memory. */
static bool add_series(struct pz_wire_reader records, const struct numbered *items, size_t count,
                       struct pz_series_list *out)
{
    size_t capacity = 0;

    if (!(out->members = calloc(count + 1, sizeof *out->members)))
        return false;
    for (size_t first = 0, end = 0; first < count; first = end) {
        const struct numbered *item = &items[first];
        for (; end < count && by_stem(item, &items[end]) == 0; end++)
            out->members[end] = items[end].member;
        struct pz_series series = {.members = out->members + first, .count = end - first};
        if (!examine(records, item, &series))
            continue;
        bool parted = item->stem == 0 || strchr("_-. ", item->name[item->stem - 1]);
        if (!PZ_GROW(out->items, capacity, out->count + 1) ||
            !(series.name = pz_text_format("%.*s%s" PZ_STACK_SUFFIX, (int)item->stem, item->name,
                                           parted ? "" : "_")))
            return false;
        out->items[out->count++] = series;
        out->bytes += strlen(series.name) + 1;
    }
    out->bytes += capacity * sizeof *out->items + count * sizeof *out->members;
    return true;
}

enum pz_status pz_series_find(struct pz_wire_reader records, const uint32_t *offsets, size_t count,
                              struct pz_series_list *out, struct pz_error *err)
{
    struct numbered *items = calloc(count + 1, sizeof *items);
    size_t found = 0;

    if (!items)
        return pz_fail_memory(err);
    for (uint32_t i = 0; i < count; i++) {
        const char *name = (const char *)records.next + offsets[i];
        size_t stem = stem_length(name), digits = strlen(name + stem);
        if (digits > 0 && digits <= DIGITS_MAX && record_of(records, name).kind != PZ_RECORD_GROUP)
            items[found++] = (struct numbered){name, pz_series_number(name), i, (uint32_t)stem};
    }
    qsort(items, found, sizeof *items, by_stem_and_number);
    bool added = add_series(records, items, found, out);
    free(items);
    return added ? PZ_OK : pz_fail_memory(err);
}

void pz_series_list_clear(struct pz_series_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].name);
    free(list->items);
    free(list->members);
}
