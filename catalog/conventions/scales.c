/*
 * The HDF5 Dimension Scale Specification, on which netCDF-4 builds its dimensions and coordinates.
 * The format turns the references in DIMENSION_LIST into the paths under "dimension_scales".
 */
#include <inttypes.h>

#include "catalog/conventions/subject.h"

/* Each axis may have any number, and each costs a request. */
enum { SCALES_TRIED_MAX = 4 };

static void read_labels(struct pz_subject *subject, json_t *labels)
{
    bool is_sound = json_array_size(labels) == subject->meaning->array.rank;
    json_t *label;
    size_t axis;

    json_array_foreach (labels, axis, label)
        is_sound &= json_is_string(label);
    if (!is_sound) {
        pz_subject_note(subject, "DIMENSION_LABELS is ignored: it is not a text for each axis");
        return;
    }
    json_array_foreach (labels, axis, label)
        pz_subject_set_name(subject, (unsigned)axis, pz_text_of(label));
}

static void read_scale(struct pz_subject *subject, unsigned axis, const char *path)
{
    const struct pz_attributed *scale =
        *path == '/' ? pz_subject_find(subject, subject->object->place.file, "%s", path) : NULL;

    if (!scale) {
        pz_subject_note(subject, "a dimension scale of axis %u is ignored: it cannot be found",
                        axis);
        return;
    }
    const struct pz_record *record = &scale->object.record;
    const char *name = pz_text_at(scale->attributes, "NAME");
    uint64_t extent = subject->meaning->array.shape[axis];

    pz_subject_set_name(subject, axis,
                        *name && !record->is_placeholder ? name : strrchr(path, '/') + 1);
    if (record->is_placeholder || !record->has_array || record->array.rank != 1)
        return;
    /* In netCDF, a variable may lag behind an unlimited dimension, whose scale is then longer. */
    if (record->array.shape[0] >= extent)
        pz_subject_set_coordinates(subject, axis, scale);
    else
        pz_subject_note(subject,
                        "the dimension scale %s gives no spacing: it has %" PRIu64
                        " values for an axis of %" PRIu64,
                        path, record->array.shape[0], extent);
}

void pz_read_dimension_scales(struct pz_subject *subject)
{
    json_t *labels = json_object_get(subject->attributes, "DIMENSION_LABELS");
    json_t *lists = json_object_get(subject->details, "dimension_scales"), *scales;
    size_t axis;

    if (labels)
        read_labels(subject, labels);
    if (!json_object_get(subject->attributes, "DIMENSION_LIST"))
        return;
    if (!lists || json_array_size(lists) > subject->meaning->array.rank) {
        pz_subject_note(subject, "DIMENSION_LIST is ignored: it is not a list for each axis");
        return;
    }
    json_array_foreach (lists, axis, scales)
        for (size_t i = 0; i < pz_min(json_array_size(scales), SCALES_TRIED_MAX); i++)
            read_scale(subject, (unsigned)axis, pz_text_of(json_array_get(scales, i)));
}
