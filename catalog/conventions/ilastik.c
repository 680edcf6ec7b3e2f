/*
 * axistags, which ilastik takes from VIGRA: JSON text with a key and a resolution for each axis, in
 * the stored order. A resolution of 0 is unknown. Newer releases add axis_units, also as JSON text.
 */
#include "catalog/conventions/subject.h"

/* A new reference. In a format whose attributes are JSON, it need not be wrapped in text. */
static json_t *parsed(json_t *value)
{
    return json_is_object(value) ? json_incref(value) : json_loads(pz_text_of(value), 0, NULL);
}

void pz_read_axistags(struct pz_subject *subject)
{
    json_t *attribute = json_object_get(subject->attributes, "axistags"), *tag;
    size_t axis;

    if (!attribute)
        return;
    json_t *tags = parsed(attribute), *list = json_object_get(tags, "axes");
    json_t *units = parsed(json_object_get(subject->attributes, "axis_units"));
    bool is_sound = json_is_array(list) && json_array_size(list) == subject->meaning->array.rank;
    json_array_foreach (list, axis, tag) {
        const char *key = pz_text_at(tag, "key");
        is_sound &= *key != '\0';
        for (size_t earlier = 0; is_sound && earlier < axis && *key != '?'; earlier++)
            is_sound = strcmp(key, pz_text_at(json_array_get(list, earlier), "key")) != 0;
    }
    if (!is_sound)
        pz_subject_note(subject, "axistags is ignored: it is not JSON with one key for each axis");

    json_array_foreach (is_sound ? list : NULL, axis, tag) {
        const char *key = pz_text_at(tag, "key");
        double resolution;
        if (*key != '?')
            pz_subject_set_name(subject, (unsigned)axis, key);
        if (pz_number_of(json_object_get(tag, "resolution"), &resolution) && resolution > 0)
            pz_subject_set_spacing(subject, (unsigned)axis, resolution, pz_text_at(units, key));
    }
    json_decref(tags);
    json_decref(units);
}
