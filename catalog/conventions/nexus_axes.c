/*
 * NeXus's NXdata. The group's `axes` names a dataset of coordinates, or ".", for each axis of its
 * `signal`. Older files, and Data Exchange, have `axes` on the dataset, as one text: "theta:y:x".
 */
#include <stdio.h>

#include "catalog/conventions/subject.h"

enum { NAME_ROOM = 256 };

struct names {
    size_t count; /* may pass PZ_RANK_MAX, where the rest are left out */
    char items[PZ_RANK_MAX][NAME_ROOM];
};

static void add_name(struct names *names, const char *text, size_t length)
{
    if (names->count < PZ_RANK_MAX)
        snprintf(names->items[names->count], NAME_ROOM, "%.*s", (int)length, text);
    names->count++;
}

static const struct pz_attributed *find_sibling(struct pz_subject *subject, const char *name)
{
    const struct pz_place *group = subject->group;

    return pz_subject_find(subject, group->file, "%s/%s", group->path, name);
}

static void split_names(struct pz_subject *subject, json_t *axes, struct names *out)
{
    static const char separators[] = ":,[] ";
    const char *text = json_string_value(axes);
    json_t *item;
    size_t i;

    out->count = 0;
    json_array_foreach (axes, i, item)
        if (json_array_size(axes) > 1)
            add_name(out, pz_text_of(item), strlen(pz_text_of(item)));
    /* One text may be one name, even with spaces in it. */
    const char *whole = pz_text_of(axes);
    if (*whole && strcmp(whole, ".") != 0 && find_sibling(subject, whole)) {
        add_name(out, whole, strlen(whole));
        return;
    }
    /* A list of names of one letter each arrives as one text, such as "zyx". */
    if (text && strlen(text) == subject->meaning->array.rank && !strpbrk(text, separators)) {
        for (; *text; text++)
            add_name(out, text, 1);
        return;
    }
    for (text = whole; *(text += strspn(text, separators));) {
        size_t length = strcspn(text, separators);
        add_name(out, text, length);
        text += length;
    }
}

/* A histogram's coordinates are the edges of its bins, and so one more. */
static bool fits(const struct pz_record *coordinates, uint64_t extent)
{
    const struct pz_array *array = &coordinates->array;

    return !coordinates->has_array || (array->rank ? array->shape[0] : 1) - extent <= 1;
}

/* `group` has the attributes of an NXdata group that promises the coordinates, or is NULL. */
static void read_axis(struct pz_subject *subject, json_t *group, const char *name, unsigned axis)
{
    const struct pz_array *array = &subject->meaning->array;
    const struct pz_attributed *found = find_sibling(subject, name);
    char key[NAME_ROOM + sizeof "_indices"];
    double index;

    if (!found) {
        pz_subject_set_name(subject, axis, name);
        if (group)
            pz_subject_note(subject, "the axis %s gives no spacing: it cannot be found", name);
        return;
    }
    const struct pz_record *record = &found->object.record;
    /* Coordinates of several axes each have no spacing, and belong to no one axis. */
    if (record->has_array && record->array.rank > 1)
        return;
    snprintf(key, sizeof key, "%s_indices", name);
    if (pz_number_of(json_object_get(group, key), &index)) {
        if (index >= 0 && index < array->rank && fits(record, array->shape[(unsigned)index]))
            axis = (unsigned)index;
        else
            pz_subject_note(subject, "%s is ignored: it names no axis of that length", key);
    }
    if (fits(record, array->shape[axis])) {
        pz_subject_set_name(subject, axis, name);
        pz_subject_set_coordinates(subject, axis, found);
    } else {
        pz_subject_note(subject, "the axis %s is ignored: its length is not that of axis %u", name,
                        axis);
    }
}

static void read_axes(struct pz_subject *subject, json_t *group, json_t *axes)
{
    struct names names;

    split_names(subject, axes, &names);
    if (names.count == 0 || names.count > subject->meaning->array.rank) {
        pz_subject_note(subject, "axes is ignored: it is not a name for each axis");
        return;
    }
    for (unsigned axis = 0; axis < names.count; axis++)
        if (*names.items[axis] && strcmp(names.items[axis], ".") != 0)
            read_axis(subject, group, names.items[axis], axis);
}

static bool is_signal(struct pz_subject *subject, json_t *group)
{
    const char *name = subject->name, *signal = pz_text_at(group, "signal");
    json_t *others = json_object_get(group, "auxiliary_signals"), *other;
    size_t i, length = strlen(signal);
    double rank;

    json_array_foreach (others, i, other)
        if (strcmp(pz_text_of(other), name) == 0)
            return true;
    if (!*signal)
        return strcmp(name, "data") == 0 ||
               (pz_number_of(json_object_get(subject->attributes, "signal"), &rank) && rank == 1);
    return strcmp(pz_text_of(others), name) == 0 || strcmp(name, "errors") == 0 ||
           (strncmp(name, signal, length) == 0 &&
            (!name[length] || strcmp(name + length, "_errors") == 0));
}

void pz_read_nexus_axes(struct pz_subject *subject)
{
    const struct pz_array *array = &subject->meaning->array;
    json_t *group = array->rank > 0 ? pz_subject_group_attributes(subject) : NULL;
    json_t *shared = json_object_get(group, "axes");
    json_t *own = json_object_get(subject->attributes, "axes");

    /* Other communities use the word too, but do not say which dataset is the signal. */
    if (shared && (*pz_text_at(group, "NX_class") || *pz_text_at(group, "signal")) &&
        is_signal(subject, group))
        read_axes(subject, group, shared);
    else if (own && array->rank > 0)
        read_axes(subject, NULL, own);

    const char *interpretation = pz_text_at(subject->attributes, "interpretation");
    if (array->rank >= 3 && array->shape[array->rank - 1] == 3 &&
        strcmp(interpretation, "rgb-image") == 0)
        pz_subject_set_roles(subject, "yxs");
}
