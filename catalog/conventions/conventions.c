#include "catalog/conventions/conventions.h"

#include "catalog/conventions/subject.h"

/* Where two disagree the earlier wins, so those that name axes come before those that assume. */
static pz_convention *const conventions[] = {
    pz_read_matlab,           /* complex values, empty arrays and text */
    pz_read_imaris,           /* the size without padding, and the extent */
    pz_read_bigdataviewer,    /* unsigned values */
    pz_read_axistags,         /* ilastik's axes */
    pz_read_image,            /* HDF5's own pictures */
    pz_read_ome_zarr,         /* the multiscales of its group */
    pz_read_dimension_names,  /* Zarr 3's and xarray's, with their coordinates */
    pz_read_dimension_scales, /* with HDF5's labels, and netCDF's coordinates */
    pz_read_nexus_axes,       /* NXdata */
    pz_read_nexus_pixels,     /* NXdetector */
    pz_read_element_size,     /* Fiji's element_size_um */
};

static enum pz_status interpret_dataset(const struct pz_group *group, const struct pz_item *item,
                                        const struct pz_array *stored, json_t *described,
                                        const char *value, struct pz_interpretation *out,
                                        struct pz_error *err)
{
    struct pz_subject subject = {.object = &item->object,
                                 .group = &group->place,
                                 .name = item->name,
                                 .attributes = json_object_get(described, "attributes"),
                                 .details = described,
                                 .value = value,
                                 .meaning = &out->meaning,
                                 .catalog = group->catalog,
                                 .listing = group->listing,
                                 .result = out};

    out->meaning.array = *stored;
    /* A copy, since it outlives this thread's use of `described`. */
    out->meaning.fields = json_deep_copy(json_object_get(described, "fields"));
    for (size_t i = 0; i < PZ_COUNT(conventions); i++)
        conventions[i](&subject);
    if (item->is_link && (subject.parent = pz_subject_find_parent(&subject, &item->object.place))) {
        subject.group = &subject.parent->object.place;
        subject.name = strrchr(item->object.place.path, '/') + 1;
        for (size_t i = 0; i < PZ_COUNT(conventions); i++)
            conventions[i](&subject);
    }
    for (size_t i = 0; i < subject.held_count; i++)
        PZ_DROP(subject.held[i]);
    free(subject.held);
    if (subject.failure.status != PZ_OK)
        *err = subject.failure;
    return subject.failure.status;
}

static enum pz_status interpret_part(const struct pz_group *group, const struct pz_item *part,
                                     struct pz_interpretation *out, struct pz_error *err)
{
    struct pz_object full = {0};
    json_t *described = NULL;
    enum pz_status status = PZ_OK;

    if (pz_item_needs_record(part)) {
        status = pz_object_complete(group->catalog, &part->object,
                                    PZ_WANT_DETAILS | PZ_WANT_ATTRIBUTES, &full, err);
        if (status == PZ_OK && (described = json_loads(full.record.details, JSON_ALLOW_NUL, NULL)))
            json_object_set_new(described, "attributes",
                                json_loads(full.record.attributes, JSON_ALLOW_NUL, NULL));
    }
    if (status == PZ_OK)
        status =
            interpret_dataset(group, part, &part->object.record.array, described, NULL, out, err);
    json_decref(described);
    pz_object_clear(&full);
    return status;
}

/* A stack has the axes and the fields of its first part. */
static enum pz_status interpret_stack(const struct pz_group *group, const struct pz_series *series,
                                      const struct pz_array *stored, struct pz_interpretation *out,
                                      struct pz_error *err)
{
    struct pz_meaning *meaning = &out->meaning;
    struct pz_interpretation first = {0};
    struct pz_item part = {0};
    enum pz_status status =
        pz_group_find(group, pz_listing_name(group->listing, series->members[0]), &part, err);

    meaning->array = *stored;
    if (status == PZ_OK && part.kind == PZ_ITEM_DATASET && part.object.record.has_array)
        status = interpret_part(group, &part, &first, err);
    const struct pz_array *array = &first.meaning.array;
    if (status == PZ_OK && array->rank <= stored->rank && array->dtype.size == stored->dtype.size &&
        pz_array_bytes(array) == pz_array_bytes(&part.object.record.array)) {
        meaning->array.dtype = array->dtype;
        meaning->fields = json_incref(first.meaning.fields);
        memcpy(meaning->axes + stored->rank - array->rank, first.meaning.axes,
               array->rank * sizeof *meaning->axes);
    }
    pz_dependencies_merge(&out->dependencies, &first.dependencies);
    pz_interpretation_clear(&first);
    pz_item_clear(&part);
    return status;
}

enum pz_status pz_interpret(const struct pz_group *group, const struct pz_item *item,
                            const struct pz_array *stored, json_t *described, const char *value,
                            struct pz_interpretation *out, struct pz_error *err)
{
    const struct pz_meaning *meaning = &out->meaning;

    PZ_TRY(item->series ? interpret_stack(group, item->series, stored, out, err)
                        : interpret_dataset(group, item, stored, described, value, out, err));
    out->says_anything = meaning->fields || !pz_array_equal(&meaning->array, stored);
    for (const struct pz_axis *axis = meaning->axes; axis < meaning->axes + stored->rank; axis++)
        out->says_anything |= axis->role || *axis->name || axis->spacing > 0;
    return PZ_OK;
}

bool pz_group_gives_meaning(const struct pz_group *group)
{
    struct pz_attributed *own;
    struct pz_error ignored;

    if ((group->listing && !group->listing->has_attributes) ||
        pz_group_attributes(group->catalog, &group->place, &own, &ignored) != PZ_OK)
        return false;
    const char *class = pz_text_at(own->attributes, "NX_class");
    bool gives = strcmp(class, "NXdata") == 0 || strcmp(class, "NXdetector") == 0 ||
                 json_object_get(own->attributes, "axes");
    PZ_DROP(own);
    return gives;
}

void pz_interpretation_clear(struct pz_interpretation *interpretation)
{
    json_decref(interpretation->meaning.fields);
    json_decref(interpretation->keys);
    pz_dependencies_clear(&interpretation->dependencies);
}

int pz_interpretation_to_json(const struct pz_interpretation *interpretation,
                              const struct pz_array *stored, json_t *json)
{
    struct pz_array meant = interpretation->meaning.array;
    char name[PZ_DTYPE_NAME_MAX];
    int failed = 0;

    if (!pz_dtype_equal(meant.dtype, stored->dtype))
        failed |=
            json_object_set_new(json, "true_dtype", json_string(pz_dtype_name(meant.dtype, name)));
    meant.dtype = stored->dtype;
    if (!pz_array_equal(&meant, stored))
        failed |= json_object_set_new(json, "true_shape", pz_json_shape(meant.rank, meant.shape));
    if (interpretation->says_anything)
        failed |= pz_axes_to_json(interpretation->meaning.axes, meant.rank, json);
    return failed | (interpretation->keys ? json_object_update(json, interpretation->keys) : 0);
}
