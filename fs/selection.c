#include "fs/selection.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum item_kind { ITEM_INDEX, ITEM_SLICE, ITEM_ELLIPSIS, ITEM_NEW_AXIS };
enum { START, STOP, STEP, SLICE_PARTS };

/* What stands between two commas. An index is held as a start. */
struct item {
    enum item_kind kind;
    bool given[SLICE_PARTS];
    int64_t value[SLICE_PARTS];
};

/* The longest selection has an index and a `None` for each axis, and one ellipsis. */
enum { ITEMS_MAX = 2 * PZ_RANK_MAX + 1 };

struct clause {
    size_t count;
    struct item items[ITEMS_MAX];
};

#define refuse(err, ...) pz_fail(err, PZ_NOT_FOUND, __VA_ARGS__)

static void skip_spaces(const char **at)
{
    *at += strspn(*at, " ");
}

static bool take(const char **at, const char *word)
{
    size_t length = strlen(word);

    if (strncmp(*at, word, length) != 0)
        return false;
    *at += length;
    skip_spaces(at);
    return true;
}

/* A number too large for 64 bits saturates, which a slice then clips as Python would. */
static bool take_number(const char **at, int64_t *out)
{
    const char *digits = *at + (**at == '-' || **at == '+');
    char *end;

    if (!isdigit((unsigned char)*digits))
        return false;
    *out = strtoll(*at, &end, 10);
    if (*out == INT64_MIN)
        *out = -INT64_MAX;
    *at = end;
    skip_spaces(at);
    return true;
}

static bool ends_clause(const char *at)
{
    return strchr("@[]", *at); /* which finds the final zero too */
}

static bool take_item(const char **at, struct item *item)
{
    *item = (struct item){.kind = ITEM_INDEX};
    /* ".." stands for a colon, so only a run of exactly three dots is an ellipsis. */
    if (strspn(*at, ".") == 3 && take(at, "...")) {
        item->kind = ITEM_ELLIPSIS;
        return true;
    }
    if (take(at, "None") || take(at, "newaxis")) {
        item->kind = ITEM_NEW_AXIS;
        return true;
    }
    item->given[START] = take_number(at, &item->value[START]);
    for (int part = STOP; part < SLICE_PARTS && (take(at, ":") || take(at, "..")); part++) {
        item->kind = ITEM_SLICE;
        item->given[part] = take_number(at, &item->value[part]);
    }
    return item->kind == ITEM_SLICE || item->given[START];
}

static enum pz_status take_clause(const char **at, struct clause *clause, struct pz_error *err)
{
    skip_spaces(at);
    bool bracketed = take(at, "[");

    clause->count = 0;
    do {
        const char *start = *at;

        if (clause->count == ITEMS_MAX)
            return refuse(err, "too many indices");
        if (!take_item(at, &clause->items[clause->count++]) ||
            !(take(at, ",") || take(at, "_") || ends_clause(*at)))
            return refuse(err,
                          "expected an index, START:STOP:STEP, axes=, bin=, dims=, dtype=, field= "
                          "or spacing=, not \"%.*s\"",
                          (int)strcspn(start, ",@[]"), start);
    } while (!ends_clause(*at));
    return take(at, "]") == bracketed ? PZ_OK : refuse(err, "the brackets do not match");
}

static enum pz_status permute(const struct clause *clause, struct pz_selection *selection,
                              struct pz_error *err)
{
    const struct pz_selection before = *selection;
    int64_t rank = before.rank;
    bool named[PZ_RANK_MAX] = {false};

    if (clause->count != before.rank)
        return refuse(err, "axes= must name all %u axes, not %zu", before.rank, clause->count);
    for (size_t i = 0; i < clause->count; i++) {
        int64_t axis = clause->items[i].value[START];

        if (clause->items[i].kind != ITEM_INDEX || axis < -rank || axis >= rank)
            return refuse(err, "axes= takes numbers from 0 to %u", before.rank - 1);
        if (axis < 0)
            axis += rank;
        if (named[axis])
            return refuse(err, "axes= names axis %" PRId64 " twice", axis);
        named[axis] = true;
        selection->axes[i] = before.axes[axis];
    }
    return PZ_OK;
}

static void advance(struct pz_selection *selection, struct pz_select_axis axis, int64_t index)
{
    if (axis.source_axis != PZ_NEW_AXIS)
        selection->origin[axis.source_axis] += (uint64_t)(index * axis.step);
}

static int64_t clip_bound(const struct item *slice, int part, int64_t length, bool backwards)
{
    int64_t lowest = backwards ? -1 : 0;
    int64_t highest = length + lowest;
    int64_t bound = slice->value[part];

    if (!slice->given[part])
        return (part == START) == backwards ? highest : lowest;
    if (bound < 0)
        bound += length;
    return bound < lowest ? lowest : bound > highest ? highest : bound;
}

static enum pz_status append(struct pz_selection *selection, struct pz_select_axis axis,
                             struct pz_error *err)
{
    if (selection->rank == PZ_RANK_MAX)
        return refuse(err, "the result has more than %d axes", PZ_RANK_MAX);
    selection->axes[selection->rank++] = axis;
    return PZ_OK;
}

static enum pz_status append_slice(struct pz_selection *selection, struct pz_select_axis axis,
                                   const struct item *slice, struct pz_error *err)
{
    int64_t step = slice->given[STEP] ? slice->value[STEP] : 1;
    if (step == 0)
        return refuse(err, "a slice's step cannot be zero");

    int64_t start = clip_bound(slice, START, (int64_t)axis.count, step < 0);
    int64_t stop = clip_bound(slice, STOP, (int64_t)axis.count, step < 0);
    int64_t distance = step < 0 ? start - stop : stop - start;

    axis.count = distance > 0 ? (uint64_t)((distance - 1) / llabs(step) + 1) : 0;
    if (axis.count > 0)
        advance(selection, axis, start);
    axis.step = step;
    return append(selection, axis, err);
}

static enum pz_status fix_index(struct pz_selection *selection, struct pz_select_axis axis,
                                unsigned number, int64_t index, struct pz_error *err)
{
    int64_t length = (int64_t)axis.count;

    if (index < -length || index >= length)
        return refuse(err, "index %" PRId64 " is outside axis %u, whose length is %" PRId64, index,
                      number, length);
    advance(selection, axis, index < 0 ? index + length : index);
    return PZ_OK;
}

static unsigned count_items(const struct clause *clause, enum item_kind kind)
{
    unsigned count = 0;

    for (size_t i = 0; i < clause->count; i++)
        count += clause->items[i].kind == kind;
    return count;
}

static enum pz_status subscript(const struct clause *clause, struct pz_selection *selection,
                                struct pz_error *err)
{
    const struct pz_selection before = *selection;
    unsigned indexed = count_items(clause, ITEM_INDEX) + count_items(clause, ITEM_SLICE);
    unsigned next = 0;

    if (count_items(clause, ITEM_ELLIPSIS) > 1)
        return refuse(err, "\"...\" may appear only once");
    if (indexed > before.rank)
        return refuse(err, "%u indices are too many for %u axes", indexed, before.rank);

    selection->rank = 0;
    for (const struct item *item = clause->items; item < clause->items + clause->count; item++) {
        switch (item->kind) {
        case ITEM_INDEX:
            PZ_TRY(fix_index(selection, before.axes[next], next, item->value[START], err));
            next++;
            break;
        case ITEM_SLICE:
            PZ_TRY(append_slice(selection, before.axes[next++], item, err));
            break;
        case ITEM_ELLIPSIS:
            for (unsigned i = indexed; i < before.rank; i++)
                PZ_TRY(append(selection, before.axes[next++], err));
            break;
        case ITEM_NEW_AXIS:
            PZ_TRY(append(selection, (struct pz_select_axis){PZ_NEW_AXIS, 1, 1}, err));
            break;
        }
    }
    while (next < before.rank)
        PZ_TRY(append(selection, before.axes[next++], err));
    return PZ_OK;
}

enum pz_status pz_selection_parse(const char **at, bool permutes, const struct pz_array *array,
                                  struct pz_selection *out, struct pz_error *err)
{
    struct clause clause;

    PZ_TRY(take_clause(at, &clause, err));
    pz_selection_all(array, out);
    return permutes ? permute(&clause, out, err) : subscript(&clause, out, err);
}

void pz_selection_compose(struct pz_selection *first, const struct pz_selection *second)
{
    const struct pz_selection before = *first;

    for (unsigned axis = 0; axis < before.rank; axis++)
        advance(first, before.axes[axis], (int64_t)second->origin[axis]);
    first->rank = second->rank;
    for (unsigned i = 0; i < second->rank; i++) {
        struct pz_select_axis axis = second->axes[i];
        if (axis.source_axis != PZ_NEW_AXIS) {
            axis.step = axis.count > 1 ? axis.step * before.axes[axis.source_axis].step : 1;
            axis.source_axis = before.axes[axis.source_axis].source_axis;
        }
        first->axes[i] = axis;
    }
}
