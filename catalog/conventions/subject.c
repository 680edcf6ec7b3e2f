#include "catalog/conventions/subject.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/grow.h"
#include "base/text.h"

void pz_subject_fail(struct pz_subject *subject, const struct pz_error *err)
{
    if (subject->failure.status == PZ_OK && !pz_status_rests_on_files(err->status))
        subject->failure = *err;
}

void pz_subject_set(struct pz_subject *subject, const char *key, json_t *value)
{
    json_t **keys = &subject->result->keys;

    *keys = *keys ? *keys : json_object();
    if (json_object_set_new(*keys, key, value) != 0)
        (void)pz_fail_memory(&subject->failure);
}

void pz_subject_note(struct pz_subject *subject, const char *format, ...)
{
    char text[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!json_object_get(subject->result->keys, "notes"))
        pz_subject_set(subject, "notes", json_array());
    json_t *notes = json_object_get(subject->result->keys, "notes");
    json_t *note = pz_text_json(text, strlen(text));
    bool is_new = true;
    for (size_t i = 0; i < json_array_size(notes); i++)
        is_new &= !json_equal(json_array_get(notes, i), note);
    if (is_new && json_array_append(notes, note) != 0)
        (void)pz_fail_memory(&subject->failure);
    json_decref(note);
}

/* Without a `path`, it is the subject's group. */
static const struct pz_attributed *hold(struct pz_subject *subject, struct pz_file *file,
                                        const char *path)
{
    struct pz_attributed *found;
    struct pz_error err;

    if (!PZ_GROW(subject->held, subject->held_capacity, subject->held_count + 1))
        (void)pz_fail_memory(&subject->failure);
    if (subject->failure.status != PZ_OK)
        return NULL;
    if ((path ? pz_path_attributes(subject->catalog, file, path, &found, &err)
              : pz_group_attributes(subject->catalog, subject->group, &found, &err)) != PZ_OK) {
        pz_subject_fail(subject, &err);
        return NULL;
    }
    subject->held[subject->held_count++] = found;
    pz_dependencies_merge(&subject->result->dependencies, &found->dependencies);
    return found->object.record.kind == PZ_RECORD_ABSENT ? NULL : found;
}

json_t *pz_subject_value(const struct pz_subject *subject)
{
    return subject->value ? json_loads(subject->value, JSON_DECODE_ANY, NULL)
                          : json_incref(json_object_get(subject->details, "value"));
}

json_t *pz_subject_group_attributes(struct pz_subject *subject)
{
    /* A group of a store can gain attributes, so there their absence is a dependency too. */
    if (!subject->parent &&
        (!subject->listing || subject->listing->has_attributes || subject->group->file->is_folder))
        subject->parent = hold(subject, NULL, NULL);
    return subject->parent ? subject->parent->attributes : NULL;
}

const struct pz_attributed *pz_subject_find(struct pz_subject *subject, struct pz_file *file,
                                            const char *format, ...)
{
    va_list arguments;
    char *path;

    va_start(arguments, format);
    int length = vasprintf(&path, format, arguments);
    va_end(arguments);
    if (length < 0) {
        (void)pz_fail_memory(&subject->failure);
        return NULL;
    }
    const struct pz_attributed *found = hold(subject, file, path);
    free(path);
    return found;
}

const struct pz_attributed *pz_subject_find_parent(struct pz_subject *subject,
                                                   const struct pz_place *place)
{
    int length = (int)(strrchr(place->path, '/') - place->path);

    return pz_subject_find(subject, place->file, "%.*s/", length, place->path);
}

struct pz_progression pz_subject_progression(struct pz_subject *subject,
                                             const struct pz_attributed *dataset)
{
    struct pz_progression progression = {0};
    struct pz_error err;

    if (dataset->object.record.kind == PZ_RECORD_DATASET &&
        pz_catalog_progression(subject->catalog, &dataset->object, &subject->result->dependencies,
                               &progression, &err) != PZ_OK)
        pz_subject_fail(subject, &err);
    return progression;
}

static json_t *unwrapped(json_t *value)
{
    while (json_array_size(value) == 1)
        value = json_array_get(value, 0);
    return value;
}

const char *pz_text_of(json_t *value)
{
    const char *text = json_string_value(unwrapped(value));

    return text ? text : "";
}

const char *pz_text_at(json_t *object, const char *key)
{
    return pz_text_of(json_object_get(object, key));
}

bool pz_number_of(json_t *value, double *out)
{
    const char *text = pz_text_of(value);
    char *end;

    if (json_is_number(unwrapped(value))) {
        *out = json_number_value(unwrapped(value));
        return true;
    }
    *out = strtod(text, &end);
    return end > text && !end[strspn(end, " ")] && isfinite(*out);
}
