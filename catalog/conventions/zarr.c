/*
 * The axes of Zarr arrays. OME-Zarr describes them in the attributes of the group that holds an
 * image's levels. Zarr 3 names them in "dimension_names", and xarray in Zarr 2 in
 * _ARRAY_DIMENSIONS.
 */
#include "catalog/conventions/subject.h"

/* Multiplies `scale` by those among the transformations of `owner`. False if one is unusable. */
static bool apply_scales(json_t *owner, unsigned rank, double *scale, bool *has_any)
{
    json_t *transformation;
    size_t index;

    json_array_foreach (json_object_get(owner, "coordinateTransformations"), index,
                        transformation) {
        json_t *factors = json_object_get(transformation, "scale");
        if (strcmp(pz_text_at(transformation, "type"), "scale") != 0)
            continue;
        if (json_array_size(factors) != rank)
            return false;
        for (unsigned axis = 0; axis < rank; axis++) {
            double factor;
            if (!pz_number_of(json_array_get(factors, axis), &factor))
                return false;
            scale[axis] *= factor;
        }
        *has_any = true;
    }
    return true;
}

static void read_level(struct pz_subject *subject, json_t *image, json_t *level)
{
    unsigned rank = subject->meaning->array.rank;
    json_t *axes = json_object_get(image, "axes");
    double scale[PZ_RANK_MAX];
    bool has_scale = false;

    if (!axes && rank == strlen("tczyx")) { /* the only order before version 0.3 */
        pz_subject_set_roles(subject, "tczyx");
        return;
    }
    if (json_array_size(axes) != rank) {
        pz_subject_note(subject, "multiscales is ignored: it does not describe each axis");
        return;
    }
    for (unsigned axis = 0; axis < rank; axis++)
        scale[axis] = 1;
    if (!apply_scales(level, rank, scale, &has_scale) ||
        !apply_scales(image, rank, scale, &has_scale)) {
        pz_subject_note(subject,
                        "a scale in multiscales is ignored: it is not a number for each axis");
        has_scale = false;
    }
    for (unsigned axis = 0; axis < rank; axis++) {
        json_t *about = json_array_get(axes, axis); /* in version 0.3, just its name */
        const char *type = pz_text_at(about, "type"), *unit = pz_text_at(about, "unit");
        if (strcmp(type, "time") == 0 || strcmp(type, "channel") == 0)
            pz_subject_set_role(subject, axis, *type);
        pz_subject_set_name(subject, axis,
                            json_is_object(about) ? pz_text_at(about, "name") : pz_text_of(about));
        /* Every axis must have a scale, so writers put 1 where there is none. */
        if (has_scale && (*unit || scale[axis] != 1 || strcmp(type, "space") == 0))
            pz_subject_set_spacing(subject, axis, scale[axis], unit);
    }
}

/* `path` leads from the group of `attributes` to the subject. True if that names it as a level. */
static bool read_multiscales(struct pz_subject *subject, json_t *attributes, const char *path)
{
    json_t *ome = json_object_get(attributes, "ome"), *image, *level; /* from version 0.5 */
    size_t i, k;

    json_array_foreach (json_object_get(ome ? ome : attributes, "multiscales"), i, image) {
        json_array_foreach (json_object_get(image, "datasets"), k, level) {
            const char *named = pz_text_at(level, "path");
            named += strncmp(named, "./", 2) == 0 ? 2 : *named == '/';
            if (strcmp(named, path) == 0) {
                read_level(subject, image, level);
                return true;
            }
        }
    }
    return false;
}

void pz_read_ome_zarr(struct pz_subject *subject)
{
    const struct pz_place *place = &subject->object->place;
    const char *name = strrchr(place->path, '/');

    if (!place->file->is_folder ||
        read_multiscales(subject, pz_subject_group_attributes(subject), subject->name) ||
        name == place->path)
        return;
    /* Some writers give each level a group of its own, as in scale0/image. */
    const char *group = memrchr(place->path, '/', (size_t)(name - place->path));
    const struct pz_attributed *above =
        pz_subject_find(subject, place->file, "%.*s/", (int)(group - place->path), place->path);
    if (above)
        read_multiscales(subject, above->attributes, group + 1);
}

/* As in netCDF, the coordinates along an axis are the array of that name in the same group. */
static void read_coordinates(struct pz_subject *subject, unsigned axis, const char *name)
{
    const struct pz_place *group = subject->group;
    const struct pz_attributed *found =
        *name && !strchr(name, '/')
            ? pz_subject_find(subject, group->file, "%s/%s", group->path, name)
            : NULL;
    const struct pz_record *record = found ? &found->object.record : NULL;

    if (record && record->has_array && record->array.rank == 1 &&
        record->array.shape[0] == subject->meaning->array.shape[axis])
        pz_subject_set_coordinates(subject, axis, found);
}

void pz_read_dimension_names(struct pz_subject *subject)
{
    const char *key = "dimension_names";
    json_t *names = json_object_get(subject->details, key), *name;
    size_t axis;

    if (!json_is_array(names))
        names = json_object_get(subject->attributes, key = "_ARRAY_DIMENSIONS");
    if (!names)
        return;
    if (!json_is_array(names) || json_array_size(names) != subject->meaning->array.rank) {
        pz_subject_note(subject, "%s is ignored: it is not a name for each axis", key);
        return;
    }
    json_array_foreach (names, axis, name) {
        pz_subject_set_name(subject, (unsigned)axis, pz_text_of(name));
        read_coordinates(subject, (unsigned)axis, pz_text_of(name));
    }
}
